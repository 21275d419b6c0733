//! Supports `previous_response_id`.
//!
//! The provider's copy of a response still holds the calls that were refused, and it requires an
//! output for each.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::call::{CallItemKind, answered_id};
use super::item::{GUARD_MESSAGE_PREFIX, message_text};
use crate::server::llm::wire::json::{list, list_mut, set, text};

const NOT_RUN: &str = "This call was not made: taskgate refused it, or the client gave no output for it.";

/// Removes the ids of the guard's own messages from a request, as the provider does not know them.
pub(crate) fn remove_guard_ids(request: &mut Value) {
    let items = list_mut(request, "input").into_iter().flatten();
    for item in items.filter(|item| text(item, "id").starts_with(GUARD_MESSAGE_PREFIX)) {
        *item = json!({ "role": "assistant", "content": message_text(item) });
    }
}

/// Adds an output for each call of the previous response that has none. Returns false if it added nothing.
pub(crate) fn answer_open_calls(request: &mut Value, previous: &Value) -> Result<bool, &'static str> {
    let (input, output) = (list(request, "input"), list(previous, "output"));
    let calls = |items| {
        <[Value]>::iter(items).filter_map(|it| Some((CallItemKind::from_type(text(it, "type"))?, it)))
    };
    let known: HashSet<_> =
        calls(output).chain(calls(input)).map(|(_, call)| text(call, "call_id")).collect();
    let answered: HashSet<_> = input.iter().chain(output).filter_map(answered_id).collect();
    let open: Vec<_> = calls(output).filter(|(_, call)| !answered.contains(text(call, "call_id"))).collect();
    if open.is_empty() {
        return Ok(false);
    }
    if input.iter().filter_map(answered_id).any(|id| !known.contains(id)) {
        return Err(
            "the model was asked again after this response's stream had begun, so its id names the first try; \
             the guard no longer knows the id of the last try, so send the history in `input`",
        );
    }
    let answers =
        open.into_iter().map(|(kind, call)| kind.build_output(call, text(call, "call_id"), NOT_RUN));
    let mut answers = answers.collect::<Option<Vec<_>>>().ok_or(
        "the previous response holds a refused call whose output cannot be text; send the history in `input`",
    )?;
    answers.extend(take_input(request));
    set(request, "input", answers);
    Ok(true)
}

/// Removes a request's `input`, and returns it as a list of items.
pub(crate) fn take_input(request: &mut Value) -> Vec<Value> {
    match request.get_mut("input").map(Value::take) {
        Some(Value::Array(items)) => items,
        Some(message @ Value::String(_)) => vec![json!({ "role": "user", "content": message })],
        _ => Vec::new(),
    }
}
