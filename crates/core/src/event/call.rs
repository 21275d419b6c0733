//! The records of a call: the decision on it, and its result.

use std::sync::Arc;

use indexmap::IndexMap;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::{ApprovalRequest, Fingerprints, LedgerCharge, LedgerReading};
use crate::call::Call;
use crate::digest::Digest;
use crate::disk::DiskFindings;
use crate::facts::FactReadings;
use crate::json::{SharedJson, is_zero};
use crate::text::named;
use crate::verdict::{GateSet, Reason, Refusal, Verdicts};

/// A proposal and the decision on it. The fields before `n` keep their order, so that a journal can leave them out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CallRecord {
    pub policy: Digest,
    pub verdicts: Verdicts,
    /// Which of the action's grants matched, counted from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,
    /// The call's number, counted from 1 over a root task and all its children.
    pub n: u64,
    /// This is `None` if the proposal did not parse.
    pub proposal: Option<Arc<Call>>,
    /// JSON Pointers to the arguments that the journal hides.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub redacted: Vec<String>,
    #[serde(default, skip_serializing_if = "GateSet::is_empty")]
    pub off: GateSet,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shadow: bool,
    #[serde(default, skip_serializing_if = "FactReadings::is_empty")]
    pub facts: FactReadings,
    /// What the disk said about the call's paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<Box<DiskFindings>>,
    #[serde(rename = "served", default, skip_serializing_if = "Option::is_none")]
    pub lookup: Option<ToolLookup>,
    /// This is `None` if the call was allowed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// Whether this refusal used up the task's last try.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hands_off: bool,
    /// There is one for each ancestor of a child task, from its parent up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ancestors: Vec<AncestorCheck>,
    /// The totals of the shared ledgers that the decision read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ledgers: Vec<LedgerReading>,
    /// The [keys](super::Doubt::key) of the values that passed because they are remembered for the subject.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<Digest>,
    /// The names under which the result's captures owe nothing to the user's messages, and so outlast them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lasting: Vec<String>,
    /// The labels that the task gains with this call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// The arguments that the tool's `trusts` will read when the host reports the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_args: Option<SharedJson>,
    /// This is set if the call needs a person or has asked for one before, whatever they said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalRequest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency: Option<IdempotencyKey>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelCall>,
    /// How many bytes a large call that did not run had, with the facts that were read for its arguments.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub size: u64,
    /// The digest of the call, if its large arguments were left out of this record to save space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// How many refusals before this one were only counted.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unrecorded: u64,
}

/// What one of a child's ancestors made of the child's call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AncestorCheck {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hands_off: bool,
}

impl CallRecord {
    /// Whether it passed a check that sends, charges and completes nothing.
    pub fn is_only_checked(&self) -> bool {
        self.refusal.is_none() && self.model.is_some_and(|model| model.check_only)
    }

    pub(crate) fn is_hosted(&self) -> bool {
        self.model.is_some_and(|model| model.hosted)
    }

    /// Whether it was refused, and that uses up one of the task's attempts. A tool that a request only declares is no
    /// attempt of the model's, and clients repeat such a request by themselves.
    pub(crate) fn uses_an_attempt(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.reason.uses_an_attempt()) && !self.is_hosted()
    }

    /// Whether it was allowed to run, so that a result will follow.
    pub fn goes_ahead(&self) -> bool {
        self.refusal.is_none() && !self.is_only_checked()
    }

    /// Whether it waits for a person, and so is neither allowed nor blocked.
    pub fn is_pending(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.reason == Reason::ApprovalRequired)
    }

    /// Whether it is the first call that asks a person about these arguments.
    pub fn opens_request(&self) -> bool {
        self.is_pending() && self.approval.as_ref().is_some_and(|request| request.n == self.n)
    }

    /// The charge of the task that is `distance` steps above the caller, and whether the call hands that task off.
    pub(crate) fn effect_on(&self, distance: usize) -> (Option<&Charge>, bool) {
        match distance.checked_sub(1).map(|index| self.ancestors.get(index)) {
            None => (self.charge.as_ref(), self.hands_off),
            Some(ancestor) => ancestor.map_or((None, false), |it| (it.charge.as_ref(), it.hands_off)),
        }
    }

    pub(super) fn without_evidence(&self) -> Self {
        let (facts, disk, ledgers, remembered) = Default::default();
        let mut record = Self { facts, disk, ledgers, remembered, ..self.clone() };
        record.refusal.iter_mut().for_each(|refusal| refusal.message.clear());
        // The approver has to see the arguments, also after a restart.
        if !self.opens_request() {
            record.redacted.clear();
            record.proposal = self.proposal.as_ref().map(|call| Arc::new(call.without_arguments()));
        }
        record
    }
}

/// What an MCP server's list of tools says of a call. Like a fact, it is read before the decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolLookup {
    /// The upstream that would take the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<String>,
    #[serde(rename = "offer")]
    pub availability: Availability,
    /// What the agent is told if the arguments do not fit.
    #[serde(skip)]
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Availability {
    /// The server has the tool, and the arguments fit its schema.
    Fits,
    Misfit,
    /// Checking the arguments against its schema takes too much work.
    TooLarge,
    /// The tool is no longer as it was pinned.
    Changed,
    Absent,
    /// The server's list could not be fetched, so the call is not sent.
    Unreachable,
}

impl ToolLookup {
    pub fn on(upstream: &str, availability: Availability) -> Self {
        Self { upstream: Some(upstream.to_owned()), availability, why: String::new() }
    }

    pub fn absent() -> Self {
        Self { upstream: None, availability: Availability::Absent, why: String::new() }
    }
}

/// What an allowed call takes from the budget. It is recorded apart from the arguments, which may be hidden.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Charge {
    pub calls: u64,
    /// There is one for each meter that any of the action's grants reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub totals: Vec<MeterCharge>,
    /// These go to the task's own ledgers, which it keeps for its limits that have a `window` and no `across`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub own_ledgers: Vec<LedgerCharge>,
    /// These go to shared ledgers. Each is charged once, so an [`AncestorCheck`] has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ledgers: Vec<LedgerCharge>,
}

/// One way to count an action's calls. The default counts each call as one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    /// The argument to add up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
    /// Each value of this argument has a total of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MeterCharge {
    #[serde(flatten)]
    pub meter: Meter,
    /// A digest of the value of the `per` argument.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    #[serde(with = "rust_decimal::serde::str")]
    pub amount: Decimal,
}

/// Marks a call that was taken from a model's reply, for the model's client to run.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ModelCall {
    /// A digest of the provider's id for the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Digest>,
    /// The tool has an upstream, so the call is charged and sent only when it comes back through the guard.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub check_only: bool,
    /// The model made no call. The client's request offered it a tool that the provider would run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hosted: bool,
}

/// Digests of a proposal's `Idempotency-Key`, and of the call that the key is bound to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IdempotencyKey {
    pub key: Digest,
    pub call: Digest,
}

/// How an allowed call ended. The fields before `n` keep their order, so that a journal can shorten them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ResultRecord {
    pub outcome: CallOutcome,
    /// This is false only if the tool certainly did nothing, and then the charge is refunded.
    pub ran: bool,
    /// The tool's HTTP status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    pub n: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The tool's whole reply, if the policy sets `journal.results`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<SharedJson>,
    /// What the result gave under each name. A `None` means that it was too large or could not be read.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub captured: IndexMap<String, Option<Vec<Capture>>>,
    /// The names under which the result may have given more, because some or all of it is unknown.
    #[serde(skip)]
    pub unknown_captures: Vec<String>,
    /// What the task's index of origins gains from this result.
    #[serde(default, skip_serializing_if = "Fingerprints::is_empty")]
    pub fingerprints: Fingerprints,
    /// The tool has no upstream, so the host may report its result.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
    /// What the shared ledgers get back, because the call did not run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refunds: Vec<LedgerCharge>,
}

impl ResultRecord {
    pub fn new(n: u64, outcome: CallOutcome, ran: bool) -> Self {
        let (status, error, digest, result, captured, unknown_captures, fingerprints, local, refunds) =
            Default::default();
        Self {
            n,
            outcome,
            ran,
            status,
            error,
            digest,
            result,
            captured,
            unknown_captures,
            fingerprints,
            local,
            refunds,
        }
    }

    /// The result of a call that was under way when its guard stopped. It may have run, so it stays charged.
    pub fn interrupted(n: u64) -> Self {
        Self::new(n, CallOutcome::Unknown, true).because("the guard stopped while the call was under way")
    }

    /// The result of a call that was allowed and then held back. It refunds the charge.
    pub fn unsent(n: u64) -> Self {
        Self::new(n, CallOutcome::Failed, false).because("the decision could not be recorded in time")
    }

    pub fn because(self, error: impl Into<String>) -> Self {
        Self { error: Some(error.into()), ..self }
    }
}

named! {
    enum CallOutcome {
        Completed = "completed",
        Failed = "failed",
        /// The call was sent and may have run.
        Unknown = "unknown",
    }
}

/// A value from a trusted field of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capture {
    pub value: SharedJson,
    /// This names the record that the value belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<SharedJson>,
}
