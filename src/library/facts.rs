//! How a program supplies the facts that the guard would read from files and upstreams.

use std::time::SystemTime;

use jiff::Timestamp;
use serde_json::Value;
use taskgate_core::FactQuery;
use taskgate_core::facts::SourceValue;

/// A fact that a call needs, from one of its `file` or `upstream` sources.
pub struct FactRequest<'a> {
    pub(super) name: &'a str,
    pub(super) source: usize,
    pub(super) query: FactQuery<'a>,
}

/// What a source says of a fact, after any `where` and `path` of the policy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum FactValue {
    /// The value, which was read just now.
    Current(Value),
    /// The value, and the time from which the fact's `max_age` counts.
    AsOf(Value, SystemTime),
    /// The source has no such record.
    Missing,
    /// The source cannot be read now.
    Unavailable,
}

impl FactRequest<'_> {
    /// The fact's name in the policy.
    pub fn name(&self) -> &str {
        self.name
    }

    /// Which of the fact's `sources` is asked, counted from 0.
    pub fn source(&self) -> usize {
        self.source
    }

    /// The value of a placeholder as the policy writes it, such as `args.order` or `params.customer`.
    pub fn placeholder(&self, name: &str) -> Option<&Value> {
        self.query.placeholder(name)
    }
}

impl FactValue {
    pub(super) fn into_source_value(self) -> SourceValue {
        match self {
            Self::Current(value) => SourceValue::select(&value.into(), None, None),
            Self::AsOf(value, time) => Timestamp::try_from(time).map_or(SourceValue::Unavailable, |time| {
                SourceValue::select(&value.into(), None, Some(time))
            }),
            Self::Missing => SourceValue::Missing,
            Self::Unavailable => SourceValue::Unavailable,
        }
    }
}
