//! A tool's `trusts`: the fields of its results that an outsider cannot write.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use crate::event::Capture;
use crate::json::{self, JsonSelector, SharedJson, canonical};
use crate::state::{MAX_CAPTURED_BYTES, MAX_CAPTURED_VALUES};
use crate::yaml::Named;

/// The rules for each name under which values are captured.
pub type TrustedFields = Named<Vec<CaptureRule>>;

pub enum CaptureRule {
    Values(JsonSelector),
    /// Captures the keys of the selected objects.
    Keys(JsonSelector),
    /// Captures a value of each record, together with the key that names the record.
    Keyed {
        each: JsonSelector,
        key: JsonSelector,
        value: JsonSelector,
    },
}

/// Reads the trusted fields of a successful result. `result` is `None` if it could not be parsed.
pub fn capture(trusts: &TrustedFields, result: Option<&Value>) -> IndexMap<String, Option<Vec<Capture>>> {
    let (mut count, mut bytes) = (0, 0);
    let mut gather = |rules: &[CaptureRule]| {
        let (result, mut known, mut captures) = (result?, HashSet::new(), Vec::new());
        for (key, value) in rules.iter().flat_map(|rule| rule.select(result)) {
            let texts = (key.map(canonical), canonical(&value));
            let size = texts.0.as_ref().map_or(0, String::len) + texts.1.len();
            if known.insert(texts) {
                count += 1;
                bytes += size;
                captures.push(Capture { value: value.into(), key: key.cloned().map(SharedJson::from) });
            }
            if count > MAX_CAPTURED_VALUES || bytes > MAX_CAPTURED_BYTES {
                return None;
            }
        }
        Some(captures)
    };
    trusts.iter().map(|(name, rules)| (name.clone(), gather(rules))).collect()
}

impl CaptureRule {
    /// Returns each selected value with its record's key. A selected list stands for its items.
    fn select<'r>(&self, result: &'r Value) -> Vec<(Option<&'r Value>, Value)> {
        let values = |key, nodes: Vec<&'r Value>| {
            let items = nodes.into_iter().flat_map(json::items).filter(|item| !item.is_null());
            items.map(move |item| (key, item.clone()))
        };
        match self {
            Self::Values(path) => values(None, path.nodes(result)).collect(),
            Self::Keys(path) => {
                let objects = path.nodes(result).into_iter().filter_map(Value::as_object);
                objects.flatten().map(|(key, _)| (None, key.as_str().into())).collect()
            }
            Self::Keyed { each, key, value } => {
                let records =
                    each.nodes(result).into_iter().filter_map(|record| match key.nodes(record)[..] {
                        [key] => Some(values(Some(key), value.nodes(record))),
                        _ => None,
                    });
                records.flatten().collect()
            }
        }
    }
}
