//! A fact as the policy defines it: its sources, and how to read them.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::SignedDuration;

use super::SourceValue;
use crate::json::JsonSelector;
use crate::route::{Template, UpstreamRoute};

pub struct Fact {
    pub name: Arc<str>,
    pub sources: Vec<FactSource>,
    /// The arguments that its sources mention. If there are any, the fact is read again for each call.
    pub arguments: Vec<String>,
    pub params: Vec<String>,
}

impl Fact {
    /// Whether all its sources are in the policy or the task, so that reading it takes no I/O.
    pub fn is_local(&self) -> bool {
        self.sources.iter().all(|source| matches!(source.from, FactOrigin::Inline(_) | FactOrigin::Given))
    }
}

pub struct FactSource {
    pub from: FactOrigin,
    pub path: Option<JsonSelector>,
    pub max_age: Option<SignedDuration>,
}

pub enum FactOrigin {
    Inline(SourceValue),
    Given,
    File(FactFile),
    Http(UpstreamRoute),
}

#[derive(Clone)]
pub struct FactFile {
    pub path: PathBuf,
    pub format: FactFormat,
    /// Only the rows whose columns equal these values are kept.
    pub filter: Vec<(String, Template)>,
    /// The columns of `filter` whose value the policy writes as a number, which keeps no spelling.
    pub filtered_by_number: Vec<String>,
}

#[derive(Clone)]
pub enum FactFormat {
    Json,
    Yaml,
    Csv(CsvLayout),
}

/// What the policy says about a CSV file.
#[derive(Clone, Debug, Default)]
pub struct CsvLayout {
    /// The columns that the policy mentions, as it spells them, starting with those of `where`. If there
    /// are none, all columns are used.
    pub names: Vec<String>,
    /// The columns whose types are declared. The types of the others are inferred.
    pub columns: Vec<(String, ColumnType)>,
    pub decimal: Option<DecimalMark>,
    pub dates: Option<DateOrder>,
}

/// The type of a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Text,
    Number,
    Date,
    Boolean,
}

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// How to read a date such as 01/02/2026.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}
