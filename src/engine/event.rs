//! What can happen to a task. These types are the journal's format, so a field is only ever added,
//! with a default.

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::facts::Readings;
use super::gate::named;
use super::{
    Call, Captured, Charge, GateSet, History, Need, Reason, Refusal, Replied, Ruling, Status, Verdicts,
};
use crate::digest::Digest;
use crate::json;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "calls are most of the events, and a box would cost each one")]
pub(crate) enum Event {
    /// The first record of every file. It belongs to no task.
    Segment(Segment),
    /// A policy came into force, at a start or a reload. It belongs to no task.
    Policy(InForce),
    Open(Opened),
    /// A later message from the user.
    Prompt(Prompted),
    Call(Called),
    Result(Settled),
    /// The word of the host, or of a model's trusted client, on a call that it carried out itself.
    Report(Settled),
    Approval(Ruling),
    /// A model's reply, before the `format` gate.
    Reply(Replied),
    History(History),
    Close(Closed),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// The hash of the record before this one, so that a file can be checked alone.
    pub(crate) prev: Digest,
    /// No task that was opened before this sequence number is still unfinished.
    pub(crate) open_since: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InForce {
    pub(crate) hash: Digest,
    pub(crate) taskgate: String,
    #[serde(default, skip_serializing_if = "GateSet::is_empty")]
    pub(crate) off: GateSet,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) shadow: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Opened {
    pub(crate) kind: String,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) params: IndexMap<String, Data>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) prompt: Option<String>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) facts: IndexMap<String, Data>,
    pub(crate) expires_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) token_hash: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Prompted {
    pub(crate) text: String,
}

/// A proposal and the decision on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Called {
    /// Counts the task's calls from 1.
    pub(crate) n: u64,
    /// `None` if it did not parse.
    pub(crate) proposal: Option<Call>,
    /// JSON Pointers to the arguments that the journal hides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) redacted: Vec<String>,
    pub(crate) policy: Digest,
    #[serde(default, skip_serializing_if = "GateSet::is_empty")]
    pub(crate) off: GateSet,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) shadow: bool,
    #[serde(default, skip_serializing_if = "Readings::is_empty")]
    pub(crate) facts: Readings,
    /// What an MCP server's list of tools said of the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) served: Option<super::Served>,
    pub(crate) verdicts: Verdicts,
    /// Which of the action's grants matched, from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) grant: Option<usize>,
    /// `None` if the call was allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) refusal: Option<Refusal>,
    /// This refusal reached the task's limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) hands_off: bool,
    /// What an allowed call takes from the budget; apart from the arguments, which may be hidden.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) charge: Option<Charge>,
    /// There if the call needs a person or has asked for one before, whatever they said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<Need>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) idempotency: Option<Idempotency>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) model: Option<FromModel>,
}

/// That a call was taken from a model's reply, for the model's client to run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct FromModel {
    /// A digest of the provider's id for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<Digest>,
    /// Its tool has an upstream, so it is charged and sent only when it comes through the guard.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) check_only: bool,
}

/// Digests of a proposal's `Idempotency-Key`, and of the call that the key is bound to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Idempotency {
    pub(crate) key: Digest,
    pub(crate) call: Digest,
}

impl Called {
    /// It passed a check that sends, charges and completes nothing.
    pub(crate) fn is_only_checked(&self) -> bool {
        self.refusal.is_none() && self.model.is_some_and(|model| model.check_only)
    }

    /// It was neither allowed nor blocked: it waits for a person.
    pub(crate) fn is_pending(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.reason == Reason::ApprovalRequired)
    }
}

/// How an allowed call ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settled {
    pub(crate) n: u64,
    pub(crate) outcome: Ending,
    /// False only if the tool certainly did nothing, which refunds the charge.
    pub(crate) ran: bool,
    /// The tool's HTTP status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) digest: Option<Digest>,
    /// The tool's whole reply, under `journal.results`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) result: Option<Data>,
    #[serde(default, skip_serializing_if = "Captured::is_empty")]
    pub(crate) captured: Captured,
    /// The tool has no upstream, so the host may report its result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) local: bool,
}

impl Settled {
    pub(crate) fn new(n: u64, outcome: Ending, ran: bool) -> Self {
        Self {
            n,
            outcome,
            ran,
            status: None,
            error: None,
            digest: None,
            result: None,
            captured: Captured::default(),
            local: false,
        }
    }

    pub(crate) fn because(self, error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..self }
    }
}

named! {
    enum Ending {
        Completed = "completed",
        Failed = "failed",
        /// It was sent and may have run.
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Closed {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) expired: bool,
    /// The host's word on whether the task was done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) completed: Option<bool>,
    /// The status at that moment, under the policy then in force.
    pub(crate) status: Status,
}

/// A JSON value that is cheap to share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Data(pub(crate) Arc<Value>);

impl From<Value> for Data {
    fn from(value: Value) -> Self {
        Self(Arc::new(value))
    }
}

impl std::ops::Deref for Data {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::verbatim(deserializer).map(Self::from)
    }
}
