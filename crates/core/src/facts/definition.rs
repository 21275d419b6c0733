//! A fact as the policy defines it: its sources, and how to read them.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::SignedDuration;

use super::SourceValue;
use crate::json::JsonSelector;
use crate::route::{Request, Template};

pub struct Fact {
    pub name: Arc<str>,
    pub sources: Vec<FactSource>,
    /// The arguments that its sources mention. With any, it is read afresh for each call.
    pub arguments: Vec<String>,
    pub params: Vec<String>,
}

impl Fact {
    /// Whether it is all in the policy and the task, so that reading it takes no I/O.
    pub fn is_local(&self) -> bool {
        self.sources.iter().all(|source| matches!(source.from, Source::Inline(_) | Source::Given))
    }
}

pub struct FactSource {
    pub from: Source,
    pub path: Option<JsonSelector>,
    pub max_age: Option<SignedDuration>,
}

pub enum Source {
    Inline(SourceValue),
    Given,
    File(FactFile),
    Http(Request),
}

#[derive(Clone)]
pub struct FactFile {
    pub path: PathBuf,
    pub format: Format,
    /// Keeps the rows whose columns equal these.
    pub filter: Vec<(String, Template)>,
}

#[derive(Clone)]
pub enum Format {
    Json,
    Yaml,
    Csv(CsvLayout),
}

/// What the policy says about a table.
#[derive(Clone, Debug, Default)]
pub struct CsvLayout {
    /// The columns that the policy mentions, as it spells them. If there are none, all columns are used.
    pub names: Vec<String>,
    /// Declared types; the other columns' are inferred.
    pub columns: Vec<(String, Column)>,
    pub decimal: Option<Decimal>,
    pub dates: Option<DateOrder>,
}

/// The type of a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Text,
    Number,
    Date,
    Boolean,
}

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

/// How to read a date such as 01/02/2026.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}
