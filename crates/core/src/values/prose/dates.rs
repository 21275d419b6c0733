//! Reads the dates that stand whole in a text.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashSet;

use super::edges::visit_spans;
use super::spellings::KEEP_PRICE;
use crate::values::TextType;
use crate::values::text_type::{might_lack_year, might_start_date};
use crate::work::{WorkBudget, WorkResult};

/// The pieces of one text that are dates or may be. Each has its canonical form if it has a year.
pub(super) struct DateSpans(Vec<(Range<usize>, Option<String>)>);

impl DateSpans {
    pub(super) fn of(text: &str, work: &WorkBudget) -> WorkResult<Self> {
        let mut spans = Vec::new();
        visit_spans(text, 16, might_start_date, work, |at, span| {
            if span.len() >= 64 {
                return Ok(());
            }
            work.spend_each(span.len(), 3)?;
            // The wordiest date is like "Monday 1st of May 2025", apart from any marks between the words.
            let mut words =
                span.split(' ').filter(|word| word.bytes().any(|byte| byte.is_ascii_alphanumeric()));
            if words.nth(5).is_some() || !span.bytes().any(|byte| byte.is_ascii_digit()) {
                return Ok(());
            }
            work.spend_on_text(span, TextType::Day.price())?;
            let date = TextType::Day.canonical(span).map(String::from);
            if date.is_some() || might_lack_year(span) {
                spans.push((at..at + span.len(), date));
            }
            Ok(())
        })?;
        Ok(Self(spans))
    }

    /// Adds the text's dates in this year. A date with no year, as in "May 1st to May 5th 2025", takes a year
    /// from the text's other dates. If none of them has a year, it matches any year.
    pub(super) fn read(
        &self,
        text: &str,
        year: &str,
        work: &WorkBudget,
        found: &mut HashSet<String>,
    ) -> WorkResult {
        work.spend_each(self.0.len(), 10)?;
        let (mut dates, mut read_to) = (Vec::new(), 0);
        let (mut names_a_year, mut names_this_year) = (false, false);
        for (range, dated) in &self.0 {
            // Only the longest spelling at each place counts.
            if range.start < read_to {
                continue;
            }
            let date = match dated {
                Some(date) => {
                    names_a_year = true;
                    names_this_year |= date.starts_with(year);
                    Cow::Borrowed(date.as_str())
                }
                None => {
                    let with_year = format!("{} {year}", text.get(range.clone()).unwrap_or_default());
                    work.spend_on_text(&with_year, TextType::Date.price())?;
                    let Some(date) = TextType::Date.canonical(&with_year) else { continue };
                    Cow::Owned(date.into_owned())
                }
            };
            read_to = range.end;
            dates.extend(date.starts_with(year).then_some(date));
        }
        if names_this_year || !names_a_year {
            work.spend_each(dates.len(), KEEP_PRICE.each)?;
            found.extend(dates.into_iter().map(Cow::into_owned));
        }
        Ok(())
    }
}
