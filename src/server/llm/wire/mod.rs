//! The JSON of the three APIs' requests and replies. Nothing here does I/O or decides a call.
//!
//! A reply is never edited in place. The client's reply is built from the fields that are known to hold
//! no call, and from the calls that were released.

mod arguments;
mod chat;
mod format;
mod inspect;
mod json;
mod messages;
mod request;
mod responses;
mod translator;

pub(super) use self::format::{REPLY_TOO_LARGE, ReplyError, ReplyOptions};
pub(super) use self::inspect::RequestError;
pub(super) use self::request::{LlmApi, ModelRequest};
pub(super) use self::translator::ReplyTranslator;
