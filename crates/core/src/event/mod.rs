//! What can happen to a task. These types are the journal's format, so a field is never renamed or
//! removed there, and a new one needs a default.

mod call;
mod reply;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::call::*;
pub use self::reply::*;
use crate::digest::Digest;
use crate::facts::FactQuery;
use crate::json::SharedJson;
use crate::text::named;
use crate::verdict::GateSet;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The first record of every file. It belongs to no task.
    Segment(Segment),
    /// A policy came into force, at a start or a reload. It belongs to no task.
    Policy(PolicyRecord),
    Open(OpenRecord),
    /// A later message from the user.
    Prompt(PromptRecord),
    Call(CallRecord),
    Result(ResultRecord),
    /// The word of the host, or of a model's trusted client, on a call that it carried out itself.
    Report(ResultRecord),
    Approval(ApprovalDecision),
    /// A model's reply, before the `format` gate.
    Reply(ReplyRecord),
    History(HistoryRecord),
    Close(CloseRecord),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    /// The hash of the record before this one, so that a file can be checked alone.
    pub prev: Digest,
    /// No task that was opened before this sequence number is still unfinished.
    pub open_since: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PolicyRecord {
    pub hash: Digest,
    pub taskgate: String,
    #[serde(default, skip_serializing_if = "GateSet::is_empty")]
    pub off: GateSet,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shadow: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenRecord {
    pub kind: String,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub params: IndexMap<String, SharedJson>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub facts: IndexMap<String, SharedJson>,
    pub expires_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_hash: Option<Digest>,
}

impl OpenRecord {
    pub fn fact_query<'a>(&'a self, opened_at: Timestamp, args: &'a Value) -> FactQuery<'a> {
        FactQuery { params: &self.params, given: &self.facts, opened_at, args }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PromptRecord {
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CloseRecord {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub expired: bool,
    /// The host's word on whether the task was done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed: Option<bool>,
    /// The status at that moment, under the policy then in force.
    pub status: TaskStatus,
}

named! {
    enum TaskStatus {
        Failed = "failed",
        Completed = "completed",
        HandedOff = "handed_off",
        Incomplete = "incomplete",
        Unevaluated = "unevaluated",
    }
}

/// A client's history holds more results under these ids than any before it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HistoryRecord {
    /// The digest of each id, and how many results it now has.
    pub results: Vec<(Digest, usize)>,
}
