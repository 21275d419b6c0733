//! Accepts a JSON text only if every parser would read the same value from it.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value};

use super::{fold, same_folded};

/// A deeper value would not fit in a journal record, because `serde_json` reads only 128 levels.
pub const MAX_DEPTH: usize = 100;

/// Parses an agent's call, or any other JSON that is forwarded or that grants something.
#[derive(Clone, Copy)]
pub struct StrictParser {
    pub depth: usize,
}

/// Why a text was not accepted. The message never repeats a value from the text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("nested deeper than {0} levels")]
    TooDeep(usize),
    #[error("{0}")]
    Invalid(String),
}

impl StrictParser {
    /// Parses a text that holds one value and nothing else.
    pub fn parse(self, text: &str) -> Result<Value, JsonError> {
        let state = ParseState::new(self.depth, true);
        let value = state.read(text)?;
        if state.saw_float.get() {
            numbers_are_exact(text)?;
        }
        Ok(value)
    }

    /// Parses the value that `text` starts with, and returns what follows it.
    pub fn parse_prefix(self, text: &str) -> Result<(Value, &str), JsonError> {
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<de::IgnoredAny>();
        if let Some(Err(error)) = values.next() {
            return Err(JsonError::Invalid(error.to_string()));
        }
        let (value, rest) = text.split_at_checked(values.byte_offset()).unwrap_or((text, ""));
        Ok((self.parse(value)?, rest))
    }
}

/// Parses a fact source or a tool's result. These are not forwarded to a tool, so the only ambiguity that is
/// refused is a repeated key.
pub fn document(text: &str) -> Result<Value, JsonError> {
    ParseState::new(MAX_DEPTH, false).read(text)
}

/// Reads a stored value without `Value`'s own visitor, which gives some keys a special meaning
/// when another crate in the build turns on a `serde_json` feature.
pub fn verbatim<'de, D: de::Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    ValueVisitor { state: &ParseState::new(usize::MAX, false), depth: 0 }.deserialize(deserializer)
}

struct ParseState {
    max_depth: usize,
    fold_keys: bool,
    too_deep: Cell<bool>,
    saw_float: Cell<bool>,
}

impl ParseState {
    fn new(max_depth: usize, fold_keys: bool) -> Self {
        Self { max_depth, fold_keys, too_deep: Cell::new(false), saw_float: Cell::new(false) }
    }

    fn read(&self, text: &str) -> Result<Value, JsonError> {
        let mut source = serde_json::Deserializer::from_str(text);
        let value = ValueVisitor { state: self, depth: 0 }.deserialize(&mut source);
        value.and_then(|value| source.end().map(|()| value)).map_err(|error| {
            if self.too_deep.get() {
                JsonError::TooDeep(self.max_depth)
            } else {
                JsonError::Invalid(error.to_string())
            }
        })
    }
}

#[derive(Clone, Copy)]
struct ValueVisitor<'a> {
    state: &'a ParseState,
    depth: usize,
}

impl ValueVisitor<'_> {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth >= self.state.max_depth {
            self.state.too_deep.set(true);
            return Err(E::custom("too deep"));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for ValueVisitor<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueVisitor<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        self.state.saw_float.set(true);
        Number::from_f64(value).map(Value::Number).ok_or_else(|| E::custom("number out of range"))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(inner)? {
            list.push(item);
        }
        Ok(Value::Array(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let inner = self.inner()?;
        let mut object = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if object.insert(key, entries.next_value_seed(inner)?).is_some() {
                return Err(de::Error::custom("a key is repeated"));
            }
        }
        if self.state.fold_keys && has_keys_differing_in_case(&object) {
            return Err(de::Error::custom("two keys differ only in letter case"));
        }
        Ok(Value::Object(object))
    }
}

/// Some parsers match keys ignoring case, and would read `name` and `Name` as one key.
fn has_keys_differing_in_case(object: &Map<String, Value>) -> bool {
    if object.len() <= 12 {
        return object.keys().enumerate().any(|(i, a)| object.keys().take(i).any(|b| same_folded(a, b)));
    }
    let mut seen = HashSet::with_capacity(object.len());
    !object.keys().all(|key| seen.insert(fold(key).collect::<String>()))
}

/// Checks that each number of a valid JSON text would be written back with the same value.
fn numbers_are_exact(text: &str) -> Result<(), JsonError> {
    let mut rest = text.as_bytes();
    while let Some(at) = rest.iter().position(|byte| matches!(byte, b'"' | b'-' | b'0'..=b'9')) {
        let token = rest.get(at..).unwrap_or_default();
        if let [b'"', string @ ..] = token {
            rest = after_string(string);
            continue;
        }
        let from = text.len() - token.len();
        let length =
            token.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-'));
        let end = from + length.count();
        if !text.get(from..end).is_some_and(is_exact) {
            return Err(JsonError::Invalid(format!(
                "the number at byte {from} cannot be forwarded exactly; send fewer digits, or a string"
            )));
        }
        rest = text.as_bytes().get(end..).unwrap_or_default();
    }
    Ok(())
}

/// Returns what follows the quote that ends a string, which is the first with an even number of backslashes before it.
pub fn after_string(text: &[u8]) -> &[u8] {
    let backslashes = |at: usize| text.iter().take(at).rev().take_while(|byte| **byte == b'\\').count();
    let end = memchr::memchr_iter(b'"', text).find(|at| backslashes(*at) % 2 == 0);
    end.and_then(|end| text.get(end + 1..)).unwrap_or_default()
}

fn is_exact(written: &str) -> bool {
    if written.len() <= f64::DIGITS as usize && !written.contains(['e', 'E']) {
        return true;
    }
    if !written.contains(['.', 'e', 'E']) {
        return written.parse::<i64>().is_ok() || written.parse::<u64>().is_ok();
    }
    // The two are within a rounding step of each other, so the same digits mean the same value.
    let forwarded = written.parse().ok().and_then(Number::from_f64);
    forwarded.is_some_and(|number| significant_digits(&number.to_string()) == significant_digits(written))
}

fn significant_digits(number: &str) -> String {
    let digits: String =
        number.chars().take_while(|c| !matches!(c, 'e' | 'E')).filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRICT: StrictParser = StrictParser { depth: 4 };

    #[test]
    fn numbers_are_kept_exactly_or_refused() {
        for kept in [
            "0.1",
            "1.50",
            "1E22",
            "-0",
            "0e1",
            "18446744073709551615",
            "5e-324",
            r#"[0.5,"\"1e999"]"#,
            "0.1234567890123",
        ] {
            assert!(STRICT.parse(kept).is_ok(), "{kept}");
        }
        for refused in [
            "18446744073709551616",
            "100.000000000000000001",
            "1e400",
            "1e-400",
            "9007199254740993.0",
            r#"["\\",1e-400]"#,
        ] {
            assert!(matches!(STRICT.parse(refused), Err(JsonError::Invalid(_))), "{refused}");
        }
    }

    #[test]
    fn keys_that_a_tool_could_confuse_are_refused() {
        let many: String = (0..20).map(|i| format!(r#""k{i}":0,"#)).collect();
        for keys in [r#""a":1,"\u0061":2"#, r#""to":1,"To":2"#, r#""s":1,"ſ":2"#, r#""k":1,"\u212a":2"#] {
            assert!(STRICT.parse(&format!("{{{keys}}}")).is_err(), "{keys}");
            assert!(STRICT.parse(&format!("[{{{many}{keys}}}]")).is_err(), "{keys}");
        }
        assert!(document(r#"{"to":1,"To":2}"#).is_ok());
        assert!(document(r#"{"to":1,"to":2}"#).is_err());
    }

    #[test]
    fn nesting_stops_at_the_limit() {
        assert!(STRICT.parse("[[[[1]]]]").is_ok());
        assert_eq!(STRICT.parse("[[[[[1]]]]]"), Err(JsonError::TooDeep(4)));
    }
}
