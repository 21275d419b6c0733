//! Finds a property that a value spells in another letter case than its schema does. The validator ignores
//! such a key, but a tool that ignores case would read it.

use std::ptr;

use foldhash::HashSet;
use serde_json::Value;

use super::{REFERENCES, children};
use crate::json::{member, same_folded};

/// Returns the schema's spelling of the property. Any rule that might apply to a value is taken to apply.
pub(super) fn misspelt<'s>(schema: &'s Value, value: &Value) -> Option<&'s str> {
    SpellingSearch { root: schema, followed: HashSet::default() }.find(schema, value)
}

struct SpellingSearch<'s> {
    root: &'s Value,
    /// The pairs of a reference's target and a part of the value that have been checked, so that none is
    /// checked twice.
    followed: HashSet<(*const Value, *const Value)>,
}

impl<'s> SpellingSearch<'s> {
    fn find(&mut self, schema: &'s Value, value: &Value) -> Option<&'s str> {
        if !(value.is_object() || value.is_array()) {
            return None;
        }
        schema.as_object()?.iter().find_map(|(keyword, rule)| match (keyword.as_str(), value) {
            ("properties", Value::Object(object)) => {
                let named = rule.as_object()?;
                object.iter().find_map(|(key, item)| match member(named, key) {
                    Some(inner) => self.find(inner, item),
                    None => named.keys().find(|name| same_folded(name, key)).map(String::as_str),
                })
            }
            ("additionalProperties" | "unevaluatedProperties", Value::Object(object)) if rule.is_object() => {
                let named =
                    |key: &String| schema.get("properties").is_some_and(|named| named.get(key).is_some());
                object.iter().filter(|(key, _)| !named(key)).find_map(|(_, item)| self.find(rule, item))
            }
            ("patternProperties", Value::Object(object)) => {
                children(rule).find_map(|inner| object.values().find_map(|item| self.find(inner, item)))
            }
            (
                "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains",
                Value::Array(items),
            ) => match rule {
                Value::Array(rules) => rules.iter().zip(items).find_map(|(rule, item)| self.find(rule, item)),
                _ => items.iter().find_map(|item| self.find(rule, item)),
            },
            ("allOf" | "anyOf" | "oneOf" | "dependentSchemas" | "dependencies", _) => {
                children(rule).find_map(|inner| self.find(inner, value))
            }
            ("if" | "then" | "else" | "not", _) => self.find(rule, value),
            (keyword, _) if REFERENCES.contains(&keyword) => self.follow(rule.as_str()?, value),
            _ => None,
        })
    }

    /// A reference that is not a plain pointer, such as an anchor, may mean the root or any definition.
    fn follow(&mut self, reference: &str, value: &Value) -> Option<&'s str> {
        let root = self.root;
        let mut visit = |target: &'s Value| {
            self.followed
                .insert((ptr::from_ref(target), ptr::from_ref(value)))
                .then(|| self.find(target, value))?
        };
        if let Some(target) = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer)) {
            return visit(target);
        }
        let definitions = ["$defs", "definitions"].into_iter().filter_map(|key| root.get(key));
        definitions.flat_map(children).chain([root]).find_map(visit)
    }
}
