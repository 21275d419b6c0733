//! One choice of a reply: its message, and the calls that were taken out of it.

use serde_json::{Value, json};

use super::calls::{self, ChatCall, ChatCallKind};
use crate::server::llm::reply::{DecidedCall, notice_for_client};
use crate::server::llm::wire::arguments::{history_arguments, or_unnamed, released_arguments};
use crate::server::llm::wire::format::{ModelTurn, ReplyContext, ReplyError, ReplyOptions};
use crate::server::llm::wire::json::{
    append, apply_delta, field, is_blank, is_one_of, list, list_mut, member, merge, merged, pick, remove,
    remove_lookalikes, retain, set, set_default, take, take_list, text,
};

/// The values of `finish_reason` that mean that the model did not get to finish.
const CUT_SHORT: &str = "length model_length max_tokens content_filter error abort";
/// The types of the parts of a message's content that are known to be no call.
const PART_TYPES: &str = "text output_text refusal thinking reference image_url";

#[derive(Default)]
pub(super) struct ChatChoice {
    /// The message without its calls.
    pub(super) message: Value,
    /// The choice's other fields, as far as they have not been passed on in their own chunks.
    pub(super) fields: Value,
    pub(super) calls: Vec<ChatCall>,
    pub(super) finish_reason: String,
    /// The message is streamed to the client in the provider's own chunks.
    pub(super) is_live: bool,
}

impl ChatChoice {
    /// Reads this choice's part of a chunk or a whole reply, and takes the calls out of it. Returns whether it had any.
    pub(super) fn read(
        &mut self,
        part: &mut Value,
        is_chunk: bool,
        cx: &mut ReplyContext,
    ) -> Result<bool, ReplyError> {
        remove_lookalikes(part, "delta message");
        let (key, other_key) = if is_chunk { ("delta", "message") } else { ("message", "delta") };
        if field(part, other_key).is_some() {
            // Some servers use the wrong one of the two keys, and some repeat the message beside each delta.
            let mut other = remove(part, other_key);
            if is_blank(member(part, key)) && self.text().is_empty() && self.calls.is_empty() {
                set(part, key, other);
            } else if !cx.options.has_contract
                && self.calls.is_empty()
                && calls::take_pieces(&mut other).is_empty()
            {
                // A client may replace its message with this copy, so a copy that lacks the calls is left out.
                remove_unknown_parts(&mut other, false);
                set(part, other_key, other);
            }
        }
        let mut has_calls = false;
        if let Some(message) = part.get_mut(key).filter(|message| !message.is_null()) {
            if !message.is_object() {
                *message = json!({});
            }
            let pieces = calls::take_pieces(message);
            has_calls = !pieces.is_empty();
            calls::join(&mut self.calls, pieces, is_chunk, cx)?;
            remove_unknown_parts(message, cx.options.has_contract);
            cx.count(message);
            add_delta(&mut self.message, message.clone());
        }
        if !text(part, "finish_reason").trim().is_empty() && !self.is_cut_short() {
            self.finish_reason = text(part, "finish_reason").chars().take(64).collect();
        }
        self.is_live = is_chunk && cx.is_live();
        Ok(has_calls)
    }

    /// Keeps the fields of a part that is not passed on as it is.
    pub(super) fn keep_fields(&mut self, mut part: Value, is_chunk: bool, cx: &mut ReplyContext) {
        remove(&mut part, if is_chunk { "delta" } else { "message" });
        retain(&mut part, |key, _| !is_chunk || key != "finish_reason");
        cx.count(&part);
        // Lists and log probabilities grow with each chunk. Labels are repeated.
        for (key, value) in part.as_object_mut().into_iter().flatten() {
            if value.is_array() || key == "logprobs" {
                let mut whole = take(&mut self.fields, key);
                apply_delta(&mut whole, value.take());
                *value = whole;
            }
        }
        merge(&mut self.fields, part);
    }

    pub(super) fn is_cut_short(&self) -> bool {
        is_one_of(&self.finish_reason, CUT_SHORT)
    }

    pub(super) fn text(&self) -> String {
        let parts = list(&self.message, "content").iter().map(|part| text(part, "text"));
        parts.chain([text(&self.message, "content"), text(&self.message, "refusal")]).collect()
    }

    /// Returns what the client has not yet received of this choice, in the form that a whole reply uses.
    pub(super) fn remainder(&self, index: u64, decided: &[DecidedCall], options: &ReplyOptions) -> Value {
        let mut message = merged(json!({}), if self.is_live { Value::Null } else { self.message.clone() });
        let mut choice = merged(json!({ "index": index }), self.fields.clone());
        if let Some(notice) = notice_for_client(decided) {
            match member(&message, "content") {
                Value::Array(_) => {
                    append(&mut message, "content", [json!({ "type": "text", "text": notice })])
                }
                // Under a contract the notice replaces the text, as adding to it would break the contract.
                Value::String(before) if !before.is_empty() && !options.has_contract => {
                    let content = format!("{before}\n\n{notice}");
                    set(&mut message, "content", content);
                }
                _ => set(&mut message, "content", notice),
            }
            // Log probabilities and the like would spell out the refused call.
            choice = json!({ "index": index, "logprobs": null });
        }
        let is_for_calls = is_one_of(&self.finish_reason, "tool_calls function_call");
        let mut finish_reason =
            if is_for_calls || self.finish_reason.is_empty() { "stop" } else { &self.finish_reason };
        for (call, decided) in self.calls.iter().zip(decided) {
            let Some(args) = released_arguments(decided) else { continue };
            call.add_to(&mut message, &decided.proposed.id, &args);
            finish_reason = if call.kind == ChatCallKind::Legacy { "function_call" } else { "tool_calls" };
        }
        if !self.is_live {
            set_default(&mut message, "role", "assistant");
        }
        set(&mut choice, "message", message);
        set(&mut choice, "finish_reason", finish_reason);
        choice
    }

    pub(super) fn turn(&self, decided: &[DecidedCall]) -> ModelTurn {
        let mut said = self.message.clone();
        retain(&mut said, |_, value| !is_blank(value));
        let mut said = merged(json!({ "role": "assistant", "content": "" }), said);
        if field(&said, "audio").is_some() {
            // A request refers to earlier audio by its id alone.
            let audio = pick(member(&said, "audio"), "id");
            set(&mut said, "audio", audio);
        }
        let mut answers = Vec::new();
        for (call, decided) in self.calls.iter().zip(decided) {
            let (id, refusal, is_legacy) =
                (&decided.proposed.id, decided.refusal(), call.kind == ChatCallKind::Legacy);
            if decided.released.is_ok() && !is_legacy {
                append(&mut said, "tool_calls", [id.as_str().into()]);
                continue;
            }
            call.add_to(&mut said, id, &history_arguments(decided));
            answers.extend(decided.released.is_err().then(|| match is_legacy {
                true => json!({ "role": "function", "name": or_unnamed(&call.name), "content": refusal }),
                false => json!({ "role": "tool", "tool_call_id": id, "content": refusal }),
            }));
        }
        ModelTurn { said: vec![said], answers }
    }
}

fn remove_unknown_parts(message: &mut Value, has_contract: bool) {
    if let Some(parts) = list_mut(message, "content") {
        parts.iter_mut().for_each(|part| remove_lookalikes(part, "type"));
        parts.retain(|part| is_one_of(text(part, "type"), PART_TYPES));
    } else if member(message, "content").is_object() {
        remove(message, "content");
    }
    if has_contract {
        // Audio cannot be checked against a contract.
        remove(message, "audio");
    }
}

/// Adds a delta to the message so far.
pub(super) fn add_delta(message: &mut Value, mut delta: Value) {
    if field(message, "role").is_some() && delta.get("role").is_some() {
        remove(&mut delta, "role");
    }
    // Some servers send a text in one chunk and a list of parts in another.
    if member(message, "content").is_array() != member(&delta, "content").is_array() {
        for content in [&mut *message, &mut delta].into_iter().filter_map(|it| it.get_mut("content")) {
            if let Value::String(text) = content {
                *content =
                    Vec::from_iter((!text.is_empty()).then(|| json!({ "type": "text", "text": text })))
                        .into();
            }
        }
    }
    for key in ["thinking_blocks", "reasoning_details"] {
        if let Some(blocks) = list_mut(message, key) {
            take_list(&mut delta, key).into_iter().for_each(|piece| add_reasoning(blocks, piece));
        }
    }
    apply_delta(message, delta);
}

/// A block of reasoning comes in pieces, of which the last has the signature.
fn add_reasoning(blocks: &mut Vec<Value>, mut piece: Value) {
    let is_continued = |last: &&mut Value| {
        pick(last, "type index") == pick(&piece, "type index")
            && ["signature", "data"].iter().all(|key| is_blank(member(last, key)))
    };
    let Some(last) = blocks.last_mut().filter(is_continued) else { return blocks.push(piece) };
    apply_delta(last, pick(&piece, "thinking text summary"));
    retain(&mut piece, |key, _| !is_one_of(key, "thinking text summary"));
    merge(last, piece);
}
