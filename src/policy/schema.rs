//! A compiled JSON Schema: no reference leaves the document, and patterns run in linear time.

use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use crate::json::same_folded;
use crate::text::shorten;

/// How many `$ref`s and combinators are followed without stepping into the value.
const MAX_HOPS: usize = 8;

pub(crate) struct Schema {
    source: Value,
    validator: Validator,
}

/// Why a schema does not compile.
pub(crate) struct SchemaError {
    /// A JSON Pointer into the schema.
    pub(crate) pointer: String,
    pub(crate) message: String,
}

impl Schema {
    pub(crate) fn compile(source: Value) -> Result<Self, SchemaError> {
        let options = jsonschema::options().offline().should_validate_formats(true);
        match options.with_pattern_options(PatternOptions::regex()).build(&source) {
            Ok(validator) => Ok(Self { source, validator }),
            Err(error) => {
                Err(SchemaError { pointer: error.instance_path().to_string(), message: error.to_string() })
            }
        }
    }

    pub(crate) fn accepts(&self, value: &Value) -> bool {
        self.validator.is_valid(value) && self.misspelt(&self.source, value, 0).is_none()
    }

    /// Says where the value does not fit, without repeating it.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        if self.validator.is_valid(value) {
            return match self.misspelt(&self.source, value, 0) {
                Some(name) => Err(format!("`{name}` must be written in exactly that letter case")),
                None => Ok(()),
            };
        }
        let why = self.validator.validate(value).err().map(|error| match error.instance_path().as_str() {
            "" => error.masked().to_string(),
            at => format!("at {at}, {}", error.masked()),
        });
        Err(shorten(&why.unwrap_or_default(), 300).into_owned())
    }

    /// The arguments that the schema names, if it says that plainly.
    pub(crate) fn property_names(&self) -> Option<Vec<&str>> {
        let open = ["$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"];
        let takes_others =
            self.source.get("additionalProperties").is_some_and(|it| *it != Value::Bool(false));
        if takes_others || open.iter().any(|keyword| self.source.get(keyword).is_some()) {
            return None;
        }
        Some(self.source.get("properties")?.as_object()?.keys().map(String::as_str).collect())
    }

    /// Finds a property that the value spells in another letter case. The validator passes over
    /// such a key, and a tool that ignores case would read it.
    fn misspelt<'s>(&'s self, schema: &'s Value, value: &Value, hops: usize) -> Option<&'s str> {
        if hops > MAX_HOPS || !(value.is_object() || value.is_array()) {
            return None;
        }
        let each =
            |schemas: &'s Value| schemas.as_array().map_or(std::slice::from_ref(schemas), Vec::as_slice);
        schema.as_object()?.iter().find_map(|(keyword, rule)| match (keyword.as_str(), value) {
            ("properties", Value::Object(object)) => {
                object.iter().find_map(|(key, item)| match rule.get(key) {
                    Some(inner) => self.misspelt(inner, item, 0),
                    None => rule.as_object()?.keys().find(|name| same_folded(name, key)).map(String::as_str),
                })
            }
            ("additionalProperties", Value::Object(object)) if rule.is_object() => {
                let named =
                    |key: &String| schema.get("properties").is_some_and(|named| named.get(key).is_some());
                object
                    .iter()
                    .filter(|(key, _)| !named(key))
                    .find_map(|(_, item)| self.misspelt(rule, item, 0))
            }
            ("items" | "prefixItems", Value::Array(items)) => match rule {
                Value::Array(rules) => {
                    rules.iter().zip(items).find_map(|(rule, item)| self.misspelt(rule, item, 0))
                }
                _ => items.iter().find_map(|item| self.misspelt(rule, item, 0)),
            },
            ("allOf" | "anyOf" | "oneOf" | "if" | "then" | "else" | "not", _) => {
                each(rule).iter().find_map(|inner| self.misspelt(inner, value, hops + 1))
            }
            ("$ref", _) => {
                self.misspelt(self.source.pointer(rule.as_str()?.strip_prefix('#')?)?, value, hops + 1)
            }
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_property_in_another_case_does_not_escape_its_rule() {
        let line = json!({"properties": {"amount": {"maximum": 5}}});
        let source =
            json!({"properties": {"lines": {"items": {"$ref": "#/$defs/line"}}}, "$defs": {"line": line}});
        let schema = Schema::compile(source).ok().unwrap();
        assert_eq!(schema.check(&json!({"lines": [{"amount": 5, "note": 1}]})), Ok(()));
        assert!(schema.check(&json!({"lines": [{"Amount": 500}]})).unwrap_err().contains("`amount`"));
        assert!(!schema.check(&json!({"lines": [{"amount": 777}]})).unwrap_err().contains("777"));
    }

    #[test]
    fn remote_references_and_backtracking_patterns_do_not_compile() {
        for source in [
            json!({"$ref": "https://example.com/s.json"}),
            json!({"pattern": "(a)\\1"}),
            json!({"pattern": "(?=a)"}),
        ] {
            assert!(Schema::compile(source.clone()).is_err(), "{source}");
        }
    }
}
