//! What a replay finds.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde::Serialize;
use taskgate_core::event::OpenRecord;
use taskgate_core::{CallCounts, Delivery, ExecutedCounts, Fate, Gate, ReplyCounts, TaskOutcome, TaskStatus};

use super::ReplayStep;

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
    pub(crate) opened: Arc<OpenRecord>,
    pub(crate) recorded: TaskOutcome,
    pub(crate) runs: Vec<TaskOutcome>,
    /// Empty unless [`super::Setup::keep_steps`] is set. A long task has gaps, but never where a
    /// run first parts from the first run.
    pub(crate) steps: Vec<ReplayStep>,
    /// How many calls and replies it has, kept or not.
    pub(crate) length: u64,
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
    pub(crate) status: BTreeMap<TaskStatus, u64>,
    pub(crate) calls: CallCounts,
    #[serde(skip_serializing_if = "ReplyCounts::is_empty")]
    pub(crate) replies: ReplyCounts,
    #[serde(flatten)]
    pub(crate) executed: ExecutedCounts,
    pub(crate) changed: u64,
    pub(crate) assumed: u64,
    /// Calls that are in none of the counts of `calls`.
    pub(crate) undecided: u64,
}

impl Default for Totals {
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

impl Totals {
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
