//! Reads and writes JSON without changing the digits of a number, or losing half of a surrogate pair.
//!
//! A `Value` can hold neither `1.50` nor `"\ud83d"`. So before the text is parsed, each is replaced with a marked
//! string, and it is put back when the value is written. The marker is a character that Unicode reserves for such
//! use. Where the text has that character itself, it is replaced and put back in the same way.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_json::{Number, Value};
use taskgate_core::json::{self, JsonError};

/// `n` and the digits of a number follow it, or `u` and the four digits of an escape.
pub(super) const MARKER: &str = "\u{fdd0}";

pub(super) fn parse(text: &str) -> Result<Value, JsonError> {
    json::document(&mark(text))
}

/// Prepares a value that did not come from [`parse`] to be written by [`to_text`].
pub(super) fn adopt(value: &Value) -> Value {
    parse(&value.to_string()).unwrap_or_default()
}

pub(super) fn is_marked_number(text: &str) -> bool {
    text.strip_prefix(MARKER).is_some_and(|rest| rest.starts_with('n'))
}

/// Returns the string that a marked string stands for, unless it holds half of a surrogate pair.
pub(super) fn plain_text(marked: &str) -> Option<Cow<'_, str>> {
    if marked.contains(MARKER) {
        serde_json::from_str(&to_text(&marked.into())).ok()
    } else {
        Some(marked.into())
    }
}

pub(crate) fn to_text(value: &Value) -> String {
    let marked = serde_json::to_string(value).unwrap_or_default();
    if !marked.contains(MARKER) {
        return marked;
    }
    let mut pieces = marked.split(MARKER);
    let mut text = String::with_capacity(marked.len());
    text.extend(pieces.next());
    for piece in pieces {
        let starts_a_string = text.ends_with('"') && !text.ends_with("\\\"");
        let number = piece.strip_prefix('n').and_then(|rest| rest.split_once('"'));
        if let Some((digits, rest)) = number.filter(|(digits, _)| starts_a_string && is_number(digits)) {
            text.pop();
            text.extend([digits, rest]);
        } else {
            let is_escape = code_unit(piece.as_bytes()).is_some_and(|unit| unit >= 0xd800);
            text.extend([if is_escape { "\\" } else { MARKER }, piece]);
        }
    }
    text
}

fn mark(text: &str) -> Cow<'_, str> {
    let (mut marked, mut copied) = (String::new(), 0);
    let mut replace = |from: usize, length: usize, with: &[&str]| {
        marked.extend(text.get(copied..from));
        marked.extend(with.iter().copied());
        copied = from + length;
    };
    let (mut at, mut in_string) = (0, false);
    while let Some(rest) = text.as_bytes().get(at..).filter(|rest| !rest.is_empty()) {
        at += match rest {
            [b'"', ..] => {
                in_string = !in_string;
                1
            }
            [b'-' | b'0'..=b'9', ..] if !in_string => {
                let length = rest.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                let digits = text.get(at..at + length).unwrap_or_default();
                if !keeps_its_digits(digits) && is_number(digits) {
                    replace(at, length, &["\"", MARKER, "n", digits, "\""]);
                }
                length
            }
            _ if !in_string => 1,
            [b'\\', escape @ ..] => {
                let second = || code_unit(escape.get(5..)?.strip_prefix(b"\\")?);
                match code_unit(escape) {
                    Some(0xd800..=0xdbff) if matches!(second(), Some(0xdc00..=0xdfff)) => 12,
                    Some(0xd800..=0xdfff | 0xfdd0) => {
                        replace(at, 1, &[MARKER]);
                        6
                    }
                    _ => 2,
                }
            }
            [0xef, 0xb7, 0x90, ..] => {
                replace(at, MARKER.len(), &[MARKER, "ufdd0"]);
                MARKER.len()
            }
            _ => memchr::memchr3(b'"', b'\\', 0xef, rest).unwrap_or(rest.len()).max(1),
        };
    }
    if copied == 0 {
        return text.into();
    }
    marked.extend(text.get(copied..));
    marked.into()
}

fn keeps_its_digits(digits: &str) -> bool {
    digits.len() <= 18 && digits.bytes().all(|byte| byte.is_ascii_digit())
        || digits.parse::<Number>().is_ok_and(|number| number.to_string() == digits)
}

fn is_number(digits: &str) -> bool {
    digits.starts_with(|c: char| c == '-' || c.is_ascii_digit())
        && serde_json::from_str::<IgnoredAny>(digits).is_ok()
}

/// Reads `u` and four hexadecimal digits.
fn code_unit(escape: &[u8]) -> Option<u32> {
    let digits = escape.strip_prefix(b"u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(*digit).to_digit(16)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_read_is_written_back() {
        for text in [
            "[1.50,1e400,-0,1E3,0.1,-7,10000000000000000000000001,0.10000000000000000001]",
            r#"{"\ud83d":"a\ude42\ud83d","1.50":"\\ud83d 1.50 \" 1.50"}"#,
            r#"["\ufdd0n1","\ufdd0ud83d","\"\ufdd0n1"]"#,
        ] {
            assert_eq!(to_text(&parse(text).unwrap()), text);
        }
        assert_eq!(parse(r#""\ud83d\ude42""#).unwrap(), "🙂");
        assert!(["[01]", "[1.]", "[-]", r#""\ud8""#].iter().all(|text| parse(text).is_err()));
    }

    #[test]
    fn a_string_that_looks_marked_stays_a_string() {
        let value = serde_json::json!(["\u{fdd0}n1", "\u{fdd0}ud83d", "\u{fdd0}u0022"]);
        assert_eq!(serde_json::from_str::<Value>(&to_text(&adopt(&value))).unwrap(), value);
    }
}
