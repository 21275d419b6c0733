//! Anthropic Messages.

mod block;
pub(super) mod request;

use std::collections::HashMap;

use serde_json::{Value, json};

use self::block::Block;
use super::call::{Proposals, note, qualified};
use super::value::{add_usage, append, field, is_among, list, number, pick, set, text, update};
use super::{Broken, Delivery, Draft, ENDED_EARLY, Feedback, Out, Piece, Room, Terms, Wire};

const HEAD: &str = "id model diagnostics";
/// What `message_delta` holds in its `delta`, and beside that.
const STOP: &str = "stop_reason stop_sequence stop_details container";
const TAIL: &str = "context_management input_transformations";
/// With any other `stop_reason` the model did not get to finish.
const FINISHED: &str = "tool_use end_turn stop_sequence pause_turn compaction";

pub(super) struct Messages {
    terms: Terms,
    /// All of this attempt's message but its content and usage.
    message: Value,
    blocks: Vec<Block>,
    /// From the provider's index to a place in `blocks`.
    places: HashMap<u64, usize>,
    stopped: bool,
    /// Of this attempt, and of those before it.
    usage: Value,
    spent: Value,
    /// How many blocks the client's stream has had; `None` before its `message_start`.
    sent: Option<usize>,
    proposals: Proposals,
    room: Room,
}

impl Messages {
    pub(super) fn new(terms: Terms) -> Self {
        Self {
            room: Room(terms.limit),
            terms,
            message: Value::Null,
            blocks: Vec::new(),
            places: HashMap::new(),
            stopped: false,
            usage: Value::Null,
            spent: Value::Null,
            sent: None,
            proposals: Proposals::default(),
        }
    }

    /// Takes a whole message, or the one of `message_start`, which may have content too.
    fn take_message(&mut self, message: &Value, exact: bool) -> Result<(), Broken> {
        if !self.message.is_null() {
            return Err(Broken::Unreadable("it starts twice"));
        }
        self.room.take(message)?;
        [HEAD, STOP, TAIL].into_iter().for_each(|keys| update(&mut self.message, pick(message, keys)));
        self.usage = message.get("usage").cloned().unwrap_or_default();
        for given in list(message, "content") {
            let Some(mut block) = Block::new(given, exact, &self.terms) else { continue };
            block.open = false;
            self.blocks.push(block);
        }
        Ok(())
    }

    fn start(&mut self, usage: Value, out: &mut Out) {
        if self.sent.is_none() {
            self.sent = Some(0);
            let mut message = json!({ "type": "message", "role": "assistant", "content": [], "stop_reason": null, "stop_sequence": null });
            update(&mut message, pick(&self.message, HEAD));
            update(&mut message, pick(&self.message, "container input_transformations"));
            set(&mut message, "usage", or_none(usage));
            out.event(&json!({ "type": "message_start", "message": message }));
        }
    }

    fn block_event(&mut self, event: &Value, exact: bool, out: &mut Out) -> Result<(), Broken> {
        let (index, live) = (number(event, "index").unwrap_or(0), self.terms.live());
        if text(event, "type") == "content_block_start" {
            let given = event.get("content_block").unwrap_or(&Value::Null);
            self.room.take(event)?;
            self.places.remove(&index);
            let Some(mut block) = Block::new(given, exact, &self.terms) else { return Ok(()) };
            if live && block.flows() {
                let index = next(&mut self.sent);
                block.shown = Some(index);
                out.event(
                    &json!({ "type": "content_block_start", "index": index, "content_block": block.value }),
                );
            }
            self.places.insert(index, self.blocks.len());
            self.blocks.push(block);
            return Ok(());
        }
        let block = self.places.get(&index).and_then(|at| self.blocks.get_mut(*at));
        let Some(block) = block.filter(|block| block.open) else { return Ok(()) };
        if text(event, "type") == "content_block_delta" {
            let delta = event.get("delta").unwrap_or(&Value::Null);
            self.room.take(delta)?;
            if let (Some(delta), Some(index)) = (block.add(delta, exact), block.shown) {
                out.event(&json!({ "type": "content_block_delta", "index": index, "delta": delta }));
            }
            return Ok(());
        }
        block.close(&self.terms);
        match block.shown {
            Some(index) => out.event(&json!({ "type": "content_block_stop", "index": index })),
            None if live => show(block, &mut self.sent, out),
            None => {}
        }
        Ok(())
    }
}

fn next(sent: &mut Option<usize>) -> usize {
    let index = sent.unwrap_or(0);
    *sent = Some(index + 1);
    index
}

/// Writes a finished block, unless it is a call.
fn show(block: &mut Block, sent: &mut Option<usize>, out: &mut Out) {
    if !block.is_call() {
        let index = next(sent);
        block.shown = Some(index);
        block::unroll(block.value.clone(), index, out);
    }
}

/// The SDKs fail on a message with no usage.
fn or_none(usage: Value) -> Value {
    if usage.is_object() { usage } else { json!({ "input_tokens": 0, "output_tokens": 0 }) }
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

impl Wire for Messages {
    fn event(&mut self, Piece { value: event, exact }: Piece, out: &mut Out) -> Result<bool, Broken> {
        match text(&event, "type") {
            "message_start" => {
                self.take_message(event.get("message").unwrap_or(&Value::Null), exact)?;
                if self.terms.live() {
                    self.start(self.usage.clone(), out);
                    self.blocks.iter_mut().for_each(|block| show(block, &mut self.sent, out));
                }
            }
            "ping" if self.sent.is_some() => out.event(&json!({ "type": "ping" })),
            "ping" => {}
            _ if self.message.is_null() => return Err(Broken::Unreadable("it has no `message_start`")),
            "content_block_start" | "content_block_delta" | "content_block_stop" => {
                self.block_event(&event, exact, out)?;
            }
            "message_delta" => {
                self.room.take(&event)?;
                update(&mut self.message, pick(event.get("delta").unwrap_or(&Value::Null), STOP));
                update(&mut self.message, pick(&event, TAIL));
                update(&mut self.usage, event.get("usage").cloned().unwrap_or_default());
            }
            "message_stop" => {
                let open = self.blocks.iter().filter(|block| block.open).filter_map(|block| block.shown);
                open.for_each(|index| out.event(&json!({ "type": "content_block_stop", "index": index })));
                self.stopped = true;
            }
            _ => {}
        }
        Ok(self.stopped)
    }

    fn whole(&mut self, Piece { value, exact }: Piece) -> Result<(), Broken> {
        if !field(&value, "content").is_some_and(Value::is_array) {
            return Err(Broken::Unreadable("it has no content"));
        }
        self.stopped = true;
        self.take_message(&value, exact)
    }

    fn draft(&mut self, _: bool) -> Result<Draft, Broken> {
        if !self.stopped {
            return Err(ENDED_EARLY);
        }
        let reason = text(&self.message, "stop_reason");
        let mut cut_short = !reason.is_empty() && !is_among(reason, FINISHED);
        let mut spoken = String::new();
        for block in &self.blocks {
            if block.is_call() {
                cut_short |= block.open;
                let (id, action) = (text(&block.value, "id"), qualified(&block.value, "toolset_name"));
                self.proposals.add(&self.terms, id, action, block.input().object(&self.terms))?;
            } else if block.kind() == "text" {
                spoken.push_str(text(&block.value, "text"));
            }
        }
        add_usage(&mut self.spent, self.usage.take());
        let calls = self.proposals.take();
        let paused = spoken.is_empty() && is_among(reason, "pause_turn compaction");
        Ok(Draft { text: Draft::spoken(spoken, &calls).filter(|_| !paused), calls, cut_short, single: true })
    }

    fn ask_again(&mut self, feedback: Feedback, request: &mut Value) {
        let (mut turn, mut answers) = (Vec::new(), Vec::new());
        let mut verdicts = match feedback {
            Feedback::Refusals(verdicts) => verdicts.iter(),
            Feedback::Correction(correction) => {
                answers.push(text_block(correction));
                [].iter()
            }
        };
        for block in self.blocks.drain(..) {
            if !block.is_call() {
                // The API rejects a text block that is empty.
                if block.kind() != "text" || !text(&block.value, "text").trim().is_empty() {
                    turn.push(block.value);
                }
            } else if let Some(verdict) = verdicts.next() {
                let id = &verdict.proposal.id;
                turn.push(block.write(id, verdict.proposed()));
                let mut answer = json!({ "type": "tool_result", "tool_use_id": id, "content": verdict.refusal(), "is_error": true });
                field(&block.value, "toolset_name")
                    .into_iter()
                    .for_each(|it| set(&mut answer, "toolset_name", it.clone()));
                answers.push(answer);
            }
        }
        let turn = (!turn.is_empty()).then(|| json!({ "role": "assistant", "content": turn }));
        append(request, "messages", turn.into_iter().chain([json!({ "role": "user", "content": answers })]));
        (self.message, self.stopped, self.room) = (Value::Null, false, Room(self.terms.limit));
        self.places.clear();
    }

    fn deliver(&mut self, delivery: Delivery, out: &mut Out) {
        let mut content = Vec::new();
        let given = text(&self.message, "stop_reason");
        let mut reason = if matches!(given, "tool_use" | "") { "end_turn" } else { given };
        match delivery {
            Delivery::Handoff(handoff) => {
                content.push(text_block(handoff));
                reason = "end_turn";
            }
            Delivery::Reply(verdicts) => {
                let mut note = note(verdicts);
                // Text after a judged reply would break its contract.
                let replaced = self.terms.held && note.is_some();
                let mut verdicts = verdicts.iter();
                for block in self.blocks.drain(..).filter(|block| block.shown.is_none()) {
                    if block.is_call() {
                        content.extend(note.take().map(|note| text_block(&note)));
                        let Some(verdict) = verdicts.next() else { continue };
                        let Ok(call) = &verdict.released else { continue };
                        content.push(block.write(&verdict.proposal.id, call.args.clone()));
                        reason = "tool_use";
                    } else if !(replaced && block.kind() == "text") {
                        content.push(block.value);
                    }
                }
            }
        }
        let mut stop = json!({ "stop_reason": reason, "stop_sequence": null });
        update(&mut stop, pick(&self.message, if reason == given { STOP } else { "container" }));
        let usage = or_none(self.spent.take());
        if !self.terms.streamed {
            let mut message = json!({ "type": "message", "role": "assistant", "usage": usage });
            set(&mut message, "content", content);
            [pick(&self.message, HEAD), stop, pick(&self.message, TAIL)]
                .into_iter()
                .for_each(|it| update(&mut message, it));
            return out.json(&message);
        }
        self.start(usage.clone(), out);
        content.into_iter().for_each(|block| block::unroll(block, next(&mut self.sent), out));
        let mut last = json!({ "type": "message_delta", "delta": stop, "usage": usage });
        update(&mut last, pick(&self.message, TAIL));
        out.event(&last);
        out.event(&json!({ "type": "message_stop" }));
    }

    fn fail(&mut self, error: Value, out: &mut Out) {
        out.event(&json!({ "type": "error", "error": error.get("error") }));
    }
}
