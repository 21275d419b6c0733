//! Replies of OpenAI Chat Completions, and of the servers that imitate it.

mod calls;
pub(super) mod request;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::calls::{ChatCall, ChatCallKind};
use super::arguments::{history_arguments, or_unnamed};
use super::format::{
    ENDED_EARLY, MAX_CALLS, ReplyContext, ReplyError, ReplyFormat, ReplyOptions, TOO_MANY_CALLS,
};
use super::json::{
    add_usage, append, apply_delta, content_text, field, is_one_of, list, member, merge, number, pick, set,
    text,
};
use crate::server::llm::reply::{
    ClientReply, DecidedCall, Feedback, ModelReply, ProposedCall, StopReason, WithholdCause,
    notice_for_client,
};

/// The fields that every chunk repeats, and those that only the last one has.
const HEADER_FIELDS: &str = "id created model system_fingerprint service_tier";
const TRAILER_FIELDS: &str = "moderation metadata timings";
/// The values of `finish_reason` that mean that the model did not get to finish.
const CUT_SHORT: &str = "length model_length content_filter error abort";

#[derive(Default)]
pub(super) struct ChatFormat {
    header: Value,
    trailer: Value,
    choices: BTreeMap<u64, ChatChoice>,
    /// The choices that have started in the client's stream, and whether each has had text.
    started: BTreeMap<u64, bool>,
    usage: Value,
    /// The usage came in a chunk without choices, which not every client expects.
    has_usage_chunk: bool,
}

#[derive(Default)]
struct ChatChoice {
    /// The message without its calls.
    message: Value,
    logprobs: Value,
    calls: Vec<ChatCall>,
    finish_reason: String,
    is_cut_short: bool,
    /// The message has already been streamed to the client.
    was_sent: bool,
}

impl ChatFormat {
    fn read(&mut self, value: &Value, is_chunk: bool, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        if self.started.is_empty() {
            merge(&mut self.header, pick(value, HEADER_FIELDS));
        }
        merge(&mut self.trailer, pick(value, TRAILER_FIELDS));
        if let Some(usage) = field(value, "usage") {
            (self.usage, self.has_usage_chunk) = (usage.clone(), list(value, "choices").is_empty());
        }
        for (position, given) in (0..).zip(list(value, "choices")) {
            let index = if is_chunk { number(given, "index").unwrap_or(0) } else { position };
            if index >= MAX_CALLS as u64 {
                return Err(TOO_MANY_CALLS);
            }
            let choice = self.choices.entry(index).or_default();
            let message = member(given, if is_chunk { "delta" } else { "message" });
            let has_calls = calls::collect(&mut choice.calls, message, is_chunk, cx)?;
            if !is_deliverable(index, &cx.options) {
                continue;
            }
            if !text(given, "finish_reason").is_empty() && !choice.is_cut_short {
                choice.finish_reason = text(given, "finish_reason").chars().take(64).collect();
                choice.is_cut_short = is_one_of(&choice.finish_reason, CUT_SHORT);
            }
            let mut content = without_calls(message, cx.options.has_contract);
            let has_text = !text(&content, "content").is_empty();
            // Log probabilities would spell out the tokens of a call too.
            let logprobs = field(given, "logprobs")
                .filter(|_| !has_calls && (has_text || !text(&content, "refusal").is_empty()))
                .map_or(Value::Null, |logprobs| pick(logprobs, "content refusal"));
            if !(is_chunk && cx.is_live()) {
                cx.count(&content);
                cx.count(&logprobs);
                apply_delta(&mut choice.message, content);
                apply_delta(&mut choice.logprobs, logprobs);
                continue;
            }
            let is_first_text = has_text && text(&choice.message, "content").is_empty();
            let for_history = pick(&content, "content reasoning reasoning_content reasoning_details");
            cx.count(&for_history);
            apply_delta(&mut choice.message, for_history);
            choice.was_sent = true;
            if is_first_text {
                self.start_paragraph(index, &mut content);
            }
            let has_news =
                content.as_object().is_some_and(|it| it.values().any(|it| !it.is_null() && it != ""));
            if has_news || !self.started.contains_key(&index) {
                cx.write_data(&self.chunk(index, content, logprobs, None));
            }
        }
        Ok(())
    }

    /// Starts a new paragraph if the client's stream has had text before.
    fn start_paragraph(&self, index: u64, delta: &mut Value) {
        if self.started.get(&index) == Some(&true) && !text(delta, "content").is_empty() {
            let content = format!("\n\n{}", text(delta, "content"));
            set(delta, "content", content);
        }
    }

    fn chunk(&mut self, index: u64, mut delta: Value, logprobs: Value, finish_reason: Option<&str>) -> Value {
        if !self.started.contains_key(&index) {
            set(&mut delta, "role", "assistant");
        }
        *self.started.entry(index).or_default() |= !text(&delta, "content").is_empty();
        let mut choice = json!({ "index": index, "finish_reason": finish_reason });
        set(&mut choice, "delta", delta);
        set(&mut choice, "logprobs", logprobs);
        self.envelope("chat.completion.chunk", vec![choice])
    }

    fn envelope(&self, object: &str, choices: Vec<Value>) -> Value {
        let mut envelope = self.header.clone();
        set(&mut envelope, "object", object);
        set(&mut envelope, "choices", choices);
        envelope
    }

    /// Streams the result of [`ChatChoice::remainder`], except for its last chunk, which is returned.
    fn stream(&mut self, choice: &Value, cx: &mut ReplyContext) -> Value {
        let (index, message) = (number(choice, "index").unwrap_or(0), member(choice, "message"));
        let mut content = without_calls(message, false);
        self.start_paragraph(index, &mut content);
        let has_news = content.as_object().is_some_and(|it| it.values().any(|it| !it.is_null()));
        if has_news || !self.started.contains_key(&index) {
            cx.write_data(&self.chunk(index, content, member(choice, "logprobs").clone(), None));
        }
        for (at, call) in list(message, "tool_calls").iter().enumerate() {
            let mut numbered = json!({ "index": at });
            merge(&mut numbered, call.clone());
            cx.write_data(&self.chunk(index, json!({ "tool_calls": [numbered] }), Value::Null, None));
        }
        if let Some(call) = field(message, "function_call") {
            cx.write_data(&self.chunk(index, json!({ "function_call": call }), Value::Null, None));
        }
        self.chunk(index, json!({}), Value::Null, Some(text(choice, "finish_reason")))
    }
}

impl ReplyFormat for ChatFormat {
    fn read_event(&mut self, event: &Value, cx: &mut ReplyContext) -> Result<bool, ReplyError> {
        // A call may come after `finish_reason`, so only `[DONE]` ends the reply.
        self.read(event, true, cx).map(|()| false)
    }

    fn read_whole(&mut self, reply: &Value, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        self.read(reply, false, cx)
    }

    fn calls(&self, options: &ReplyOptions) -> Vec<ProposedCall> {
        let calls = self.choices.iter().flat_map(|(index, choice)| {
            let withheld = (!is_deliverable(*index, options)).then_some(WithholdCause::UncheckedAlternative);
            choice.calls.iter().map(move |call| ProposedCall { withheld, ..call.proposed(options.max_depth) })
        });
        calls.collect()
    }

    fn finish(&mut self, has_end_marker: bool, cx: &mut ReplyContext) -> Result<ModelReply, ReplyError> {
        let choices: Vec<_> =
            self.choices.iter().filter(|(index, _)| is_deliverable(**index, &cx.options)).collect();
        if choices.is_empty() {
            return Err(ReplyError::Unreadable("it has no choices"));
        }
        let (mut reply_text, mut stop) = (String::new(), StopReason::Finished);
        for (_, choice) in &choices {
            if !has_end_marker && choice.finish_reason.is_empty() {
                return Err(ENDED_EARLY);
            }
            if choice.calls.iter().filter(|call| call.kind == ChatCallKind::Legacy).count() > 1 {
                return Err(ReplyError::Unreadable("it has more than one `function_call`"));
            }
            if choice.is_cut_short && !choice.calls.is_empty() {
                stop = StopReason::CutShort;
            }
            reply_text.extend([text(&choice.message, "content"), text(&choice.message, "refusal")]);
        }
        add_usage(&mut cx.total_usage, self.usage.take());
        Ok(ModelReply {
            text: reply_text,
            calls: self.calls(&cx.options),
            stop,
            has_alternatives: choices.len() > 1,
        })
    }

    fn prepare_retry(&mut self, feedback: &Feedback, request: &mut Value) {
        let choice = std::mem::take(&mut self.choices).into_values().next().unwrap_or_default();
        let mut turn = json!({ "role": "assistant", "content": text(&choice.message, "content") });
        let mut answers = Vec::new();
        match feedback {
            Feedback::Correction(correction) => {
                answers.push(json!({ "role": "user", "content": correction }))
            }
            Feedback::Refusals(decided) => {
                // Reasoning models need their reasoning back together with their calls.
                merge(&mut turn, pick(&choice.message, "reasoning reasoning_content reasoning_details"));
                for (call, decided) in choice.calls.iter().zip(decided) {
                    let (id, refusal) = (&decided.proposed.id, decided.refusal());
                    call.add_to(&mut turn, id, &history_arguments(decided));
                    answers.push(if call.kind == ChatCallKind::Legacy {
                        json!({ "role": "function", "name": or_unnamed(&call.name), "content": refusal })
                    } else {
                        json!({ "role": "tool", "tool_call_id": id, "content": refusal })
                    });
                }
            }
        }
        append(request, "messages", [turn].into_iter().chain(answers));
    }

    fn deliver(&mut self, reply: &ClientReply, cx: &mut ReplyContext) {
        let (choices, mut decided) = match reply {
            ClientReply::Model(decided) => (std::mem::take(&mut self.choices), &decided[..]),
            ClientReply::Handoff(handoff) => {
                let choice = ChatChoice { message: json!({ "content": handoff }), ..ChatChoice::default() };
                ([(0, choice)].into(), &[][..])
            }
        };
        let mut remainders = Vec::new();
        for (index, choice) in choices.into_iter().filter(|(index, _)| is_deliverable(*index, &cx.options)) {
            let own = decided.split_off(..choice.calls.len()).unwrap_or_default();
            remainders.push(choice.remainder(index, own, &cx.options));
        }
        let mut trailer = self.trailer.take();
        if !cx.total_usage.is_null() {
            set(&mut trailer, "usage", cx.total_usage.take());
        }
        if !cx.options.streamed {
            let mut whole = self.envelope("chat.completion", remainders);
            merge(&mut whole, trailer);
            return cx.write_json(&whole);
        }
        let mut last_chunks: Vec<_> = remainders.iter().map(|choice| self.stream(choice, cx)).collect();
        last_chunks.extend(self.has_usage_chunk.then(|| self.envelope("chat.completion.chunk", Vec::new())));
        last_chunks.last_mut().into_iter().for_each(|chunk| merge(chunk, trailer.take()));
        last_chunks.iter().for_each(|chunk| cx.write_data(chunk));
        cx.output.extend_from_slice(b"data: [DONE]\n\n");
    }

    fn write_error(&mut self, error: &Value, cx: &mut ReplyContext) {
        cx.write_data(&json!({ "error": error }));
    }
}

impl ChatChoice {
    /// Returns what the client has not yet received of this choice, in the form that a whole reply uses.
    fn remainder(self, index: u64, decided: &[DecidedCall], options: &ReplyOptions) -> Value {
        let mut message = json!({ "role": "assistant", "content": null });
        if !self.was_sent {
            merge(&mut message, self.message);
        }
        if let Some(notice) = notice_for_client(decided) {
            // Under a contract the notice replaces the text, as adding to it would break the contract.
            let before = if options.has_contract { "" } else { text(&message, "content") };
            let content = if before.is_empty() { notice } else { format!("{before}\n\n{notice}") };
            set(&mut message, "content", content);
        }
        let mut finish_reason = if self.is_cut_short { &self.finish_reason } else { "stop" };
        for (call, decided) in self.calls.iter().zip(decided) {
            let Ok(released) = &decided.released else { continue };
            call.add_to(&mut message, &decided.proposed.id, &released.args);
            finish_reason = if call.kind == ChatCallKind::Legacy { "function_call" } else { "tool_calls" };
        }
        let logprobs = if self.calls.is_empty() { self.logprobs } else { Value::Null };
        json!({ "index": index, "message": message, "logprobs": logprobs, "finish_reason": finish_reason })
    }
}

/// A reply contract is checked against the first choice only, so no other may reach the client.
fn is_deliverable(choice_index: u64, options: &ReplyOptions) -> bool {
    choice_index == 0 || !options.has_contract
}

/// Returns the fields of a message or a delta that cannot hold a call.
fn without_calls(message: &Value, has_contract: bool) -> Value {
    // Audio cannot be checked against a contract, so it is dropped if there is one.
    let keys =
        if has_contract { "annotations reasoning_details" } else { "annotations reasoning_details audio" };
    let mut kept = pick(message, keys);
    if let Some(content) = message.get("content") {
        set(&mut kept, "content", (!content.is_null()).then(|| content_text(content)));
    }
    for key in ["refusal", "reasoning", "reasoning_content"] {
        if let Some(text) = message.get(key).filter(|it| it.is_string() || it.is_null()) {
            set(&mut kept, key, text.clone());
        }
    }
    kept
}
