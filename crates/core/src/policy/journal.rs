//! A policy's `journal` settings: which results are recorded, which values are hidden, and what is kept.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::redaction::{Redaction, Replacements, replace};
use crate::call::Call;
use crate::json::JsonSelector;
pub use crate::json::REDACTED;
use crate::work::{MAX_STEPS, WorkBudget};

#[derive(Default)]
pub struct JournalSettings {
    pub results: bool,
    pub redact: Vec<JsonSelector>,
    pub retention: Retention,
    pub omits_origins: bool,
}

/// When the guard deletes the journal's oldest files. The default keeps them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub max_age: Option<SignedDuration>,
    /// This is in bytes, for all of the journal's files together.
    pub max_size: Option<u64>,
}

impl JournalSettings {
    /// Returns the call as the journal may hold it, and adds a JSON Pointer to `hidden` for each hidden part.
    pub(crate) fn redact_call(&self, mut call: Arc<Call>, hidden: &mut Vec<String>) -> Arc<Call> {
        let parts = self.hidden_parts(&call.args);
        // A replay can only know of whole values that they are missing, so an argument's text is not hidden in part.
        let whole = parts.iter().map(|(pointer, _)| (pointer.clone(), REDACTED.to_owned()));
        if !parts.is_empty() {
            replace(&mut Arc::make_mut(&mut call).args, whole);
        }
        hidden.extend(parts.into_iter().map(|(pointer, _)| pointer));
        call
    }

    pub(crate) fn redact_result(&self, result: &Value) -> Value {
        let mut copy = result.clone();
        replace(&mut copy, self.hidden_parts(result));
        copy
    }

    /// Whether a path such as `$.first_line` hides that line of a reply.
    pub(crate) fn hides(&self, name: &str, line: &str) -> bool {
        !self.redact.is_empty() && !self.hidden_parts(&json!({ name: line })).is_empty()
    }

    fn hidden_parts(&self, value: &Value) -> Replacements {
        Redaction { paths: &self.redact, work: &WorkBudget::new(MAX_STEPS / 2), level: 0 }.search(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_inside_a_text_is_redacted_at_any_depth() {
        let settings = JournalSettings {
            redact: vec![JsonSelector::parse("$..pin").unwrap()],
            ..JournalSettings::default()
        };
        let nested = |pin: Value| json!({"body": json!({"pin": pin}).to_string()}).to_string();
        for (text, expected) in [
            (
                r#"Made [é: {"pin": 1, "a": 2} and [{"p\u0069n": 3}]."#,
                r#"Made [é: {"pin":"[redacted]","a":2} and [{"pin":"[redacted]"}]."#,
            ),
            (r#"{ "a": 1.50 } {"pin": 1, "pin": 2}"#, r#"{ "a": 1.50 } "[redacted]""#),
            (&nested(1.into()), &nested(REDACTED.into())),
        ] {
            assert_eq!(settings.redact_result(&json!({"a/b": [text]})), json!({"a/b": [expected]}));
        }
        let args = json!({"body": r#"{"pin": 1}"#, "pin": [r#"{"pin": 1}"#], "note": "[1]"});
        let mut hidden = Vec::new();
        let call = settings.redact_call(Arc::new(Call { action: String::new(), args }), &mut hidden);
        assert_eq!(call.args, json!({"body": REDACTED, "pin": REDACTED, "note": "[1]"}));
        assert_eq!(hidden, ["/pin", "/body"]);
        let deep = (0..8).fold(json!("HIDDEN"), |inner, _| json!([inner]).to_string().into());
        assert!(!settings.redact_result(&deep).to_string().contains("HIDDEN"));
        assert_eq!(settings.redact_result(&"[".repeat(100_000).into()), REDACTED);
    }

    #[test]
    fn a_value_that_takes_too_much_work_to_redact_is_hidden_whole() {
        let settings = JournalSettings {
            results: true,
            redact: vec![JsonSelector::parse("$..pin").unwrap()],
            ..JournalSettings::default()
        };
        let key = "k".repeat(100_000);
        let value = |count| json!({"note": "hello", &key: vec![json!({"pin": 1}); count]});
        assert_eq!(settings.redact_result(&value(1)), json!({"note": "hello", &key: [{"pin": REDACTED}]}));
        assert_eq!(settings.redact_result(&value(1_000)), json!({"note": REDACTED, &key: REDACTED}));
    }
}
