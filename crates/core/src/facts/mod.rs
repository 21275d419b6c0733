//! The values that were read for each fact, and whether a check may rely on them at the time of a call.

mod agreement;
mod definition;
mod unchanged;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::agreement::agree;
pub use self::definition::*;
pub use self::unchanged::UnchangedFacts;
use crate::digest::Digest;
use crate::json::{JsonSelector, SharedJson};
use crate::values::TextType;
use crate::verdict::{Reason, Verdict};
use crate::work::{WorkBudget, WorkResult};

/// The facts that were read for one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FactReadings(pub Vec<FactReading>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FactReading {
    pub name: Arc<str>,
    /// Which task it was read for: 0 for the caller, 1 for its parent, and so on.
    #[serde(default, skip_serializing_if = "crate::json::is_zero")]
    pub ancestor: usize,
    /// There is one value for each of the fact's sources, in order.
    pub sources: Vec<SourceValue>,
}

/// What one source said.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceValue {
    Found {
        value: SharedJson,
        /// When the file was written or the task was opened. `max_age` counts from this time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        as_of: Option<Timestamp>,
    },
    Missing,
    Unavailable,
    /// A large value that a journal file holds once, under this digest. The file's reader puts it back.
    Stored {
        digest: Digest,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        as_of: Option<Timestamp>,
    },
    /// The last large value that the task recorded for this source. Only journals of version 1 have this.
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

    /// Takes one node as the value and several as a list. With no node, the value is missing.
    pub fn of_nodes(nodes: &[&Value], as_of: Option<Timestamp>) -> Self {
        let value = match nodes {
            [] => return Self::Missing,
            [one] => Value::clone(one),
            many => many.iter().copied().cloned().collect(),
        };
        Self::Found { value: value.into(), as_of }
    }
}

impl FactReadings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, name: &str, ancestor: usize) -> Option<&FactReading> {
        self.of(ancestor).find(|reading| &*reading.name == name)
    }

    /// Those that were read for one of the tasks in the caller's line.
    pub(crate) fn of(&self, ancestor: usize) -> impl Iterator<Item = &FactReading> {
        self.0.iter().filter(move |reading| reading.ancestor == ancestor)
    }

    /// Returns the fact's value if every source has a fresh one and they agree. Otherwise it returns the
    /// verdict for a check that needs the fact.
    pub(crate) fn value(
        &self,
        fact: &Fact,
        ancestor: usize,
        text_type: Option<TextType>,
        now: Timestamp,
        work: &WorkBudget,
    ) -> WorkResult<Result<&Value, Verdict>> {
        let reading =
            self.get(&fact.name, ancestor).filter(|reading| reading.sources.len() == fact.sources.len());
        let Some(reading) = reading else { return Ok(Err(Verdict::Undecided)) };
        let (mut first, mut reasons) = (None, Vec::new());
        for (source_value, source) in reading.sources.iter().zip(&fact.sources) {
            match source_value {
                SourceValue::Stored { .. } | SourceValue::Unchanged | SourceValue::Unknown => {
                    return Ok(Err(Verdict::Undecided));
                }
                SourceValue::Unavailable => reasons.push(Reason::FactUnavailable),
                SourceValue::Missing => reasons.push(Reason::FactMissing),
                SourceValue::Found { value, as_of } => {
                    if as_of
                        .zip(source.max_age)
                        .is_some_and(|(as_of, limit)| now.duration_since(as_of) > limit)
                    {
                        reasons.push(Reason::FactStale);
                    } else if let Some(first) = first
                        && !agree(first, value, text_type, work)?
                    {
                        reasons.push(Reason::FactDisputed);
                    } else {
                        first = Some(&**value);
                    }
                }
            }
        }
        let by_priority =
            [Reason::FactUnavailable, Reason::FactMissing, Reason::FactStale, Reason::FactDisputed];
        Ok(match by_priority.into_iter().find(|reason| reasons.contains(reason)) {
            Some(reason) => Err(Verdict::Refuse(reason)),
            None => first.ok_or(Verdict::Refuse(Reason::FactMissing)),
        })
    }
}
