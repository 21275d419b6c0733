//! A model's call, from the pieces in which it arrives to its verdict.

use std::collections::HashSet;

use serde_json::{Value, json};
use taskgate_core::json::StrictParser;
use taskgate_core::text::{shorten, visible};
use taskgate_core::{Call, ParseError};

use super::value::text;
use super::{Broken, Terms};

pub(super) const MAX_CALLS: usize = 128;
pub(super) const TOO_MANY: Broken = Broken::Unreadable("it has more than 128 calls or choices");

pub(in crate::server::llm) struct Proposal {
    /// What the client's result will name.
    pub(in crate::server::llm) id: String,
    pub(in crate::server::llm) action: String,
    pub(in crate::server::llm) call: Result<Call, ParseError>,
}

pub(in crate::server::llm) struct Verdict {
    pub(in crate::server::llm) proposal: Proposal,
    /// The call as it was checked, or the refusal.
    pub(in crate::server::llm) released: Result<Call, String>,
}

/// A call's arguments as the provider sent them.
#[derive(Default)]
pub(super) struct Arguments {
    text: String,
    rounded: bool,
}

impl Arguments {
    /// Adds a piece of JSON text, or the value itself, as some servers send it.
    pub(super) fn push(&mut self, piece: &Value, exact: bool) {
        match piece {
            Value::String(piece) => self.text.push_str(piece),
            Value::Null => {}
            value => self.push_value(value, exact),
        }
    }

    pub(super) fn push_value(&mut self, value: &Value, exact: bool) {
        self.rounded |= !exact && has_float(value);
        self.text.push_str(&value.to_string());
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    /// No text at all is how the APIs write a call without arguments.
    pub(super) fn object(&self, terms: &Terms) -> Result<Value, ParseError> {
        if self.rounded {
            return Err(ParseError::malformed("a number in it may have been rounded"));
        }
        if self.text.trim().is_empty() {
            return Ok(json!({}));
        }
        match (StrictParser { depth: terms.depth }).parse(&self.text)? {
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

/// The calls of one draft.
#[derive(Default)]
pub(super) struct Proposals {
    /// Counts on over the model's attempts.
    invented: usize,
    ids: HashSet<String>,
    calls: Vec<Proposal>,
}

impl Proposals {
    /// A call with no id, or with another's, gets a new one: its result must name it alone.
    pub(super) fn add(
        &mut self,
        terms: &Terms,
        id: &str,
        action: String,
        args: Result<Value, ParseError>,
    ) -> Result<(), Broken> {
        if self.calls.len() >= MAX_CALLS {
            return Err(TOO_MANY);
        }
        let id = if !id.is_empty() && self.ids.insert(id.to_owned()) {
            id.to_owned()
        } else {
            self.invented += 1;
            format!("call_{}_{}", terms.nonce, self.invented)
        };
        let call = match args {
            _ if action.is_empty() => Err(ParseError::malformed("it names no tool")),
            args => args.map(|args| Call { action: action.clone(), args }),
        };
        self.calls.push(Proposal { id, action, call });
        Ok(())
    }

    pub(super) fn take(&mut self) -> Vec<Proposal> {
        self.ids.clear();
        std::mem::take(&mut self.calls)
    }
}

/// `namespace.name`, as `taskgate import` names a call.
pub(super) fn qualified(call: &Value, namespace: &str) -> String {
    match (text(call, namespace), text(call, "name")) {
        ("", name) | (_, name @ "") => name.to_owned(),
        (space, name) => format!("{space}.{name}"),
    }
}

impl Verdict {
    /// The arguments for the model's own history. Providers reject one that holds broken JSON.
    pub(super) fn proposed(&self) -> Value {
        self.proposal.call.as_ref().map_or_else(|_| json!({}), |call| call.args.clone())
    }

    pub(super) fn refusal(&self) -> &str {
        self.released.as_ref().err().map_or("", String::as_str)
    }
}

/// What the reply says in place of its refused calls. The client sends it back with the history,
/// which is how the model learns of them.
pub(super) fn note(verdicts: &[Verdict]) -> Option<String> {
    let line = |verdict: &Verdict| {
        let name = visible(&shorten(&verdict.proposal.action, 128)).replace('`', "'");
        Some(format!("[taskgate] The call to `{name}` was not made. {}", verdict.released.as_ref().err()?))
    };
    let lines: Vec<_> = verdicts.iter().filter_map(line).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// Providers reject a history in which a call has no name.
pub(super) fn or_unnamed(name: &str) -> &str {
    if name.is_empty() { "unnamed" } else { name }
}
