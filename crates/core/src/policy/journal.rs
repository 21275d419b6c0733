//! A policy's `journal` settings: which results are recorded, which values are hidden, and what is kept.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};

use crate::call::Call;
use crate::json::JsonSelector;

/// The text that replaces a hidden value in a record.
pub const REDACTED: &str = "[redacted]";

#[derive(Default)]
pub struct JournalSettings {
    pub results: bool,
    pub redact: Vec<JsonSelector>,
    pub retention: Retention,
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

    fn selected(&self, value: &Value) -> Vec<String> {
        self.redact.iter().flat_map(|path| path.pointers(value)).collect()
    }
}

fn hide(value: &mut Value, pointers: &[String]) {
    for pointer in pointers {
        if let Some(part) = value.pointer_mut(pointer) {
            *part = REDACTED.into();
        }
    }
}
