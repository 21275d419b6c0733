//! The events that can happen to a task. These types are the journal's format, so a field is never renamed or
//! removed, and a new one needs a default.

mod approval;
mod call;
mod fingerprints;
mod reply;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::approval::*;
pub use self::call::*;
pub use self::fingerprints::Fingerprints;
pub use self::reply::*;
use crate::digest::Digest;
use crate::facts::FactQuery;
use crate::json::SharedJson;
use crate::text::named;
use crate::verdict::GateSet;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(
    clippy::large_enum_variant,
    reason = "the large one is the common one, and a box would cost each call"
)]
pub enum Event {
    /// This is the first record of every file. It belongs to no task.
    Segment(SegmentRecord),
    /// A policy came into force, at a start or a reload. It belongs to no task.
    Policy(PolicyRecord),
    Open(OpenRecord),
    /// The user sent another message.
    Prompt(PromptRecord),
    Call(CallRecord),
    Result(ResultRecord),
    /// The host, or a model's trusted client, reported the result of a call that it ran itself.
    Report(ResultRecord),
    Approval(ApprovalDecision),
    /// The `format` gate judged a model's reply.
    Reply(ReplyRecord),
    History(HistoryRecord),
    Close(CloseRecord),
}

impl Event {
    /// The event without what is only evidence: facts, whole results, messages and most arguments. Applying
    /// it gives the same state, so it is all that a shared store or a checkpoint has to keep.
    pub fn without_evidence(&self) -> Self {
        match self {
            Self::Call(record) => Self::Call(record.without_evidence()),
            Self::Result(record) => Self::Result(ResultRecord { result: None, ..record.clone() }),
            Self::Report(record) => Self::Report(ResultRecord { result: None, ..record.clone() }),
            other => other.clone(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SegmentRecord {
    /// The hash of the record before this one, which lets a file be verified alone.
    pub prev: Digest,
    /// Every task that was opened before this sequence number has finished.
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
    /// Whether the task was done, if the host said so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed: Option<bool>,
    /// The status when the task closed, under the policy that was in force then.
    pub status: TaskStatus,
    /// How many refusals were only counted, since the last record that has such a count.
    #[serde(default, skip_serializing_if = "call::is_zero")]
    pub unrecorded: u64,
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

/// Records that a model client's history holds more tool results under these ids than it did before.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HistoryRecord {
    /// The digest of each id, and how many results it now has.
    pub results: Vec<(Digest, usize)>,
}
