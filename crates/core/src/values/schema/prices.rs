//! What a schema's keywords can cost on a string.
//!
//! The validator does not say for which keyword it reads a string, so each read is charged for the dearest one
//! in the schema. `type`, `minLength` and `maxLength` need no such read.

use serde_json::Value;

use crate::json::children;
use crate::pattern::cost::steps_per_byte;

/// How often a pattern with look-around may backtrack on one string.
pub(super) const BACKTRACK_LIMIT: usize = 100_000;

#[derive(Clone, Copy, Default)]
pub(super) struct StringPrices {
    /// The steps for each byte of a string.
    string_byte: u64,
    /// The steps for each byte of a key, which every one of the `patternProperties` may read.
    key_byte: u64,
    backtracks: bool,
}

impl StringPrices {
    pub(super) fn of(schema: &Value) -> Self {
        let mut prices = Self::default();
        prices.add(schema);
        prices
    }

    pub(super) fn string_steps(&self, text: &str) -> u64 {
        self.steps(text, self.string_byte)
    }

    pub(super) fn key_steps(&self, key: &str) -> u64 {
        self.steps(key, self.key_byte)
    }

    fn steps(&self, text: &str, per_byte: u64) -> u64 {
        let bytes = text.len() as u64;
        let is_matched = self.backtracks && per_byte > 0;
        let backtracks = if is_matched { bytes.saturating_mul(bytes).min(BACKTRACK_LIMIT as u64) } else { 0 };
        // Starting a search costs as much as a few bytes do.
        per_byte.saturating_mul(bytes + 8).saturating_add(bytes / 2 + 20 * backtracks)
    }

    fn add(&mut self, schema: &Value) {
        let text_of = |keyword| schema.get(keyword).and_then(Value::as_str);
        let of_format = text_of("format").map(|format| match format {
            "regex" => 1_000,
            "idn-email" | "idn-hostname" => 150,
            _ => 15,
        });
        let of_content = text_of("contentMediaType").or(text_of("contentEncoding")).map(|_| 15);
        let of_pattern = text_of("pattern").map(|pattern| self.pattern(pattern));
        self.string_byte =
            [of_format, of_content, of_pattern].into_iter().flatten().fold(self.string_byte, u64::max);
        let keys =
            schema.get("patternProperties").and_then(Value::as_object).into_iter().flat_map(|it| it.keys());
        let of_keys = keys.map(|pattern| self.pattern(pattern)).fold(0, u64::saturating_add);
        self.key_byte = self.key_byte.max(of_keys);
        children(schema).for_each(|inner| self.add(inner));
    }

    fn pattern(&mut self, pattern: &str) -> u64 {
        let linear = jsonschema_regex::to_rust_regex(pattern).ok().and_then(|it| steps_per_byte(&it));
        self.backtracks |= linear.is_none();
        linear.unwrap_or(100)
    }
}
