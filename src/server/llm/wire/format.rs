//! What each API's reply format must implement, and the state that all of them share.

use serde_json::Value;

use super::json::{approximate_size, text};
use super::lossless;
use crate::resources::estimate;
use crate::server::llm::reply::{ClientReply, DecidedCall, ModelReply, ProposedCall};

pub(super) const MAX_CALLS: usize = 128;
pub(super) const TOO_MANY_CALLS: ReplyError = ReplyError::Unreadable("it has more than 128 calls or choices");
pub(super) const ENDED_EARLY: ReplyError = ReplyError::Unreadable("it ended before it was complete");
pub(crate) const REPLY_TOO_LARGE: ReplyError = ReplyError::Unreadable("it is larger than `limits.result`");

/// Reads one API's replies from the provider, and writes one reply for the client.
pub(super) trait ReplyFormat: Send {
    /// Reads an event, and writes the parts that the client may get at once. Returns true for the last event.
    fn read_event(&mut self, event: Value, cx: &mut ReplyContext) -> Result<bool, ReplyError>;

    /// Reads a reply that did not come as a stream.
    fn read_whole(&mut self, reply: Value, cx: &mut ReplyContext) -> Result<(), ReplyError>;

    /// Returns every call that has been read so far, whether or not it is complete.
    fn calls(&self, options: &ReplyOptions) -> Vec<ProposedCall>;

    /// `has_end_marker` is false if the stream simply stopped.
    fn finish(&mut self, has_end_marker: bool, cx: &mut ReplyContext) -> Result<ModelReply, ReplyError>;

    /// Returns the reply as the provider expects to find it in a later request.
    fn turn(&self, decided: &[DecidedCall], options: &ReplyOptions) -> ModelTurn;

    /// Forgets the reply, and gets ready for the one that follows when the model is asked again.
    fn restart(&mut self, cx: &mut ReplyContext);

    /// Writes the rest of the client's reply.
    fn deliver(&mut self, reply: &ClientReply, cx: &mut ReplyContext) -> DeliveredReply;

    /// Writes an event that says nothing, for the clients that time out on a stream of mere comments.
    fn write_keep_alive(&mut self, cx: &mut ReplyContext);

    /// Ends the client's stream with this error object.
    fn write_error(&mut self, error: &Value, cx: &mut ReplyContext);
}

/// One reply of the model's, as entries of a request's history.
#[derive(Default)]
pub(crate) struct ModelTurn {
    /// In place of each call that the client gets, this has only the call's id as a string.
    pub(super) said: Vec<Value>,
    /// The entries that answer the refused calls.
    pub(super) answers: Vec<Value>,
}

pub(crate) struct DeliveredReply {
    /// All that the client got, as the entries that it will add to its history.
    pub(super) entries: Vec<Value>,
    /// The id by which the client knows the response and the provider's id for it, if the two differ.
    pub(super) response_ids: Option<(String, String)>,
}

/// The settings for one reply to the client. They stay the same however often the model is asked.
#[derive(Clone)]
pub(crate) struct ReplyOptions {
    pub(crate) streamed: bool,
    /// The task has a reply contract, so the client gets nothing before the reply is checked.
    pub(crate) has_contract: bool,
    /// The provider keeps its responses, so a later request may refer to their items.
    pub(crate) is_stored: bool,
    /// The provider's own tools that this request may use.
    pub(crate) hosted_tools: Vec<String>,
    /// Makes the ids that the guard generates unique.
    pub(crate) nonce: String,
    pub(crate) max_size: usize,
    /// The deepest nesting that a call's arguments may have.
    pub(crate) max_depth: usize,
}

pub(super) struct ReplyContext {
    pub(super) options: ReplyOptions,
    /// The bytes that are ready for the client: events if it asked for a stream, or else one JSON text.
    pub(super) output: Vec<u8>,
    /// Roughly how many bytes of the current reply are in memory.
    pub(super) kept_size: usize,
    /// Roughly how much memory they take, once the JSON inside their texts has been parsed too.
    pub(super) kept_memory: usize,
}

#[derive(Debug, PartialEq)]
pub(crate) enum ReplyError {
    /// The provider sent this error object.
    Provider(Value),
    Unreadable(&'static str),
}

impl ReplyContext {
    /// Parses the next event or whole reply from the provider.
    pub(super) fn parse(&self, bytes: &[u8]) -> Result<Value, ReplyError> {
        const INVALID: ReplyError = ReplyError::Unreadable("it is not a JSON object with one meaning");
        if !self.can_parse(bytes) {
            return Err(REPLY_TOO_LARGE);
        }
        let text = std::str::from_utf8(bytes).map_err(|_| INVALID)?;
        lossless::parse(text).ok().filter(Value::is_object).ok_or(INVALID)
    }

    /// Whether the bytes have few enough values to be parsed.
    pub(super) fn can_parse(&self, bytes: &[u8]) -> bool {
        estimate::upper_bound(bytes) <= estimate::max_parsed(self.options.max_size)
    }

    /// Returns true if text goes to the client as soon as it arrives.
    pub(super) fn is_live(&self) -> bool {
        self.options.streamed && !self.options.has_contract
    }

    /// Counts a value that is kept in memory towards the reply's size limit.
    pub(super) fn count(&mut self, kept: &Value) {
        self.kept_size += approximate_size(kept);
        self.kept_memory += estimate::with_embedded_json(kept);
    }

    /// Writes an event without a name.
    pub(super) fn write_data(&mut self, data: &Value) {
        if self.options.streamed {
            self.output.extend_from_slice(b"data: ");
            self.write_json(data);
            self.output.extend_from_slice(b"\n\n");
        }
    }

    /// Writes an event that is named after its `type`.
    pub(super) fn write_event(&mut self, data: &Value) {
        if self.options.streamed && !text(data, "type").contains(['\r', '\n']) {
            ["event: ", text(data, "type"), "\n"].iter().for_each(|it| self.output.extend(it.as_bytes()));
            self.write_data(data);
        }
    }

    pub(super) fn write_json(&mut self, value: &Value) {
        self.output.extend_from_slice(lossless::to_text(value).as_bytes());
    }
}
