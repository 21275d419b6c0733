//! A policy's `journal` settings: which results are recorded, which values are hidden, and what is kept.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::call::Call;
pub use crate::json::REDACTED;
use crate::json::{self, JsonSelector};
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
        let pointers = self.selected(&call.args);
        if !pointers.is_empty() {
            hide(&mut Arc::make_mut(&mut call).args, &pointers);
        }
        hidden.extend(pointers);
        call
    }

    pub(crate) fn redact_result(&self, result: &Value) -> Value {
        let mut copy = result.clone();
        hide(&mut copy, &self.selected(result));
        copy
    }

    /// Whether a path such as `$.first_line` hides that line of a reply.
    pub(crate) fn hides(&self, name: &str, line: &str) -> bool {
        !self.redact.is_empty() && !self.selected(&json!({ name: line })).is_empty()
    }

    /// If the paths take too much work on a value, all of it is hidden. An object keeps its keys.
    fn selected(&self, value: &Value) -> Vec<String> {
        if self.redact.is_empty() {
            return Vec::new();
        }
        let everything = |_| match value.as_object() {
            Some(object) => object.keys().map(|key| format!("/{}", json::pointer_segment(key))).collect(),
            None => vec![String::new()],
        };
        JsonSelector::pointers(&self.redact, value, &WorkBudget::new(MAX_STEPS / 2))
            .unwrap_or_else(everything)
    }
}

fn hide(value: &mut Value, pointers: &[String]) {
    for pointer in pointers {
        if let Some(part) = value.pointer_mut(pointer) {
            *part = REDACTED.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
