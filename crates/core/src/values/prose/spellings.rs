//! Reads the numbers, addresses, links, times and IBANs that stand whole in a text.

use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;
use rust_decimal::Decimal;

use super::edges::{can_end, can_start, visit_spans};
use super::links::{is_trailing, links};
use super::pattern;
use crate::values::TextType;
use crate::work::{Price, WorkBudget, WorkResult};

/// Adding a value to a set.
pub(super) const KEEP_PRICE: Price = Price::new(200, 2, 0);

pub(super) fn read_numbers(text: &str, work: &WorkBudget, found: &mut HashSet<Decimal>) -> WorkResult {
    visit_numbers(text, work, |_, number| {
        found.insert(number);
    })
}

/// Gives `visit` each number as it is written, and its value.
pub(super) fn visit_numbers<'t>(
    text: &'t str,
    work: &WorkBudget,
    mut visit: impl FnMut(&'t str, Decimal),
) -> WorkResult {
    static NUMERAL: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"-?(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]*|0)(?:\.[0-9]+)?"));
    work.spend_on_text(text, Price::new(30, 4, 0))?;
    for numeral in NUMERAL.find_iter(text) {
        work.spend_on_text(numeral.as_str(), Price::new(100, 8, 0))?;
        if can_start(text, numeral.start()) && can_end(text, numeral.end()) {
            work.spend(KEEP_PRICE.each)?;
            if let Ok(number) = Decimal::from_str_exact(&numeral.as_str().replace(',', "")) {
                visit(numeral.as_str(), number);
            }
        }
    }
    Ok(())
}

/// Adds the canonical form of each value of this type. Dates and plain texts are searched in other ways.
pub(super) fn read_spellings(
    text: &str,
    text_type: TextType,
    work: &WorkBudget,
    found: &mut HashSet<String>,
) -> WorkResult {
    visit_spellings(text, text_type, work, |_, spelling| {
        found.insert(spelling);
    })
}

/// Gives `visit` each value of this type as it is written, and its canonical form.
pub(super) fn visit_spellings<'t>(
    text: &'t str,
    text_type: TextType,
    work: &WorkBudget,
    mut visit: impl FnMut(&'t str, String),
) -> WorkResult {
    let (reach, might_fit): (_, fn(&str) -> bool) = match text_type {
        TextType::Email => (6, |span| span.contains('@')),
        TextType::Url => (8, |span| memchr::memchr2(b'.', b'/', span.as_bytes()).is_some()),
        TextType::Time => (8, might_start_time),
        TextType::Iban => (20, might_start_iban),
        TextType::Date | TextType::Day | TextType::Text => return Ok(()),
    };
    let mut keep = |span: &'t str, spelling: String| {
        work.spend_on_text(&spelling, KEEP_PRICE)?;
        visit(span, spelling);
        Ok(())
    };
    let mut read_to = 0;
    visit_spans(text, reach, might_fit, work, |at, span| {
        match text_type {
            TextType::Email | TextType::Url if span.contains(' ') => return Ok(()),
            TextType::Url => {
                return link_forms(span, work)?.into_iter().try_for_each(|form| keep(span, form));
            }
            // Only the longest spelling at each place counts, so that "5:00 PM" is not also read as 05:00.
            TextType::Time | TextType::Iban if at < read_to => return Ok(()),
            _ => {}
        }
        work.spend_on_text(span, text_type.price())?;
        let spelling = text_type.canonical(span).filter(|_| text_type != TextType::Iban || is_grouped(span));
        let Some(spelling) = spelling else { return Ok(()) };
        read_to = at + span.len();
        keep(span, spelling.into_owned())
    })
}

/// A link with no scheme is the same as its `http` and `https` forms, which still differ from each other.
pub(super) fn link_forms(link: &str, work: &WorkBudget) -> WorkResult<Vec<String>> {
    let url = |spelling: &str| {
        work.spend_on_text(spelling, TextType::Url.price())?;
        Ok(TextType::Url.canonical(spelling).map(String::from))
    };
    if let Some(whole) = url(link)? {
        return Ok(vec![whole]);
    }
    if link.ends_with(is_trailing) || links(link, work)? != [link] {
        return Ok(Vec::new());
    }
    ["http", "https"].iter().filter_map(|scheme| url(&format!("{scheme}://{link}")).transpose()).collect()
}

fn might_start_time(span: &str) -> bool {
    let starts_with =
        |word: &str| span.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    span.starts_with(|c: char| c.is_ascii_digit()) || starts_with("noon") || starts_with("mid")
}

fn might_start_iban(span: &str) -> bool {
    matches!(span.as_bytes(), [first, _, b'0'..=b'9', b'0'..=b'9', ..] if first.is_ascii_alphabetic())
}

/// Whether `span` is one word, or groups of four characters whose last group is not an ordinary word.
pub(super) fn is_grouped(span: &str) -> bool {
    span.rsplit_once(char::is_whitespace).is_none_or(|(groups, last)| {
        groups.split_whitespace().all(|group| group.len() == 4)
            && last.len() <= 4
            && (last.contains(|c: char| c.is_ascii_digit()) || !last.contains(char::is_lowercase))
    })
}
