//! Reads calendar dates in ISO, numeric and English spellings. The year always has four digits.

use std::borrow::Cow;

use jiff::civil::Date;

use super::{SPACES, digits, lower};

#[rustfmt::skip]
const MONTHS: &[&str] = &[
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
];
const WEEKDAYS: &[&str] = &["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Returns the ISO form of a date that can be read in only one way.
pub(super) fn canonical(text: &str) -> Option<Cow<'_, str>> {
    if matches!(text.as_bytes(), [b'1'..=b'9', _, _, _, b'-', _, _, b'-', _, _]) {
        return text.parse::<Date>().is_ok().then_some(Cow::Borrowed(text));
    }
    match date_readings(text) {
        [Some(one), Some(other)] if one != other => None,
        [one, other] => Some(one.or(other)?.to_string().into()),
    }
}

/// Returns the date as it is read with the day first, and as it is read with the month first.
pub fn date_readings(text: &str) -> [Option<Date>; 2] {
    readings(&lower(text.trim_matches(SPACES))).unwrap_or_default()
}

/// A quick test that every date passes, if no space comes before it.
pub fn might_start_date(text: &str) -> bool {
    let Some(start) = text.as_bytes().first_chunk::<3>() else { return false };
    let lower = start.map(|byte| byte.to_ascii_lowercase());
    start[0].is_ascii_digit() || MONTHS.iter().chain(WEEKDAYS).any(|name| name.as_bytes().starts_with(&lower))
}

/// A quick test that a text passes if it is a date once a space and a year are added.
pub fn might_lack_year(text: &str) -> bool {
    let words = || text.split(is_gap).filter(|word| !word.is_empty());
    // The longest such text is like "Monday 1st of May".
    words().count() <= 4
        && words().all(|word| digits(word, 4..=4).is_none())
        && words().any(|word| named(MONTHS, &lower(word)).is_some())
}

fn is_gap(c: char) -> bool {
    SPACES.contains(&c) || matches!(c, ',' | '.' | '/' | '-')
}

fn readings(text: &str) -> Option<[Option<Date>; 2]> {
    let (weekday, text) = text
        .split_once(is_gap)
        .and_then(|(word, rest)| Some((Some(named(WEEKDAYS, word)?), rest.trim_start_matches(is_gap))))
        .unwrap_or((None, text));
    if text.starts_with(is_gap) || text.ends_with(is_gap) {
        return None;
    }
    let words: Vec<_> = text.split(is_gap).filter(|word| !word.is_empty()).take(5).collect();
    let dates = match words[..] {
        [a, b, c] if !text.contains(char::is_alphabetic) => {
            if !['-', '/', '.'].iter().any(|mark| text.split(*mark).eq([a, b, c])) {
                return None;
            }
            let ordered = |year, month, day| date(year, digits(month, 1..=2), day);
            if a.len() == 4 { [ordered(a, b, c); 2] } else { [ordered(c, b, a), ordered(c, a, b)] }
        }
        [year, month, day] if digits(year, 4..=4).is_some() => [date(year, named(MONTHS, month), day); 2],
        [a, b, year] | [a, "of", b, year] => {
            [date(year, named(MONTHS, b), a).or_else(|| date(year, named(MONTHS, a), b)); 2]
        }
        _ => return None,
    };
    // Most parsers skip a weekday, so it has to be right but cannot choose between two readings.
    let fits =
        |date: &Date| weekday.is_none_or(|n| i8::try_from(n) == Ok(date.weekday().to_monday_one_offset()));
    dates.iter().flatten().all(fits).then_some(dates)
}

fn date(year: &str, month: Option<u16>, day: &str) -> Option<Date> {
    let year = digits(year, 4..=4).filter(|year| *year >= 1000)?;
    let (day, ending) = day.split_at(day.find(char::is_alphabetic).unwrap_or(day.len()));
    let day = digits(day, 1..=2)?;
    let ordinal = match day {
        1 | 21 | 31 => "st",
        2 | 22 => "nd",
        3 | 23 => "rd",
        _ => "th",
    };
    if !ending.is_empty() && ending != ordinal {
        return None;
    }
    Date::new(year.try_into().ok()?, month?.try_into().ok()?, day.try_into().ok()?).ok()
}

/// Returns the position, counted from 1, of the name that `word` spells or abbreviates.
fn named(names: &[&str], word: &str) -> Option<u16> {
    let short = word.len() == 3 || ["sept", "tues", "thur", "thurs"].contains(&word);
    names
        .iter()
        .copied()
        .zip(1..)
        .find(|(name, _)| *name == word || (short && name.starts_with(word)))
        .map(|(_, n)| n)
}
