//! The JSON of the three APIs' requests and replies. Nothing here does I/O or decides a call.
//!
//! Whatever could make a client act is rebuilt from what was checked, or is withheld. That is a call, or a block, item
//! or event of an unknown type. Everything else passes as it came.

mod arguments;
mod chat;
mod format;
mod hidden_turns;
mod history;
mod inspect;
mod json;
mod lossless;
mod messages;
mod request;
mod responses;
#[cfg(test)]
mod tests;
mod translator;

pub(super) use self::format::{REPLY_TOO_LARGE, ReplyError, ReplyOptions};
pub(super) use self::hidden_turns::{Conversation, HiddenTurns};
pub(super) use self::inspect::RequestError;
pub(super) use self::lossless::to_text;
pub(super) use self::request::{LlmApi, ModelRequest};
pub(super) use self::responses::compaction::CompactionFilter;
pub(super) use self::translator::ReplyTranslator;
