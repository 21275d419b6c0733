//! Values from the fields that a policy trusts, gathered for one task.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::event::SharedJson;
use crate::json::scalar_text;
use crate::policy::{Take, Trusts};

/// What one task, and so one result, may capture.
const MAX_VALUES: usize = 50_000;
const MAX_BYTES: usize = 8 << 20;

/// What one result gave under each name; `None` if that could not be had.
pub type Captured = IndexMap<String, Option<Vec<Capture>>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    pub value: SharedJson,
    /// Names the record that the value is of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<SharedJson>,
}

impl Capture {
    fn identity(&self) -> (Option<String>, String) {
        (self.key.as_deref().map(identity), identity(&self.value))
    }
}

/// Text that two values share exactly if they are equal.
fn identity(value: &Value) -> String {
    match value {
        Value::Number(_) => scalar_text(value).unwrap_or_default().into_owned(),
        other => other.to_string(),
    }
}

/// Reads the trusted fields of a successful result; `None` if it could not be parsed.
pub fn capture(trusts: &Trusts, result: Option<&Value>) -> Captured {
    let (mut count, mut bytes) = (0, 0);
    let mut gather = |takes: &[Take]| {
        let (result, mut known, mut captures) = (result?, HashSet::new(), Vec::new());
        for (key, value) in takes.iter().flat_map(|take| take.pairs(result)) {
            let capture = Capture { value: value.into(), key: key.cloned().map(SharedJson::from) };
            let identity = capture.identity();
            let size = identity.0.as_ref().map_or(0, String::len) + identity.1.len();
            if known.insert(identity) {
                (count, bytes) = (count + 1, bytes + size);
                captures.push(capture);
            }
            if count > MAX_VALUES || bytes > MAX_BYTES {
                return None;
            }
        }
        Some(captures)
    };
    trusts.iter().map(|(name, takes)| (name.clone(), gather(takes))).collect()
}

impl Take {
    fn pairs<'r>(&self, result: &'r Value) -> Vec<(Option<&'r Value>, Value)> {
        // A list stands for its items.
        let flat = |nodes: Vec<&'r Value>| {
            let items = nodes
                .into_iter()
                .flat_map(|node| node.as_array().map_or(std::slice::from_ref(node), Vec::as_slice));
            items.filter(|item| !item.is_null()).cloned()
        };
        match self {
            Self::Values(path) => flat(path.nodes(result)).map(|value| (None, value)).collect(),
            Self::Keys(path) => {
                let keys = path
                    .nodes(result)
                    .into_iter()
                    .filter_map(Value::as_object)
                    .flat_map(|object| object.keys());
                keys.map(|key| (None, key.as_str().into())).collect()
            }
            Self::Keyed { each, key, value } => {
                let records =
                    each.nodes(result).into_iter().filter_map(|record| match key.nodes(record).as_slice() {
                        [key] => Some(flat(value.nodes(record)).map({
                            let key = *key;
                            move |value| (Some(key), value)
                        })),
                        _ => None,
                    });
                records.flatten().collect()
            }
        }
    }
}

/// All that a task has captured.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    names: HashMap<String, Pool>,
    values: usize,
    bytes: usize,
}

/// One name's values, which one that has captured nothing lacks.
#[derive(Clone, Debug, Default)]
pub(super) struct Pool {
    all: IndexMap<String, SharedJson>,
    by_key: HashMap<String, IndexMap<String, SharedJson>>,
    pub(super) gap: Option<Gap>,
}

/// Why a pool may lack values that the task's results held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    /// In a replay: the result that would have given them was not recorded.
    Unrecorded,
    /// They were past the limits, or in a result that could not be read.
    Lost,
}

impl Seen {
    pub(super) fn add(&mut self, captured: &Captured) {
        for (name, captures) in captured {
            let pool = self.names.entry(name.clone()).or_default();
            pool.gap = pool.gap.max(captures.is_none().then_some(Gap::Lost));
            for capture in captures.iter().flatten() {
                let (key, value) = capture.identity();
                if pool.holds(key.as_deref(), &value) {
                    continue;
                }
                let size = key.as_ref().map_or(0, String::len) + value.len();
                if self.values >= MAX_VALUES || self.bytes + size > MAX_BYTES {
                    pool.gap = Some(Gap::Lost);
                    break;
                }
                (self.values, self.bytes) = (self.values + 1, self.bytes + size);
                if let Some(key) = key {
                    pool.by_key.entry(key).or_default().insert(value.clone(), capture.value.clone());
                }
                pool.all.insert(value, capture.value.clone());
            }
        }
    }

    /// Notes that a replay cannot know what a result gave under this name.
    pub fn doubt(&mut self, name: &str) {
        let pool = self.names.entry(name.to_owned()).or_default();
        pool.gap = pool.gap.max(Some(Gap::Unrecorded));
    }

    pub(super) fn get(&self, name: &str) -> Option<&Pool> {
        self.names.get(name)
    }
}

impl Pool {
    fn of(&self, key: Option<&str>) -> Option<&IndexMap<String, SharedJson>> {
        key.map_or(Some(&self.all), |key| self.by_key.get(key))
    }

    fn holds(&self, key: Option<&str>, value: &str) -> bool {
        self.of(key).is_some_and(|values| values.contains_key(value))
    }

    /// Whether it has exactly this value, for the record that `key` names or else for any.
    pub(super) fn has(&self, key: Option<&Value>, value: &Value) -> bool {
        self.holds(key.map(identity).as_deref(), &identity(value))
    }

    pub(super) fn values(&self, key: Option<&Value>) -> impl Iterator<Item = &Value> {
        self.of(key.map(identity).as_deref())
            .into_iter()
            .flat_map(|values| values.values().map(|value| &**value))
    }
}
