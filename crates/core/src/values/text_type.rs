//! Compares texts by their meaning, for a matcher's `as:`.
//!
//! The tool receives the agent's own text, not its canonical form. So two texts share a canonical form
//! only if every reasonable tool reads them alike, and a text that tools read differently has none.

mod date;

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};

pub use date::date_readings;
pub(super) use date::{might_lack_year, might_start_date};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::json;
use crate::work::Price;

/// A type of text in which different spellings can mean the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextType {
    Email,
    Url,
    Time,
    Date,
    /// A date with an optional time of day, of which only the date is compared.
    Day,
    Iban,
    Text,
}

impl TextType {
    pub const ALL: [TextType; 7] =
        [Self::Email, Self::Url, Self::Time, Self::Date, Self::Day, Self::Iban, Self::Text];

    /// Returns the word that follows `as:` in a policy.
    pub fn name(self) -> &'static str {
        match self {
            Self::Email => "email",
            Self::Url => "url",
            Self::Time => "time",
            Self::Date => "date",
            Self::Day => "day",
            Self::Iban => "iban",
            Self::Text => "text",
        }
    }

    /// What [`Self::canonical`] costs.
    pub(crate) fn price(self) -> Price {
        match self {
            Self::Email => Price::new(60, 6, 10),
            Self::Url => Price::new(200, 10, 10),
            Self::Time => Price::new(200, 6, 0),
            Self::Date | Self::Day => Price::new(500, 8, 0),
            Self::Iban => Price::new(80, 10, 0),
            Self::Text => Price::new(80, 14, 50),
        }
    }

    /// Returns the spelling shared by all texts that mean what `text` does, or `None` if it is not of this
    /// type.
    pub fn canonical(self, text: &str) -> Option<Cow<'_, str>> {
        let canonical = match self {
            Self::Email => email(text),
            Self::Url => url(text),
            Self::Time => time(text),
            Self::Date => date::canonical(text),
            Self::Day => day(text),
            Self::Iban => iban(text),
            Self::Text => Some(prose(text)),
        };
        match canonical? {
            Cow::Owned(same) if same == text => Some(Cow::Borrowed(text)),
            other => Some(other),
        }
    }
}

/// Spaces that people and locale libraries put inside a value. Tabs and line breaks are not among them.
const SPACES: [char; 4] = [' ', '\u{a0}', '\u{2009}', '\u{202f}'];

fn email(text: &str) -> Option<Cow<'_, str>> {
    let (local, domain) = text.split_once('@')?;
    // Mail software reads `%` and `!` as routes, `|` as a command and `=?` as case-sensitive base64.
    let bare = dotted(local, |c| c.is_alphanumeric() || "#$&'*+-/=^_{}~".contains(c))
        && dotted(domain, |c| c.is_alphanumeric() || c == '-');
    bare.then(|| lower(text))
}

fn url(text: &str) -> Option<Cow<'_, str>> {
    if !text.chars().all(|c| c != '\\' && (c.is_ascii_graphic() || c.is_alphanumeric())) {
        return None;
    }
    let (scheme, rest) = text.split_once("://")?;
    let scheme = lower(scheme);
    if !matches!(&*scheme, "http" | "https") {
        return None;
    }
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let path = tail.split(['?', '#']).next()?;
    let climbs = path.split('/').any(|segment| {
        [".", "..", "%2e", "%2e.", ".%2e", "%2e%2e"].iter().any(|dots| segment.eq_ignore_ascii_case(dots))
    });
    // Some parsers end the authority only at a slash, and take `https://a.co#@b.co` to `b.co`.
    if climbs || (path.is_empty() && tail.contains('@')) {
        return None;
    }
    let slash = if path.is_empty() { "/" } else { "" };
    Some((origin(&scheme, authority)? + slash + tail).into())
}

/// Returns `scheme://host:port` in lower case, without a default port. `scheme` must be in lower case.
pub(super) fn origin(scheme: &str, authority: &str) -> Option<String> {
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => {
            (host, Some(digits(port, 1..=5).filter(|_| !port.starts_with('0'))?))
        }
        _ => (authority, None),
    };
    let is_default = matches!((scheme, port), ("http", Some(80)) | ("https", Some(443)));
    is_host(host).then(|| format!("{scheme}://{}", lower(if is_default { host } else { authority })))
}

/// Refuses what resolvers disagree on: Unicode names, escapes, and octal, hex or short IPv4 addresses.
fn is_host(host: &str) -> bool {
    if let Some(address) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return address.parse::<Ipv6Addr>().is_ok();
    }
    if host.rsplit('.').next().is_some_and(|last| last.starts_with(|c: char| c.is_ascii_digit())) {
        return host.parse::<Ipv4Addr>().is_ok();
    }
    dotted(host, |c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

fn time(text: &str) -> Option<Cow<'_, str>> {
    let spelled = lower(text.trim_matches(SPACES));
    let (clock, suffix) = match &*spelled {
        "noon" | "midday" | "12 noon" => ("12:00", ""),
        "midnight" | "12 midnight" => ("00:00", ""),
        other => other.split_at(other.find(['a', 'p']).unwrap_or(other.len())),
    };
    let clock = clock.trim_end_matches(SPACES);
    let mark = clock.chars().find(|c| [':', '.', 'h'].contains(c));
    let mut parts = clock.split(mark.unwrap_or(':'));
    let hour = digits(parts.next()?, 1..=2)?;
    let mut sixtieths = || parts.next().map_or(Some(0), |part| digits(part, 2..=2).filter(|n| *n < 60));
    let (minute, second) = (sixtieths()?, sixtieths()?);
    // `10.11.12` is just as likely to be a date.
    if parts.next().is_some() || clock.matches(['.', 'h']).count() > 1 {
        return None;
    }
    let hour = match (suffix, hour) {
        ("", 0..=23) if mark.is_some() => hour,
        // The end of a day is not its start, so 24:00 stays apart from 00:00.
        ("", 24) if mark.is_some() && (minute, second) == (0, 0) => hour,
        ("am" | "a.m." | "a.m", 1..=12) => hour % 12,
        ("pm" | "p.m." | "p.m", 1..=12) => hour % 12 + 12,
        _ => return None,
    };
    Some(match second {
        0 if text.len() == 5 && clock == text && mark == Some(':') => Cow::Borrowed(text),
        0 => Cow::Owned(format!("{hour:02}:{minute:02}")),
        _ => Cow::Owned(format!("{hour:02}:{minute:02}:{second:02}")),
    })
}

/// A time with a zone is refused, because its day depends on where it is read.
fn day(text: &str) -> Option<Cow<'_, str>> {
    date::canonical(text).or_else(|| {
        let (day, rest) = text.split_at_checked("YYYY-MM-DD".len())?;
        let clock = time(rest.strip_prefix([' ', 'T'])?)?;
        date::canonical(day).filter(|_| clock != "24:00")
    })
}

/// Checks the shape and not the check digits, since only the bank can say whether an account exists.
fn iban(text: &str) -> Option<Cow<'_, str>> {
    let compact = if text.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit()) {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(text.replace(SPACES, "").to_ascii_uppercase())
    };
    let shaped = (15..=34).contains(&compact.len())
        && compact.bytes().enumerate().all(|(at, b)| match at {
            0 | 1 => b.is_ascii_uppercase(),
            2 | 3 => b.is_ascii_digit(),
            _ => b.is_ascii_alphanumeric(),
        });
    shaped.then_some(compact)
}

fn prose(text: &str) -> Cow<'_, str> {
    if text.split(' ').all(|word| !word.is_empty() && word.bytes().all(|b| b.is_ascii_graphic())) {
        return lower(text);
    }
    let mut canonical = String::with_capacity(text.len());
    for word in text.split_whitespace() {
        if !canonical.is_empty() {
            canonical.push(' ');
        }
        if word.is_ascii() {
            canonical.extend(word.chars().map(|c| c.to_ascii_lowercase()));
        } else {
            // Lowercasing can leave a letter and a mark that compose, so composing comes last.
            canonical.extend(word.to_lowercase().nfc());
        }
    }
    Cow::Owned(canonical)
}

/// Whether `text` consists of runs of allowed characters with single dots between them.
fn dotted(text: &str, allowed: impl Fn(char) -> bool) -> bool {
    text.split('.').all(|run| !run.is_empty() && run.chars().all(&allowed))
}

fn digits(text: &str, count: std::ops::RangeInclusive<usize>) -> Option<u16> {
    (count.contains(&text.len()) && text.bytes().all(|b| b.is_ascii_digit())).then(|| text.parse().ok())?
}

/// Lowercases only ASCII letters, because Unicode's rules would turn the Kelvin sign into `k`.
fn lower(text: &str) -> Cow<'_, str> {
    if text.bytes().any(|b| b.is_ascii_uppercase()) { text.to_ascii_lowercase().into() } else { text.into() }
}

/// Whether two values are equal. With a text type, both must be texts of that type or lists of them, and they
/// are compared by meaning.
pub fn same(a: &Value, b: &Value, text_type: Option<TextType>) -> bool {
    match (text_type, a, b) {
        (None, ..) => json::equal(a, b),
        (Some(text_type), Value::String(a), Value::String(b)) => {
            text_type.canonical(a).is_some_and(|a| text_type.canonical(b).is_some_and(|b| a == b))
        }
        (Some(_), Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b, text_type))
        }
        _ => false,
    }
}

/// What [`same`] costs for each of its values.
#[inline]
pub fn comparison_price(text_type: Option<TextType>) -> Price {
    text_type.map_or(Price::READ, TextType::price)
}

#[cfg(test)]
mod tests;
