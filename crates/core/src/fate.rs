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
    /// It waits for a person.
    Pending,
    /// Allowed, and the trace ends before its result.
    UnderWay,
    /// An enforced gate needed something that was not recorded.
    Undecided,
    /// A model's call passed a check that sends nothing.
    Checked,
    /// A reply that no contract holds.
    Delivered,
    /// A retry of a reply that needs none in this run.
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
    /// A call did not go on to its tool, or a reply to the client.
    pub fn is_held_back(self) -> bool {
        matches!(
            self.outcome,
            FateKind::Blocked
                | FateKind::Pending
                | FateKind::Reply(Delivery::AskedAgain | Delivery::Withheld)
        )
    }

    /// As the decision leaves it, before any result.
    pub fn of(called: &CallRecord) -> Self {
        match &called.refusal {
            Some(refusal) => Self {
                outcome: if called.is_pending() { FateKind::Pending } else { FateKind::Blocked },
                gate: refusal.gate,
                reason: Some(refusal.reason),
            },
            None if called.is_only_checked() => Self::plain(FateKind::Checked),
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

    pub fn ended(ending: CallOutcome) -> Self {
        Self::plain(match ending {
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
