//! A slow and obvious twin of each search, which reads the whole text again for every value.

use std::sync::LazyLock;

use proptest::prelude::*;
use regex::Regex;
use rust_decimal::Decimal;
use serde_json::{Number, Value};
use unicode_normalization::UnicodeNormalization;

use crate::testing::seeded;
use crate::values::TextType;
use crate::values::prose::edges::{can_end, can_start};
use crate::values::prose::links::{CANDIDATE, PIECE, TARGET, is_host};
use crate::values::prose::normalized::NormalizedText;
use crate::values::prose::spellings::is_grouped;
use crate::values::prose::{SecretScanner, TextSearch, pattern};
use crate::work::WorkBudget;

const WORDS: &str = "a|a|a a|ab|Bob|É|e\u{301}|ΟΔΟΣ|ß|发|给|ﷺ|1|5|200|1,200|1.50|-3|bob@x.co|Bob@X.co|x.co|x。com|\
    https://x.co/a|HTTP://x.co|//x.co|](y:z)|href=|a%2eco|tel:1|5 PM|5:00|noon|Midnight|17h00|May|1st|of|May 1st|Thu|\
    29 Feb|2024|2025|1 May 2025|2025-05-01|25/03/2026|Thursday , 1st of May , 2025|2025-05-01 10:00|DE89|3704|\
    DE89 3704 0044 0532 0130 00|de89370400440532013000|'s|!?|ж❤.рф|я@ж.рф|½→x.co";
const GAPS: &str = " | | | | |||, |,|.|. |:|;|'|’|*|$|@|-|/|+|(|)|\"|\n|\u{a0}|。|\u{200b}|...";

/// Words with a gap after each.
fn pieces(most: usize) -> impl Strategy<Value = Vec<String>> {
    let one_of = |choices: &'static str| prop::sample::select(choices.split('|').collect::<Vec<_>>());
    let pairs = prop::collection::vec([one_of(WORDS), one_of(GAPS)], 1..most);
    pairs.prop_map(|pairs| pairs.into_iter().flatten().map(str::to_owned).collect())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_search_finds_what_a_scan_does(
        pieces in prop::collection::vec(pieces(8), 1..4),
        text_type in prop::option::weighted(0.7, prop::sample::select(&TextType::ALL[..])),
    ) {
        let (texts, work): (Vec<_>, _) = (pieces.iter().map(|it| it.concat()).collect(), WorkBudget::full());
        let runs = pieces.iter().flat_map(|it| (1..4).flat_map(|length| it.windows(length).map(<[_]>::concat)));
        let others = ["2024-05-01", "2025-05-01", "2024-02-29", "17:00", "http://x.co"].map(str::to_owned);
        let values = runs.chain(others).flat_map(|text| [text.parse().unwrap_or_default(), Value::String(text)]);
        let mut search = TextSearch::new(texts.iter().map(String::as_str), text_type, &work).unwrap();
        for value in values {
            let expected = texts.iter().any(|text| stands_in(&value, text, text_type));
            prop_assert_eq!(search.finds(&value, &work), Ok(expected), "{} in {:?}", value, texts);
        }
    }

    #[test]
    fn quick_paths_read_a_text_as_the_plain_ones_do(pieces in pieces(30)) {
        let (text, work) = (pieces.concat(), WorkBudget::full());
        prop_assert_eq!(super::links(&text), links(&text));
        prop_assert_eq!(NormalizedText::of(&text, &work), Ok(normalized(&text)));
        prop_assert_eq!(TextType::Text.canonical(&text).unwrap(), canonical_text(&text));
    }

    #[test]
    fn a_set_of_secrets_is_found_when_one_of_them_is(
        secrets in prop::collection::vec("[abÉ]{4,12}|[!? ]{0,4}", 0..30),
        texts in prop::collection::vec("[aaabbbe !?]{0,20}", 20),
    ) {
        let work = WorkBudget::full();
        let set = SecretScanner::new(&secrets, &work).unwrap();
        for text in texts.iter().chain(&secrets) {
            let expected = secrets.iter().any(|secret| holds(text, secret));
            prop_assert_eq!(set.are_in(text, &work), Ok(expected), "{}", text);
        }
    }
}

fn normalized(text: &str) -> NormalizedText {
    let mut normalized = NormalizedText::default();
    normalized.add_decomposed(&text.nfkd().collect::<String>());
    normalized
}

fn holds(text: &str, secret: &str) -> bool {
    let (text, secret) = (normalized(text), normalized(secret));
    if secret.letters.is_empty() {
        !secret.marks.is_empty() && text.marks.contains(&secret.marks)
    } else {
        text.letters.contains(&secret.letters)
    }
}

fn canonical_text(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase().nfc().collect()
}

/// Whether `text` holds a string or a number, and not just as part of a longer one. With a text type, any
/// spelling of the value counts.
fn stands_in(value: &Value, text: &str, text_type: Option<TextType>) -> bool {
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
        TextType::Text => has_words(&canonical_text(text), wanted),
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

/// Returns each piece of text that starts and ends at a boundary and crosses at most `reach` boundaries, with
/// its offset. They come from left to right, and the longest comes first.
fn spans(text: &str, reach: usize) -> impl Iterator<Item = (usize, &str)> {
    let mut boundaries = Vec::new();
    for (at, c) in text.char_indices().filter(|(_, c)| !c.is_whitespace()) {
        let end = at + c.len_utf8();
        boundaries.extend(can_start(text, at).then_some(Boundary::Start(at)));
        boundaries.extend(can_end(text, end).then_some(Boundary::End(end)));
    }
    (0..boundaries.len()).flat_map(move |index| match boundaries.get(index..) {
        Some([Boundary::Start(start), rest @ ..]) => (rest.iter().take(reach).rev())
            .filter_map(|boundary| match boundary {
                Boundary::End(end) => Some((*start, text.get(*start..*end)?)),
                Boundary::Start(_) => None,
            })
            .collect(),
        _ => Vec::new(),
    })
}

enum Boundary {
    Start(usize),
    End(usize),
}

fn links(text: &str) -> Vec<&str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\S+"));
    let mut found: Vec<_> = TARGET
        .captures_iter(text)
        .filter_map(|groups| groups.iter().skip(1).flatten().next())
        .map(|target| (target.start(), target.as_str()))
        .collect();
    for word in WORD.find_iter(text) {
        found.extend(in_word(word.as_str()).into_iter().map(|(at, link)| (word.start() + at, link)));
    }
    found.sort_unstable();
    found.dedup();
    found.into_iter().map(|(_, link)| link).collect()
}

fn in_word(word: &str) -> Vec<(usize, &str)> {
    let last_at_sign = word.rfind('@');
    let mut found = Vec::new();
    for piece in PIECE.find_iter(word) {
        let Some(start) = start_of_link(piece.as_str()).map(|at| piece.start() + at) else { continue };
        // A browser takes `https://a.co(x@b.co` to `b.co`.
        let runs_on = last_at_sign.is_some_and(|at| at >= piece.end());
        let link = word.get(start..if runs_on { word.len() } else { piece.end() }).unwrap_or(word);
        found.push((start, link.trim_end_matches(|c| ".,;:!?'’*…。，！？".contains(c))));
        if runs_on {
            break;
        }
    }
    found
}

fn start_of_link(piece: &str) -> Option<usize> {
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        let (scheme, host) = CANDIDATE.as_str().split_once(r"|(?:[\w.+'%-]+@)?").unwrap();
        pattern(&format!(r"{scheme}|(?<mailbox>[\w.+'%-]+@)?(?<host>{host})"))
    });
    GROUPED.captures_iter(piece).find_map(|groups| {
        let whole = groups.get(0)?;
        let Some(host) = groups.name("host") else { return Some(whole.start()) };
        let mut rest = piece.get(host.end()..)?.chars();
        let has_tail = match (rest.next(), rest.next()) {
            (Some('/' | '\\'), _) => true,
            (Some('?' | '#' | ':'), Some(next)) => next.is_alphanumeric(),
            _ => false,
        };
        let is_email = groups.name("mailbox").is_some() && !has_tail;
        (!is_email && is_host(host.as_str())).then_some(whole.start())
    })
}
