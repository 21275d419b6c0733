//! A capture's `find` or `pattern`, which takes values out of a text.

use serde_json::Value;

use crate::json;
use crate::pattern::Pattern;
use crate::values::prose::{ValueKind, find_values};
use crate::work::{Price, WorkBudget, WorkResult};

pub enum Finder {
    Kind(ValueKind),
    Pattern(Pattern),
}

impl Finder {
    /// Adds an entry for each value in the strings and numbers of `node`, at any depth. An entry holds the value's
    /// spellings, and two entries for one value start with the same.
    pub(super) fn search(&self, node: &Value, work: &WorkBudget, found: &mut Vec<Vec<Value>>) -> WorkResult {
        work.spend(Price::READ.each)?;
        match (self, node) {
            (_, Value::Array(_) | Value::Object(_)) => {
                return json::children(node).try_for_each(|child| self.search(child, work, found));
            }
            (Self::Kind(ValueKind::Number), Value::Number(_)) => {
                work.spend(Price::COPY.each * 2)?;
                found.push(vec![node.clone()]);
            }
            (Self::Kind(kind), Value::String(text)) => {
                found.extend(find_values(text, *kind, work)?.into_iter().map(|value| value.forms));
            }
            (Self::Pattern(pattern), Value::String(text)) => {
                for part in pattern.matches(text, work)? {
                    found.extend(part?.filter(|part| !part.is_empty()).map(|part| vec![part.into()]));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
