//! What was read of each fact, and what that is worth at the time of a call.

mod deduplicate;
mod definition;

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::deduplicate::FactDeduplicator;
pub use self::definition::*;
use crate::json::{self, JsonSelector, SharedJson};
use crate::values::{TextType, same};
use crate::verdict::{Reason, Verdict};

/// The task and the call for which a fact is read.
#[derive(Clone, Copy)]
pub struct FactQuery<'a> {
    pub(crate) params: &'a IndexMap<String, SharedJson>,
    /// The facts that the host gave with the task.
    pub(crate) given: &'a IndexMap<String, SharedJson>,
    pub(crate) opened_at: Timestamp,
    pub(crate) args: &'a Value,
}

impl<'a> FactQuery<'a> {
    /// The value of a placeholder such as `params.order` or `args.id`.
    pub fn placeholder(self, name: &str) -> Option<&'a Value> {
        match name.split_once('.')? {
            ("params", name) => self.params.get(name).map(|param| &**param),
            (_, name) => self.args.get(name),
        }
    }

    /// Reads a fact. The sources in the policy and in the task are read here. For each file and upstream,
    /// `external` is given the source's index and returns what it says.
    pub fn read<E>(
        self,
        fact: &Fact,
        mut external: impl FnMut(usize) -> Result<SourceValue, E>,
    ) -> Result<Reading, E> {
        let sources = fact.sources.iter().enumerate().map(|(index, source)| match &source.from {
            Source::Inline(value) => Ok(value.clone()),
            Source::Given => Ok(self.given.get(&*fact.name).map_or(SourceValue::Missing, |given| {
                SourceValue::select(given, source.path.as_ref(), Some(self.opened_at))
            })),
            Source::File(_) | Source::Http(_) => external(index),
        });
        Ok(Reading { name: Arc::clone(&fact.name), sources: sources.collect::<Result<_, _>>()? })
    }
}

/// The facts that were read for one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FactReadings(pub Vec<Reading>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub name: Arc<str>,
    /// One for each of the fact's sources, in order.
    pub sources: Vec<SourceValue>,
}

/// What one source said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceValue {
    Found {
        value: SharedJson,
        /// When the file was written or the task opened; `max_age` counts from here.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        as_of: Option<Timestamp>,
    },
    Missing,
    Unavailable,
    /// In the journal only: as in the task's last reading of this source that held a bulky value.
    Unchanged,
    /// What the source said is unknown, so a check that needs it is undecided.
    Unknown,
}

impl SourceValue {
    /// Applies a source's `path`, if it has one.
    pub fn select(root: &SharedJson, path: Option<&JsonSelector>, as_of: Option<Timestamp>) -> Self {
        match path {
            Some(path) => Self::of_nodes(&path.nodes(root), as_of),
            None if root.is_null() => Self::Missing,
            None => Self::Found { value: root.clone(), as_of },
        }
    }

    /// One node is the value, several are a list, and none is missing.
    pub fn of_nodes(nodes: &[&Value], as_of: Option<Timestamp>) -> Self {
        let value = match nodes {
            [] => return Self::Missing,
            [one] => Value::clone(one),
            many => many.iter().copied().cloned().collect(),
        };
        Self::Found { value: value.into(), as_of }
    }

    fn is_bulky(&self) -> bool {
        let Self::Found { value, .. } = self else { return false };
        value.is_array() || value.is_object() || value.as_str().is_some_and(|text| text.len() > 256)
    }
}

impl FactReadings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str) -> Option<&Reading> {
        self.0.iter().find(|reading| &*reading.name == name)
    }

    /// The fact's value, if every source has it, fresh, and they agree; or else the verdict of a
    /// check that needs it.
    pub(crate) fn value(
        &self,
        fact: &Fact,
        text_type: Option<TextType>,
        now: Timestamp,
    ) -> Result<&Value, Verdict> {
        let reading = self.get(&fact.name).filter(|reading| reading.sources.len() == fact.sources.len());
        let (mut first, mut faults) = (None, Vec::new());
        for (said, source) in reading.ok_or(Verdict::Undecided)?.sources.iter().zip(&fact.sources) {
            match said {
                SourceValue::Unchanged | SourceValue::Unknown => return Err(Verdict::Undecided),
                SourceValue::Unavailable => faults.push(Reason::FactUnavailable),
                SourceValue::Missing => faults.push(Reason::FactMissing),
                SourceValue::Found { value, as_of } => {
                    if as_of
                        .zip(source.max_age)
                        .is_some_and(|(as_of, limit)| now.duration_since(as_of) > limit)
                    {
                        faults.push(Reason::FactStale);
                    } else if first.is_some_and(|first| !agree(first, value, text_type)) {
                        faults.push(Reason::FactDisputed);
                    } else {
                        first = Some(&**value);
                    }
                }
            }
        }
        let gravest = [Reason::FactUnavailable, Reason::FactMissing, Reason::FactStale, Reason::FactDisputed];
        match gravest.into_iter().find(|reason| faults.contains(reason)) {
            Some(reason) => Err(Verdict::Refuse(reason)),
            None => first.ok_or(Verdict::Refuse(Reason::FactMissing)),
        }
    }
}

/// Two sources may spell a value differently, and list the same items in another order.
fn agree(a: &Value, b: &Value, text_type: Option<TextType>) -> bool {
    let items = |list: &[Value]| -> std::collections::BTreeSet<String> {
        let canonical = |item: &Value| Some(Value::from(text_type?.canonical(item.as_str()?)?).to_string());
        list.iter().map(|item| canonical(item).unwrap_or_else(|| json::canonical(item))).collect()
    };
    a == b
        || same(a, b, text_type)
        || matches!((a, b), (Value::Array(a), Value::Array(b)) if items(a) == items(b))
}
