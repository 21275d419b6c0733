//! A compiled JSON Schema. No reference may leave the document, and patterns run in linear time.

mod foreign;
mod load;
mod metered;
mod prices;
mod spelling;

use std::sync::Arc;

use jsonschema::{PatternOptions, Retrieve, Validator};
use serde_json::Value;

pub use self::load::{FORMATS, NAMING, NESTING};
use self::metered::{Metered, MeteredJson, SchemaWork};
use self::prices::StringPrices;
use self::spelling::misspelt;
use crate::json::children;
use crate::text::shorten;
use crate::work::{WorkBudget, WorkResult};

/// Under `anyOf` or `oneOf`, a failure is explained only for a value with at most this many parts.
const EXPLAINED_PARTS: usize = 2_000;
/// If the schema also has references, the value must be at most this deep.
const EXPLAINED_DEPTH: usize = 5;
const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

pub struct Schema {
    source: Value,
    validator: Validator<MeteredJson>,
    prices: StringPrices,
    /// This is `None` if every failure is cheap to explain.
    explained_depth: Option<usize>,
}

/// Why a schema does not compile.
pub struct SchemaError {
    /// A JSON Pointer into the schema.
    pub pointer: String,
    pub message: String,
}

fn options<'a>() -> jsonschema::ValidationOptions<'a, Arc<dyn Retrieve>, MeteredJson> {
    jsonschema::options_for().offline().should_validate_formats(true)
}

impl Schema {
    pub fn compile(source: Value) -> Result<Self, SchemaError> {
        let built = options().with_pattern_options(PatternOptions::regex()).build(&source);
        Self::new(source, built)
    }

    pub fn source(&self) -> &Value {
        &self.source
    }

    fn new(
        source: Value,
        built: Result<Validator<MeteredJson>, jsonschema::ValidationError>,
    ) -> Result<Self, SchemaError> {
        match built {
            Ok(validator) => {
                let depth = if mentions(&source, &REFERENCES) { EXPLAINED_DEPTH } else { usize::MAX };
                let explained_depth = mentions(&source, &["anyOf", "oneOf"]).then_some(depth);
                Ok(Self { prices: StringPrices::of(&source), source, validator, explained_depth })
            }
            Err(error) => {
                Err(SchemaError { pointer: error.instance_path().to_string(), message: error.to_string() })
            }
        }
    }

    /// A value that takes more than a call's work budget to check is not accepted.
    pub fn accepts(&self, value: &Value) -> bool {
        self.accepts_within(value, &WorkBudget::full()).unwrap_or(false)
    }

    pub(crate) fn accepts_within(&self, value: &Value, work: &WorkBudget) -> WorkResult<bool> {
        Ok(self.is_valid(value, work)? && misspelt(&self.source, value, work)?.is_none())
    }

    /// Says where the value does not fit, without repeating the value.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let too_much = |_| Err("the value takes too much work to check".to_owned());
        self.check_within(value, &WorkBudget::full()).unwrap_or_else(too_much)
    }

    pub(crate) fn check_within(&self, value: &Value, work: &WorkBudget) -> WorkResult<Result<(), String>> {
        if self.is_valid(value, work)? {
            return Ok(match misspelt(&self.source, value, work)? {
                Some(name) => Err(format!("`{name}` must be written in exactly that letter case")),
                None => Ok(()),
            });
        }
        if !self.can_explain(value) {
            return Ok(Err(
                "the value does not fit the schema, and is too large or deep to say where".to_owned()
            ));
        }
        // Under `anyOf` and `oneOf`, each look at the value may leave an error behind.
        let surcharge = if self.explained_depth.is_some() { 200 } else { 10 };
        let meter = SchemaWork { work, prices: self.prices, surcharge };
        let error =
            work.all_or_nothing(|| self.validator.validate(Metered { inner: value, meter: &meter }).err())?;
        let why = error.map(|error| match error.instance_path().as_str() {
            "" => error.masked().to_string(),
            at => format!("at {at}, {}", error.masked()),
        });
        Ok(Err(shorten(&why.unwrap_or_default(), 300).into_owned()))
    }

    fn is_valid(&self, value: &Value, work: &WorkBudget) -> WorkResult<bool> {
        let meter = SchemaWork { work, prices: self.prices, surcharge: 0 };
        work.all_or_nothing(|| self.validator.is_valid(Metered { inner: value, meter: &meter }))
    }

    /// Returns the names of the arguments, if the schema simply lists them.
    pub fn property_names(&self) -> Option<Vec<&str>> {
        let open = ["$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"];
        let takes_others =
            self.source.get("additionalProperties").is_some_and(|it| *it != Value::Bool(false));
        if takes_others || open.iter().any(|keyword| self.source.get(keyword).is_some()) {
            return None;
        }
        Some(self.source.get("properties")?.as_object()?.keys().map(String::as_str).collect())
    }

    /// To explain a failed `anyOf` or `oneOf`, the validator gathers the errors of every branch. There is one
    /// for each part of the value, and a `$ref` multiplies that number at each level.
    fn can_explain(&self, value: &Value) -> bool {
        let Some(depth) = self.explained_depth else { return true };
        let mut parts = EXPLAINED_PARTS;
        is_within(value, depth, &mut parts)
    }
}

fn is_within(value: &Value, depth: usize, parts: &mut usize) -> bool {
    let Some(left) = parts.checked_sub(1) else { return false };
    *parts = left;
    children(value).all(|child| depth > 0 && is_within(child, depth - 1, parts))
}

fn mentions(schema: &Value, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| schema.get(keyword).is_some())
        || children(schema).any(|child| mentions(child, keywords))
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
    fn every_way_to_reach_a_property_guards_its_case() {
        let line = json!({"properties": {"amount": {"maximum": 5}}});
        let nested = (0..12).fold(line.clone(), |inner, _| json!({"allOf": [inner]}));
        let anchored = json!({"$anchor": "line", "properties": line["properties"]});
        let (object, list) = (r#"{"l": {"amount": 5}}"#, r#"[{"amount": 5}]"#);
        for (source, value) in [
            (json!({"patternProperties": {"^l": line}}), object),
            (json!({"unevaluatedProperties": line}), object),
            (json!({"dependentSchemas": {"l": {"properties": {"l": line}}}}), object),
            (json!({"properties": {"l": nested}}), object),
            (json!({"properties": {"l": {"$ref": "#line"}}, "$defs": {"x": anchored}}), object),
            (json!({"properties": {"l": {"$ref": "#/$defs/a%20b"}}, "$defs": {"a b": line}}), object),
            (json!({"contains": line}), list),
            (json!({"unevaluatedItems": line}), list),
        ] {
            let schema = Schema::compile(source.clone()).ok().unwrap();
            let check = |text: &str| schema.check(&serde_json::from_str(text).unwrap());
            assert_eq!(check(value), Ok(()), "{source}");
            assert!(check(&value.replace("amount", "Amount")).unwrap_err().contains("`amount`"), "{source}");
        }
    }

    #[test]
    fn a_deep_tree_under_a_recursive_choice_is_decided() {
        let branch = |op| json!({"properties": {"op": {"const": op}, "of": {"items": {"$ref": "#"}}}});
        let schema = Schema::compile(json!({"anyOf": [branch("and"), branch("or")]})).ok().unwrap();
        let tree = |leaf| (0..30).fold(leaf, |inner, _| json!({"of": [inner], "op": "or"}));
        assert_eq!(schema.check(&tree(json!({"op": "and"}))), Ok(()));
        assert!(schema.check(&tree(json!({"Op": "xor"}))).unwrap_err().contains("`op`"));
        assert!(schema.check(&tree(json!({"op": "xor"}))).unwrap_err().contains("too large or deep"));
        assert!(schema.check(&json!({"op": "xor"})).unwrap_err().contains("anyOf"));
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
