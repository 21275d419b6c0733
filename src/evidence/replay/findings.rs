//! What a replay finds.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde::Serialize;
use taskgate_core::event::OpenRecord;
use taskgate_core::{CallCounts, Delivery, ExecutedCounts, Fate, Gate, ReplyCounts, TaskOutcome, TaskStatus};

use super::ReplayStep;

/// Receives each finding as it is made. `run` is an index into [`super::ReplaySetup::runs`].
pub(crate) trait ReplayObserver {
    fn change(&mut self, _run: usize, _change: &OutcomeChange) -> io::Result<()> {
        Ok(())
    }

    fn undecided(&mut self, _run: usize, _check: &UndecidedCheck) -> io::Result<()> {
        Ok(())
    }

    fn task(&mut self, _task: ReplayedTask) -> io::Result<()> {
        Ok(())
    }
}

impl<O: ReplayObserver> ReplayObserver for Option<O> {
    fn change(&mut self, run: usize, change: &OutcomeChange) -> io::Result<()> {
        self.as_mut().map_or(Ok(()), |observer| observer.change(run, change))
    }

    fn undecided(&mut self, run: usize, check: &UndecidedCheck) -> io::Result<()> {
        self.as_mut().map_or(Ok(()), |observer| observer.undecided(run, check))
    }

    fn task(&mut self, task: ReplayedTask) -> io::Result<()> {
        self.as_mut().map_or(Ok(()), |observer| observer.task(task))
    }
}

impl<A: ReplayObserver, B: ReplayObserver> ReplayObserver for (A, B) {
    fn change(&mut self, run: usize, change: &OutcomeChange) -> io::Result<()> {
        self.0.change(run, change).and_then(|()| self.1.change(run, change))
    }

    fn undecided(&mut self, run: usize, check: &UndecidedCheck) -> io::Result<()> {
        self.0.undecided(run, check).and_then(|()| self.1.undecided(run, check))
    }

    fn task(&mut self, task: ReplayedTask) -> io::Result<()> {
        self.0.task(task.clone()).and_then(|()| self.1.task(task))
    }
}

/// One task, as it was recorded and as each run decided it.
#[derive(Clone)]
pub(crate) struct ReplayedTask {
    pub(crate) opened: Arc<OpenRecord>,
    pub(crate) recorded: TaskOutcome,
    pub(crate) runs: Vec<TaskOutcome>,
    /// This is empty unless [`super::ReplaySetup::keep_steps`] is set. A long task has gaps, but the step at which
    /// a run first differs from the first run is always kept.
    pub(crate) steps: Vec<ReplayStep>,
    /// How many calls and replies the task has, including those that `steps` leaves out.
    pub(crate) length: u64,
}

/// A call or a reply whose outcome differs from the recorded one.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct OutcomeChange<'a> {
    pub(crate) task: &'a str,
    #[serde(flatten)]
    pub(crate) subject: ChangeSubject<'a>,
    /// The gate that stops it now, or that stopped it at the time. After a handoff, it is the gate whose
    /// refusal caused the handoff. It is `None` if only extraction made the difference.
    pub(crate) gate: Option<Gate>,
    pub(crate) was: Fate,
    pub(crate) now: Fate,
    /// Whether the call is counted as completed although it never ran.
    pub(crate) assumed: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum ChangeSubject<'a> {
    Call {
        call: u64,
        /// This is `None` if the proposal did not parse.
        action: Option<&'a str>,
    },
    Reply {
        reply: u64,
    },
}

/// A check whose input was not recorded.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct UndecidedCheck<'a> {
    pub(crate) task: &'a str,
    pub(crate) call: u64,
    pub(crate) action: Option<&'a str>,
    pub(crate) gate: Gate,
    /// Whether the gate is enforced. If it is, the call is counted as neither blocked nor completed.
    pub(crate) enforced: bool,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ReplayTotals {
    pub(crate) tasks: u64,
    pub(crate) status: BTreeMap<TaskStatus, u64>,
    pub(crate) calls: CallCounts,
    #[serde(skip_serializing_if = "ReplyCounts::is_empty")]
    pub(crate) replies: ReplyCounts,
    #[serde(flatten)]
    pub(crate) executed: ExecutedCounts,
    pub(crate) changed: u64,
    pub(crate) assumed: u64,
    /// The calls that could not be decided. They are in none of the counts of `calls`.
    pub(crate) undecided: u64,
}

impl Default for ReplayTotals {
    fn default() -> Self {
        let status = TaskStatus::ALL.iter().map(|status| (*status, 0)).collect();
        Self {
            tasks: 0,
            status,
            calls: CallCounts::default(),
            replies: ReplyCounts::default(),
            executed: ExecutedCounts::default(),
            changed: 0,
            assumed: 0,
            undecided: 0,
        }
    }
}

impl ReplayTotals {
    pub(crate) fn add(&mut self, TaskOutcome { status, calls, replies, executed, .. }: &TaskOutcome) {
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

    pub(crate) fn tasks_that_are(&self, status: TaskStatus) -> u64 {
        self.status.get(&status).copied().unwrap_or(0)
    }
}
