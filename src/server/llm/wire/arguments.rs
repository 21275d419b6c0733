//! Reads a call's name and arguments from the provider's JSON.

use serde_json::{Value, json};
use taskgate_core::json::StrictParser;
use taskgate_core::{Call, ParseError};

use super::json::text;
use crate::server::llm::reply::{DecidedCall, ProposedCall};

/// The JSON text of a call's arguments, joined from the pieces in which it arrives.
#[derive(Default)]
pub(super) struct ArgumentText {
    pub(super) text: String,
    may_be_rounded: bool,
}

impl ArgumentText {
    /// Adds a piece of JSON text. Some servers send the value itself instead.
    pub(super) fn push(&mut self, piece: &Value, exact: bool) {
        match piece {
            Value::String(piece) => self.text.push_str(piece),
            value => self.push_value(value, exact),
        }
    }

    pub(super) fn push_value(&mut self, value: &Value, exact: bool) {
        if !value.is_null() {
            self.may_be_rounded |= !exact && has_float(value);
            self.text.push_str(&value.to_string());
        }
    }

    /// The APIs write a call without arguments as an empty text.
    pub(super) fn parse(&self, max_depth: usize) -> Result<Value, ParseError> {
        if self.may_be_rounded {
            return Err(ParseError::malformed("a number in it may have been rounded"));
        }
        if self.text.trim().is_empty() {
            return Ok(json!({}));
        }
        match (StrictParser { depth: max_depth }).parse(&self.text)? {
            object @ Value::Object(_) => Ok(object),
            _ => Err(ParseError::malformed("its arguments must be one JSON object")),
        }
    }
}

fn has_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64(),
        Value::Array(items) => items.iter().any(has_float),
        Value::Object(members) => members.values().any(has_float),
        _ => false,
    }
}

pub(super) fn proposed_call(id: &str, action: String, args: Result<Value, ParseError>) -> ProposedCall {
    let parsed = match args {
        _ if action.is_empty() => Err(ParseError::malformed("it names no tool")),
        args => args.map(|args| Call { action: action.clone(), args }),
    };
    ProposedCall { id: id.to_owned(), action, parsed, withheld: None }
}

/// Returns `namespace.name`, which is also how `taskgate import` names a call.
pub(super) fn qualified_name(call: &Value, namespace_key: &str) -> String {
    match (text(call, namespace_key), text(call, "name")) {
        ("", name) | (_, name @ "") => name.to_owned(),
        (namespace, name) => format!("{namespace}.{name}"),
    }
}

/// Providers reject a history with invalid JSON, so arguments that did not parse become an empty object.
pub(super) fn history_arguments(call: &DecidedCall) -> Value {
    call.proposed.parsed.as_ref().map_or_else(|_| json!({}), |call| call.args.clone())
}

/// Providers reject a history in which a call has no name.
pub(super) fn or_unnamed(name: &str) -> &str {
    if name.is_empty() { "unnamed" } else { name }
}
