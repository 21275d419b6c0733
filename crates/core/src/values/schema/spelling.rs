//! Finds a property that a value spells in another letter case than its schema does. The validator ignores
//! such a key, but a tool that ignores case would read it.

use std::ptr;

use foldhash::HashSet;
use serde_json::Value;

use super::{REFERENCES, children};
use crate::json::{member, same_folded};
use crate::work::{Price, WorkBudget, WorkResult};

/// Returns the schema's spelling of the property. Any rule that might apply to a value is taken to apply.
pub(super) fn misspelt<'s>(
    schema: &'s Value,
    value: &Value,
    work: &WorkBudget,
) -> WorkResult<Option<&'s str>> {
    work.all_or_nothing(|| {
        SpellingSearch { root: schema, followed: HashSet::default(), work }.find(schema, value)
    })
}

/// When the budget runs out, the search ends as if it had found something.
struct SpellingSearch<'s, 'w> {
    work: &'w WorkBudget,
    root: &'s Value,
    /// The pairs of a reference's target and a part of the value that have been checked, so that none is
    /// checked twice.
    followed: HashSet<(*const Value, *const Value)>,
}

impl<'s> SpellingSearch<'s, '_> {
    fn find(&mut self, schema: &'s Value, value: &Value) -> Option<&'s str> {
        if !(value.is_object() || value.is_array()) {
            return None;
        }
        let keywords = schema.as_object().map_or(0, |keywords| keywords.len());
        if self.work.spend_each(keywords + 1, 10).is_err() {
            return Some("");
        }
        schema.as_object()?.iter().find_map(|(keyword, rule)| match (keyword.as_str(), value) {
            ("properties", Value::Object(object)) => {
                let named = rule.as_object()?;
                object.iter().find_map(|(key, item)| {
                    self.pay_for_key(key, 1).or_else(|| match member(named, key) {
                        Some(inner) => self.find(inner, item),
                        None => (self.pay_for_key(key, named.len()))
                            .or_else(|| named.keys().find(|name| same_folded(name, key)).map(String::as_str)),
                    })
                })
            }
            ("additionalProperties" | "unevaluatedProperties", Value::Object(object)) if rule.is_object() => {
                let named =
                    |key: &String| schema.get("properties").is_some_and(|named| named.get(key).is_some());
                object.iter().find_map(|(key, item)| {
                    self.pay_for_key(key, 2).or_else(|| if named(key) { None } else { self.find(rule, item) })
                })
            }
            ("patternProperties", Value::Object(object)) => {
                children(rule).find_map(|inner| self.find_in_all(inner, object.values()))
            }
            (
                "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains",
                Value::Array(items),
            ) => match rule {
                Value::Array(rules) => rules.iter().zip(items).find_map(|(rule, item)| self.find(rule, item)),
                _ => self.find_in_all(rule, items.iter()),
            },
            ("allOf" | "anyOf" | "oneOf" | "dependentSchemas" | "dependencies", _) => {
                children(rule).find_map(|inner| self.find(inner, value))
            }
            ("if" | "then" | "else" | "not", _) => self.find(rule, value),
            (keyword, _) if REFERENCES.contains(&keyword) => self.follow(rule.as_str()?, value),
            _ => None,
        })
    }

    fn find_in_all<'v>(
        &mut self,
        schema: &'s Value,
        mut items: impl ExactSizeIterator<Item = &'v Value>,
    ) -> Option<&'s str> {
        if self.work.spend_each(items.len(), 8).is_err() {
            return Some("");
        }
        items.find_map(|item| self.find(schema, item))
    }

    /// Pays for comparing a key with so many names.
    fn pay_for_key(&self, key: &str, names: usize) -> Option<&'s str> {
        let per_name = if key.is_ascii() { 10 } else { 80 };
        let price = Price::new(20 + per_name * names as u64, 1, 0);
        self.work.spend_on_text(key, price).err().map(|_| "")
    }

    /// A reference that is not a plain pointer, such as an anchor, may mean the root or any definition.
    fn follow(&mut self, reference: &str, value: &Value) -> Option<&'s str> {
        let (root, work) = (self.root, self.work);
        if work.spend_on_text(reference, Price::new(50, 20, 0)).is_err() {
            return Some("");
        }
        let mut visit = |target: &'s Value| {
            if work.spend(100).is_err() {
                return Some("");
            }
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
