//! Replies of OpenAI Chat Completions, and of the servers that imitate it.

mod calls;
mod choice;
pub(super) mod request;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::calls::ChatCallKind;
use self::choice::{ChatChoice, add_delta};
use super::format::{
    DeliveredReply, ENDED_EARLY, MAX_CALLS, ModelTurn, ReplyContext, ReplyError, ReplyFormat, ReplyOptions,
    TOO_MANY_CALLS,
};
use super::json::{
    field, is_blank, list, list_mut, member, merge, merged, number, pick, remove, remove_lookalikes, set,
    set_default, take, take_list, text,
};
use crate::server::llm::reply::{
    ClientReply, DecidedCall, ModelReply, ProposedCall, StopReason, WithholdCause, token_usage,
};

#[derive(Default)]
pub(super) struct ChatFormat {
    /// The reply's fields beside its choices and usage, as far as they have not been passed on in their own chunks.
    fields: Value,
    choices: BTreeMap<u64, ChatChoice>,
    /// The provider has sent a list of choices, even if it was empty.
    has_choices: bool,
    usage: Value,
    /// The usage came in a chunk without choices, which not every client expects.
    has_usage_chunk: bool,
    /// The chunks that end a live stream. They wait, because the calls have to come before them.
    last_chunks: Vec<Value>,
    client: ClientChunks,
}

/// The client's stream, which goes on when the model is asked again.
#[derive(Default)]
struct ClientChunks {
    /// The fields that name the reply in each chunk.
    labels: Value,
    /// The choices that have started, and whether each has had text from the current reply.
    started: BTreeMap<u64, bool>,
    /// What the first choice has had from earlier replies.
    earlier_message: Value,
}

impl ChatFormat {
    fn read(&mut self, mut value: Value, is_chunk: bool, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        remove_lookalikes(&mut value, "choices");
        self.has_choices |= value.get("choices").is_some();
        if !member(&value, "choices").is_array() && !is_blank(member(&value, "choices")) {
            return Err(ReplyError::Unreadable("its `choices` is not a list"));
        }
        let (mut parts, is_live) = (take_list(&mut value, "choices"), is_chunk && cx.is_live());
        parts.retain(Value::is_object);
        if let Some(usage) = field(&value, "usage") {
            (self.usage, self.has_usage_chunk) = (usage.clone(), is_chunk && parts.is_empty());
        }
        let (mut passing, mut is_last) = (Vec::new(), false);
        let has_parts = !parts.is_empty();
        for (position, mut part) in (0..).zip(parts) {
            let index = if is_chunk { number(&part, "index").unwrap_or(0) } else { position };
            if index >= MAX_CALLS as u64 {
                return Err(TOO_MANY_CALLS);
            }
            if is_chunk {
                set(&mut part, "index", index);
            }
            let choice = self.choices.entry(index).or_default();
            let has_calls = choice.read(&mut part, is_chunk, cx)?;
            is_last |= !choice.finish_reason.is_empty();
            if !is_live {
                choice.keep_fields(part, is_chunk, cx);
                continue;
            }
            if has_calls {
                // The log probabilities and other fields beside a call wait for its verdict.
                let own = pick(&part, "index delta finish_reason");
                choice.keep_fields(std::mem::replace(&mut part, own), true, cx);
            }
            if !has_calls || ["delta", "finish_reason"].iter().any(|key| !is_blank(member(&part, key))) {
                passing.push(part);
            }
        }
        if !is_live || has_parts && passing.is_empty() {
            remove(&mut value, "choices");
            self.keep_fields(value, cx);
            return Ok(());
        }
        set(&mut value, "choices", passing);
        if is_last || !has_parts && (!self.last_chunks.is_empty() || field(&value, "usage").is_some()) {
            cx.count(&value);
            self.last_chunks.push(value);
        } else {
            self.client.write(value, cx);
        }
        Ok(())
    }

    fn keep_fields(&mut self, fields: Value, cx: &mut ReplyContext) {
        let is_new = |(key, _): &(&String, &Value)| self.fields.get(key).is_none();
        fields.as_object().into_iter().flatten().filter(is_new).for_each(|(key, value)| {
            cx.kept_size += key.len();
            cx.count(value);
        });
        merge(&mut self.fields, fields);
    }

    /// Returns a chunk of the guard's own making, with this part of a choice.
    fn chunk(&self, part: Option<Value>) -> Value {
        let labels = pick(self.last_chunks.first().unwrap_or(&Value::Null), "id created model");
        let mut chunk = merged(merged(labels, self.client.labels.clone()), self.fields.clone());
        remove(&mut chunk, "usage");
        merge(&mut chunk, pick(&self.client.labels, "id"));
        merged(chunk, json!({ "object": "chat.completion.chunk", "choices": Vec::from_iter(part) }))
    }

    fn write_delta(&mut self, index: u64, delta: Value, fields: Value, cx: &mut ReplyContext) {
        let part = merged(fields, json!({ "index": index, "delta": delta, "finish_reason": null }));
        self.client.write(self.chunk(Some(part)), cx);
    }

    /// Sends the text that came in a choice's last chunks, so that more can follow it.
    fn write_last_deltas(&mut self, index: u64, cx: &mut ReplyContext) {
        let deltas = parts_of(&mut self.last_chunks, index).filter_map(|part| part.get_mut("delta"));
        let deltas: Vec<_> =
            deltas.filter(|it| !is_blank(it)).map(|it| std::mem::replace(it, json!({}))).collect();
        deltas.into_iter().for_each(|delta| self.write_delta(index, delta, Value::Null, cx));
    }

    /// Streams the result of [`ChatChoice::remainder`], and puts its `finish_reason` in the last chunks.
    fn write_remainder(&mut self, index: u64, mut fields: Value, cx: &mut ReplyContext) {
        let (mut message, finish_reason) =
            (remove(&mut fields, "message"), remove(&mut fields, "finish_reason"));
        if !is_blank(&message) {
            self.write_last_deltas(index, cx);
        }
        let numbered = |(at, call)| json!({ "tool_calls": [merged(json!({ "index": at }), call)] });
        let mut deltas: Vec<_> =
            take_list(&mut message, "tool_calls").into_iter().enumerate().map(numbered).collect();
        deltas.extend(field(&message, "function_call").map(|call| json!({ "function_call": call })));
        take(&mut message, "function_call");
        if !is_blank(&message) {
            if self.client.started.get(&index) == Some(&true) {
                start_paragraph(&mut message);
            }
            deltas.insert(0, message);
        }
        for delta in deltas {
            self.write_delta(index, delta, fields.take(), cx);
        }
        let mut ends: Vec<_> =
            parts_of(&mut self.last_chunks, index).filter_map(|it| it.get_mut("finish_reason")).collect();
        ends.retain(|reason| !is_blank(reason));
        ends.iter_mut().for_each(|reason| drop(reason.take()));
        if let Some(last) = ends.pop() {
            *last = finish_reason;
        } else {
            let part = merged(fields, json!({ "index": index, "delta": {}, "finish_reason": finish_reason }));
            let at = self.last_chunks.iter().take_while(|chunk| !list(chunk, "choices").is_empty()).count();
            self.last_chunks.insert(at, self.chunk(Some(part)));
        }
    }

    fn write_end(&mut self, cx: &mut ReplyContext) {
        let has_usage = |chunk: &Value| field(chunk, "usage").is_some();
        if has_usage(&self.fields) && !self.last_chunks.iter().any(has_usage) {
            if self.has_usage_chunk {
                self.last_chunks.push(self.chunk(None));
            }
            self.last_chunks.last_mut().into_iter().for_each(|chunk| set(chunk, "usage", self.usage.take()));
        }
        self.last_chunks.drain(..).for_each(|chunk| self.client.write(chunk, cx));
        cx.output.extend_from_slice(b"data: [DONE]\n\n");
    }
}

impl ClientChunks {
    fn write(&mut self, mut chunk: Value, cx: &mut ReplyContext) {
        if self.started.is_empty() {
            self.labels = pick(&chunk, "id created model");
        } else if !self.earlier_message.is_null() {
            merge(&mut chunk, pick(&self.labels, "id"));
        }
        for part in list_mut(&mut chunk, "choices").into_iter().flatten() {
            let index = number(part, "index").unwrap_or(0);
            let Some(delta) = part.get_mut("delta").filter(|delta| delta.is_object()) else { continue };
            let has_had_text = self.started.entry(index).or_insert_with(|| {
                set_default(delta, "role", "assistant");
                false
            });
            if !*has_had_text && !text(delta, "content").is_empty() {
                *has_had_text = true;
                if !text(&self.earlier_message, "content").is_empty() {
                    start_paragraph(delta);
                }
            }
        }
        cx.write_data(&chunk);
    }
}

impl ReplyFormat for ChatFormat {
    fn read_event(&mut self, event: Value, cx: &mut ReplyContext) -> Result<bool, ReplyError> {
        if field(&event, "choices").is_none() && matches!(text(&event, "type"), "ping" | "keepalive") {
            return Ok(false);
        }
        // A call may come after `finish_reason`, so only `[DONE]` ends the reply.
        self.read(event, true, cx).map(|()| false)
    }

    fn read_whole(&mut self, reply: Value, cx: &mut ReplyContext) -> Result<(), ReplyError> {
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
        if !self.has_choices || self.choices.is_empty() && !has_end_marker {
            return Err(ReplyError::Unreadable("it has no choices"));
        }
        let (mut reply_text, mut stop, mut count) = (String::new(), StopReason::Finished, 0);
        for (_, choice) in self.choices.iter_mut().filter(|(index, _)| is_deliverable(**index, &cx.options)) {
            if !has_end_marker && choice.finish_reason.is_empty() {
                return Err(ENDED_EARLY);
            }
            calls::place_stray_pieces(&mut choice.calls);
            if choice.calls.iter().filter(|call| call.kind == ChatCallKind::Legacy).count() > 1 {
                return Err(ReplyError::Unreadable("it has more than one `function_call`"));
            }
            if choice.is_cut_short() && !choice.calls.is_empty() {
                stop = StopReason::CutShort;
            }
            reply_text.push_str(&choice.text());
            count += 1;
        }
        let (calls, usage) =
            (self.calls(&cx.options), token_usage(&self.usage, "prompt_tokens", "completion_tokens"));
        Ok(ModelReply { text: reply_text, calls, stop, has_alternatives: count > 1, usage })
    }

    fn turn(&self, decided: &[DecidedCall], _: &ReplyOptions) -> ModelTurn {
        self.choices.values().next().map(|choice| choice.turn(decided)).unwrap_or_default()
    }

    fn restart(&mut self, cx: &mut ReplyContext) {
        if let Some((index, choice)) = self.choices.pop_first().filter(|(_, choice)| choice.is_live) {
            self.write_last_deltas(index, cx);
            add_delta(&mut self.client.earlier_message, merged(json!({}), choice.message));
        }
        self.client.started.values_mut().for_each(|has_had_text| *has_had_text = false);
        *self = Self { client: std::mem::take(&mut self.client), ..Self::default() };
    }

    fn deliver(&mut self, reply: &ClientReply, cx: &mut ReplyContext) -> DeliveredReply {
        let mut decided = &reply.decided[..];
        if let Some(handoff) = &reply.handoff {
            let choice = ChatChoice { message: json!({ "content": handoff }), ..ChatChoice::default() };
            (self.choices, decided) = ([(0, choice)].into(), &[]);
        }
        let mut remainders = Vec::new();
        for (index, choice) in self.choices.iter().filter(|(index, _)| is_deliverable(**index, &cx.options)) {
            let own = decided.split_off(..choice.calls.len()).unwrap_or_default();
            remainders.push((*index, choice.remainder(*index, own, &cx.options)));
        }
        let mut shown = self.client.earlier_message.clone();
        let live_message =
            self.choices.values_mut().next().filter(|it| it.is_live).map(|it| it.message.take());
        let last_message = remainders.first().map(|(_, choice)| member(choice, "message").clone());
        live_message.into_iter().chain(last_message).for_each(|message| add_delta(&mut shown, message));
        if cx.options.streamed {
            remainders.into_iter().for_each(|(index, choice)| self.write_remainder(index, choice, cx));
            self.write_end(cx);
        } else {
            let mut whole = self.fields.take();
            if matches!(text(&whole, "object"), "" | "chat.completion.chunk") {
                set(&mut whole, "object", "chat.completion");
            }
            set(&mut whole, "choices", Vec::from_iter(remainders.into_iter().map(|(_, choice)| choice)));
            cx.write_json(&whole);
        }
        DeliveredReply { entries: vec![merged(shown, json!({ "role": "assistant" }))], response_ids: None }
    }

    fn write_keep_alive(&mut self, cx: &mut ReplyContext) {
        // The first chunk names the reply, so it cannot be sent before the provider's.
        if !self.client.started.is_empty() || field(&self.fields, "id").is_some() {
            let labels = merged(pick(&self.fields, "id created model"), self.client.labels.clone());
            let index = self.client.started.keys().next().copied().unwrap_or(0);
            let choices = json!([{ "index": index, "delta": {}, "finish_reason": null }]);
            self.client
                .write(merged(labels, json!({ "object": "chat.completion.chunk", "choices": choices })), cx);
        }
    }

    fn write_error(&mut self, error: &Value, cx: &mut ReplyContext) {
        cx.write_data(&json!({ "error": error }));
    }
}

fn parts_of(chunks: &mut [Value], index: u64) -> impl Iterator<Item = &mut Value> {
    let parts = chunks.iter_mut().filter_map(|chunk| list_mut(chunk, "choices")).flatten();
    parts.filter(move |part| number(part, "index") == Some(index))
}

fn start_paragraph(delta: &mut Value) {
    if !text(delta, "content").is_empty() {
        let content = format!("\n\n{}", text(delta, "content"));
        set(delta, "content", content);
    }
}

/// A reply contract is checked against the first choice only, so no other may reach the client.
fn is_deliverable(choice_index: u64, options: &ReplyOptions) -> bool {
    choice_index == 0 || !options.has_contract
}
