//! From OpenAPI's schemas to JSON Schemas that stand alone.

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use taskgate_core::policy::{FORMATS, NAMING, NESTING};

use crate::authoring::init::{is_among, items, members, text, unique, words};

/// Keywords that are copied as they are. Any other is a note, and is dropped.
const KEPT: &str = "type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength \
    minLength pattern maxItems minItems uniqueItems maxContains minContains maxProperties minProperties required \
    dependentRequired description default";
const MAX_DEFINITIONS: usize = 200;

/// Converts the schemas of one tool. What they refer to becomes its `$defs`, once each.
pub(super) struct Converter<'a> {
    root: &'a Value,
    /// Each reference met, and its name in `$defs`.
    names: IndexMap<&'a str, String>,
}

impl<'a> Converter<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self { root, names: IndexMap::new() }
    }

    pub(super) fn convert(&mut self, schema: &'a Value) -> Result<Value, String> {
        if let Some(list) = schema.as_array() {
            return list.iter().map(|schema| self.convert(schema)).collect();
        }
        let Some(keywords) = schema.as_object() else { return Ok(schema.clone()) };
        let mut out = Map::new();
        for (key, value) in keywords {
            let value = match key.as_str() {
                "$ref" => self.refer(value.as_str().ok_or("a `$ref` is not text")?)?.into(),
                "$defs" | "definitions" => continue,
                "format" if value.as_str().is_some_and(|format| is_among(format, FORMATS)) => value.clone(),
                "examples" if value.is_array() => value.clone(),
                // A member that only replies have is not required of a request.
                "required" => {
                    let is_reply = |name: &Value| {
                        schema.get("properties")?.get(name.as_str()?)?.get("readOnly")?.as_bool()
                    };
                    items(Some(value)).filter(|name| is_reply(name) != Some(true)).cloned().collect()
                }
                _ if is_among(key, NESTING) => self.convert(value)?,
                _ if is_among(key, NAMING) => {
                    let named = members(Some(value)).map(|(name, schema)| Ok((name, self.convert(schema)?)));
                    named.collect::<Result<_, String>>()?
                }
                _ if is_among(key, KEPT) => value.clone(),
                _ => continue,
            };
            out.insert(key.clone(), value);
        }
        if let Some(example) = schema.get("example") {
            out.entry("examples").or_insert(json!([example]));
        }
        // In 3.0 these are flags on the bound.
        for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if let Some(is_exclusive) = out.get(exclusive).and_then(Value::as_bool) {
                out.shift_remove(exclusive);
                let bound = is_exclusive.then(|| out.shift_remove(bound)).flatten();
                out.extend(bound.map(|bound| (exclusive.to_owned(), bound)));
            }
        }
        Ok(if schema.get("nullable") == Some(&Value::Bool(true)) { nullable(out) } else { out.into() })
    }

    fn refer(&mut self, reference: &'a str) -> Result<String, String> {
        follow(self.root, target(self.root, reference)?)?;
        if self.names.len() > MAX_DEFINITIONS {
            return Err(format!("it refers to over {MAX_DEFINITIONS} schemas"));
        }
        let last = words(reference.rsplit('/').next().unwrap_or_default()).join("_");
        let fresh = unique(&last, |name| name.is_empty() || self.names.values().any(|known| known == name));
        Ok(format!("#/$defs/{}", self.names.entry(reference).or_insert(fresh)))
    }

    /// `None` if nothing was referred to.
    pub(super) fn definitions(mut self) -> Result<Option<Value>, String> {
        let mut all = Map::new();
        while let Some((reference, name)) = self.names.get_index(all.len()) {
            let (schema, name) = (target(self.root, reference)?, name.clone());
            all.insert(name, self.convert(schema)?);
        }
        Ok((!all.is_empty()).then(|| all.into()))
    }
}

fn nullable(mut schema: Map<String, Value>) -> Value {
    let is_simple = !schema.keys().any(|key| is_among(key, "enum const $ref allOf anyOf oneOf not"));
    match schema.get_mut("type") {
        Some(kind) if is_simple && kind.is_string() => {
            *kind = json!([kind, "null"]);
            schema.into()
        }
        _ => json!({ "anyOf": [schema, { "type": "null" }] }),
    }
}

fn target<'a>(root: &'a Value, reference: &str) -> Result<&'a Value, String> {
    let pointer =
        reference.strip_prefix('#').ok_or_else(|| format!("`{reference}` is outside the document"))?;
    root.pointer(&percent_decode_str(pointer).decode_utf8_lossy())
        .ok_or_else(|| format!("`{reference}` names nothing"))
}

/// The value itself, or what its chain of `$ref`s ends in.
pub(super) fn follow<'a>(root: &'a Value, mut value: &'a Value) -> Result<&'a Value, String> {
    for _ in 0..32 {
        let Some(reference) = text(value, "$ref") else { return Ok(value) };
        value = target(root, reference)?;
    }
    Err("its references go round in a circle".into())
}

/// Whether its values are scalars or, if `may_be_list`, lists of them. It visits at most `parts` schemas.
pub(super) fn is_flat(root: &Value, schema: &Value, may_be_list: bool, parts: &mut usize) -> bool {
    let (Ok(schema), Some(left)) = (follow(root, schema), parts.checked_sub(1)) else { return false };
    *parts = left;
    let is = |kind: &str| items(schema.get("type")).chain(schema.get("type")).any(|it| it == kind);
    let mut branches = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| items(schema.get(key)));
    !is("object")
        && (!is("array")
            || may_be_list && schema.get("items").is_none_or(|item| is_flat(root, item, false, parts)))
        && branches.all(|branch| is_flat(root, branch, may_be_list, parts))
}
