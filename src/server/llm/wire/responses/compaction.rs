//! Checks the reply of `/responses/compact`, which is a shorter history for the client to go on from.

use std::collections::HashSet;

use serde_json::Value;
use taskgate_core::Digest;

use super::item::HARMLESS;
use crate::server::llm::wire::ModelRequest;
use crate::server::llm::wire::format::ReplyError;
use crate::server::llm::wire::json::{is_one_of, list_mut, member, remove_lookalikes, text};
use crate::server::llm::wire::lossless;

/// The provider may keep any item of the history. It must not add a call, or show the client a hidden one.
pub(crate) struct CompactionFilter {
    /// The fingerprints of the items that the client sent.
    own_items: HashSet<Digest>,
}

impl CompactionFilter {
    /// Call this before any hidden turn is put back into the request.
    pub(crate) fn new(request: &ModelRequest) -> Self {
        Self {
            own_items: request.history().iter().filter(|item| !is_harmless(item)).map(fingerprint).collect(),
        }
    }

    pub(crate) fn apply(&self, reply: &[u8]) -> Result<Vec<u8>, ReplyError> {
        let reply = std::str::from_utf8(reply).ok().and_then(|text| lossless::parse(text).ok());
        let mut reply = reply.unwrap_or_default();
        remove_lookalikes(&mut reply, "output");
        let output = list_mut(&mut reply, "output").ok_or(ReplyError::Unreadable("it has no output"))?;
        output.iter_mut().for_each(|item| remove_lookalikes(item, IDENTIFYING_FIELDS));
        output.retain(|item| is_harmless(item) || self.own_items.contains(&fingerprint(item)));
        Ok(lossless::to_text(&reply).into_bytes())
    }
}

const IDENTIFYING_FIELDS: &str = "type call_id name namespace arguments input action actions operation";

fn is_harmless(item: &Value) -> bool {
    match text(item, "type") {
        "" => item.get("role").is_some(),
        kind => matches!(kind, "message" | "reasoning") || is_one_of(kind, HARMLESS),
    }
}

fn fingerprint(item: &Value) -> Digest {
    let fields = IDENTIFYING_FIELDS.split_ascii_whitespace().map(|key| member(item, key).clone());
    Digest::of(Value::from_iter(fields).to_string())
}
