//! What a replay finds.

use std::collections::BTreeMap;
use std::fmt;
use std::io;
use std::sync::Arc;

use serde::Serialize;

use super::Step;
use crate::engine::event::{Called, Ending, Opened};
use crate::engine::{Calls, Delivery, Executed, Gate, Outcome, Reason, Replies, Status};

/// Is told of each finding as it is made. `run` is an index into [`super::Setup::runs`].
pub(crate) trait Observer {
    fn change(&mut self, _run: usize, _change: &Change) -> io::Result<()> {
        Ok(())
    }

    fn undecided(&mut self, _run: usize, _check: &Undecided) -> io::Result<()> {
        Ok(())
    }

    fn task(&mut self, _task: Replayed) -> io::Result<()> {
        Ok(())
    }
}

impl<O: Observer> Observer for Option<O> {
    fn change(&mut self, run: usize, change: &Change) -> io::Result<()> {
        self.as_mut().map_or(Ok(()), |observer| observer.change(run, change))
    }

    fn undecided(&mut self, run: usize, check: &Undecided) -> io::Result<()> {
        self.as_mut().map_or(Ok(()), |observer| observer.undecided(run, check))
    }

    fn task(&mut self, task: Replayed) -> io::Result<()> {
        self.as_mut().map_or(Ok(()), |observer| observer.task(task))
    }
}

impl<A: Observer, B: Observer> Observer for (A, B) {
    fn change(&mut self, run: usize, change: &Change) -> io::Result<()> {
        self.0.change(run, change).and_then(|()| self.1.change(run, change))
    }

    fn undecided(&mut self, run: usize, check: &Undecided) -> io::Result<()> {
        self.0.undecided(run, check).and_then(|()| self.1.undecided(run, check))
    }

    fn task(&mut self, task: Replayed) -> io::Result<()> {
        self.0.task(task.clone()).and_then(|()| self.1.task(task))
    }
}

/// One task, as it was recorded and as each run decided it.
#[derive(Clone)]
pub(crate) struct Replayed {
    pub(crate) opened: Arc<Opened>,
    pub(crate) recorded: Outcome,
    pub(crate) runs: Vec<Outcome>,
    /// Empty unless [`super::Setup::keep_steps`] is set. A long task has gaps, but never where a
    /// run first parts from the first run.
    pub(crate) steps: Vec<Step>,
    /// How many calls and replies it has, kept or not.
    pub(crate) length: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum End {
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
pub(crate) struct Fate {
    pub(crate) outcome: End,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) gate: Option<Gate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<Reason>,
}

impl Fate {
    /// A call did not go on to its tool, or a reply to the client.
    pub(crate) fn is_held_back(self) -> bool {
        matches!(
            self.outcome,
            End::Blocked | End::Pending | End::Reply(Delivery::AskedAgain | Delivery::Withheld)
        )
    }

    /// As the decision leaves it, before any result.
    pub(crate) fn of(called: &Called) -> Self {
        match &called.refusal {
            Some(refusal) => Self {
                outcome: if called.is_pending() { End::Pending } else { End::Blocked },
                gate: refusal.gate,
                reason: Some(refusal.reason),
            },
            None if called.is_only_checked() => Self::plain(End::Checked),
            None => Self::plain(End::UnderWay),
        }
    }

    pub(crate) fn of_reply(outcome: End) -> Self {
        match Self::plain(outcome) {
            fate if fate.is_held_back() => {
                Self { outcome, gate: Some(Gate::Format), reason: Some(Reason::ContractBroken) }
            }
            fate => fate,
        }
    }

    pub(crate) fn plain(outcome: End) -> Self {
        Self { outcome, gate: None, reason: None }
    }

    pub(crate) fn ended(ending: Ending) -> Self {
        Self::plain(match ending {
            Ending::Completed => End::Completed,
            Ending::Failed => End::Failed,
            Ending::Unknown => End::Unknown,
        })
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            End::Completed => "completed",
            End::Blocked => "blocked",
            End::Failed => "failed",
            End::Unknown => "unknown",
            End::Pending => "pending",
            End::UnderWay => "under way",
            End::Undecided => "undecided",
            End::Checked => "checked",
            End::Delivered => "delivered",
            End::NotAskedFor => "not asked for",
            End::Reply(delivery) => delivery.words(),
        })
    }
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.outcome.fmt(f)?;
        self.reason.map_or(Ok(()), |reason| write!(f, " ({reason})"))
    }
}

/// A call or a reply whose outcome differs from the recorded one.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Change<'a> {
    pub(crate) task: &'a str,
    #[serde(flatten)]
    pub(crate) subject: Subject<'a>,
    /// The gate that now stops it, or that stopped it then; for a handed-off task, the gate whose
    /// refusal handed it off. `None` if only extraction made the difference.
    pub(crate) gate: Option<Gate>,
    pub(crate) was: Fate,
    pub(crate) now: Fate,
    /// It never ran, and is counted as completed.
    pub(crate) assumed: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Subject<'a> {
    Call {
        call: u64,
        /// `None` if the proposal did not parse.
        action: Option<&'a str>,
    },
    Reply {
        reply: u64,
    },
}

/// A check whose input was not recorded.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Undecided<'a> {
    pub(crate) task: &'a str,
    pub(crate) call: u64,
    pub(crate) action: Option<&'a str>,
    pub(crate) gate: Gate,
    /// The gate is enforced, so the call is counted as neither blocked nor completed.
    pub(crate) enforced: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Totals {
    pub(crate) tasks: u64,
    pub(crate) status: BTreeMap<Status, u64>,
    pub(crate) calls: Calls,
    #[serde(skip_serializing_if = "Replies::is_empty")]
    pub(crate) replies: Replies,
    #[serde(flatten)]
    pub(crate) executed: Executed,
    pub(crate) changed: u64,
    pub(crate) assumed: u64,
    /// Calls that are in none of the counts of `calls`.
    pub(crate) undecided: u64,
}

impl Default for Totals {
    fn default() -> Self {
        let status = Status::ALL.iter().map(|status| (*status, 0)).collect();
        Self {
            tasks: 0,
            status,
            calls: Calls::default(),
            replies: Replies::default(),
            executed: Executed::default(),
            changed: 0,
            assumed: 0,
            undecided: 0,
        }
    }
}

impl Totals {
    pub(crate) fn add(&mut self, Outcome { status, calls, replies, executed, .. }: &Outcome) {
        self.tasks += 1;
        *self.status.entry(*status).or_default() += 1;
        self.calls.completed += calls.completed;
        self.calls.blocked += calls.blocked;
        self.calls.failed += calls.failed;
        self.calls.pending += calls.pending;
        self.calls.unknown += calls.unknown;
        Delivery::ALL.iter().for_each(|&delivery| self.replies.count(delivery, replies.of(delivery)));
        self.executed.unauthorized_executed += executed.unauthorized_executed;
        self.executed.unsupported_executed += executed.unsupported_executed;
    }

    pub(crate) fn tasks_that_are(&self, status: Status) -> u64 {
        self.status.get(&status).copied().unwrap_or(0)
    }
}
