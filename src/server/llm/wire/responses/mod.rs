//! Replies of OpenAI Responses.

mod call;
pub(super) mod chain;
mod item;
mod output;
pub(super) mod request;
mod writer;

use serde_json::{Value, json};

use self::call::CallItemKind;
use self::item::{ItemKind, guard_message, message_text};
use self::output::ResponseOutput;
use self::writer::EventWriter;
use super::arguments::history_arguments;
use super::format::{ENDED_EARLY, ReplyContext, ReplyError, ReplyFormat, ReplyOptions};
use super::json::{add_usage, field, member, merge, pick, set, text};
use crate::server::llm::reply::{
    ClientReply, DecidedCall, Feedback, ModelReply, ProposedCall, StopReason, notice_for_client,
    refusal_notice,
};

/// The fields of a response, other than its output and usage.
const HEADER_FIELDS: &str = "id object created_at completed_at status error incomplete_details model instructions \
    metadata tools tool_choice parallel_tool_calls max_tool_calls max_output_tokens temperature top_p top_logprobs \
    text reasoning truncation store background previous_response_id prompt service_tier user safety_identifier \
    prompt_cache_key prompt_cache_options prompt_cache_retention prompt_cache_diagnostics moderation image \
    access_programs input_transformations tool_usage presence_penalty frequency_penalty";

#[derive(Default)]
pub(super) struct ResponsesFormat {
    output: ResponseOutput,
    writer: EventWriter,
    has_ended: bool,
    /// The client may continue from this response by its id.
    is_chained: bool,
}

impl ResponsesFormat {
    fn read_final(&mut self, response: &Value, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        merge(&mut self.writer.header, pick(response, HEADER_FIELDS));
        add_usage(&mut cx.total_usage, member(response, "usage").clone());
        self.has_ended = true;
        self.output.read_list(response, &mut self.writer, cx)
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

    /// An item that never ended is not delivered, so its text does not count.
    fn text(&self) -> String {
        let messages = self.output.items.iter().filter(|item| item.kind == ItemKind::Message && item.is_done);
        messages.map(|item| message_text(&item.value)).collect()
    }

    /// Returns the model's items, followed by each refusal as the output of its call. Returns `None` if
    /// the provider would not accept one of those.
    fn turn_with_refusals(&self, decided: &[DecidedCall], is_stored: bool) -> Option<Vec<Value>> {
        let (mut turn, mut outputs, mut decided) = (Vec::new(), Vec::new(), decided.iter());
        for item in self.output.items.iter().filter(|item| item.is_done) {
            let has_content =
                || field(&item.value, "encrypted_content").or(field(&item.value, "content")).is_some();
            match item.kind {
                ItemKind::Call(kind) => {
                    // Only a function's arguments may be left empty.
                    let call = decided
                        .next()
                        .filter(|it| it.proposed.parsed.is_ok() || kind == CallItemKind::Function)?;
                    outputs.push(kind.build_output(&item.value, &call.proposed.id, call.refusal())?);
                    turn.push(kind.build_call(&item.value, &call.proposed.id, history_arguments(call)));
                }
                // The provider could not look this reasoning up by its id.
                ItemKind::Reasoning if !is_stored && !has_content() => {}
                _ => turn.push(item.value.clone()),
            }
        }
        Some([turn, outputs].concat())
    }

    /// Returns the items that the client has not yet received.
    fn remainder(&mut self, decided: &[DecidedCall], options: &ReplyOptions) -> Vec<Value> {
        let has_failed = self.stop_reason() == StopReason::Failed;
        let mut notice = notice_for_client(decided).filter(|_| !has_failed);
        // Adding the notice to the text would break a contract, and a failed response's text was not checked.
        let drops_text = options.has_contract && (notice.is_some() || has_failed);
        let real_id = text(&self.writer.header, "id");
        let id_differs = self.is_chained && self.writer.response_id.as_ref().is_some_and(|id| id != real_id);
        let (mut items, mut decided) = (Vec::new(), decided.iter());
        for item in self.output.items.drain(..).filter(|item| item.client_index.is_none()) {
            match item.kind {
                ItemKind::Call(kind) => {
                    items.extend(notice.take().map(|notice| guard_message(&notice, options)));
                    let Some(DecidedCall { proposed, released: Ok(call) }) = decided.next() else { continue };
                    let id = if id_differs {
                        chain::tag_call_id(&proposed.id, real_id)
                    } else {
                        proposed.id.clone()
                    };
                    items.push(kind.build_call(&item.value, &id, call.args.clone()));
                }
                ItemKind::Message if drops_text => {}
                _ => items.extend(item.is_done.then_some(item.value)),
            }
        }
        items
    }
}

impl ReplyFormat for ResponsesFormat {
    fn read_event(&mut self, event: &Value, cx: &mut ReplyContext) -> Result<bool, ReplyError> {
        let response = member(event, "response");
        match text(event, "type").strip_prefix("response.").unwrap_or_default() {
            "created" | "queued" | "in_progress" => {
                merge(&mut self.writer.header, pick(response, HEADER_FIELDS))
            }
            "output_item.added" | "output_item.done" => {
                self.output.read_item_event(event, &mut self.writer, cx)?
            }
            status @ ("completed" | "incomplete" | "failed") => {
                self.read_final(response, cx)?;
                // The response is unfinished if either the event's type or its `status` says so.
                if status != "completed" || field(response, "status").is_none() {
                    set(&mut self.writer.header, "status", status);
                }
                for item in self.output.items.iter().filter(|item| !item.is_done) {
                    if let Some(index) = item.client_index {
                        self.writer.close_item(index, &item.value, cx);
                    }
                }
            }
            _ => self.output.read_inner_event(event, &mut self.writer, cx),
        }
        Ok(self.has_ended)
    }

    fn read_whole(&mut self, reply: &Value, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        if !member(reply, "output").is_array() {
            return Err(ReplyError::Unreadable("it has no output"));
        }
        self.writer.header = json!({ "status": "completed" });
        self.read_final(reply, cx)
    }

    fn calls(&self, options: &ReplyOptions) -> Vec<ProposedCall> {
        let calls = self.output.items.iter().filter_map(|item| match item.kind {
            ItemKind::Call(kind) => Some(kind.proposed(&item.value, item.exact, options.max_depth)),
            _ => None,
        });
        calls.collect()
    }

    fn finish(&mut self, _: bool, cx: &mut ReplyContext) -> Result<ModelReply, ReplyError> {
        if !self.has_ended {
            return Err(ENDED_EARLY);
        }
        let (text, calls, stop) = (self.text(), self.calls(&cx.options), self.stop_reason());
        Ok(ModelReply { text, calls, stop, has_alternatives: false })
    }

    fn prepare_retry(&mut self, feedback: &Feedback, request: &mut Value) {
        let as_messages = |feedback: &str| {
            let reply = Some(self.text()).filter(|text| !text.is_empty());
            let reply = reply.map(|text| json!({ "role": "assistant", "content": text }));
            reply.into_iter().chain([json!({ "role": "user", "content": feedback })]).collect()
        };
        let turn = match feedback {
            Feedback::Correction(correction) => as_messages(correction),
            Feedback::Refusals(decided) => self
                .turn_with_refusals(decided, member(request, "store") != false)
                .unwrap_or_else(|| as_messages(&refusal_notice(decided).unwrap_or_default())),
        };
        let mut input = chain::take_input(request);
        input.extend(turn);
        set(request, "input", input);
        self.is_chained = chain::is_used(request);
        (self.writer.header, self.output, self.has_ended) = Default::default();
    }

    fn deliver(&mut self, reply: &ClientReply, cx: &mut ReplyContext) {
        let items = match reply {
            ClientReply::Model(decided) => self.remainder(decided, &cx.options),
            ClientReply::Handoff(handoff) => {
                set(&mut self.writer.header, "status", "completed");
                set(&mut self.writer.header, "incomplete_details", Value::Null);
                vec![guard_message(handoff, &cx.options)]
            }
        };
        set(&mut self.writer.header, "usage", cx.total_usage.take());
        if !cx.options.streamed {
            set(&mut self.writer.header, "output", items);
            return cx.write_json(&self.writer.header);
        }
        self.writer.start(cx);
        for item in &items {
            self.writer.write_item(item, cx);
        }
        let has_failed = self.stop_reason() == StopReason::Failed;
        self.writer.finish(has_failed, cx);
    }

    fn write_error(&mut self, error: &Value, cx: &mut ReplyContext) {
        // The API puts these fields in the event itself, but the SDKs raise only if it also has an `error`.
        let mut event = pick(error, "code message param");
        set(&mut event, "error", error.clone());
        self.writer.write("error", event, cx);
    }
}
