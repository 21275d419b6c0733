//! The values that one task has captured from the fields that its policy trusts.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::Value;

use crate::event::{Capture, ResultRecord};
use crate::json::{SharedJson, canonical};

/// How much one task, and so one result, may capture.
pub const MAX_CAPTURED_VALUES: usize = 50_000;
pub const MAX_CAPTURED_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, Default)]
pub struct Captures {
    by_name: HashMap<String, CapturedValues>,
    count: usize,
    bytes: usize,
}

/// The values under one name. They are indexed by their canonical text.
#[derive(Clone, Debug, Default)]
pub struct CapturedValues {
    all: IndexMap<String, SharedJson>,
    by_key: HashMap<String, IndexMap<String, SharedJson>>,
    pub bytes: usize,
    pub gap: Option<Gap>,
}

/// Why some values that the task's results held may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    /// The result that would have given them is unknown.
    Unknown,
    /// They were past the limits, or in a result that could not be read.
    Lost,
}

impl Captures {
    pub(super) fn apply_result(&mut self, result: &ResultRecord) {
        for name in &result.unknown_captures {
            let values = self.by_name.entry(name.clone()).or_default();
            values.gap = values.gap.max(Some(Gap::Unknown));
        }
        for (name, captures) in &result.captured {
            let values = self.by_name.entry(name.clone()).or_default();
            values.gap = values.gap.max(captures.is_none().then_some(Gap::Lost));
            for Capture { value, key } in captures.iter().flatten() {
                let (key, text) = (key.as_deref().map(canonical), canonical(value));
                if values.of_record(key.as_deref()).is_some_and(|known| known.contains_key(&text)) {
                    continue;
                }
                let size = key.as_ref().map_or(0, String::len) + text.len();
                if self.count >= MAX_CAPTURED_VALUES || self.bytes + size > MAX_CAPTURED_BYTES {
                    values.gap = Some(Gap::Lost);
                    break;
                }
                self.count += 1;
                self.bytes += size;
                values.bytes += size;
                if let Some(key) = key {
                    values.by_key.entry(key).or_default().insert(text.clone(), value.clone());
                }
                values.all.insert(text, value.clone());
            }
        }
    }

    pub fn memory(&self) -> usize {
        self.bytes * 2 + self.count * 200
    }

    pub fn get(&self, name: &str) -> Option<&CapturedValues> {
        self.by_name.get(name)
    }
}

impl CapturedValues {
    /// Whether an equal value was captured for the record that `key` names, or with no key, for any.
    pub fn contains(&self, key: Option<&Value>, value: &Value) -> bool {
        self.of_record(key.map(canonical).as_deref())
            .is_some_and(|known| known.contains_key(&canonical(value)))
    }

    pub fn values(&self, key: Option<&Value>) -> impl Iterator<Item = &Value> + use<'_> {
        self.of_record(key.map(canonical).as_deref()).into_iter().flatten().map(|(_, value)| &**value)
    }

    fn of_record(&self, key: Option<&str>) -> Option<&IndexMap<String, SharedJson>> {
        key.map_or(Some(&self.all), |key| self.by_key.get(key))
    }
}
