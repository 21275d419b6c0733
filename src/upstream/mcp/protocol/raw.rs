//! JSON that is kept as its sender wrote it, so that no digit is rounded and no member is lost.

use bytes::Bytes;
use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde_json::Value;
use taskgate_core::json;

/// A JSON object whose members stay text until they are read.
#[derive(Clone, Debug, Default)]
pub(crate) struct RawObject(IndexMap<String, Bytes>);

impl RawObject {
    /// Returns `None` unless the text is one valid object, none of whose own keys is repeated.
    pub(crate) fn parse(text: &Bytes) -> Option<Self> {
        let (mut members, mut parts) = (IndexMap::new(), split(text, b'{', b":,", b'}')?.into_iter());
        while let Some(key) = parts.next() {
            if members.insert(serde_json::from_slice(&key).ok()?, parts.next()?).is_some() {
                return None;
            }
        }
        Some(Self(members))
    }

    /// Returns a member's text. A member that is null counts as absent.
    pub(crate) fn text(&self, key: &str) -> Option<&Bytes> {
        self.0.get(key).filter(|text| **text != "null")
    }

    /// Whether there is such a member, even one that is null.
    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &Bytes> {
        self.0.values()
    }

    /// Parses a member. Returns `None` if it is absent, or if [`parse_value`] cannot read it.
    pub(crate) fn get(&self, key: &str) -> Option<Value> {
        parse_value(self.text(key)?)
    }

    pub(crate) fn insert(&mut self, key: &str, value: impl Into<Value>) {
        self.insert_text(key, value.into().to_string().into());
    }

    /// `text` must be valid JSON.
    pub(crate) fn insert_text(&mut self, key: &str, text: Bytes) {
        self.0.insert(key.to_owned(), text);
    }

    /// Returns true if there was such a member.
    pub(crate) fn remove(&mut self, key: &str) -> bool {
        self.0.shift_remove(key).is_some()
    }

    pub(crate) fn to_value(&self) -> Option<Value> {
        parse_value(&self.to_bytes())
    }

    /// About how much memory this takes, which is more than the length of its text.
    pub(crate) fn memory(&self) -> usize {
        self.0.iter().map(|(key, text)| key.len() + text.len() + 128).sum()
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&mut bytes);
        bytes
    }

    /// Writes the object on one line.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.reserve(self.memory());
        out.push(b'{');
        for (n, (key, text)) in self.0.iter().enumerate() {
            out.extend((n > 0).then_some(b','));
            // Writing a string to memory cannot fail.
            let _ = serde_json::to_writer(&mut *out, key);
            out.push(b':');
            // In valid JSON, a line break can only stand between tokens.
            out.extend(text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }));
        }
        out.push(b'}');
    }
}

/// Anything but an object gives an empty one.
impl From<Value> for RawObject {
    fn from(value: Value) -> Self {
        let Value::Object(members) = value else { return Self::default() };
        Self(members.into_iter().map(|(key, member)| (key, member.to_string().into())).collect())
    }
}

/// Returns `None` for a repeated key, a number beyond a float's range, or nesting past the guard's limit.
pub(crate) fn parse_value(text: &[u8]) -> Option<Value> {
    json::document(std::str::from_utf8(text).ok()?).ok()
}

/// Returns the text of each item, if this is a valid list.
pub(crate) fn items(text: &Bytes) -> Option<Vec<Bytes>> {
    split(text, b'[', b",", b']')
}

/// Splits the text between two brackets into JSON values, which `separators` separate in turn.
fn split(text: &Bytes, open: u8, separators: &[u8], close: u8) -> Option<Vec<Bytes>> {
    let mut rest = text.trim_ascii().strip_prefix(&[open])?.strip_suffix(&[close])?.trim_ascii_start();
    let mut parts = Vec::new();
    if rest.is_empty() {
        return Some(parts);
    }
    for separator in separators.iter().cycle() {
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let (part, after) = rest.split_at_checked(values.byte_offset())?;
        parts.push(text.slice_ref(part));
        match after.trim_ascii_start().split_first() {
            None => break,
            Some((next, after)) if next == separator => rest = after.trim_ascii_start(),
            Some(_) => return None,
        }
    }
    Some(parts)
}

/// Drops a byte order mark, and replaces invalid UTF-8 and each escaped half of a surrogate pair that stands
/// alone with U+FFFD. Text that was cut in the middle of a character has those, and strict parsers, such as the
/// Python SDK's, would drop the whole message for one.
pub(crate) fn with_valid_unicode(text: &[u8]) -> Bytes {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut text = String::from_utf8_lossy(text).into_owned().into_bytes();
    let code_unit = |text: &[u8], at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(offset) = text.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        match code_unit(&text, at) {
            Some(0xd800..0xdc00) if matches!(code_unit(&text, at + 6), Some(0xdc00..0xe000)) => at += 6,
            Some(0xd800..0xe000) => drop(text.splice(at..at + 6, *br"\ufffd")),
            _ => {}
        }
        at += 2;
    }
    text.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_valid_object_is_taken() {
        let written = |text: &'static str| RawObject::parse(&text.into()).map(|object| object.to_bytes());
        assert_eq!(written(" { } ").unwrap(), b"{}");
        assert_eq!(
            written("{ \"a\" : [1e400,\n-0.10] , \"b\":7}").unwrap(),
            br#"{"a":[1e400, -0.10],"b":7}"#
        );
        for text in [
            "[]",
            r#"{"a"}"#,
            r#"{"a":}"#,
            r#"{"a":1,}"#,
            r#"{"a",1}"#,
            r#"{"a":1:"b":2}"#,
            r#"{1:1}"#,
            r#"{"a":1}{"b":2}"#,
            r#"{"a":1,"\u0061":2}"#,
            r#"{"a":NaN}"#,
            "{\"a\":\"\n\"}",
        ] {
            assert_eq!(written(text), None, "{text}");
        }
    }

    #[test]
    fn only_broken_characters_are_replaced() {
        for (text, expected) in [
            (r"\ud83d\ude00 \\ud83d \u00e9 \", r"\ud83d\ude00 \\ud83d \u00e9 \"),
            (r"\ud83d\uD83D\uDE00\ude00\\\ud83d", r"\ufffd\uD83D\uDE00\ufffd\\\ufffd"),
        ] {
            assert_eq!(with_valid_unicode(text.as_bytes()), expected);
        }
        assert_eq!(with_valid_unicode(b"\xef\xbb\xbfa\xf0\x9f"), "a\u{fffd}");
    }
}
