//! Finds the rows that a fact's `where` selects, in a time that does not depend on their number.
//!
//! Keys are compared as they are written, so `1.1` and `1.10` are two keys. A number has no spelling, so it
//! selects the key that is equal to it, provided that there is only one.

use std::collections::HashMap;

use serde_json::{Number, Value};
use taskgate_core::FactQuery;
use taskgate_core::facts::SourceValue;
use taskgate_core::json::scalar_text;
use taskgate_core::policy::{FactFile, Template, TemplatePart};

use super::table::quote_for_message;

/// A floating-point number of this size or more stands for several whole numbers.
const MAX_EXACT_FLOAT: f64 = 9_007_199_254_740_992.0;

pub(crate) struct RowIndex {
    pub(super) columns: Vec<KeyColumn>,
    /// A row's key has one part for each `where` column.
    pub(crate) values: HashMap<Vec<String>, SourceValue>,
}

/// The other ways to ask for the keys of one `where` column.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct KeyColumn {
    /// From a number in its shortest form to the key that is equal to it, and a second one if there is any.
    by_number: HashMap<String, (String, Option<String>)>,
    /// From a cell as it is written to its key, in a column whose keys are values such as dates.
    by_spelling: HashMap<String, String>,
    /// If all the keys are whole numbers, `1200` is just another way to write `1,200`.
    has_other_than_whole_numbers: bool,
}

impl KeyColumn {
    /// Adds a key that is compared as it is written. `number` is its value, if it can be read as a number.
    pub(super) fn add_written(&mut self, key: &str, number: Option<&Value>) {
        self.has_other_than_whole_numbers |= number.is_none_or(Value::is_f64);
        let Some(number) = number.and_then(scalar_text) else { return };
        let (first, second) =
            self.by_number.entry(number.into_owned()).or_insert_with(|| (key.to_owned(), None));
        if first != key {
            second.get_or_insert_with(|| key.to_owned());
        }
    }

    /// Adds a key that is a value, which the file spells as `written`.
    pub(super) fn add_value(&mut self, key: &str, written: &str) {
        if key != written {
            self.by_spelling.insert(written.to_owned(), key.to_owned());
        }
    }

    /// Returns the key that `wanted` stands for. The error says why it could be one of several.
    fn resolve(&self, wanted: String, is_number: bool) -> Result<String, String> {
        // `1,5` and `1.5` are one key in two notations, but `1.50` has another digit.
        let digits = |text: &str| text.chars().filter(|c| c.is_numeric()).count();
        let is_same_key = |key: &str| !self.has_other_than_whole_numbers || digits(key) == digits(&wanted);
        match self.by_number.get(&wanted) {
            Some((first, Some(second))) if is_number => Err(format!(
                "the number {wanted} could be the key {} or the key {}; pass the key as a string",
                quote_for_message(first),
                quote_for_message(second),
            )),
            Some((key, None)) if is_number || is_same_key(key) => Ok(key.clone()),
            _ if is_number => Ok(wanted),
            _ => Ok(self.by_spelling.get(&wanted).cloned().unwrap_or(wanted)),
        }
    }
}

impl RowIndex {
    /// The error is for the operator, and says why the rows cannot be told.
    pub(super) fn find(&self, file: &FactFile, query: FactQuery) -> Result<SourceValue, String> {
        let mut key = Vec::new();
        for ((name, template), column) in file.filter.iter().zip(&self.columns) {
            let Some(wanted) = fill(template, query) else { return Ok(SourceValue::Missing) };
            let number = template.lone_placeholder().and_then(|name| query.placeholder(name)?.as_number());
            let float = number.filter(|it| it.is_f64()).and_then(Number::as_f64);
            let part = if float.is_some_and(|it| it.abs() >= MAX_EXACT_FLOAT) {
                Err("a number was too long to be held exactly; pass the key as a string".to_owned())
            } else {
                column.resolve(wanted, number.is_some() || file.filtered_by_number.contains(name))
            };
            key.push(part.map_err(|why| format!("column {}: {why}", quote_for_message(name)))?);
        }
        Ok(self.values.get(&key).cloned().unwrap_or(SourceValue::Missing))
    }
}

fn fill(template: &Template, query: FactQuery) -> Option<String> {
    let text = |part: &TemplatePart| match part {
        TemplatePart::Text(text) => Some(text.clone()),
        TemplatePart::Placeholder(name) | TemplatePart::Subpath(name) => {
            Some(scalar_text(query.placeholder(name)?)?.into_owned())
        }
    };
    template.0.iter().map(text).collect()
}
