//! Replies of Anthropic Messages.

mod block;
pub(super) mod request;

use std::collections::HashMap;

use serde_json::{Value, json};

use self::block::{BlockKind, ContentBlock};
use super::arguments::history_arguments;
use super::format::{ENDED_EARLY, ReplyContext, ReplyError, ReplyFormat, ReplyOptions};
use super::json::{add_usage, append, field, list, member, merge, number, pick, set, text};
use crate::server::llm::reply::{
    ClientReply, DecidedCall, Feedback, ModelReply, ProposedCall, StopReason, notice_for_client,
};

const HEADER_FIELDS: &str = "id model diagnostics";
/// The fields that `message_delta` has inside its `delta`, and those that it has next to it.
const STOP_FIELDS: &str = "stop_reason stop_sequence stop_details container";
const TRAILER_FIELDS: &str = "context_management input_transformations";

#[derive(Default)]
pub(super) struct MessagesFormat {
    /// The provider's message without its content and usage.
    message: Value,
    usage: Value,
    blocks: Vec<ContentBlock>,
    /// Maps the provider's block index to a position in `blocks`.
    positions: HashMap<u64, usize>,
    has_stopped: bool,
    /// How many blocks the client's stream has had. It is `None` before the client's `message_start`.
    sent_blocks: Option<usize>,
}

impl MessagesFormat {
    /// Reads a whole message, or the one in `message_start`, which may have content too.
    fn read_message(&mut self, message: &Value, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        for mut block in list(message, "content").iter().filter_map(|it| ContentBlock::new(it, cx)) {
            block.is_open = false;
            self.blocks.push(block);
        }
        if !self.message.is_null() {
            return Err(ReplyError::Unreadable("it starts twice"));
        }
        cx.count(message);
        for keys in [HEADER_FIELDS, STOP_FIELDS, TRAILER_FIELDS] {
            merge(&mut self.message, pick(message, keys));
        }
        self.usage = member(message, "usage").clone();
        Ok(())
    }

    fn start_block(&mut self, event: &Value, cx: &mut ReplyContext) {
        let provider_index = number(event, "index").unwrap_or(0);
        cx.count(event);
        self.positions.remove(&provider_index);
        let Some(mut block) = ContentBlock::new(member(event, "content_block"), cx) else {
            return;
        };
        if cx.is_live() && matches!(block.kind, BlockKind::Text | BlockKind::Thinking) {
            let index = *block.client_index.insert(next_index(&mut self.sent_blocks));
            let start =
                json!({ "type": "content_block_start", "index": index, "content_block": block.value });
            cx.write_event(&start);
        }
        self.positions.insert(provider_index, self.blocks.len());
        self.blocks.push(block);
    }

    /// Reads `content_block_delta` or `content_block_stop`.
    fn continue_block(&mut self, event: &Value, cx: &mut ReplyContext) {
        let position = self.positions.get(&number(event, "index").unwrap_or(0));
        let Some(block) = position.and_then(|at| self.blocks.get_mut(*at)).filter(|it| it.is_open) else {
            return;
        };
        if text(event, "type") == "content_block_delta" {
            let delta = member(event, "delta");
            cx.count(delta);
            if let Some((delta, index)) = block.apply(delta, cx.exact).zip(block.client_index) {
                cx.write_event(&json!({ "type": "content_block_delta", "index": index, "delta": delta }));
            }
            return;
        }
        block.close(cx.options.max_depth);
        match block.client_index {
            Some(index) => block::write_stop(index, cx),
            None if cx.is_live() => send_unless_call(block, &mut self.sent_blocks, cx),
            None => {}
        }
    }

    fn write_start(&mut self, usage: Value, cx: &mut ReplyContext) {
        if self.sent_blocks.is_none() {
            self.sent_blocks = Some(0);
            let mut message = json!({ "type": "message", "role": "assistant", "content": [], "stop_reason": null, "stop_sequence": null });
            merge(&mut message, pick(&self.message, HEADER_FIELDS));
            merge(&mut message, pick(&self.message, "container input_transformations"));
            set(&mut message, "usage", usage_or_zero(usage));
            cx.write_event(&json!({ "type": "message_start", "message": message }));
        }
    }

    /// Returns the blocks that the client has not yet received.
    fn remainder(&mut self, decided: &[DecidedCall], options: &ReplyOptions) -> Vec<Value> {
        let mut notice = notice_for_client(decided);
        // Under a contract the notice replaces the text, as adding to it would break the contract.
        let drops_text = options.has_contract && notice.is_some();
        let (mut content, mut decided) = (Vec::new(), decided.iter());
        for block in self.blocks.drain(..).filter(|block| block.client_index.is_none()) {
            match block.kind {
                BlockKind::Call => {
                    content.extend(notice.take().map(|notice| text_block(&notice)));
                    if let Some(DecidedCall { proposed, released: Ok(call) }) = decided.next() {
                        content.push(block.build_call(&proposed.id, call.args.clone()));
                    }
                }
                BlockKind::Text if drops_text => {}
                _ => content.push(block.value),
            }
        }
        content
    }
}

impl ReplyFormat for MessagesFormat {
    fn read_event(&mut self, event: &Value, cx: &mut ReplyContext) -> Result<bool, ReplyError> {
        match text(event, "type") {
            "message_start" => {
                self.read_message(member(event, "message"), cx)?;
                if cx.is_live() {
                    self.write_start(self.usage.clone(), cx);
                    for block in &mut self.blocks {
                        send_unless_call(block, &mut self.sent_blocks, cx);
                    }
                }
            }
            "ping" if self.sent_blocks.is_some() => cx.write_event(&json!({ "type": "ping" })),
            "ping" => {}
            _ if self.message.is_null() => {
                // The block is kept only so that it is recorded if it is a call.
                self.blocks.extend(ContentBlock::new(member(event, "content_block"), cx));
                return Err(ReplyError::Unreadable("it has no `message_start`"));
            }
            "content_block_start" => self.start_block(event, cx),
            "content_block_delta" | "content_block_stop" => self.continue_block(event, cx),
            "message_delta" => {
                cx.count(event);
                merge(&mut self.message, pick(member(event, "delta"), STOP_FIELDS));
                merge(&mut self.message, pick(event, TRAILER_FIELDS));
                merge(&mut self.usage, member(event, "usage").clone());
            }
            "message_stop" => {
                let open = self.blocks.iter().filter(|block| block.is_open);
                open.filter_map(|block| block.client_index).for_each(|index| block::write_stop(index, cx));
                self.has_stopped = true;
            }
            _ => {}
        }
        Ok(self.has_stopped)
    }

    fn read_whole(&mut self, reply: &Value, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        if !member(reply, "content").is_array() {
            return Err(ReplyError::Unreadable("it has no content"));
        }
        self.has_stopped = true;
        self.read_message(reply, cx)
    }

    fn calls(&self, options: &ReplyOptions) -> Vec<ProposedCall> {
        let calls = self.blocks.iter().filter(|block| block.kind == BlockKind::Call);
        calls.map(|block| block.proposed(options.max_depth)).collect()
    }

    fn finish(&mut self, _: bool, cx: &mut ReplyContext) -> Result<ModelReply, ReplyError> {
        if !self.has_stopped {
            return Err(ENDED_EARLY);
        }
        let blocks = |kind| self.blocks.iter().filter(move |block| block.kind == kind);
        let stop = match text(&self.message, "stop_reason") {
            _ if blocks(BlockKind::Call).any(|call| call.is_open) => StopReason::CutShort,
            "" | "tool_use" | "end_turn" | "stop_sequence" => StopReason::Finished,
            "pause_turn" | "compaction" => StopReason::Paused,
            _ => StopReason::CutShort,
        };
        let text = blocks(BlockKind::Text).map(|block| text(&block.value, "text")).collect();
        add_usage(&mut cx.total_usage, self.usage.take());
        Ok(ModelReply { text, calls: self.calls(&cx.options), stop, has_alternatives: false })
    }

    fn prepare_retry(&mut self, feedback: &Feedback, request: &mut Value) {
        let (mut decided, mut answers) = match feedback {
            Feedback::Refusals(decided) => (decided.iter(), Vec::new()),
            Feedback::Correction(correction) => ([].iter(), vec![text_block(correction)]),
        };
        let mut turn = Vec::new();
        for block in self.blocks.drain(..) {
            match block.kind {
                BlockKind::Call => {
                    let Some(call) = decided.next() else { continue };
                    turn.push(block.build_call(&call.proposed.id, history_arguments(call)));
                    let mut answer = json!({ "type": "tool_result", "tool_use_id": call.proposed.id, "content": call.refusal(), "is_error": true });
                    if let Some(toolset) = field(&block.value, "toolset_name") {
                        set(&mut answer, "toolset_name", toolset.clone());
                    }
                    answers.push(answer);
                }
                // The API rejects an empty text block.
                BlockKind::Text if text(&block.value, "text").trim().is_empty() => {}
                _ => turn.push(block.value),
            }
        }
        let turn = (!turn.is_empty()).then(|| json!({ "role": "assistant", "content": turn }));
        append(request, "messages", turn.into_iter().chain([json!({ "role": "user", "content": answers })]));
        *self = Self { sent_blocks: self.sent_blocks, ..Self::default() };
    }

    fn deliver(&mut self, reply: &ClientReply, cx: &mut ReplyContext) {
        let content = match reply {
            ClientReply::Model(decided) => self.remainder(decided, &cx.options),
            ClientReply::Handoff(handoff) => vec![text_block(handoff)],
        };
        let given_reason = text(&self.message, "stop_reason");
        let reason = match reply {
            ClientReply::Model(decided) if decided.iter().any(|call| call.released.is_ok()) => "tool_use",
            ClientReply::Model(_) if !matches!(given_reason, "tool_use" | "") => given_reason,
            _ => "end_turn",
        };
        let mut stop = json!({ "stop_reason": reason, "stop_sequence": null });
        merge(&mut stop, pick(&self.message, if reason == given_reason { STOP_FIELDS } else { "container" }));
        let (usage, trailer) = (usage_or_zero(cx.total_usage.take()), pick(&self.message, TRAILER_FIELDS));
        if !cx.options.streamed {
            let mut message = json!({ "type": "message", "role": "assistant", "usage": usage });
            set(&mut message, "content", content);
            for part in [pick(&self.message, HEADER_FIELDS), stop, trailer] {
                merge(&mut message, part);
            }
            return cx.write_json(&message);
        }
        self.write_start(usage.clone(), cx);
        for block in content {
            block::write_events(block, next_index(&mut self.sent_blocks), cx);
        }
        let mut last = json!({ "type": "message_delta", "delta": stop, "usage": usage });
        merge(&mut last, trailer);
        cx.write_event(&last);
        cx.write_event(&json!({ "type": "message_stop" }));
    }

    fn write_error(&mut self, error: &Value, cx: &mut ReplyContext) {
        cx.write_event(&json!({ "type": "error", "error": error }));
    }
}

fn next_index(sent_blocks: &mut Option<usize>) -> usize {
    sent_blocks.replace(sent_blocks.unwrap_or(0) + 1).unwrap_or(0)
}

fn send_unless_call(block: &mut ContentBlock, sent_blocks: &mut Option<usize>, cx: &mut ReplyContext) {
    if block.kind != BlockKind::Call {
        block::write_events(block.value.clone(), *block.client_index.insert(next_index(sent_blocks)), cx);
    }
}

/// The SDKs fail on a message without usage.
fn usage_or_zero(usage: Value) -> Value {
    if usage.is_object() { usage } else { json!({ "input_tokens": 0, "output_tokens": 0 }) }
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}
