//! JSON that is kept as text, which takes a small part of the memory of a parsed value.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// A value that is seldom read. It is parsed again each time that it is.
#[derive(Clone, Debug)]
pub struct JsonText(Arc<str>);

impl JsonText {
    pub fn of(value: &Value) -> Self {
        Self(value.to_string().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn to_value(&self) -> Value {
        // The text was written from a value, so it parses.
        super::verbatim(&mut serde_json::Deserializer::from_str(&self.0)).unwrap_or_default()
    }
}

impl Serialize for JsonText {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        super::verbatim(deserializer).map(|value| Self::of(&value))
    }
}

/// Returns how many bytes the value has as JSON, without making the text.
pub fn text_length(value: &impl Serialize) -> u64 {
    struct Counter(u64);

    impl std::io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0 += bytes.len() as u64;
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(u64::MAX, |()| counter.0)
}
