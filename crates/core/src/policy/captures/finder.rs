//! A capture's `find` or `pattern`, which takes values out of a text.

use regex::Regex;
use serde_json::Value;

use crate::json;
use crate::values::pattern_cost::steps_per_byte;
use crate::values::prose::{ValueKind, find_values};
use crate::work::{Price, WorkBudget, WorkResult};

pub enum Finder {
    Kind(ValueKind),
    Pattern { regex: Regex, steps_per_byte: u64 },
}

impl Finder {
    pub fn pattern(regex: Regex) -> Self {
        Self::Pattern { steps_per_byte: steps_per_byte(regex.as_str()).unwrap_or(u64::MAX), regex }
    }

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
            (Self::Pattern { regex, steps_per_byte }, Value::String(text)) => {
                search_pattern(regex, *steps_per_byte, text, work, found)?;
            }
            _ => {}
        }
        Ok(())
    }
}

fn search_pattern(
    regex: &Regex,
    steps_per_byte: u64,
    text: &str,
    work: &WorkBudget,
    found: &mut Vec<Vec<Value>>,
) -> WorkResult {
    let group = usize::from(regex.captures_len() > 1);
    work.spend_on_text(text, Price::new(100, steps_per_byte, 0))?;
    for (count, groups) in regex.captures_iter(text).enumerate() {
        let whole = groups.get_match();
        work.spend_on_text(whole.as_str(), Price::new(500, steps_per_byte.max(60), 0))?;
        // Some patterns read to the end of the text before they settle on each match.
        if count > 0 {
            work.spend_each(text.len() - whole.end(), 1)?;
        }
        found
            .extend(groups.get(group).filter(|part| !part.is_empty()).map(|part| vec![part.as_str().into()]));
    }
    Ok(())
}
