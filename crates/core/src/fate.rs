//! What became of one call or reply, in the form that replay and policy tests compare.

use std::fmt;

use serde::Serialize;

use crate::event::{CallOutcome, CallRecord, Delivery};
use crate::verdict::{Gate, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FateKind {
    Completed,
    Blocked,
    Failed,
    Unknown,
    /// The call waits for a person.
    Pending,
    /// The call was allowed, and its result has not come.
    UnderWay,
    /// An enforced gate needed an input that was not recorded.
    Undecided,
    /// A model's call passed its check, and the guard did not send it.
    Checked,
    /// The reply went out, because the task has no reply contract.
    Delivered,
    /// The reply was a retry at the time, and this run does not ask for one.
    NotAskedFor,
    #[serde(untagged)]
    Reply(Delivery),
}

/// What became of one call or reply in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Fate {
    pub outcome: FateKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

impl Fate {
    /// Whether the call was kept from its tool, or the reply from the client.
    pub fn is_held_back(self) -> bool {
        matches!(
            self.outcome,
            FateKind::Blocked
                | FateKind::Pending
                | FateKind::Reply(Delivery::AskedAgain | Delivery::Withheld)
        )
    }

    /// Returns the fate of a call that has been decided and has no result yet.
    pub fn of(record: &CallRecord) -> Self {
        match &record.refusal {
            Some(refusal) => Self {
                outcome: if record.is_pending() { FateKind::Pending } else { FateKind::Blocked },
                gate: refusal.gate,
                reason: Some(refusal.reason),
            },
            None if record.is_only_checked() => Self::plain(FateKind::Checked),
            None => Self::plain(FateKind::UnderWay),
        }
    }

    pub fn of_reply(outcome: FateKind) -> Self {
        match Self::plain(outcome) {
            fate if fate.is_held_back() => {
                Self { outcome, gate: Some(Gate::Format), reason: Some(Reason::ContractBroken) }
            }
            fate => fate,
        }
    }

    pub fn plain(outcome: FateKind) -> Self {
        Self { outcome, gate: None, reason: None }
    }

    pub fn ended(outcome: CallOutcome) -> Self {
        Self::plain(match outcome {
            CallOutcome::Completed => FateKind::Completed,
            CallOutcome::Failed => FateKind::Failed,
            CallOutcome::Unknown => FateKind::Unknown,
        })
    }
}

impl fmt::Display for FateKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            FateKind::Completed => "completed",
            FateKind::Blocked => "blocked",
            FateKind::Failed => "failed",
            FateKind::Unknown => "unknown",
            FateKind::Pending => "pending",
            FateKind::UnderWay => "under way",
            FateKind::Undecided => "undecided",
            FateKind::Checked => "checked",
            FateKind::Delivered => "delivered",
            FateKind::NotAskedFor => "not asked for",
            FateKind::Reply(delivery) => delivery.words(),
        })
    }
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.outcome.fmt(f)?;
        self.reason.map_or(Ok(()), |reason| write!(f, " ({reason})"))
    }
}
