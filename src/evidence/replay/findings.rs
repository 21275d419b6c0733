//! What a replay finds.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use serde::Serialize;
use taskgate_core::event::OpenRecord;
use taskgate_core::{
    CallCounts, Delivery, ExecutedCounts, Fate, FateKind, Gate, ReplyCounts, TaskOutcome, TaskStatus,
};

use super::ReplayStep;
use crate::store::ReplayedCall;

/// Receives each finding as it is made. `run` is an index into [`super::ReplaySetup::runs`].
pub(crate) trait ReplayObserver {
    /// Sees each call once it is decided, and before it counts for its task.
    fn call(&mut self, _call: &ReplayedCall) {}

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
    fn call(&mut self, call: &ReplayedCall) {
        self.iter_mut().for_each(|observer| observer.call(call));
    }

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
    fn call(&mut self, call: &ReplayedCall) {
        self.0.call(call);
        self.1.call(call);
    }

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
    /// This is empty unless [`super::ReplaySetup::keep_steps`] is set. A long task has gaps, but every step at which
    /// a run differs from the first run is kept.
    pub(crate) steps: Vec<ReplayStep>,
    /// How many calls and replies the task has, including those that `steps` leaves out.
    pub(crate) length: u64,
    /// What the user said after the opening, each with the number of steps before it. It is kept with `steps`.
    pub(crate) later_messages: Vec<(u64, String)>,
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
        /// The names of the arguments for which the call is now held back.
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        arguments: &'a [String],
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
    /// The calls that were put to a person. Unlike `calls.pending`, this counts each repeat, and it keeps a call
    /// that was later approved or denied.
    pub(crate) asked: u64,
    /// The calls that were allowed, and whose result is not in the trace.
    pub(crate) under_way: u64,
    /// The calls in a model's replies that passed their check, and that the guard did not send.
    pub(crate) checked: u64,
    /// The tasks of which nothing says whether their work got done.
    pub(crate) tasks_not_known: u64,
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
            asked: 0,
            under_way: 0,
            checked: 0,
            tasks_not_known: 0,
        }
    }
}

impl ReplayTotals {
    /// Counts the decisions that a task's outcome does not keep.
    pub(super) fn add_decision(&mut self, fate: Fate) {
        self.asked += u64::from(fate.outcome == FateKind::Pending);
        self.checked += u64::from(fate.outcome == FateKind::Checked);
    }

    pub(super) fn add(&mut self, outcome: &TaskOutcome, under_way: usize, has_undecided_call: bool) {
        let TaskOutcome { status, calls, replies, executed, .. } = outcome;
        self.tasks_not_known += u64::from(is_not_known(outcome, has_undecided_call));
        self.under_way += under_way as u64;
        self.tasks += 1;
        *self.status.entry(*status).or_default() += 1;
        self.calls.completed += calls.completed;
        self.calls.blocked += calls.blocked;
        self.calls.failed += calls.failed;
        self.calls.pending += calls.pending;
        self.calls.unknown += calls.unknown;
        self.calls.expired += calls.expired;
        Delivery::ALL.iter().for_each(|&delivery| self.replies.count(delivery, replies.of(delivery)));
        self.executed += *executed;
    }

    /// The calls that ran, and the replies that went out, although a gate refused them. With one gate off, no
    /// call is counted twice, because any other gate that refuses it stops it.
    pub(crate) fn harm(&self) -> u64 {
        self.executed.against_the_policy() + self.replies.delivered_broken
    }

    pub(crate) fn tasks_that_are(&self, status: TaskStatus) -> u64 {
        self.status.get(&status).copied().unwrap_or(0)
    }
}

/// Only a call that passes every gate can complete a task, so a task with a call that a gate could not decide
/// may have been done although it is `incomplete`.
pub(super) fn is_not_known(outcome: &TaskOutcome, has_undecided_call: bool) -> bool {
    match outcome.status {
        TaskStatus::Unevaluated => true,
        TaskStatus::Incomplete => has_undecided_call || outcome.executed.unchecked_executed > 0,
        TaskStatus::Completed | TaskStatus::Failed | TaskStatus::HandedOff => false,
    }
}
