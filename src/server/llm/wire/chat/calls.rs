//! Joins the calls of one choice from their deltas, which servers number in many different ways.

use serde_json::{Value, json};

use crate::server::llm::reply::ProposedCall;
use crate::server::llm::wire::arguments::{ArgumentText, or_unnamed, proposed_call};
use crate::server::llm::wire::format::{MAX_CALLS, ReplyContext, ReplyError, TOO_MANY_CALLS};
use crate::server::llm::wire::json::{append, field, list, member, number, set, text};

#[derive(Default)]
pub(super) struct ChatCall {
    pub(super) kind: ChatCallKind,
    index: Option<u64>,
    id: String,
    pub(super) name: String,
    arguments: ArgumentText,
    /// Gemini rejects a history in which a call lacks its thought signature.
    signature: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum ChatCallKind {
    #[default]
    Function,
    Custom,
    /// The deprecated `function_call`.
    Legacy,
}

/// Adds the calls in `message` to `calls`, and returns true if it has any. Only a chunk can continue a call.
pub(super) fn collect(
    calls: &mut Vec<ChatCall>,
    message: &Value,

    is_chunk: bool,
    cx: &mut ReplyContext,
) -> Result<bool, ReplyError> {
    if field(message, "tool_calls").is_some_and(|it| !it.is_array()) {
        calls.push(ChatCall::default());
        return Err(ReplyError::Unreadable("its `tool_calls` is not a list"));
    }
    let legacy = field(message, "function_call").map(|function| (ChatCallKind::Legacy, function, function));
    let deltas = list(message, "tool_calls").iter().map(|delta| match field(delta, "custom") {
        Some(custom) if field(delta, "function").is_none() => (ChatCallKind::Custom, delta, custom),
        _ => (ChatCallKind::Function, delta, member(delta, "function")),
    });
    let mut has_calls = false;
    for (kind, delta, body) in deltas.chain(legacy) {
        if calls.len() > MAX_CALLS {
            return Err(TOO_MANY_CALLS);
        }
        has_calls = true;
        cx.count(delta);
        let (index, id, name) = (number(delta, "index"), text(delta, "id"), text(body, "name"));
        let arguments = member(body, if kind == ChatCallKind::Custom { "input" } else { "arguments" });
        let is_same_call = |call: &ChatCall| {
            (call.kind == ChatCallKind::Legacy) == (kind == ChatCallKind::Legacy)
                && (index.is_none() || call.index == index)
                && (id.is_empty() || call.id == id || call.id.is_empty() && call.arguments.text.is_empty())
        };
        let continues =
            |at: &usize| is_chunk && calls.get(*at).is_some_and(|it| !it.ends_before(name, arguments));
        let at = calls.iter().rposition(is_same_call).filter(continues).unwrap_or(calls.len());
        if at == calls.len() {
            calls.push(ChatCall { index, ..ChatCall::default() });
        }
        let Some(call) = calls.get_mut(at) else { continue };
        if call.kind == ChatCallKind::Function {
            call.kind = kind;
        }
        if call.id.is_empty() {
            id.clone_into(&mut call.id);
        }
        // Some servers repeat the name in each delta.
        if call.name != name {
            call.name.push_str(name);
        }
        call.arguments.push(arguments, cx.exact);
        if let Some(Value::String(signature)) = delta.pointer("/extra_content/google/thought_signature") {
            call.signature = Some(signature.clone());
        }
    }
    Ok(has_calls)
}

impl ChatCall {
    /// Returns true if a delta starts the next call. Some servers give all calls the same index and id.
    fn ends_before(&self, name: &str, arguments: &Value) -> bool {
        let opens = arguments.is_object() || arguments.as_str().is_some_and(|it| it.starts_with('{'));
        !name.is_empty() && (opens || name != self.name) && self.arguments.text.ends_with('}')
    }

    pub(super) fn proposed(&self, max_depth: usize) -> ProposedCall {
        let args = match self.kind {
            ChatCallKind::Custom => Ok(json!({ "value": self.arguments.text })),
            ChatCallKind::Function | ChatCallKind::Legacy => self.arguments.parse(max_depth),
        };
        proposed_call(&self.id, self.name.clone(), args)
    }

    /// Adds this call to a message, with the given id and arguments.
    pub(super) fn add_to(&self, message: &mut Value, id: &str, args: &Value) {
        let name = or_unnamed(&self.name);
        let function = || json!({ "name": name, "arguments": args.to_string() });
        let mut call = match self.kind {
            ChatCallKind::Legacy => return set(message, "function_call", function()),
            ChatCallKind::Function => json!({ "id": id, "type": "function", "function": function() }),
            ChatCallKind::Custom => {
                json!({ "id": id, "type": "custom", "custom": { "name": name, "input": text(args, "value") } })
            }
        };
        if let Some(signature) = &self.signature {
            set(&mut call, "extra_content", json!({ "google": { "thought_signature": signature } }));
        }
        append(message, "tool_calls", [call]);
    }
}
