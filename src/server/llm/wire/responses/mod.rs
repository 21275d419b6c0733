//! Replies of OpenAI Responses.

mod call;
pub(super) mod chain;
pub(super) mod compaction;
mod item;
mod output;
pub(super) mod request;
mod writer;

use serde_json::{Value, json};

use self::call::CallItemKind;
pub(super) use self::call::answered_id;
use self::item::{ItemKind, OutputItem, guard_message, message_text};
use self::output::ResponseOutput;
use self::writer::EventWriter;
use super::arguments::{history_arguments, released_arguments};
use super::format::{
    DeliveredReply, ENDED_EARLY, ModelTurn, ReplyContext, ReplyError, ReplyFormat, ReplyOptions,
};
use super::json::{
    field, is_blank, member, merged, pick, remove, remove_lookalikes, set, take, take_list, text,
};
use crate::resources::estimate;
use crate::server::llm::reply::{
    ClientReply, DecidedCall, ModelReply, ProposedCall, StopReason, notice_for_client, token_usage,
};

/// A response is created, queued and in progress. More events of that kind say nothing new.
const MAX_FIRST_EVENTS: usize = 3;

#[derive(Default)]
pub(super) struct ResponsesFormat {
    output: ResponseOutput,
    writer: EventWriter,
    /// The other fields of the event that ended the response, once it has ended.
    last_event: Option<Value>,
}

impl ResponsesFormat {
    fn read_first_event(&mut self, mut event: Value, cx: &mut ReplyContext) {
        let mut response = take(&mut event, "response");
        remove_lookalikes(&mut response, "output");
        set(&mut response, "output", json!([]));
        if cx.options.has_contract {
            remove(&mut response, "output_text");
        }
        if self.writer.header.is_null() {
            self.writer.header = pick(&response, "id object created_at model");
        }
        if self.writer.response_id.is_none() && self.writer.first_events.len() < MAX_FIRST_EVENTS {
            cx.kept_memory += estimate::of_value(&response);
            set(&mut event, "response", response);
            self.writer.first_events.push(event);
        }
    }

    fn read_final(
        &mut self,
        mut response: Value,
        event: Value,
        cx: &mut ReplyContext,
    ) -> Result<(), ReplyError> {
        remove_lookalikes(&mut response, "output");
        let listed = take_list(&mut response, "output");
        self.writer.header = merged(self.writer.header.take(), response);
        // The response is unfinished if either the event's type or its `status` says so.
        match text(&event, "type").strip_prefix("response.") {
            Some(status @ ("incomplete" | "failed")) => set(&mut self.writer.header, "status", status),
            _ if is_blank(member(&self.writer.header, "status")) => {
                set(&mut self.writer.header, "status", "completed")
            }
            _ => {}
        }
        self.last_event = Some(event);
        self.output.read_list(listed, &mut self.writer, cx)?;
        for item in self.output.items.iter().filter(|item| !item.is_done) {
            item.client_index.into_iter().for_each(|index| self.writer.close_item(index, item, cx));
        }
        Ok(())
    }

    fn stop_reason(&self) -> StopReason {
        let mut calls = self.output.items.iter().filter(|item| item.is_call());
        let has_partial_call = calls.any(|call| !call.is_done || text(&call.value, "status") == "incomplete");
        match text(&self.writer.header, "status") {
            "completed" if !has_partial_call => StopReason::Finished,
            "completed" | "incomplete" => StopReason::CutShort,
            _ => StopReason::Failed,
        }
    }

    /// Returns the items that the client has not yet received.
    fn remainder(&mut self, reply: &ClientReply, cx: &ReplyContext) -> Vec<OutputItem> {
        let guard_text = |text: &str| OutputItem::new(guard_message(text, &cx.options), true, cx);
        if let Some(handoff) = &reply.handoff {
            set(&mut self.writer.header, "status", "completed");
            set(&mut self.writer.header, "incomplete_details", Value::Null);
            return Vec::from_iter(guard_text(handoff));
        }
        let has_failed = self.stop_reason() == StopReason::Failed;
        let mut notice = notice_for_client(&reply.decided).filter(|_| !has_failed);
        // Adding the notice to the text would break a contract, and a failed response's text was not checked.
        let drops_text = cx.options.has_contract && (notice.is_some() || has_failed);
        let (mut items, mut decided) = (Vec::new(), reply.decided.iter());
        for mut item in self.output.items.drain(..).filter(|item| item.client_index.is_none()) {
            if let ItemKind::Call(kind) = item.kind {
                items.extend(notice.take().and_then(|notice| guard_text(&notice)));
                let Some(call) = decided.next() else { continue };
                let Some(args) = released_arguments(call) else { continue };
                item.value = kind.build_call(&item.value, &call.proposed.id, args);
            }
            if item.is_done && !(drops_text && item.kind == ItemKind::Message) {
                items.push(item);
            }
        }
        items
    }
}

impl ReplyFormat for ResponsesFormat {
    fn read_event(&mut self, mut event: Value, cx: &mut ReplyContext) -> Result<bool, ReplyError> {
        remove_lookalikes(&mut event, "type response item part output_index");
        match text(&event, "type") {
            "response.created" | "response.queued" | "response.in_progress" => {
                self.read_first_event(event, cx)
            }
            "response.output_item.added" | "response.output_item.done" => {
                remove(&mut event, "response");
                self.output.read_item_event(event, &mut self.writer, cx)?;
            }
            "response.completed" | "response.done" | "response.incomplete" | "response.failed" => {
                self.read_final(take(&mut event, "response"), event, cx)?;
            }
            // No other event may bring an item, since a client could take it for a call.
            _ if event.get("item").or(event.get("response")).is_some() => {}
            kind if kind == "keepalive" || kind.starts_with("response.audio.") => {
                if cx.is_live() && !self.writer.header.is_null() {
                    self.writer.start(cx);
                    self.writer.write(event, cx);
                }
            }
            _ => self.output.read_inner_event(event, &mut self.writer, cx),
        }
        Ok(self.last_event.is_some())
    }

    fn read_whole(&mut self, reply: Value, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        if !reply.get("output").is_some_and(|output| output.is_array() || is_blank(output)) {
            return Err(ReplyError::Unreadable("it has no output"));
        }
        self.read_final(reply, Value::Null, cx)
    }

    fn calls(&self, options: &ReplyOptions) -> Vec<ProposedCall> {
        let calls = self.output.items.iter().filter_map(|item| match item.kind {
            ItemKind::Call(kind) => Some(kind.proposed(&item.value, options.max_depth)),
            _ => None,
        });
        calls.collect()
    }

    fn finish(&mut self, _: bool, cx: &mut ReplyContext) -> Result<ModelReply, ReplyError> {
        if self.last_event.is_none() {
            return Err(ENDED_EARLY);
        }
        // An item that never ended is not delivered, so its text does not count.
        let messages = self.output.items.iter().filter(|item| item.kind == ItemKind::Message && item.is_done);
        let text = messages.map(|item| message_text(&item.value)).collect();
        let usage = token_usage(member(&self.writer.header, "usage"), "input_tokens", "output_tokens");
        let (calls, stop) = (self.calls(&cx.options), self.stop_reason());
        Ok(ModelReply { text, calls, stop, has_alternatives: false, usage })
    }

    fn turn(&self, decided: &[DecidedCall], options: &ReplyOptions) -> ModelTurn {
        let (mut turn, mut decided, mut notices) = (ModelTurn::default(), decided.iter(), Vec::new());
        for item in &self.output.items {
            let has_content =
                || field(&item.value, "encrypted_content").or(field(&item.value, "content")).is_some();
            match item.kind {
                ItemKind::Call(kind) => {
                    let Some(call @ DecidedCall { proposed, released }) = decided.next() else { continue };
                    // Only a function's arguments may be left empty, and not every call's output can be text.
                    let can_be_sent = proposed.parsed.is_ok() || kind == CallItemKind::Function;
                    match kind.build_output(&item.value, &proposed.id, call.refusal()).filter(|_| can_be_sent)
                    {
                        _ if released.is_ok() => turn.said.push(proposed.id.as_str().into()),
                        Some(output) => {
                            turn.said.push(kind.build_call(
                                &item.value,
                                &proposed.id,
                                history_arguments(call),
                            ));
                            turn.answers.push(output);
                        }
                        None => notices.push(json!({ "role": "user", "content": call.refusal_notice() })),
                    }
                }
                // The provider could not look this reasoning up by its id.
                ItemKind::Reasoning if !options.is_stored && !has_content() => {}
                _ => turn.said.extend(item.is_done.then(|| item.value.clone())),
            }
        }
        // The provider rejects reasoning without the item that followed it.
        while turn.said.pop_if(|last| text(last, "type") == "reasoning").is_some() {}
        turn.answers.extend(notices);
        turn
    }

    fn restart(&mut self, _: &mut ReplyContext) {
        (self.writer.header, self.writer.first_events, self.output, self.last_event) = Default::default();
    }

    fn deliver(&mut self, reply: &ClientReply, cx: &mut ReplyContext) -> DeliveredReply {
        let items = self.remainder(reply, cx);
        let real_id = text(&self.writer.header, "id").to_owned();
        let is_changed = reply.handoff.is_some() || reply.decided.iter().any(|call| call.released.is_err());
        if is_changed || cx.options.has_contract {
            // Some servers repeat the text here.
            remove(&mut self.writer.header, "output_text");
        }
        if !cx.options.streamed {
            set(&mut self.writer.header, "output", Vec::from_iter(items.into_iter().map(|item| item.value)));
            cx.write_json(&self.writer.header);
            return DeliveredReply {
                entries: take_list(&mut self.writer.header, "output"),
                response_ids: None,
            };
        }
        self.writer.start(cx);
        for item in &items {
            self.writer.write_item(item, cx);
        }
        let has_failed = self.stop_reason() == StopReason::Failed;
        self.writer.finish(self.last_event.take().unwrap_or_default(), has_failed, cx);
        let response_ids =
            self.writer.response_id.clone().filter(|id| *id != real_id).map(|id| (id, real_id));
        DeliveredReply { entries: std::mem::take(&mut self.writer.output), response_ids }
    }

    fn write_keep_alive(&mut self, cx: &mut ReplyContext) {
        // The SDKs take no event before `response.created`, which needs the provider's id.
        if self.writer.response_id.is_some() || !self.writer.header.is_null() {
            self.writer.start(cx);
            self.writer.write_as("keepalive", Value::Null, cx);
        }
    }

    fn write_error(&mut self, error: &Value, cx: &mut ReplyContext) {
        // The API puts these fields in the event itself, but the SDKs raise only if it also has an `error`.
        self.writer.write_as(
            "error",
            merged(pick(error, "code message param"), json!({ "error": error })),
            cx,
        );
        // Codex learns the cause only from this event. Without it, Codex takes any error for a lost connection.
        let mut response = json!({ "object": "response", "status": "failed", "output": [], "error": error });
        set(&mut response, "id", self.writer.response_id.clone().unwrap_or_default());
        self.writer.write_as("response.failed", json!({ "response": response }), cx);
    }
}
