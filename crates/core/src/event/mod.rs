//! The events that can happen to a task. These types are the journal's format, so a field is never renamed or
//! removed, and a new one needs a default.

mod approval;
mod call;
mod fingerprints;
mod history;
mod ledger;
mod reply;
mod subject;

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::approval::*;
pub use self::call::*;
pub use self::fingerprints::Fingerprints;
pub use self::history::*;
pub use self::ledger::*;
pub use self::reply::*;
pub use self::subject::Subject;
use crate::digest::Digest;
use crate::json::{NamedValues, is_zero};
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

    pub fn opens_a_root(&self) -> bool {
        matches!(self, Self::Open(opened) if opened.parent.is_none())
    }

    /// What the event changes in the ledgers. A store makes these changes in the same step as it appends the event.
    pub fn ledger_changes(&self) -> Vec<LedgerChange<'_>> {
        match self {
            Self::Call(CallRecord { charge: Some(charge), .. }) => {
                charge.ledgers.iter().map(LedgerChange::Charge).collect()
            }
            Self::Result(result) => result.refunds.iter().map(LedgerChange::Refund).collect(),
            Self::Approval(ApprovalDecision { for_subject: Some(values), withdrawn, .. }) => {
                vec![if *withdrawn { LedgerChange::Forget(values) } else { LedgerChange::Remember(values) }]
            }
            _ => Vec::new(),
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OpenRecord {
    pub kind: String,
    /// The id of the task that delegated this one. A child has no prompt, subject or facts of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Arc<Subject>>,
    #[serde(default, skip_serializing_if = "NamedValues::is_empty")]
    pub params: NamedValues,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(default, skip_serializing_if = "NamedValues::is_empty")]
    pub facts: NamedValues,
    /// The labels that it starts with, because it takes up work whose history the guard has not seen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    pub expires_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_hash: Option<Digest>,
    /// The task's secrets, encrypted under a key that only its token gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed_secrets: Option<Box<str>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PromptRecord {
    pub text: String,
    /// Whether the earlier messages stop vouching, with whatever was captured on their authority.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replace: bool,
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
    #[serde(default, skip_serializing_if = "is_zero")]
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
