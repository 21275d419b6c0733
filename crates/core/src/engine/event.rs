//! What can happen to a task. These types are the journal's format, so a field is only ever added,
//! with a default.

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::facts::FactReadings;
use super::gate::named;
use super::{
    ApprovalDecision, ApprovalRequest, Call, Captured, Charge, GateSet, History, Reason, Refusal,
    ReplyRecord, TaskStatus, Verdicts,
};
use crate::digest::Digest;
use crate::json;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "calls are most of the events, and a box would cost each one")]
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
    History(History),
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PromptRecord {
    pub text: String,
}

/// A proposal and the decision on it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallRecord {
    /// Counts the task's calls from 1.
    pub n: u64,
    /// `None` if it did not parse.
    pub proposal: Option<Call>,
    /// JSON Pointers to the arguments that the journal hides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redacted: Vec<String>,
    pub policy: Digest,
    #[serde(default, skip_serializing_if = "GateSet::is_empty")]
    pub off: GateSet,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shadow: bool,
    #[serde(default, skip_serializing_if = "FactReadings::is_empty")]
    pub facts: FactReadings,
    /// What an MCP server's list of tools said of the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served: Option<super::ToolLookup>,
    pub verdicts: Verdicts,
    /// Which of the action's grants matched, from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<usize>,
    /// `None` if the call was allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// This refusal reached the task's limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hands_off: bool,
    /// What an allowed call takes from the budget; apart from the arguments, which may be hidden.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,
    /// There if the call needs a person or has asked for one before, whatever they said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalRequest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency: Option<IdempotencyKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelCall>,
}

/// That a call was taken from a model's reply, for the model's client to run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ModelCall {
    /// A digest of the provider's id for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Digest>,
    /// Its tool has an upstream, so it is charged and sent only when it comes through the guard.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub check_only: bool,
}

/// Digests of a proposal's `Idempotency-Key`, and of the call that the key is bound to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IdempotencyKey {
    pub key: Digest,
    pub call: Digest,
}

impl CallRecord {
    /// It passed a check that sends, charges and completes nothing.
    pub fn is_only_checked(&self) -> bool {
        self.refusal.is_none() && self.model.is_some_and(|model| model.check_only)
    }

    /// It was neither allowed nor blocked: it waits for a person.
    pub fn is_pending(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.reason == Reason::ApprovalRequired)
    }
}

/// How an allowed call ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultRecord {
    pub n: u64,
    pub outcome: CallOutcome,
    /// False only if the tool certainly did nothing, which refunds the charge.
    pub ran: bool,
    /// The tool's HTTP status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// The tool's whole reply, under `journal.results`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<SharedJson>,
    #[serde(default, skip_serializing_if = "Captured::is_empty")]
    pub captured: Captured,
    /// The tool has no upstream, so the host may report its result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
}

impl ResultRecord {
    pub fn new(n: u64, outcome: CallOutcome, ran: bool) -> Self {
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

    pub fn because(self, error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..self }
    }
}

named! {
    enum CallOutcome {
        Completed = "completed",
        Failed = "failed",
        /// It was sent and may have run.
        Unknown = "unknown",
    }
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

/// A JSON value that is cheap to share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SharedJson(pub Arc<Value>);

impl From<Value> for SharedJson {
    fn from(value: Value) -> Self {
        Self(Arc::new(value))
    }
}

impl std::ops::Deref for SharedJson {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl<'de> Deserialize<'de> for SharedJson {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::verbatim(deserializer).map(Self::from)
    }
}
