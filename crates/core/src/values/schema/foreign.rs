//! Compiles an MCP server's own schema, which the policy's author cannot change.

use jsonschema::PatternOptions;
use serde_json::{Map, Value, json};

use super::prices::BACKTRACK_LIMIT;
use super::{NAMING, NESTING, REFERENCES, Schema, mentions, options};

/// Each keyword of a faulty schema is compiled on its own, so one with more than this many is given up.
const MAX_REPAIRED_KEYWORDS: usize = 4_096;

impl Schema {
    /// `format` is only an annotation here, as JSON Schema says. A keyword that means nothing, such as
    /// `"type": "int"` or a `$ref` that names no part of the schema, checks nothing, and the others still apply.
    pub fn compile_foreign(source: Value) -> Option<Self> {
        compile(&source).or_else(|| {
            let draft = source.get("$schema").filter(|draft| compile(&json!({ "$schema": draft })).is_some());
            let mut repair = Repair { root: &source, draft, keywords_left: MAX_REPAIRED_KEYWORDS };
            compile(&repair.schema(&source)?)
        })
    }
}

/// Common generators write look-around into their patterns, so those are run too, with a limit on backtracking.
fn compile(source: &Value) -> Option<Schema> {
    let options = || {
        options()
            .should_validate_formats(false)
            .without_content_media_type_support("application/json")
            .without_content_encoding_support("base64")
    };
    let backtracking = PatternOptions::fancy_regex().backtrack_limit(BACKTRACK_LIMIT);
    let built = options().with_pattern_options(PatternOptions::regex()).build(source);
    let built = built.or_else(|_| options().with_pattern_options(backtracking).build(source));
    Schema::new(source.clone(), built).ok()
}

struct Repair<'a> {
    root: &'a Value,
    /// The root's `$schema`, if it names a known draft.
    draft: Option<&'a Value>,
    keywords_left: usize,
}

impl Repair<'_> {
    /// Returns a copy without the keywords that do not compile, or `None` if there are too many to try.
    fn schema(&mut self, schema: &Value) -> Option<Value> {
        let Value::Object(keywords) = schema else {
            return Some(if schema.is_boolean() { schema.clone() } else { json!({}) });
        };
        let mut kept = Map::new();
        for (keyword, rule) in keywords {
            self.keywords_left = self.keywords_left.checked_sub(1)?;
            let is_usable = if REFERENCES.contains(&keyword.as_str()) {
                rule.as_str().is_some_and(|reference| self.may_resolve(reference))
            } else {
                let mut alone = Map::from_iter(self.draft.map(|draft| ("$schema".to_owned(), draft.clone())));
                alone.insert(keyword.clone(), map_schemas(keyword, rule, |_| Some(json!({})))?);
                compile(&alone.into()).is_some()
            };
            if is_usable {
                kept.insert(keyword.clone(), map_schemas(keyword, rule, |inner| self.schema(inner))?);
            }
        }
        Some(kept.into())
    }

    fn may_resolve(&self, reference: &str) -> bool {
        let reference = percent_encoding::percent_decode_str(reference).decode_utf8_lossy();
        match reference.strip_prefix('#').filter(|pointer| pointer.is_empty() || pointer.starts_with('/')) {
            Some(pointer) => self.root.pointer(pointer).is_some(),
            None => mentions(self.root, &["$id", "$anchor", "$dynamicAnchor"]),
        }
    }
}

/// Returns a keyword's value with `change` applied to each schema that stands directly in it.
fn map_schemas(
    keyword: &str,
    rule: &Value,
    mut change: impl FnMut(&Value) -> Option<Value>,
) -> Option<Value> {
    let is_in = |words: &str| words.split(' ').any(|word| word == keyword);
    match rule {
        Value::Object(named) if is_in(NAMING) => {
            named.iter().map(|(name, schema)| Some((name.clone(), change(schema)?))).collect()
        }
        Value::Array(schemas) if is_in(NESTING) => schemas.iter().map(change).collect(),
        Value::Object(_) if is_in(NESTING) => change(rule),
        _ => Some(rule.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keyword_that_means_nothing_checks_nothing_and_the_others_still_apply() {
        for odd in [
            json!({"$ref": "#/components/schemas/Id"}),
            json!({"$ref": "https://example.com/id.json"}),
            json!({"type": "int"}),
            json!({"type": "string", "required": true, "enum": null, "description": null}),
            json!({"exclusiveMinimum": true, "items": [{}], "anyOf": [], "pattern": "("}),
            json!({"allOf": [{"type": "str"}], "properties": []}),
            json!({"format": "date-time", "contentEncoding": "base64"}),
            json!("string"),
        ] {
            for draft in ["http://json-schema.org/draft-07/schema#", "https://example.com/own"] {
                let properties = json!({"odd": odd, "count": {"$ref": "#/$defs/small"}});
                let source =
                    json!({"$schema": draft, "properties": properties, "$defs": {"small": {"maximum": 5}}});
                let schema = Schema::compile_foreign(source.clone()).unwrap_or_else(|| panic!("{source}"));
                assert_eq!(schema.check(&json!({"odd": "next week", "count": 5})), Ok(()), "{source}");
                assert!(schema.check(&json!({"count": 6})).is_err(), "{source}");
                assert!(schema.check(&json!({"Count": 6})).is_err(), "{source}");
            }
        }
    }
}
