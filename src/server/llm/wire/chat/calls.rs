//! The calls of one choice, joined from pieces that servers number in many ways.

use serde_json::{Value, json};
use taskgate_core::ParseError;

use crate::server::llm::wire::call::{Arguments, MAX_CALLS, TOO_MANY, or_unnamed};
use crate::server::llm::wire::value::{field, list, number, set, text};
use crate::server::llm::wire::{Broken, Room, Terms};

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Form {
    #[default]
    Function,
    Custom,
    /// The deprecated `function_call`.
    Legacy,
}

#[derive(Default)]
pub(super) struct Held {
    pub(super) form: Form,
    index: Option<u64>,
    pub(super) id: String,
    pub(super) name: String,
    arguments: Arguments,
    /// Gemini rejects a history whose calls lack theirs.
    signature: Option<String>,
}

/// Takes the pieces of calls in a delta or a whole message. True if it has any.
pub(super) fn gather(
    calls: &mut Vec<Held>,
    delta: &Value,
    whole: bool,
    exact: bool,
    room: &mut Room,
) -> Result<bool, Broken> {
    if field(delta, "tool_calls").is_some_and(|it| !it.is_array()) {
        return Err(Broken::Unreadable("its `tool_calls` is not a list"));
    }
    let legacy = field(delta, "function_call").map(|function| (Form::Legacy, function, function));
    let pieces = list(delta, "tool_calls").iter().map(|piece| match field(piece, "custom") {
        Some(custom) if field(piece, "function").is_none() => (Form::Custom, piece, custom),
        _ => (Form::Function, piece, field(piece, "function").unwrap_or(&Value::Null)),
    });
    let mut any = false;
    for (form, piece, body) in pieces.chain(legacy) {
        any = true;
        room.take(piece)?;
        let (index, id, name) = (number(piece, "index"), text(piece, "id"), text(body, "name"));
        let arguments =
            body.get(if form == Form::Custom { "input" } else { "arguments" }).unwrap_or(&Value::Null);
        let is_its = |call: &Held| {
            (call.form == Form::Legacy) == (form == Form::Legacy)
                && (index.is_none() || call.index == index)
                && (id.is_empty()
                    || call.id == id
                    || call.id.is_empty() && call.arguments.as_str().is_empty())
        };
        let found = calls.iter().rposition(is_its).filter(|_| !whole);
        let found =
            found.filter(|at| !calls.get(*at).is_some_and(|call| call.is_followed_by(name, arguments)));
        if found.is_none() {
            if calls.len() >= MAX_CALLS {
                return Err(TOO_MANY);
            }
            calls.push(Held { index, ..Held::default() });
        }
        let at = found.unwrap_or(calls.len() - 1);
        let Some(call) = calls.get_mut(at) else { continue };
        if call.form == Form::Function {
            call.form = form;
        }
        if call.id.is_empty() {
            id.clone_into(&mut call.id);
        }
        // Some servers repeat the name with each piece.
        if call.name != name {
            call.name.push_str(name);
        }
        call.arguments.push(arguments, exact);
        if let Some(Value::String(signature)) = piece.pointer("/extra_content/google/thought_signature") {
            call.signature = Some(signature.clone());
        }
    }
    Ok(any)
}

impl Held {
    /// Whether a piece is the next call of a server that gives every call one index and one id, or none.
    fn is_followed_by(&self, name: &str, arguments: &Value) -> bool {
        let opens = arguments.is_object() || arguments.as_str().is_some_and(|it| it.starts_with('{'));
        !name.is_empty() && (opens || name != self.name) && self.arguments.as_str().ends_with('}')
    }

    pub(super) fn arguments(&self, terms: &Terms) -> Result<Value, ParseError> {
        match self.form {
            Form::Custom => Ok(json!({ "value": self.arguments.as_str() })),
            Form::Function | Form::Legacy => self.arguments.object(terms),
        }
    }

    /// The call, written from these arguments.
    pub(super) fn write(&self, id: &str, args: &Value) -> Value {
        let name = or_unnamed(&self.name);
        let function = || json!({ "name": name, "arguments": args.to_string() });
        let mut call = match self.form {
            Form::Legacy => return function(),
            Form::Function => json!({ "id": id, "type": "function", "function": function() }),
            Form::Custom => {
                json!({ "id": id, "type": "custom", "custom": { "name": name, "input": text(args, "value") } })
            }
        };
        if let Some(signature) = &self.signature {
            set(&mut call, "extra_content", json!({ "google": { "thought_signature": signature } }));
        }
        call
    }
}
