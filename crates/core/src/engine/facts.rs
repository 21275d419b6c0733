//! What was read of each fact, and what that is worth at the time of a call.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::event::{OpenRecord, SharedJson};
use super::matcher::same;
use super::meaning::TextType;
use super::{Call, Reason, TaskState, Verdict};
use crate::json::JsonSelector;
use crate::policy::{Fact, FactSource, Policy, Source};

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

    /// The sample of a source that takes no I/O to read.
    pub fn local(fact: &Fact, source: &FactSource, task: &OpenRecord, opened_at: Timestamp) -> Option<Self> {
        match &source.from {
            Source::Inline(sample) => Some(sample.clone()),
            Source::Given => Some(match task.facts.get(&*fact.name) {
                Some(given) => Self::select(given, source.path.as_ref(), Some(opened_at)),
                None => Self::Missing,
            }),
            Source::File(_) | Source::Http(_) => None,
        }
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

    /// Reads anew the inline and host-given sources of the facts that the call's action uses. Each
    /// other source keeps the sample that is here; with none, its fact is left unread.
    pub fn with_local(&self, policy: &Policy, task: &TaskState, call: &Call) -> Self {
        let Some(action) = policy.action(&task.opened.kind, &call.action) else { return Self::default() };
        let names = action.facts.iter().chain(action.grants.iter().flat_map(|grant| &grant.call_facts));
        let readings = names.filter_map(|name| {
            let fact = policy.facts.get(name)?;
            let kept = self.get(name).filter(|kept| kept.sources.len() == fact.sources.len());
            let sources = fact.sources.iter().enumerate().map(|(index, source)| {
                SourceValue::local(fact, source, &task.opened, task.opened_at)
                    .or_else(|| kept?.sources.get(index).cloned())
            });
            Some(Reading { name: Arc::clone(&fact.name), sources: sources.collect::<Option<_>>()? })
        });
        Self(readings.collect())
    }

    /// The fact's value, if every source has it, fresh, and they agree; or else the verdict of a
    /// check that needs it.
    pub(super) fn value(
        &self,
        fact: &Fact,
        meaning: Option<TextType>,
        now: Timestamp,
    ) -> Result<&Value, Verdict> {
        let reading = self.get(&fact.name).filter(|reading| reading.sources.len() == fact.sources.len());
        let (mut first, mut faults) = (None, Vec::new());
        for (sample, source) in reading.ok_or(Verdict::Undecided)?.sources.iter().zip(&fact.sources) {
            match sample {
                SourceValue::Unchanged => return Err(Verdict::Undecided),
                SourceValue::Unavailable => faults.push(Reason::FactUnavailable),
                SourceValue::Missing => faults.push(Reason::FactMissing),
                SourceValue::Found { value, as_of } => {
                    if as_of
                        .zip(source.max_age)
                        .is_some_and(|(as_of, limit)| now.duration_since(as_of) > limit)
                    {
                        faults.push(Reason::FactStale);
                    } else if first.is_some_and(|first| !agree(first, value, meaning)) {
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
fn agree(a: &Value, b: &Value, meaning: Option<TextType>) -> bool {
    let items = |list: &[Value]| -> std::collections::BTreeSet<String> {
        let canonical = |item: &Value| Some(Value::from(meaning?.canonical(item.as_str()?)?).to_string());
        list.iter().map(|item| canonical(item).unwrap_or_else(|| item.to_string())).collect()
    };
    a == b
        || same(a, b, meaning)
        || matches!((a, b), (Value::Array(a), Value::Array(b)) if items(a) == items(b))
}

/// A task's last bulky samples, so that a long list is recorded once and not with every call.
#[derive(Clone, Debug, Default)]
pub struct FactDeduplicator(Vec<(Arc<str>, usize, SourceValue)>);

impl FactDeduplicator {
    /// Replaces what the task's record already holds with [`SourceValue::Unchanged`].
    pub fn abridge(&mut self, readings: &mut FactReadings) {
        for (name, index, last) in &mut self.0 {
            let reading = readings.0.iter_mut().find(|reading| reading.name == *name);
            if let Some(sample) = reading.and_then(|it| it.sources.get_mut(*index)).filter(|it| *it == last) {
                // The next call then compares two pointers, and not two lists.
                *last = std::mem::replace(sample, SourceValue::Unchanged);
            }
        }
    }

    /// Learns what a record holds.
    pub fn note(&mut self, readings: &FactReadings) {
        for Reading { name, sources } in &readings.0 {
            for (index, sample) in sources.iter().enumerate().filter(|(_, it)| it.is_bulky()) {
                self.0.retain(|(known, at, _)| (known, *at) != (name, index));
                self.0.push((Arc::clone(name), index, sample.clone()));
            }
        }
    }

    /// Puts back what [`Self::abridge`] left out.
    pub fn restore(&mut self, readings: &mut FactReadings) {
        self.note(readings);
        for (name, index, last) in &self.0 {
            let reading = readings.0.iter_mut().find(|reading| reading.name == *name);
            let sample = reading.and_then(|it| it.sources.get_mut(*index));
            sample.filter(|it| **it == SourceValue::Unchanged).into_iter().for_each(|it| *it = last.clone());
        }
    }
}
