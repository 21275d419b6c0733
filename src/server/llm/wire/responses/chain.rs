//! `previous_response_id`, with no state in the guard.
//!
//! The provider's copy of a response still holds the calls that were refused, and wants an output
//! for each. And a stream keeps its first id, even if the model had to be asked again.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::item::{self, OWN_MESSAGE};
use crate::server::llm::wire::value::{field, list, set, text};

/// Stands in a call's id, before the id of the response that the call really belongs to.
const IN_RESPONSE: &str = "__in__";
const NOT_RUN: &str = "This call was not made: taskgate refused it, or the client gave no output for it.";

pub(super) fn tie(call_id: &str, response_id: &str) -> String {
    format!("{call_id}{IN_RESPONSE}{response_id}")
}

/// Whether the client has shown that it goes on from stored responses.
pub(super) fn is_used(request: &Value) -> bool {
    field(request, "previous_response_id").is_some() || field(request, "store").is_some_and(|it| it == true)
}

/// Takes the ids that the guard made out of a request, as the provider knows none of them.
pub(in crate::server::llm::wire) fn restore(request: &mut Value) {
    let mut previous = None;
    for item in request.get_mut("input").and_then(Value::as_array_mut).into_iter().flatten() {
        if text(item, "id").starts_with(OWN_MESSAGE) {
            *item = json!({ "role": "assistant", "content": item::spoken(item) });
        }
        for key in ["call_id", "id"] {
            if let Some((call, response)) = text(item, key).split_once(IN_RESPONSE) {
                previous = Some(response.to_owned());
                let call = call.to_owned();
                set(item, key, call);
            }
        }
    }
    if let Some(previous) = previous.filter(|_| field(request, "previous_response_id").is_some()) {
        set(request, "previous_response_id", previous);
    }
}

/// The response that a request goes on from, if its id is fit for a URL.
pub(in crate::server::llm) fn previous(request: &Value) -> Option<&str> {
    let is_plain =
        |id: &&str| !id.is_empty() && id.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-=".contains(&it));
    Some(text(request, "previous_response_id")).filter(is_plain)
}

/// Answers each call of the previous response that the request leaves open. False if there is none.
pub(in crate::server::llm) fn mend(request: &mut Value, previous: &Value) -> Result<bool, &'static str> {
    let (input, output) = (list(request, "input"), list(previous, "output"));
    let calls = |items| <[Value]>::iter(items).filter(|it| item::is_call(it));
    let known: HashSet<_> = calls(output).chain(calls(input)).map(|it| text(it, "call_id")).collect();
    let answered: HashSet<_> = input.iter().chain(output).filter_map(item::answered).collect();
    let open: Vec<_> = calls(output).filter(|it| !answered.contains(text(it, "call_id"))).collect();
    if open.is_empty() {
        return Ok(false);
    }
    if input.iter().filter_map(item::answered).any(|id| !known.contains(id)) {
        return Err(
            "the model was asked again after this response's stream had begun, so its id names the first try; \
             send the history in `input`, and start conversations with `store: true` to keep this from happening",
        );
    }
    let answers = open.into_iter().map(|call| item::answer(call, text(call, "call_id"), NOT_RUN));
    let mut answers = answers.collect::<Option<Vec<_>>>().ok_or(
        "the previous response holds a refused call whose output cannot be text; send the history in `input`",
    )?;
    answers.extend(take_input(request));
    set(request, "input", answers);
    Ok(true)
}

/// A request's `input`, as a list of items.
pub(super) fn take_input(request: &mut Value) -> Vec<Value> {
    match request.get_mut("input").map(Value::take) {
        Some(Value::Array(items)) => items,
        Some(said @ Value::String(_)) => vec![json!({ "role": "user", "content": said })],
        _ => Vec::new(),
    }
}
