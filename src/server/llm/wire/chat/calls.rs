//! Joins the calls of one choice from their pieces, which servers label in many different ways.
//!
//! An `index` or an `id` may be missing, shared by all calls, or new in each piece. So a piece starts a new call only
//! if its name and its arguments say so too.

use serde_json::{Value, json};
use taskgate_core::ParseError;

use crate::server::llm::reply::ProposedCall;
use crate::server::llm::wire::arguments::{
    ArgumentText, free_text_arguments, or_unnamed, proposed_call, rebuild,
};
use crate::server::llm::wire::format::{MAX_CALLS, ReplyContext, ReplyError, TOO_MANY_CALLS};
use crate::server::llm::wire::json::{
    append, is_blank, member, merge, number, remove, remove_lookalikes, set, take, text,
};

#[derive(Default)]
pub(super) struct ChatCall {
    pub(super) kind: ChatCallKind,
    index: Option<u64>,
    id: String,
    pub(super) name: String,
    arguments: ArgumentText,
    /// The reply has arguments that belong to no call, and they may be this one's.
    may_lack_arguments: bool,
    /// The fields of its entry in `tool_calls`, and those of the `function` or `custom` in that entry.
    entry: Value,
    body: Value,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum ChatCallKind {
    #[default]
    Function,
    Custom,
    /// The deprecated `function_call`.
    Legacy,
}

/// Removes the calls from a message or a delta, and returns each as a piece. An empty list or a null stays in place.
pub(super) fn take_pieces(message: &mut Value) -> Vec<ChatCall> {
    remove_lookalikes(message, "tool_calls function_call content");
    let mut take_calls = |key| match member(message, key) {
        Value::Null => Value::Null,
        Value::Array(entries) if entries.is_empty() && key == "tool_calls" => Value::Null,
        _ => remove(message, key),
    };
    let entries = match take_calls("tool_calls") {
        Value::Array(entries) => entries,
        other => vec![other],
    };
    let legacy = take_calls("function_call");
    let entries = entries.into_iter().filter(|entry| !is_blank(entry)).map(|mut entry| {
        let is_custom = !is_blank(member(&entry, "custom")) && is_blank(member(&entry, "function"));
        let body = take(&mut entry, if is_custom { "custom" } else { "function" });
        ChatCall::piece(if is_custom { ChatCallKind::Custom } else { ChatCallKind::Function }, entry, body)
    });
    entries
        .chain((!is_blank(&legacy)).then(|| ChatCall::piece(ChatCallKind::Legacy, Value::Null, legacy)))
        .collect()
}

/// Adds the pieces to `calls`. Only a piece from a chunk can continue a call.
pub(super) fn join(
    calls: &mut Vec<ChatCall>,
    pieces: Vec<ChatCall>,
    is_chunk: bool,
    cx: &mut ReplyContext,
) -> Result<(), ReplyError> {
    for piece in pieces {
        if calls.len() > MAX_CALLS {
            return Err(TOO_MANY_CALLS);
        }
        cx.count(&piece.entry);
        cx.count(&piece.body);
        let earlier = piece.closest(calls).and_then(|at| calls.get_mut(at));
        match earlier.filter(|call| is_chunk && call.is_continued_by(&piece)) {
            Some(call) => call.extend(piece),
            None => calls.push(piece),
        }
    }
    Ok(())
}

/// Deals with the pieces that never got a name, once the reply has ended. They go to the one earlier call that
/// still lacks arguments. If there is no such call, or more than one, no call with empty arguments can be trusted.
pub(super) fn place_stray_pieces(calls: &mut Vec<ChatCall>) {
    for piece in std::mem::take(calls) {
        let mut unfinished = calls.iter_mut().filter(|call| !call.name.is_empty() && call.awaits_arguments());
        match (unfinished.next(), unfinished.next()) {
            _ if !piece.name.is_empty() => calls.push(piece),
            _ if piece.arguments.is_blank() => {}
            (Some(call), None) => call.extend(piece),
            _ => calls.push(piece),
        }
    }
    let has_stray_piece = calls.iter().any(|call| call.name.is_empty());
    calls.iter_mut().for_each(|call| call.may_lack_arguments = has_stray_piece && call.awaits_arguments());
}

impl ChatCall {
    fn piece(kind: ChatCallKind, mut entry: Value, body: Value) -> Self {
        let label = |text: &str| if matches!(text.trim(), "" | "null") { "" } else { text }.to_owned();
        let (index, id, name) =
            (number(&entry, "index"), label(text(&entry, "id")), label(text(&body, "name")));
        let arguments =
            ArgumentText::of(member(&body, if kind == ChatCallKind::Custom { "input" } else { "arguments" }));
        remove(&mut entry, "index");
        Self { kind, index, id, name, arguments, may_lack_arguments: false, entry, body }
    }

    /// Returns the position of the call whose labels fit this piece best.
    fn closest(&self, calls: &[Self]) -> Option<usize> {
        let last = |fits: &dyn Fn(&Self) -> bool| {
            let is_legacy = self.kind == ChatCallKind::Legacy;
            calls.iter().rposition(|call| (call.kind == ChatCallKind::Legacy) == is_legacy && fits(call))
        };
        let has_id = |call: &Self| !self.id.is_empty() && call.id == self.id;
        let has_index = |call: &Self| self.index.is_none() || call.index == self.index;
        last(&|call| has_id(call) && has_index(call))
            .or_else(|| last(&has_id))
            .or_else(|| last(&has_index))
            .or_else(|| last(&|call| call.index.is_none()))
    }

    fn is_continued_by(&self, piece: &Self) -> bool {
        let has_same_id = self.id.is_empty() || piece.id.is_empty() || self.id == piece.id;
        let has_same_labels = has_same_id && (piece.index.is_none() || self.index == piece.index);
        if piece.name.is_empty() {
            return has_same_labels || self.awaits_arguments();
        }
        if self.name != piece.name {
            // The name itself may come in pieces, or after the arguments.
            return has_same_labels && (self.name.is_empty() || self.arguments.is_blank());
        }
        if !has_same_labels {
            let has_begun = !self.arguments.is_blank() || !piece.arguments.is_blank();
            return has_begun && !self.arguments.is_complete() && self.kind != ChatCallKind::Custom;
        }
        self.awaits_arguments()
            || !piece.arguments.text.trim_start().starts_with('{')
            || self.is_repeated_by(piece)
    }

    /// Some servers send `{}` before the real arguments.
    fn awaits_arguments(&self) -> bool {
        !self.arguments.is_complete() || self.arguments.text == "{}"
    }

    /// Some servers end a call by sending all of it again.
    fn is_repeated_by(&self, piece: &Self) -> bool {
        !piece.id.is_empty() && self.arguments.is_complete() && piece.arguments.text == self.arguments.text
    }

    fn extend(&mut self, piece: Self) {
        let is_placeholder = self.arguments.is_complete() && piece.arguments.text == "{}";
        if self.arguments.text == "{}" && piece.arguments.text.starts_with('{') {
            self.arguments = ArgumentText::default();
            self.arguments.push(&piece.arguments.text);
        } else if self.kind == ChatCallKind::Custom || !(is_placeholder || self.is_repeated_by(&piece)) {
            self.arguments.push(&piece.arguments.text);
        }
        if self.kind == ChatCallKind::Function {
            self.kind = piece.kind;
        }
        if self.id.is_empty() {
            self.id = piece.id;
        }
        if self.name != piece.name {
            self.name.push_str(&piece.name);
        }
        merge(&mut self.entry, piece.entry);
        merge(&mut self.body, piece.body);
    }

    pub(super) fn proposed(&self, max_depth: usize) -> ProposedCall {
        let args = match self.kind {
            _ if self.may_lack_arguments => {
                Err(ParseError::malformed("its arguments cannot be told from another call's"))
            }
            ChatCallKind::Custom => free_text_arguments(&self.arguments.text),
            ChatCallKind::Function | ChatCallKind::Legacy => self.arguments.parse(max_depth),
        };
        proposed_call(&self.id, self.name.clone(), args)
    }

    /// Adds this call to a message, with the given id and arguments.
    pub(super) fn add_to(&self, message: &mut Value, id: &str, args: &Value) {
        let name = or_unnamed(&self.name);
        let (kind, mut body) = match self.kind {
            ChatCallKind::Custom => ("custom", json!({ "name": name, "input": text(args, "value") })),
            _ => ("function", json!({ "name": name, "arguments": args.to_string() })),
        };
        body = rebuild(&self.body, body);
        if self.kind == ChatCallKind::Legacy {
            return set(message, "function_call", body);
        }
        append(message, "tool_calls", [rebuild(&self.entry, json!({ "id": id, "type": kind, kind: body }))]);
    }
}
