//! Replies of Anthropic Messages.

mod block;
pub(super) mod request;

use std::collections::HashMap;

use serde_json::{Value, json};

use self::block::{BlockKind, ContentBlock};
use super::arguments::{history_arguments, released_arguments};
use super::format::{
    DeliveredReply, ENDED_EARLY, ModelTurn, ReplyContext, ReplyError, ReplyFormat, ReplyOptions,
};
use super::json::{
    field, is_blank, list_mut, member, merge, merged, number, pick, remove, remove_lookalikes, retain, set,
    set_default, take, take_list, text,
};
use crate::server::llm::reply::{
    ClientReply, DecidedCall, ModelReply, ProposedCall, StopReason, WithholdCause, notice_for_client,
    token_usage,
};

const INPUT_TOKENS: &str = "input_tokens cache_creation_input_tokens cache_read_input_tokens";

#[derive(Default)]
pub(super) struct MessagesFormat {
    /// The whole message, or the one in `message_start`, without its content.
    message: Value,
    /// The other fields of `message_start`, and the provider's `message_delta` and `message_stop`.
    start_event: Value,
    delta_event: Value,
    stop_event: Value,
    blocks: Vec<ContentBlock>,
    /// Maps the provider's block index to a position in `blocks`, or to `None` for a block of an unknown type.
    positions: HashMap<u64, Option<usize>>,
    /// A call has begun. The blocks after it wait with it, so that their order stays the same.
    is_holding: bool,
    client: ClientMessage,
}

/// The client's message, which goes on when the model is asked again.
#[derive(Default)]
struct ClientMessage {
    /// The usage in its `message_start`, once that has been sent.
    first_usage: Option<Value>,
    was_restarted: bool,
    block_count: usize,
    /// The blocks that it has had from earlier replies.
    earlier_blocks: Vec<Value>,
}

impl MessagesFormat {
    /// Reads a whole message, or the one in `message_start`, which may have content too.
    fn read_message(&mut self, mut message: Value, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        cx.count(&message);
        remove_lookalikes(&mut message, "content incomplete_content");
        let content = take_list(&mut message, "content");
        self.blocks.extend(content.into_iter().filter_map(|block| ContentBlock::new(block, false, cx)));
        if let Some(retracted) = list_mut(&mut message, "incomplete_content") {
            retracted.retain(|block| match ContentBlock::new(block.clone(), false, cx) {
                Some(mut call) if call.kind == BlockKind::Call => {
                    call.kind = BlockKind::Retracted { is_call: true };
                    self.blocks.push(call);
                    false
                }
                other => other.is_some() && !cx.options.has_contract,
            });
        }
        if !self.message.is_null() {
            return Err(ReplyError::Unreadable("it starts twice"));
        }
        self.message = merged(json!({ "type": "message", "role": "assistant" }), message);
        Ok(())
    }

    fn start_block(&mut self, mut event: Value, cx: &mut ReplyContext) {
        cx.count(&event);
        let block = ContentBlock::new(take(&mut event, "content_block"), true, cx);
        self.positions
            .insert(number(&event, "index").unwrap_or(0), block.as_ref().map(|_| self.blocks.len()));
        let Some(mut block) = block else { return };
        self.is_holding |= block.kind == BlockKind::Call;
        if cx.is_live() && !self.is_holding {
            set(&mut event, "index", *block.client_index.insert(self.client.next_index()));
            set(&mut event, "content_block", block.value.clone());
            cx.write_event(&event);
        } else {
            block.start_event = event;
        }
        self.blocks.push(block);
    }

    fn continue_block(&mut self, mut event: Value, cx: &mut ReplyContext) {
        let mut position = self.positions.get(&number(&event, "index").unwrap_or(0)).copied();
        let is_input = text(member(&event, "delta"), "type") == "input_json_delta";
        let takes_input =
            |at: usize| self.blocks.get(at).is_some_and(|it| it.takes_input() || it.is_retracted());
        if is_input && !position.is_some_and(|at| at.is_none_or(takes_input)) {
            // A piece with a wrong index must not leave its call with empty arguments.
            let awaits_input =
                |it: &ContentBlock| it.takes_input() && (it.is_open || it.streamed_input.is_blank());
            position = Some(self.blocks.iter().rposition(awaits_input));
        }
        let block = position.flatten().and_then(|at| self.blocks.get_mut(at));
        let Some(block) = block.filter(|block| block.is_open || block.kind == BlockKind::Call) else {
            return;
        };
        cx.count(member(&event, "delta"));
        block.apply(member(&event, "delta"));
        if let Some(index) = block.client_index {
            set(&mut event, "index", index);
            cx.write_event(&event);
        }
    }

    fn stop_block(&mut self, event: Value, cx: &mut ReplyContext) {
        let position = self.positions.get(&number(&event, "index").unwrap_or(0)).copied().flatten();
        let Some(block) = position.and_then(|at| self.blocks.get_mut(at)).filter(|it| it.is_open) else {
            return;
        };
        cx.count(&event);
        block.close(event);
        if let Some(index) = block.client_index {
            if block.is_retracted() && index + 1 == self.client.block_count {
                // The client drops a block that is taken back, and the next one gets its index.
                self.client.block_count -= 1;
            } else if block.is_retracted() {
                // Dropping an earlier block would move the others, and a later call would miss its arguments.
                remove(&mut block.stop_event, "incomplete");
            }
            block.write_stop(index, cx);
        }
    }

    /// Returns the message with all that `message_delta` added to it, and without its content.
    fn final_message(&self) -> Value {
        let mut more = self.delta_event.clone();
        let (delta, usage) = (remove(&mut more, "delta"), remove(&mut more, "usage"));
        remove(&mut more, "type");
        let usage = merged(member(&self.message, "usage").clone(), usage);
        merged(merged(merged(self.message.clone(), delta), more), json!({ "usage": usage_or_zero(usage) }))
    }

    fn write_start(&mut self, cx: &mut ReplyContext) {
        if self.client.first_usage.is_none() {
            let mut message = self.message.clone();
            let usage = self.client.first_usage.insert(usage_or_zero(take(&mut message, "usage")));
            set(&mut message, "usage", usage.clone());
            set(&mut message, "content", json!([]));
            set(&mut message, "stop_reason", Value::Null);
            cx.write_event(&merged(
                self.start_event.take(),
                json!({ "type": "message_start", "message": message }),
            ));
        }
    }

    fn write_end(&mut self, message: &Value, cx: &mut ReplyContext) {
        let mut event = merged(json!({ "type": "message_delta" }), self.delta_event.take());
        let mut delta = remove(&mut event, "delta");
        if self.client.was_restarted || delta.is_null() || field(&event, "usage").is_none() {
            // These figures replace those of `message_start`, which may be of an earlier request.
            let mut stale = pick(self.client.first_usage.as_ref().unwrap_or(&Value::Null), INPUT_TOKENS);
            stale.as_object_mut().into_iter().flatten().for_each(|(_, count)| *count = 0.into());
            set(&mut event, "usage", merged(stale, member(message, "usage").clone()));
            merge(&mut delta, pick(message, "stop_sequence stop_details container"));
        }
        set(&mut event, "delta", merged(delta, pick(message, "stop_reason")));
        cx.write_event(&event);
        cx.write_event(&merged(self.stop_event.take(), json!({ "type": "message_stop" })));
    }

    /// Leaves only the blocks that the client gets, with the released calls and the notice about the others.
    fn apply_verdicts(&mut self, reply: &ClientReply, cx: &ReplyContext) {
        let guard_text = |text: &str| ContentBlock::new(text_block(text), false, cx);
        if let Some(handoff) = &reply.handoff {
            self.blocks = Vec::from_iter(guard_text(handoff));
            return;
        }
        let (mut notice, mut decided) = (notice_for_client(&reply.decided), reply.decided.iter());
        // Under a contract the notice replaces the text, as adding to it would break the contract.
        let drops_text = cx.options.has_contract && notice.is_some();
        for mut block in std::mem::take(&mut self.blocks) {
            match block.kind {
                BlockKind::Call => {
                    self.blocks.extend(notice.take().and_then(|notice| guard_text(&notice)));
                    let Some(call) = decided.next() else { continue };
                    let Some(args) = released_arguments(call) else { continue };
                    block.value = block.build_call(&call.proposed.id, args);
                }
                BlockKind::Text if drops_text => continue,
                BlockKind::Retracted { .. } => continue,
                _ => {}
            }
            self.blocks.push(block);
        }
    }
}

impl ClientMessage {
    fn next_index(&mut self) -> usize {
        self.block_count += 1;
        self.block_count - 1
    }
}

impl ReplyFormat for MessagesFormat {
    fn read_event(&mut self, mut event: Value, cx: &mut ReplyContext) -> Result<bool, ReplyError> {
        remove_lookalikes(&mut event, "type index message content_block delta");
        match text(&event, "type") {
            "message_start" => {
                self.read_message(take(&mut event, "message"), cx)?;
                self.start_event = event;
                if cx.is_live() {
                    self.write_start(cx);
                }
                for block in self.blocks.iter_mut().filter(|block| !block.is_retracted()) {
                    self.is_holding |= block.kind == BlockKind::Call;
                    if cx.is_live() && !self.is_holding {
                        let index = *block.client_index.insert(self.client.next_index());
                        block.write_events(index, cx);
                    }
                }
            }
            "ping" if self.client.first_usage.is_some() => cx.write_event(&event),
            "ping" => {}
            _ if self.message.is_null() => {
                // The block is kept only so that it is recorded if it is a call.
                self.blocks.extend(ContentBlock::new(take(&mut event, "content_block"), true, cx));
                return Err(ReplyError::Unreadable("it has no `message_start`"));
            }
            "content_block_start" => self.start_block(event, cx),
            "content_block_delta" => self.continue_block(event, cx),
            "content_block_stop" => self.stop_block(event, cx),
            "message_delta" => {
                cx.count(&event);
                let [mut delta, usage] = ["delta", "usage"]
                    .map(|key| merged(take(&mut self.delta_event, key), take(&mut event, key)));
                // A client copies these fields into its message.
                for fields in [&mut delta, &mut event] {
                    remove_lookalikes(fields, "content incomplete_content");
                    retain(fields, |key, _| !matches!(key, "content" | "incomplete_content"));
                }
                let usage = Some(usage).filter(|usage| *usage != json!({}));
                merge(&mut self.delta_event, merged(event, json!({ "delta": delta, "usage": usage })));
            }
            "message_stop" => {
                for block in self.blocks.iter().filter(|block| block.is_open) {
                    block.client_index.into_iter().for_each(|index| block.write_stop(index, cx));
                }
                // The SDKs' own events have the whole message here, and some gateways pass those on.
                remove(&mut event, "message");
                self.stop_event = event;
            }
            _ => {}
        }
        Ok(!self.stop_event.is_null())
    }

    fn read_whole(&mut self, reply: Value, cx: &mut ReplyContext) -> Result<(), ReplyError> {
        if !reply.get("content").is_some_and(|content| content.is_array() || is_blank(content)) {
            return Err(ReplyError::Unreadable("it has no content"));
        }
        self.stop_event = json!({});
        self.read_message(reply, cx)
    }

    fn calls(&self, options: &ReplyOptions) -> Vec<ProposedCall> {
        let of_kind = |kind| {
            self.blocks.iter().filter(move |it| it.kind == kind).map(|it| it.proposed(options.max_depth))
        };
        let retracted = of_kind(BlockKind::Retracted { is_call: true });
        let retracted =
            retracted.map(|call| ProposedCall { withheld: Some(WithholdCause::Retracted), ..call });
        of_kind(BlockKind::Call).chain(retracted).collect()
    }

    fn finish(&mut self, _: bool, cx: &mut ReplyContext) -> Result<ModelReply, ReplyError> {
        if self.stop_event.is_null() {
            return Err(ENDED_EARLY);
        }
        let (message, blocks) =
            (self.final_message(), |kind| self.blocks.iter().filter(move |it| it.kind == kind));
        let stop = match text(&message, "stop_reason") {
            _ if blocks(BlockKind::Call).any(|call| call.is_open) => StopReason::CutShort,
            // Some servers use the words of Chat Completions.
            "" | "tool_use" | "end_turn" | "stop_sequence" | "tool_calls" | "stop" => StopReason::Finished,
            "pause_turn" | "compaction" => StopReason::Paused,
            _ => StopReason::CutShort,
        };
        let text = blocks(BlockKind::Text).map(|block| text(&block.value, "text")).collect();
        let usage = token_usage(member(&message, "usage"), INPUT_TOKENS, "output_tokens");
        Ok(ModelReply { text, calls: self.calls(&cx.options), stop, has_alternatives: false, usage })
    }

    fn turn(&self, decided: &[DecidedCall], _: &ReplyOptions) -> ModelTurn {
        let (mut said, mut answers, mut decided) = (Vec::new(), Vec::new(), decided.iter());
        for block in self.blocks.iter().filter(|block| !block.is_retracted()) {
            match block.kind {
                BlockKind::Call => {
                    let Some(call @ DecidedCall { proposed, released }) = decided.next() else { continue };
                    if released.is_ok() {
                        said.push(proposed.id.as_str().into());
                        continue;
                    }
                    said.push(block.build_call(&proposed.id, history_arguments(call)));
                    let mut answer = json!({ "type": "tool_result", "tool_use_id": proposed.id, "content": call.refusal(), "is_error": true });
                    if let Some(toolset) = field(&block.value, "toolset_name") {
                        set(&mut answer, "toolset_name", toolset.clone());
                    }
                    answers.push(answer);
                }
                // The API rejects an empty text block.
                BlockKind::Text if text(&block.value, "text").trim().is_empty() => {}
                _ => said.push(block.value.clone()),
            }
        }
        let message = |role, content: Vec<Value>| {
            (!content.is_empty()).then(|| json!({ "role": role, "content": content }))
        };
        ModelTurn {
            said: Vec::from_iter(message("assistant", said)),
            answers: Vec::from_iter(message("user", answers)),
        }
    }

    fn restart(&mut self, _: &mut ReplyContext) {
        let mut client = std::mem::take(&mut self.client);
        let sent =
            self.blocks.drain(..).filter(|block| block.client_index.is_some() && !block.is_retracted());
        client.earlier_blocks.extend(sent.map(|block| block.value));
        *self = Self { client: ClientMessage { was_restarted: true, ..client }, ..Self::default() };
    }

    fn deliver(&mut self, reply: &ClientReply, cx: &mut ReplyContext) -> DeliveredReply {
        self.apply_verdicts(reply, cx);
        let mut message = self.final_message();
        if self.blocks.iter().any(|block| block.kind == BlockKind::Call) {
            set(&mut message, "stop_reason", "tool_use");
        } else if reply.handoff.is_some()
            || matches!(text(&message, "stop_reason"), "" | "tool_use" | "tool_calls")
        {
            set(&mut message, "stop_reason", "end_turn");
        }
        if cx.options.streamed {
            self.write_start(cx);
            for block in self.blocks.iter().filter(|block| block.client_index.is_none()) {
                block.write_events(self.client.next_index(), cx);
            }
            self.write_end(&message, cx);
        }
        let mut content = std::mem::take(&mut self.client.earlier_blocks);
        content.extend(self.blocks.drain(..).map(|block| block.value));
        set(&mut message, "content", content);
        if !cx.options.streamed {
            cx.write_json(&message);
        }
        DeliveredReply { entries: vec![message], response_ids: None }
    }

    fn write_keep_alive(&mut self, cx: &mut ReplyContext) {
        cx.write_event(&json!({ "type": "ping" }));
    }

    fn write_error(&mut self, error: &Value, cx: &mut ReplyContext) {
        cx.write_event(&json!({ "type": "error", "error": error }));
    }
}

/// The SDKs fail on a message without usage.
fn usage_or_zero(usage: Value) -> Value {
    let mut usage = merged(usage, Value::Null);
    ["input_tokens", "output_tokens"].into_iter().for_each(|key| set_default(&mut usage, key, 0));
    usage
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}
