//! Finds values inside free text, for `prompt`, `within`, `links` and `without`. Each search takes time in
//! proportion to its input.

mod edges;
mod links;
mod normalized;

use std::sync::LazyLock;

use edges::{can_end, can_start, spans};
pub use links::links;
pub use normalized::NormalizedText;
use regex::Regex;
use rust_decimal::Decimal;
use serde_json::{Number, Value};

use super::TextType;

/// Whether `text` holds a string or a number, and not just as part of a longer one. With a text type, any
/// spelling of the value counts.
pub fn stands_in(value: &Value, text: &str, text_type: Option<TextType>) -> bool {
    match (value, text_type) {
        (Value::Number(number), None) => has_number(text, number),
        (Value::String(words), None) => has_words(text, words),
        (Value::String(link), Some(TextType::Url)) => has_link(text, link),
        (Value::String(spelling), Some(text_type)) => {
            text_type.canonical(spelling).is_some_and(|wanted| has_spelling(text, &wanted, text_type))
        }
        _ => false,
    }
}

/// Returns the steps that [`stands_in`] takes on a text of this size. Trying every spelling is far slower.
pub fn search_cost(bytes: u64, text_type: Option<TextType>) -> u64 {
    bytes * if text_type.is_some() { 32 } else { 1 }
}

fn has_words(text: &str, words: &str) -> bool {
    !words.trim().is_empty()
        && text.match_indices(words).any(|(at, _)| can_start(text, at) && can_end(text, at + words.len()))
}

fn has_number(text: &str, number: &Number) -> bool {
    static NUMERAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"-?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]*|0)(?:\.[0-9]+)?"));
    let Ok(wanted) = Decimal::from_str_exact(&number.to_string()) else { return false };
    NUMERAL.find_iter(text).any(|found| {
        can_start(text, found.start())
            && can_end(text, found.end())
            && Decimal::from_str_exact(&found.as_str().replace(',', "")) == Ok(wanted)
    })
}

/// A link with no scheme is the same as its `http` and `https` forms, which still differ from each other.
fn has_link(text: &str, link: &str) -> bool {
    let forms = |link: &str| -> Vec<String> {
        let url = |spelling: &str| TextType::Url.canonical(spelling).map(String::from);
        match url(link) {
            Some(whole) => vec![whole],
            None if links(link) == [link] => {
                ["http", "https"].iter().filter_map(|scheme| url(&format!("{scheme}://{link}"))).collect()
            }
            None => Vec::new(),
        }
    };
    let wanted = forms(link);
    spans(text, 8)
        .any(|(_, span)| span.contains(['.', '/']) && forms(span).iter().any(|f| wanted.contains(f)))
}

fn has_spelling(text: &str, wanted: &str, text_type: TextType) -> bool {
    let read = |span| text_type.canonical(span);
    match text_type {
        TextType::Text => text_type.canonical(text).is_some_and(|text| has_words(&text, wanted)),
        TextType::Email | TextType::Url => {
            spans(text, 6).any(|(_, span)| text_type.canonical(span).is_some_and(|found| found == wanted))
        }
        TextType::Time => longest(spans(text, 8), read).any(|found| found == wanted),
        TextType::Date | TextType::Day => has_date(text, wanted),
        TextType::Iban => {
            longest(spans(text, 20).filter(|(_, span)| is_grouped(span)), read).any(|found| found == wanted)
        }
    }
}

/// A date with no year, as in "May 1st to May 5th 2025", takes a year from the text's other dates. If none of
/// them has a year, it matches any year.
fn has_date(text: &str, wanted: &str) -> bool {
    let Some((year, _)) = wanted.split_once('-') else { return false };
    let read = |span: &str| match TextType::Day.canonical(span) {
        Some(date) => Some((date.into_owned(), true)),
        None => Some((TextType::Date.canonical(&format!("{span} {year}"))?.into_owned(), false)),
    };
    let short = spans(text, 16).filter(|(_, span)| span.len() < 64 && span.contains(char::is_numeric));
    let dates: Vec<_> = longest(short, read).collect();
    let dated = || dates.iter().filter(|(_, has_year)| *has_year);
    dates.iter().any(|(date, _)| date == wanted)
        && (dated().next().is_none() || dated().any(|(date, _)| date.starts_with(year)))
}

/// Reads only the longest spelling at each place, so that "5:00 PM" is not also read as 05:00.
fn longest<'t, T>(
    spans: impl Iterator<Item = (usize, &'t str)>,
    read: impl Fn(&'t str) -> Option<T>,
) -> impl Iterator<Item = T> {
    let mut read_to = 0;
    spans.filter_map(move |(at, span)| {
        let found = (at >= read_to).then(|| read(span))??;
        read_to = at + span.len();
        Some(found)
    })
}

/// Whether `span` is one word, or groups of four characters whose last group is not an ordinary word.
fn is_grouped(span: &str) -> bool {
    span.rsplit_once(char::is_whitespace).is_none_or(|(groups, last)| {
        groups.split_whitespace().all(|group| group.len() == 4)
            && last.len() <= 4
            && (last.contains(|c: char| c.is_ascii_digit()) || !last.contains(char::is_lowercase))
    })
}

#[expect(clippy::expect_used, reason = "every pattern is a constant that the tests compile")]
fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

#[cfg(test)]
mod tests;
