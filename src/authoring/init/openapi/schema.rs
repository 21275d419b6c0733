//! Converts OpenAPI schemas to self-contained JSON Schemas.

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use taskgate_core::policy::{FORMATS, NAMING, NESTING, Schema};

use crate::authoring::init::{is_one_of, items, members, text, unique_name, words};

/// The keywords that are copied unchanged. An unknown keyword is only an annotation, and is dropped.
const COPIED_KEYWORDS: &str = "type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength \
    minLength pattern maxItems minItems uniqueItems maxContains minContains maxProperties minProperties required \
    dependentRequired default";
const MAX_DEFINITIONS: usize = 200;

/// Converts the schemas of one tool. Each schema that they refer to is added to its `$defs` once.
pub(super) struct SchemaConverter<'a> {
    root: &'a Value,
    /// Each reference seen so far, with its name in `$defs`.
    names: IndexMap<&'a str, String>,
    /// Whether a `pattern` was left out because the guard cannot run it. The API still checks it.
    pub(super) has_dropped_pattern: bool,
}

impl<'a> SchemaConverter<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        Self { root, names: IndexMap::new(), has_dropped_pattern: false }
    }

    pub(super) fn convert(&mut self, schema: &'a Value) -> Result<Value, String> {
        if let Some(list) = schema.as_array() {
            return list.iter().map(|schema| self.convert(schema)).collect();
        }
        let Some(keywords) = schema.as_object() else { return Ok(schema.clone()) };
        let mut out = Map::new();
        for (key, value) in keywords {
            let value = match key.as_str() {
                "$ref" => self.add_reference(value.as_str().ok_or("a `$ref` is not text")?)?.into(),
                "$defs" | "definitions" => continue,
                "format" if value.as_str().is_some_and(|format| is_one_of(format, FORMATS)) => value.clone(),
                "pattern" if Schema::compile(json!({ "pattern": value })).is_err() => {
                    self.has_dropped_pattern = true;
                    continue;
                }
                "description" if value.is_string() => value.clone(),
                "examples" if value.is_array() => value.clone(),
                // Some documents mark the property itself, as older drafts did.
                "required" if !value.is_array() => continue,
                // A `readOnly` member appears only in responses, so a request does not need it.
                "required" => {
                    let is_read_only = |name: &Value| {
                        schema.get("properties")?.get(name.as_str()?)?.get("readOnly")?.as_bool()
                    };
                    items(Some(value)).filter(|name| is_read_only(name) != Some(true)).cloned().collect()
                }
                _ if is_one_of(key, NESTING) => self.convert(value)?,
                _ if is_one_of(key, NAMING) => {
                    let named = members(Some(value)).map(|(name, schema)| Ok((name, self.convert(schema)?)));
                    named.collect::<Result<_, String>>()?
                }
                _ if is_one_of(key, COPIED_KEYWORDS) => value.clone(),
                _ => continue,
            };
            out.insert(key.clone(), value);
        }
        if let Some(example) = schema.get("example") {
            out.entry("examples").or_insert(json!([example]));
        }
        // In OpenAPI 3.0 these are booleans that modify the bound.
        for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if let Some(is_exclusive) = out.get(exclusive).and_then(Value::as_bool) {
                out.shift_remove(exclusive);
                let bound = is_exclusive.then(|| out.shift_remove(bound)).flatten();
                out.extend(bound.map(|bound| (exclusive.to_owned(), bound)));
            }
        }
        Ok(if schema.get("nullable") == Some(&Value::Bool(true)) { nullable(out) } else { out.into() })
    }

    fn add_reference(&mut self, reference: &'a str) -> Result<String, String> {
        resolve_refs(self.root, target(self.root, reference)?)?;
        if self.names.len() > MAX_DEFINITIONS {
            return Err(format!("it refers to over {MAX_DEFINITIONS} schemas"));
        }
        let last = words(reference.rsplit('/').next().unwrap_or_default()).join("_");
        let fresh =
            unique_name(&last, |name| name.is_empty() || self.names.values().any(|known| known == name));
        Ok(format!("#/$defs/{}", self.names.entry(reference).or_insert(fresh)))
    }

    /// The tool's `$defs`, or `None` if its schemas have no references.
    pub(super) fn definitions(&mut self) -> Result<Option<Value>, String> {
        let mut all = Map::new();
        while let Some((reference, name)) = self.names.get_index(all.len()) {
            let (schema, name) = (target(self.root, reference)?, name.clone());
            all.insert(name, self.convert(schema)?);
        }
        Ok((!all.is_empty()).then(|| all.into()))
    }
}

fn nullable(mut schema: Map<String, Value>) -> Value {
    let is_simple = !schema.keys().any(|key| is_one_of(key, "enum const $ref allOf anyOf oneOf not"));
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

/// Follows a chain of `$ref`s to its end. A value without a `$ref` is returned as it is.
pub(super) fn resolve_refs<'a>(root: &'a Value, mut value: &'a Value) -> Result<&'a Value, String> {
    for _ in 0..32 {
        let Some(reference) = text(value, "$ref") else { return Ok(value) };
        value = target(root, reference)?;
    }
    Err("its references go round in a circle".into())
}

/// Whether the schema allows only scalars or, with `may_be_list`, lists of scalars.
pub(super) fn is_flat(root: &Value, schema: &Value, may_be_list: bool, visits_left: &mut usize) -> bool {
    let (Ok(schema), Some(left)) = (resolve_refs(root, schema), visits_left.checked_sub(1)) else {
        return false;
    };
    *visits_left = left;
    let is = |kind: &str| items(schema.get("type")).chain(schema.get("type")).any(|it| it == kind);
    let mut branches = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| items(schema.get(key)));
    !is("object")
        && (!is("array")
            || may_be_list && schema.get("items").is_none_or(|item| is_flat(root, item, false, visits_left)))
        && branches.all(|branch| is_flat(root, branch, may_be_list, visits_left))
}
