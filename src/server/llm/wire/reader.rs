//! From the bytes of a provider's replies to the bytes of the client's.

use bytes::Bytes;
use serde_json::Value;
use taskgate_core::json::{self, MAX_DEPTH, StrictParser};

use super::chat::Chat;
use super::messages::Messages;
use super::responses::Responses;
use super::value::{field, set, text};
use super::{Api, Broken, Delivery, Draft, Feedback, Piece, TOO_LARGE, Terms, Wire};
use crate::upstream::sse;

pub(in crate::server::llm) struct Reader {
    wire: Box<dyn Wire>,
    limit: usize,
    input: Input,
    ended: bool,
    pub(in crate::server::llm) out: Out,
}

enum Input {
    Events(sse::SseDecoder),
    Whole(Vec<u8>),
}

/// What is ready for the client: events if it asked for a stream, or else one JSON text.
pub(in crate::server::llm) struct Out {
    streamed: bool,
    bytes: Vec<u8>,
}

impl Reader {
    pub(in crate::server::llm) fn new(api: Api, terms: Terms) -> Self {
        let (limit, out) = (terms.limit, Out { streamed: terms.streamed, bytes: Vec::new() });
        let wire: Box<dyn Wire> = match api {
            Api::Chat => Box::new(Chat::new(terms)),
            Api::Responses => Box::new(Responses::new(terms)),
            Api::Messages => Box::new(Messages::new(terms)),
        };
        Self { wire, limit, input: Input::Whole(Vec::new()), ended: false, out }
    }

    /// Starts on a reply, in the form that the provider chose, whichever the client asked for.
    pub(in crate::server::llm) fn begin(&mut self, is_event_stream: bool) {
        self.ended = false;
        self.input =
            if is_event_stream { Input::Events(sse::SseDecoder::default()) } else { Input::Whole(Vec::new()) };
    }

    /// True once the reply's last event has come. Whatever follows that is not read.
    pub(in crate::server::llm) fn feed(&mut self, bytes: &[u8]) -> Result<bool, Broken> {
        match &mut self.input {
            Input::Whole(body) if body.len() + bytes.len() > self.limit => return Err(TOO_LARGE),
            Input::Whole(body) => body.extend_from_slice(bytes),
            Input::Events(decoder) => {
                let fed = decoder.feed(bytes, self.limit);
                while !self.ended
                    && let Some(event) = decoder.pop()
                {
                    self.ended = take(&mut *self.wire, &event, &mut self.out)?;
                }
                if fed.is_err() && !self.ended {
                    return Err(TOO_LARGE);
                }
            }
        }
        Ok(self.ended)
    }

    /// For a reply whose last event has come, or whose body has ended in good order.
    pub(in crate::server::llm) fn draft(&mut self) -> Result<Draft, Broken> {
        match &mut self.input {
            Input::Whole(body) => {
                let reply = parse(&std::mem::take(body))?;
                if let Some(error) =
                    field(&reply.value, "error").filter(|_| reply.value.get("output").is_none())
                {
                    return Err(Broken::Reported(error.clone()));
                }
                self.wire.whole(reply)?;
                self.ended = true;
            }
            // Some servers leave out the last empty line.
            Input::Events(_) if !self.ended => drop(self.feed(b"\n\n")?),
            Input::Events(_) => {}
        }
        self.wire.draft(self.ended)
    }

    pub(in crate::server::llm) fn ask_again(&mut self, feedback: Feedback, request: &mut Value) {
        self.wire.ask_again(feedback, request);
    }

    pub(in crate::server::llm) fn deliver(&mut self, delivery: Delivery) {
        self.wire.deliver(delivery, &mut self.out);
    }

    pub(in crate::server::llm) fn fail(&mut self, error: Value) {
        self.wire.fail(error, &mut self.out);
    }
}

fn take(wire: &mut dyn Wire, event: &sse::SseEvent, out: &mut Out) -> Result<bool, Broken> {
    if event.data.trim_ascii() == b"[DONE]" {
        return Ok(true);
    }
    let mut piece = parse(&event.data)?;
    if let (None, Some(name)) = (piece.value.get("type"), &event.name) {
        set(&mut piece.value, "type", name.as_str());
    }
    match field(&piece.value, "error") {
        Some(error) => Err(Broken::Reported(error.clone())),
        None if text(&piece.value, "type") == "error" => Err(Broken::Reported(piece.value)),
        None => wire.event(piece, out),
    }
}

fn parse(bytes: &[u8]) -> Result<Piece, Broken> {
    const INVALID: Broken = Broken::Unreadable("it is not a JSON object with one meaning");
    let text = std::str::from_utf8(bytes).map_err(|_| INVALID)?;
    // A schema that a reply repeats, or a log probability, need not pass the reading that a call gets.
    let piece = match (StrictParser { depth: MAX_DEPTH }).parse(text) {
        Ok(value) => Piece { value, exact: true },
        Err(_) => Piece { value: json::document(text).map_err(|_| INVALID)?, exact: false },
    };
    if piece.value.is_object() { Ok(piece) } else { Err(INVALID) }
}

impl Out {
    pub(in crate::server::llm) fn take(&mut self) -> Option<Bytes> {
        (!self.bytes.is_empty()).then(|| std::mem::take(&mut self.bytes).into())
    }

    /// An event with no name.
    pub(super) fn data(&mut self, data: &Value) {
        if self.streamed {
            self.bytes.extend_from_slice(b"data: ");
            self.json(data);
            self.bytes.extend_from_slice(b"\n\n");
        }
    }

    /// An event named after its `type`, which is one of a fixed list.
    pub(super) fn event(&mut self, data: &Value) {
        if self.streamed {
            ["event: ", text(data, "type"), "\n"].iter().for_each(|it| self.bytes.extend(it.as_bytes()));
            self.data(data);
        }
    }

    pub(super) fn done(&mut self) {
        self.bytes.extend_from_slice(b"data: [DONE]\n\n");
    }

    pub(super) fn json(&mut self, value: &Value) {
        // Writing a `Value` to memory cannot fail.
        drop(serde_json::to_writer(&mut self.bytes, value));
    }
}
