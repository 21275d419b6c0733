//! Turns the bytes of a provider's replies into a [`ModelReply`], and a decision into the client's bytes.

use std::collections::HashSet;

use bytes::Bytes;
use serde_json::Value;

use super::arguments::proposed_call;
use super::chat::ChatFormat;
use super::format::{
    DeliveredReply, MAX_CALLS, ModelTurn, REPLY_TOO_LARGE, ReplyContext, ReplyError, ReplyFormat,
    ReplyOptions, TOO_MANY_CALLS,
};
use super::json::{is_blank, member, parse_truncated, set, text};
use super::messages::MessagesFormat;
use super::request::LlmApi;
use super::responses::ResponsesFormat;
use crate::resources::estimate;
use crate::server::llm::reply::{ClientReply, DecidedCall, ModelReply, ProposedCall, WithholdCause};
use crate::upstream::sse::{SseDecoder, SseEvent};

pub(crate) struct ReplyTranslator {
    format: Box<dyn ReplyFormat>,
    cx: ReplyContext,
    /// The reply that is being read. It is `None` once its calls have been handed over.
    input: Option<ReplyInput>,
    generated_ids: usize,
}

#[derive(Default)]
struct ReplyInput {
    /// Whether the first byte has arrived, which tells a stream from a whole reply.
    has_begun: bool,
    /// `None` if the reply is not a stream.
    decoder: Option<SseDecoder>,
    /// The body of a whole reply that is still arriving, or else the JSON that was rejected.
    unread: SseEvent,
    ended: bool,
    too_large: bool,
}

impl ReplyTranslator {
    pub(crate) fn new(api: LlmApi, options: ReplyOptions) -> Self {
        let format: Box<dyn ReplyFormat> = match api {
            LlmApi::Chat => Box::<ChatFormat>::default(),
            LlmApi::Responses => Box::<ResponsesFormat>::default(),
            LlmApi::Messages => Box::<MessagesFormat>::default(),
        };
        let cx = ReplyContext { options, output: Vec::new(), kept_size: 0, kept_memory: 0 };
        Self { format, cx, input: None, generated_ids: 0 }
    }

    /// Starts on a reply. The provider may stream it or not, whichever the client asked for and whatever the
    /// `Content-Type` says.
    pub(crate) fn begin(&mut self) {
        (self.cx.kept_size, self.cx.kept_memory) = (0, 0);
        self.input = Some(ReplyInput::default());
    }

    /// Returns true once the reply's last event has arrived. Whatever follows that is ignored.
    pub(crate) fn feed(&mut self, mut bytes: &[u8]) -> Result<bool, ReplyError> {
        let (Some(input), limit) = (&mut self.input, self.cx.options.max_size) else { return Ok(true) };
        if !input.has_begun {
            // White space and a byte order mark may come first.
            let start = bytes.iter().position(|byte| !b" \t\r\n\xef\xbb\xbf".contains(byte));
            bytes = start.and_then(|at| bytes.get(at..)).unwrap_or_default();
            input.has_begun = !bytes.is_empty();
            input.decoder = bytes.first().filter(|byte| **byte != b'{').map(|_| SseDecoder::default());
        }
        let overflowed = if let Some(decoder) = &mut input.decoder {
            decoder.feed(bytes, limit).is_err()
        } else {
            let room = limit.saturating_sub(input.unread.data.len());
            input.unread.data.extend_from_slice(bytes.get(..room).unwrap_or(bytes));
            self.cx.kept_memory += estimate::upper_bound(bytes);
            bytes.len() > room
        };
        while !input.ended
            && self.cx.kept_size <= limit
            && let Some(event) = input.decoder.as_mut().and_then(SseDecoder::pop)
        {
            input.ended = match event.data.trim_ascii() {
                b"[DONE]" => true,
                // Some servers keep a stream alive in these ways.
                b"" | b"null" | b"ping" | b"keep-alive" => false,
                _ => self.format.read_event(input.parse(event, &self.cx)?, &mut self.cx)?,
            };
        }
        let has_too_many_values = self.cx.kept_memory > estimate::max_parsed(limit);
        input.too_large = self.cx.kept_size > limit || has_too_many_values || overflowed && !input.ended;
        if input.too_large { Err(REPLY_TOO_LARGE) } else { Ok(input.ended) }
    }

    /// Roughly how much memory the current reply takes.
    pub(crate) fn memory(&self) -> usize {
        self.cx.kept_memory.max(estimate::for_length(self.cx.kept_size)) + self.unread_memory()
    }

    /// The part of that which belongs to an event that is still arriving.
    pub(crate) fn unread_memory(&self) -> usize {
        let decoder = self.input.as_ref().and_then(|input| input.decoder.as_ref());
        estimate::for_length(decoder.map_or(0, SseDecoder::buffered))
    }

    /// Call this once the last event has arrived, or the body has ended without an error.
    pub(crate) fn finish(&mut self) -> Result<ModelReply, ReplyError> {
        if let Some(input) = self.input.as_mut().filter(|input| input.decoder.is_none()) {
            let body = std::mem::take(&mut input.unread);
            // The parts that are kept are counted again as they are read.
            self.cx.kept_memory = 0;
            self.format.read_whole(input.parse(body, &self.cx)?, &mut self.cx)?;
            input.ended = true;
        }
        // Some servers leave out the empty line after the last event.
        let has_end_marker = self.feed(b"\n\n")?;
        let mut reply = self.format.finish(has_end_marker, &mut self.cx)?;
        if reply.calls.len() > MAX_CALLS {
            return Err(TOO_MANY_CALLS);
        }
        self.input = None;
        // A result must refer to exactly one call, so a missing or repeated id is replaced.
        let mut ids = HashSet::new();
        for call in reply.calls.iter_mut().filter(|call| call.id.is_empty() || !ids.insert(call.id.clone())) {
            self.generated_ids += 1;
            call.id = format!("call_{}_{}", self.cx.options.nonce, self.generated_ids);
        }
        Ok(reply)
    }

    /// Gives up on the current reply, and returns the calls that it holds so that they can be recorded.
    /// This includes the calls in JSON that was cut off or rejected. The client gets nothing of them.
    pub(crate) fn abandon(&mut self) -> Vec<ProposedCall> {
        let Some(mut input) = self.input.take() else { return Vec::new() };
        let was_streamed = std::mem::replace(&mut self.cx.options.streamed, false);
        let mut unread = vec![input.unread];
        if let Some(decoder) = input.decoder.as_mut().filter(|_| !input.ended) {
            let _ = decoder.feed(b"\n\n\n", usize::MAX);
            unread.extend(std::iter::from_fn(|| decoder.pop()));
        }
        for event in unread {
            if !self.cx.can_parse(&event.data) {
                input.too_large = true;
                continue;
            }
            let Some(parsed) = parse_truncated(&event.data).map(|it| with_type(it, &event)) else { continue };
            let _ = match input.decoder {
                Some(_) => self.format.read_event(parsed, &mut self.cx).map(drop),
                None => self.format.read_whole(parsed, &mut self.cx),
            };
        }
        self.cx.options.streamed = was_streamed;
        let mut calls = self.format.calls(&self.cx.options);
        calls.truncate(MAX_CALLS + 1);
        if input.too_large {
            // The rest of the reply is never read, so one unnamed call stands for any that it holds.
            calls.extend(calls.is_empty().then(|| proposed_call("", String::new(), Ok(Value::Null))));
            calls.iter_mut().for_each(|call| call.withheld = Some(WithholdCause::TooLarge));
        }
        calls
    }

    pub(crate) fn turn(&self, decided: &[DecidedCall]) -> ModelTurn {
        self.format.turn(decided, &self.cx.options)
    }

    pub(crate) fn restart(&mut self) {
        self.format.restart(&mut self.cx);
    }

    pub(crate) fn deliver(&mut self, reply: &ClientReply) -> DeliveredReply {
        self.format.deliver(reply, &mut self.cx)
    }

    pub(crate) fn write_keep_alive(&mut self) {
        self.cx.output.extend_from_slice(b": keep-alive\n\n");
        self.format.write_keep_alive(&mut self.cx);
    }

    pub(crate) fn write_error(&mut self, event: &Value) {
        self.format.write_error(member(event, "error"), &mut self.cx);
    }

    pub(crate) fn take_output(&mut self) -> Bytes {
        std::mem::take(&mut self.cx.output).into()
    }
}

impl ReplyInput {
    /// Parses an event or a whole reply. If it is invalid or reports an error, it is kept as unread.
    fn parse(&mut self, event: SseEvent, cx: &ReplyContext) -> Result<Value, ReplyError> {
        let is_event = self.decoder.is_some();
        let parsed = cx.parse(&event.data).map(|it| with_type(it, &event)).and_then(|value| {
            // A whole reply of the Responses API has both `error` and `output` when it failed.
            let error = member(&value, "error");
            if !is_blank(error) && (is_event || value.get("output").is_none()) {
                return Err(ReplyError::Provider(error.clone()));
            }
            let is_error = text(&value, "type") == "error" || text(&value, "object") == "error";
            if is_error { Err(ReplyError::Provider(value)) } else { Ok(value) }
        });
        parsed.inspect_err(|_| self.unread = event)
    }
}

/// Some servers give an event's type only as its name. A chunk of Chat Completions has no type.
fn with_type(mut value: Value, event: &SseEvent) -> Value {
    if let Some(name) = event.name.as_ref().filter(|_| value.get("type").or(value.get("choices")).is_none()) {
        set(&mut value, "type", name.as_str());
    }
    value
}
