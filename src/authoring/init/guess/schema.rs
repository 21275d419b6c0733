//! Answers questions about a tool's JSON Schema.

use serde_json::Value;

use super::vocabulary::{ADDRESSES, FETCHES, RUNS, opening_words, singular};
use crate::authoring::init::{is_one_of, items, members, text, words};

/// Follows `$ref`s, and choices between one schema and null. Also returns whether null is allowed.
pub(super) fn simplify<'a>(root: &'a Value, mut schema: &'a Value) -> (&'a Value, bool) {
    let mut is_nullable = false;
    for _ in 0..16 {
        let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| items(schema.get(key)));
        let (null, others): (Vec<_>, Vec<_>) = branches.partition(|it| text(it, "type") == Some("null"));
        is_nullable |= !null.is_empty() || has_type(schema, "null");
        let target = text(schema, "$ref").and_then(|reference| root.pointer(reference.strip_prefix('#')?));
        match (target, &*others) {
            (Some(inner), _) | (None, &[inner]) if schema.get("properties").is_none() => schema = inner,
            _ => break,
        }
    }
    (schema, is_nullable)
}

pub(super) fn has_type(schema: &Value, kind: &str) -> bool {
    items(schema.get("type")).chain(schema.get("type")).any(|it| it == kind)
}

/// Whether every value that the schema allows is of one of these types, or null.
pub(super) fn has_only_types(schema: &Value, kinds: &str) -> bool {
    let mut all = items(schema.get("type")).chain(schema.get("type")).filter_map(Value::as_str).peekable();
    all.peek().is_some() && all.all(|kind| kind == "null" || is_one_of(kind, kinds))
}

/// A grant cannot name two fields that differ only in letter case.
pub(super) fn has_twins(schema: &Value) -> bool {
    let mut seen = foldhash::HashSet::default();
    members(schema.get("properties"))
        .any(|(name, _)| !seen.insert(String::from_iter(taskgate_core::json::fold(name))))
}

/// Whether the schema has arguments that its `properties` do not show, or that a grant cannot name.
pub(in crate::authoring::init) fn is_composed(schema: &Value) -> bool {
    ["$ref", "allOf", "anyOf", "oneOf"].iter().any(|key| schema.get(key).is_some()) || has_twins(schema)
}

/// Whether the name of some argument, at any depth, has one of these words.
pub(super) fn has_word(schema: &Value, list: &str) -> bool {
    find(schema, &|words, _| words.iter().any(|word| is_one_of(word, list))).is_some()
}

/// The name of an argument that may hold a command, a script or SQL.
pub(super) fn find_code(schema: &Value) -> Option<&String> {
    const LANGUAGES: &str =
        "sql shell bash javascript js python graphql cypher powershell script execute evaluate";
    find(schema, &|words, property| {
        let last = words.last().map_or("", String::as_str);
        let described = opening_words(text(property, "description").unwrap_or_default());
        let names_language = described.iter().any(|word| is_one_of(word, LANGUAGES));
        let may_be_code = is_one_of(last, "query code statement expression function source input program");
        let is_bare_code = words == ["code"] && described.is_empty();
        words.iter().any(|word| is_one_of(word, RUNS) || word == "argv") && last != "id"
            || may_be_code && names_language
            || is_bare_code
    })
}

/// The name of an argument that may hold a URL or a host.
pub(super) fn find_address(schema: &Value) -> Option<&String> {
    find(schema, &|names, property| {
        let format = words(text(property, "format").unwrap_or_default());
        names.iter().chain(&format).any(|word| is_one_of(word, FETCHES) || is_one_of(word, ADDRESSES))
    })
}

pub(super) fn requires_url(schema: &Value) -> bool {
    items(schema.get("required")).any(|name| name == "url")
}

/// Whether the tool's only argument is a one-time code.
pub(super) fn is_only_a_code(schema: &Value) -> bool {
    let is_code = |(name, property): (&String, &Value)| {
        is_one_time_code(&words(name), &opening_words(text(property, "description").unwrap_or_default()))
    };
    let mut all = members(schema.get("properties"));
    all.next().is_some_and(is_code) && all.next().is_none()
}

pub(super) fn is_one_time_code(name: &[String], described: &[String]) -> bool {
    let has = |words: &[String], list| words.iter().any(|word| is_one_of(word, list));
    let kinds = "otp totp verification confirmation mfa 2fa";
    has(name, "otp totp") || has(name, "code") && (has(name, kinds) || has(described, kinds))
}

/// Searches the schema at every depth for a property that is not a boolean. `test` gets the words of its name.
fn find<'a>(schema: &'a Value, test: &dyn Fn(&[String], &Value) -> bool) -> Option<&'a String> {
    let own = members(schema.get("properties")).find(|(name, property)| {
        let (inner, _) = simplify(&Value::Null, property);
        let words: Vec<_> = words(name).iter().map(|word| singular(word)).collect();
        let is_described = inner.get("description").or(inner.get("format")).is_some();
        !has_only_types(inner, "boolean") && (test(&words, property) || is_described && test(&words, inner))
    });
    let mut nested = members(Some(schema)).map(|(_, inner)| inner).chain(items(Some(schema)));
    own.map(|(name, _)| name).or_else(|| nested.find_map(|inner| find(inner, test)))
}
