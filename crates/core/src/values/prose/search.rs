//! Searches a set of texts for one value after another, and reads each text only once for all of them.

use std::borrow::Cow;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use rust_decimal::Decimal;
use serde_json::Value;

use super::dates::DateSpans;
use super::spellings::{link_forms, read_numbers, read_spellings};
use super::words::WordSearch;
use crate::values::TextType;
use crate::values::hash_index::LOOKUP_STEPS;
use crate::work::{WorkBudget, WorkResult};

pub struct TextSearch<'t> {
    /// With the type `text`, these are in their canonical form.
    texts: Vec<Cow<'t, str>>,
    text_type: Option<TextType>,
    words: WordSearch,
    numbers: Found<Decimal>,
    spellings: Found<String>,
    /// There is an entry for each text that has been searched for dates.
    date_spans: Vec<DateSpans>,
    /// A date with no year is read in the year of the value, so each year has dates of its own.
    dates_by_year: HashMap<String, Found<String>>,
}

impl<'t> TextSearch<'t> {
    pub fn new(
        texts: impl IntoIterator<Item = &'t str>,
        text_type: Option<TextType>,
        work: &WorkBudget,
    ) -> WorkResult<Self> {
        let texts = texts.into_iter().map(|text| {
            work.spend(50)?;
            if text_type != Some(TextType::Text) {
                return Ok(text.into());
            }
            work.spend_on_text(text, TextType::Text.price())?;
            Ok(TextType::Text.canonical(text).unwrap_or_default())
        });
        let (words, numbers, spellings, date_spans, dates_by_year) = Default::default();
        let texts = texts.collect::<WorkResult<_>>()?;
        Ok(Self { texts, text_type, words, numbers, spellings, date_spans, dates_by_year })
    }

    /// Whether one of the texts holds a string or a number, and not just as part of a longer one. With a text
    /// type, any spelling of the value counts.
    pub fn finds(&mut self, value: &Value, work: &WorkBudget) -> WorkResult<bool> {
        match (value, self.text_type) {
            (Value::Number(number), None) => {
                work.spend(200)?;
                let Ok(wanted) = Decimal::from_str_exact(&number.to_string()) else { return Ok(false) };
                self.numbers
                    .has_any(&[wanted], &self.texts, work, |_, text, found| read_numbers(text, work, found))
            }
            (Value::String(words), None) => self.words.finds(words, &self.texts, work),
            (Value::String(spelling), Some(text_type)) => self.finds_spelling(spelling, text_type, work),
            _ => Ok(false),
        }
    }

    fn finds_spelling(&mut self, spelling: &str, text_type: TextType, work: &WorkBudget) -> WorkResult<bool> {
        let wanted = if text_type == TextType::Url {
            link_forms(spelling, work)?
        } else {
            work.spend_on_text(spelling, text_type.price())?;
            Vec::from_iter(text_type.canonical(spelling).map(String::from))
        };
        let Some(first) = wanted.first() else { return Ok(false) };
        match text_type {
            TextType::Text => self.words.finds(first, &self.texts, work),
            TextType::Date | TextType::Day => {
                let Some((year, _)) = first.split_once('-') else { return Ok(false) };
                let dates = self.dates_by_year.entry(year.to_owned()).or_default();
                dates.has_any(&wanted, &self.texts, work, |position, text, found| {
                    if position == self.date_spans.len() {
                        self.date_spans.push(DateSpans::of(text, work)?);
                    }
                    self.date_spans.get(position).map_or(Ok(()), |spans| spans.read(text, year, work, found))
                })
            }
            _ => self.spellings.has_any(&wanted, &self.texts, work, |_, text, found| {
                read_spellings(text, text_type, work, found)
            }),
        }
    }
}

/// The values of one kind that stand in the texts which have been read so far.
struct Found<T> {
    values: HashSet<T>,
    texts_read: usize,
}

impl<T> Default for Found<T> {
    fn default() -> Self {
        Self { values: HashSet::default(), texts_read: 0 }
    }
}

impl<T: Hash + Eq> Found<T> {
    /// Reads further texts until one of the wanted values turns up. `read` is also given the text's position.
    fn has_any(
        &mut self,
        wanted: &[T],
        texts: &[Cow<str>],
        work: &WorkBudget,
        mut read: impl FnMut(usize, &str, &mut HashSet<T>) -> WorkResult,
    ) -> WorkResult<bool> {
        work.spend(LOOKUP_STEPS)?;
        while !wanted.iter().any(|value| self.values.contains(value)) {
            if self.texts_read == texts.len() {
                return Ok(false);
            }
            // Each round reads as many texts as all those before it, so that a long value is hashed only a few times.
            let round = texts.iter().enumerate().skip(self.texts_read).take(self.texts_read + 1);
            for (position, text) in round {
                work.spend(30)?;
                read(position, text, &mut self.values)?;
                self.texts_read += 1;
            }
        }
        Ok(true)
    }
}
