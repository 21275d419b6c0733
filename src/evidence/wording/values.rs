//! The values that a page shows: a call's arguments, and what the user asked for.

use serde_json::Value;
use taskgate_core::event::{CallRecord, OpenRecord};
use taskgate_core::policy::REDACTED;

#[derive(Clone, Debug)]
pub(crate) struct ShownValue {
    pub(crate) name: String,
    pub(crate) text: String,
}

/// Every argument of a call, whole.
pub(crate) fn arguments(record: &CallRecord) -> Vec<ShownValue> {
    let shown = |name: &str, value: &Value| {
        let is_hidden = !record.redacted.is_empty() && value == REDACTED;
        let text = if is_hidden { "(not recorded)".to_owned() } else { in_words(value) };
        ShownValue { name: name.to_owned(), text }
    };
    match record.proposal.as_ref().map(|call| &call.args) {
        None => Vec::new(),
        Some(Value::Object(named)) => named.iter().map(|(name, value)| shown(name, value)).collect(),
        Some(whole) => vec![shown("all values", whole)],
    }
}

/// The task's parameters, and every message of the user. Each later message comes with the number of steps before it.
pub(crate) fn request<'a>(
    opened: &OpenRecord,
    later_messages: impl IntoIterator<Item = (u64, &'a str)>,
) -> Vec<ShownValue> {
    let message = |name: String, text: &str| ShownValue { name, text: format!("“{text}”") };
    let first = opened.prompt.iter().map(|text| message("The user said".to_owned(), text));
    let later = later_messages.into_iter().map(|(steps_before, text)| {
        message(format!("The user said, before step {}", steps_before + 1), text)
    });
    let params = opened.params.iter().map(|(name, value)| ShownValue {
        name: format!("The application set {name} to"),
        text: in_words(value),
    });
    params.chain(first).chain(later).collect()
}

/// Text stands in quotation marks, so that the text "5" differs from the number 5.
fn in_words(value: &Value) -> String {
    match value {
        Value::String(text) => format!("“{text}”"),
        Value::Array(items) if !items.is_empty() && items.iter().all(Value::is_string) => {
            format!("[{}]", items.iter().map(in_words).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}
