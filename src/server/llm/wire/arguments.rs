//! Reads a call's name and arguments from the provider's JSON, and rebuilds the call from what was checked.

use serde_json::{Value, json};
use taskgate_core::json::StrictParser;
use taskgate_core::{Call, ParseError};

use super::json::{is_lookalike, is_one_of, merged, retain, text};
use super::lossless;
use crate::server::llm::reply::{DecidedCall, ProposedCall};

/// The fields in which some client could read which tool to run, or with what.
const CALL_FIELDS: &str = "type id call_id name namespace toolset_name function custom arguments args parameters \
    parsed_arguments partial_json input action actions operation execution environment";
/// The SDKs keep their own state in a call under names that start with this, such as the arguments read so far.
const PRIVATE_PREFIX: &str = "__";

/// The JSON text of a call's arguments, joined from the pieces in which it arrives.
#[derive(Default)]
pub(super) struct ArgumentText {
    pub(super) text: String,
    open_brackets: usize,
    in_string: bool,
    after_backslash: bool,
}

impl ArgumentText {
    /// Some servers send the value itself in place of its JSON text.
    pub(super) fn text_of(piece: &Value) -> String {
        match piece {
            Value::String(piece) => piece.clone(),
            Value::Null => String::new(),
            value => text(&lossless::adopt(&json!({ "text": lossless::to_text(value) })), "text").to_owned(),
        }
    }

    pub(super) fn of(given: &Value) -> Self {
        let mut arguments = Self::default();
        arguments.push(&Self::text_of(given));
        arguments
    }

    pub(super) fn push(&mut self, piece: &str) {
        self.text.push_str(piece);
        for byte in piece.bytes() {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'\\' => self.after_backslash = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.open_brackets += 1,
                b'}' | b']' if !self.in_string => self.open_brackets = self.open_brackets.saturating_sub(1),
                _ => {}
            }
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    /// Whether an object has begun and ended.
    pub(super) fn is_complete(&self) -> bool {
        self.open_brackets == 0 && !self.in_string && self.text.trim_end().ends_with('}')
    }

    /// Servers write a call without arguments as an empty text, or as `null`.
    pub(super) fn parse(&self, max_depth: usize) -> Result<Value, ParseError> {
        if matches!(self.text.trim(), "" | "null") {
            return Ok(json!({}));
        }
        match (StrictParser { depth: max_depth }).parse(&plain_text(&self.text)?)? {
            object @ Value::Object(_) => Ok(object),
            _ => Err(ParseError::malformed("its arguments must be one JSON object")),
        }
    }
}

/// A custom tool takes free text, which the policy sees as `value`.
pub(super) fn free_text_arguments(input: &str) -> Result<Value, ParseError> {
    Ok(json!({ "value": plain_text(input)? }))
}

fn plain_text(marked: &str) -> Result<std::borrow::Cow<'_, str>, ParseError> {
    lossless::plain_text(marked).ok_or_else(|| ParseError::malformed("it is not valid Unicode"))
}

/// Returns the provider's call with the checked fields in place of every field that says what to run. The others,
/// such as a signature, stay as they came.
pub(super) fn rebuild(given: &Value, checked: Value) -> Value {
    let mut call = given.clone();
    retain(&mut call, |key, value| match is_one_of(key, CALL_FIELDS) {
        true => value.is_null() || checked.get(key).is_some_and(|it| !it.is_null()),
        false => !key.starts_with(PRIVATE_PREFIX) && !is_lookalike(key, CALL_FIELDS),
    });
    merged(call, checked)
}

pub(super) fn proposed_call(id: &str, action: String, args: Result<Value, ParseError>) -> ProposedCall {
    let parsed = match args {
        _ if action.is_empty() => Err(ParseError::malformed("it names no tool")),
        _ if action.contains(lossless::MARKER) => Err(ParseError::malformed("its name is not valid Unicode")),
        args => args.map(|args| Call { action: action.clone(), args }),
    };
    ProposedCall { id: if id.trim().is_empty() { "" } else { id }.to_owned(), action, parsed, withheld: None }
}

/// Returns `namespace.name`, which is also how `taskgate import` names a call.
pub(super) fn qualified_name(call: &Value, namespace_key: &str) -> String {
    match (text(call, namespace_key), text(call, "name")) {
        ("", name) | (_, name @ "") => name.to_owned(),
        (namespace, name) => format!("{namespace}.{name}"),
    }
}

/// Returns the arguments as the client gets them, or `None` if it does not get the call.
pub(super) fn released_arguments(call: &DecidedCall) -> Option<Value> {
    call.released.as_ref().ok().map(|call| lossless::adopt(&call.args))
}

/// Providers reject a history with invalid JSON, so arguments that did not parse become an empty object.
pub(super) fn history_arguments(call: &DecidedCall) -> Value {
    call.proposed.parsed.as_ref().map_or_else(|_| json!({}), |call| lossless::adopt(&call.args))
}

/// Providers reject a history in which a call has no name.
pub(super) fn or_unnamed(name: &str) -> &str {
    if name.is_empty() { "unnamed" } else { name }
}
