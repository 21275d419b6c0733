//! Walks a tool's schema, and gives each value in it a role.

use serde_json::Value;

use super::effect::{FETCHES, RUNS};
use super::name::{opening_words, singular};
use super::role::{self, Evidence, Property, Role};
use super::{Effect, ToolDefinition};
use crate::authoring::init::{is_one_of, items, members, text, words};

/// An object or a list that lies deeper than this is checked as one value, and so asks a person.
const MAX_DEPTH: usize = 4;
/// The number of fields of nested objects that one tool's grant may name.
const MAX_NESTED_FIELDS: usize = 40;

pub(in crate::authoring::init) struct Argument {
    pub(in crate::authoring::init) name: String,
    /// Whether it may be absent or null.
    pub(in crate::authoring::init) is_optional: bool,
    /// Passing this value is the same as leaving the argument out.
    pub(in crate::authoring::init) default: Option<Value>,
    pub(in crate::authoring::init) shape: Shape,
}

pub(in crate::authoring::init) enum Shape {
    Single(Role, Evidence),
    List(Box<Shape>),
    Object(Vec<Argument>),
}

impl Argument {
    /// Each single value in the argument, with the name of its field.
    pub(in crate::authoring::init) fn leaves(&self) -> Vec<(&str, &Role, Evidence)> {
        match self.shape.item() {
            Shape::Single(role, evidence) => vec![(&self.name, role, *evidence)],
            Shape::Object(fields) => fields.iter().flat_map(Self::leaves).collect(),
            Shape::List(_) => Vec::new(),
        }
    }

    /// Whether a call must have a value with such a role in this argument.
    pub(in crate::authoring::init) fn requires(&self, test: &dyn Fn(&Role) -> bool) -> bool {
        !self.is_optional
            && match self.shape.item() {
                Shape::Single(role, _) => test(role),
                Shape::Object(fields) => fields.iter().any(|field| field.requires(test)),
                Shape::List(_) => false,
            }
    }

    /// Makes a required text share a word with the request.
    pub(super) fn require_topic(&mut self) {
        if let (false, Shape::Single(role @ Role::Text, _)) = (self.is_optional, &mut self.shape) {
            *role = Role::Title;
        }
    }
}

impl Shape {
    /// The shape inside any lists.
    fn item(&self) -> &Self {
        if let Self::List(item) = self { item.item() } else { self }
    }
}

pub(super) fn guess(tool: &ToolDefinition, effect: &Effect) -> Vec<Argument> {
    SchemaWalker { tool, effect, fields_left: MAX_NESTED_FIELDS }.fields(tool.schema, None, 0)
}

struct SchemaWalker<'a> {
    tool: &'a ToolDefinition<'a>,
    effect: &'a Effect,
    fields_left: usize,
}

impl SchemaWalker<'_> {
    fn fields(&mut self, object: &Value, parent: Option<&str>, depth: usize) -> Vec<Argument> {
        let field = |(name, outer): (&String, &Value)| {
            let (schema, is_nullable) = simplify(self.tool.schema, outer);
            let is_required = items(object.get("required")).any(|it| it == name);
            let description = text(outer, "description").or(text(schema, "description")).unwrap_or_default();
            let is_useful = |it: &&Value| !is_required && (it.is_string() || it.is_number()) && *it != "";
            Argument {
                name: name.clone(),
                is_optional: is_nullable || !is_required,
                default: outer.get("default").filter(is_useful).cloned(),
                shape: self.shape(Property { name, parent, description, schema }, depth),
            }
        };
        members(object.get("properties")).map(field).collect()
    }

    fn shape(&mut self, property: Property, depth: usize) -> Shape {
        let Property { name, schema, .. } = property;
        let count = members(schema.get("properties")).count();
        if depth < MAX_DEPTH && has_type(schema, "array") && !has_type(schema, "string") {
            let (schema, _) = simplify(self.tool.schema, schema.get("items").unwrap_or(&Value::Null));
            return Shape::List(Box::new(self.shape(Property { schema, ..property }, depth + 1)));
        }
        if depth < MAX_DEPTH && (1..=self.fields_left).contains(&count) && !has_twins(schema) {
            self.fields_left -= count;
            return Shape::Object(self.fields(schema, Some(name), depth + 1));
        }
        let (role, evidence) = role::guess(&property, self.tool, self.effect);
        Shape::Single(role, evidence)
    }
}

/// Follows `$ref`s, and choices between one schema and null. Also returns whether null is allowed.
fn simplify<'a>(root: &'a Value, mut schema: &'a Value) -> (&'a Value, bool) {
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
fn has_twins(schema: &Value) -> bool {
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
        names.iter().chain(&format).any(|word| is_one_of(word, FETCHES) || is_one_of(word, role::ADDRESSES))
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
