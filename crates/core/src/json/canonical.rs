//! Writes a value in one fixed spelling, without copying it.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::simplest;
use crate::digest::Digest;

/// Returns a JSON text that two values share if and only if they are [`equal`](super::equal).
pub fn canonical(value: &Value) -> String {
    serde_json::to_string(&SortedJson::canonical(value)).unwrap_or_default()
}

/// Returns the digest of the value's [`canonical`] text, and the length of that text.
pub fn canonical_digest(value: &Value) -> (Digest, usize) {
    Digest::of_json(&SortedJson::canonical(value))
}

/// Serializes a value with the keys of each object in order.
#[derive(Clone, Copy)]
pub struct SortedJson<'a> {
    value: &'a Value,
    simplifies_numbers: bool,
}

impl<'a> SortedJson<'a> {
    /// This writes `7.0` as `7`.
    pub fn canonical(value: &'a Value) -> Self {
        Self { value, simplifies_numbers: true }
    }

    pub fn with_numbers_as_written(value: &'a Value) -> Self {
        Self { value, simplifies_numbers: false }
    }
}

impl Serialize for SortedJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let inner = |value| Self { value, ..*self };
        match self.value {
            Value::Number(number) if self.simplifies_numbers => simplest(number).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(inner)),
            Value::Object(fields) => {
                let mut sorted: Vec<_> = fields.iter().collect();
                sorted.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(sorted.into_iter().map(|(key, field)| (key, inner(field))))
            }
            other => other.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::call::Call;

    #[test]
    fn digests_are_those_of_the_sorted_text() {
        let args = json!({"b": [7.0, -0.0, 0.5, 1e19, 1e300, {"z": null, "é": "\n"}], "a": true});
        let simple = r#"{"a":true,"b":[7,0,0.5,10000000000000000000,1e+300,{"z":null,"é":"\n"}]}"#;
        assert_eq!(canonical(&args), simple);
        assert_eq!(canonical_digest(&args), (Digest::of(simple), simple.len()));

        let mut as_written = json!(["pay", args]);
        as_written.sort_all_objects();
        let call = Call { action: "pay".to_owned(), args };
        assert_eq!(call.digest(), Digest::of(format!(r#"["pay",{simple}]"#)));
        assert_eq!(call.digest_as_written(), Digest::of(as_written.to_string()));
    }
}
