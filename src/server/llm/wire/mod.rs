//! The three APIs' requests and replies. Nothing here does I/O: bytes go in, and bytes come out.
//!
//! A reply is never edited. What the client gets is built anew from fields that are known to hold
//! no call, and from the calls that were released.

mod call;
mod chat;
mod messages;
mod reader;
mod request;
mod responses;
mod value;

use serde_json::Value;

pub(super) use self::call::{Proposal, Verdict};
use self::reader::Out;
pub(super) use self::reader::Reader;
pub(super) use self::request::{Asked, Unfit};
pub(super) use self::responses::chain;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Api {
    Chat,
    Responses,
    Messages,
}

/// What is fixed for one reply to the client, however often the model is asked for it.
#[derive(Clone)]
pub(super) struct Terms {
    pub(super) streamed: bool,
    /// A reply contract is in force: nothing leaves before it is judged.
    pub(super) held: bool,
    /// The provider's own tools that the request was granted.
    pub(super) hosted: Vec<String>,
    /// Makes the ids that the guard has to invent unique.
    pub(super) nonce: String,
    /// The most bytes that are kept of a reply, and the deepest nesting of a call's arguments.
    pub(super) limit: usize,
    pub(super) depth: usize,
}

/// A reply that has arrived whole, and of which no call has left.
pub(super) struct Draft {
    /// `None` if the model did not speak to the user, as when it only calls tools.
    pub(super) text: Option<String>,
    pub(super) calls: Vec<Proposal>,
    /// The provider stopped the model early, so even a call that parses may lack its end.
    pub(super) cut_short: bool,
    /// There is one turn to go on from, not a choice of several.
    pub(super) single: bool,
}

/// Why the model is asked again.
pub(super) enum Feedback<'a> {
    /// Every call of the draft, with its refusal.
    Refusals(&'a [Verdict]),
    Correction(&'a str),
}

pub(super) enum Delivery<'a> {
    /// The draft, with a verdict for each of its calls.
    Reply(&'a [Verdict]),
    /// This text in place of the draft.
    Handoff(&'a str),
}

/// A reply that gives no draft.
#[derive(Debug, PartialEq)]
pub(super) enum Broken {
    /// The provider's own error object.
    Reported(Value),
    Unreadable(&'static str),
}

const ENDED_EARLY: Broken = Broken::Unreadable("it ended before it was complete");
const TOO_LARGE: Broken = Broken::Unreadable("it is larger than `limits.result`");

/// One JSON text of the provider's.
struct Piece {
    value: Value,
    /// Whether it passed the strict reading too, so that none of its numbers was rounded.
    exact: bool,
}

/// One API's replies, from the provider's first event to the client's last.
trait Wire: Send {
    /// Takes an event, and writes what of it may leave at once. True if it ends the reply.
    fn event(&mut self, event: Piece, out: &mut Out) -> Result<bool, Broken>;

    /// Takes a reply that did not come as a stream.
    fn whole(&mut self, reply: Piece) -> Result<(), Broken>;

    /// `marked` says that the reply had an end of its own, and did not merely stop.
    fn draft(&mut self, marked: bool) -> Result<Draft, Broken>;

    /// Adds the draft and the feedback to the request's history, and makes ready for the next reply.
    fn ask_again(&mut self, feedback: Feedback, request: &mut Value);

    /// Writes the rest of the client's reply.
    fn deliver(&mut self, delivery: Delivery, out: &mut Out);

    /// Ends a stream with an error body.
    fn fail(&mut self, error: Value, out: &mut Out);
}

impl Terms {
    /// Whether text leaves as it comes.
    fn live(&self) -> bool {
        self.streamed && !self.held
    }
}

impl Draft {
    fn spoken(text: String, calls: &[Proposal]) -> Option<String> {
        (calls.is_empty() || !text.trim().is_empty()).then_some(text)
    }
}

/// What is left of the memory that one reply may take.
struct Room(usize);

impl Room {
    fn take(&mut self, value: &Value) -> Result<(), Broken> {
        self.0 = self.0.checked_sub(value::weight(value)).ok_or(TOO_LARGE)?;
        Ok(())
    }
}
