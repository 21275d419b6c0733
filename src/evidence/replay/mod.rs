//! Decides recorded proposals again, with the recorded time and facts, and contacts nothing.
//!
//! One pass over the traces serves any number of runs, each with its own gates off. Only unfinished
//! tasks are held in memory. A root task is replayed together with its children, and counts as one task.

mod caveats;
mod columns;
mod coverage;
mod findings;
mod inputs;
mod ledgers;
mod listing;
mod page;
mod pair;
mod replies;
mod run;
mod spool;
mod task;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use taskgate_core::event::Event;
use taskgate_core::policy::Policy;
use taskgate_core::{Enforcement, Family, Fate, FateKind};

pub(crate) use self::caveats::{Caveat, Caveats, ablation_notes};
pub(crate) use self::columns::{CALL_COLUMNS, Column, HARM_COLUMNS, TASK_COLUMNS, columns_for};
use self::coverage::Coverage;
pub(crate) use self::findings::{
    ChangeSubject, OutcomeChange, ReplayObserver, ReplayTotals, ReplayedTask, UndecidedCheck,
};
use self::ledgers::TraceLedgers;
pub(crate) use self::listing::{JsonListing, TextListing, totals_table};
pub(crate) use self::page::AblationPage;
pub(crate) use self::pair::ReplayStep;
use self::task::TaskReplay;
use crate::store::JournalRecord;

/// Tasks are reported in the order of their opening, unless this many finished ones wait for an
/// older one.
const MAX_WAITING: usize = 2_000;

pub(crate) struct Replayer<'p, O> {
    setup: ReplaySetup<'p>,
    observer: O,
    open: HashMap<String, (u64, TaskReplay<'p>)>,
    waiting: BTreeMap<u64, ReplayedTask>,
    opened: u64,
    next_to_report: u64,
    /// The time of the trace's latest record.
    now: Timestamp,
    summary: ReplaySummary,
}

/// The settings that stay the same throughout a replay.
#[derive(Clone, Copy)]
pub(crate) struct ReplaySetup<'p> {
    pub(crate) policy: &'p Policy,
    /// The replay makes one run for each of these.
    pub(crate) runs: &'p [Enforcement],
    /// Whether each task keeps its calls, for [`ReplayedTask::steps`].
    pub(crate) keep_steps: bool,
    /// Whether a call that was held back at the time, and passes now, is assumed to run. If not, it changes nothing.
    pub(crate) assumes_runs: bool,
}

impl<'p> ReplaySetup<'p> {
    pub(crate) fn new(policy: &'p Policy, runs: &'p [Enforcement]) -> Self {
        Self { policy, runs, keep_steps: false, assumes_runs: true }
    }
}

#[derive(Debug)]
pub(crate) struct ReplaySummary {
    /// The totals as they were recorded, with each task's status evaluated under the given policy.
    pub(crate) recorded: ReplayTotals,
    /// There is one summary for each run.
    pub(crate) runs: Vec<RunSummary>,
    pub(crate) coverage: Coverage,
    /// What the recorded events charged.
    ledgers: TraceLedgers,
}

#[derive(Debug, Default)]
pub(crate) struct RunSummary {
    pub(crate) totals: ReplayTotals,
    pub(crate) caveats: Caveats,
    ledgers: TraceLedgers,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReplayError {
    /// The record is valid, but cannot come at this point in the trace.
    #[error("{0}")]
    OutOfPlace(&'static str),
    /// The observer failed.
    #[error(transparent)]
    Output(#[from] std::io::Error),
}

impl<'p, O: ReplayObserver> Replayer<'p, O> {
    pub(crate) fn new(setup: ReplaySetup<'p>, observer: O) -> Self {
        let summary = ReplaySummary {
            recorded: ReplayTotals::default(),
            runs: setup.runs.iter().map(|_| RunSummary::default()).collect(),
            coverage: Coverage::default(),
            ledgers: TraceLedgers::default(),
        };
        Self {
            setup,
            observer,
            open: HashMap::new(),
            waiting: BTreeMap::new(),
            opened: 0,
            next_to_report: 0,
            now: Timestamp::MIN,
            summary,
        }
    }

    pub(crate) fn feed(&mut self, record: JournalRecord) -> Result<(), ReplayError> {
        let Some(id) = record.task else { return Ok(()) };
        self.now = record.at;
        if record.event.opens_a_root()
            && let Event::Open(opened) = record.event
        {
            let task = TaskReplay::new(self.setup, &id, opened, record.at, &mut self.summary);
            self.opened += 1;
            return match self.open.insert(id, (self.opened - 1, task)) {
                Some(_) => Err(ReplayError::OutOfPlace("this task is opened a second time")),
                None => Ok(()),
            };
        }
        let root = if self.open.contains_key(&id) { &id } else { Family::root_id(&id) };
        let Some((_, task)) = self.open.get_mut(root) else {
            self.summary.runs.iter_mut().for_each(|run| run.caveats.note(Caveat::NoOpening));
            return Ok(());
        };
        task.feed(&id, record.at, record.event, &mut self.summary, &mut self.observer)?;
        if task.is_finished()
            && let Some((root, (order, task))) = self.open.remove_entry(root)
        {
            self.conclude(root, order, task)?;
        }
        Ok(())
    }

    /// Ends one trace. The tasks that it leaves open are reported in their present state.
    pub(crate) fn end_of_trace(&mut self) -> std::io::Result<()> {
        let mut open: Vec<_> = self.open.drain().collect();
        open.sort_unstable_by_key(|(_, (order, _))| *order);
        open.into_iter().try_for_each(|(id, (order, task))| self.conclude(id, order, task))
    }

    pub(crate) fn finish(mut self) -> std::io::Result<(ReplaySummary, O)> {
        self.end_of_trace()?;
        Ok((self.summary, self.observer))
    }

    fn conclude(&mut self, id: String, order: u64, task: TaskReplay<'p>) -> std::io::Result<()> {
        let replayed = task.conclude(&id, self.now, &mut self.summary, &mut self.observer)?;
        self.waiting.insert(order, replayed);
        loop {
            let too_many_wait = self.waiting.len() > MAX_WAITING;
            let Some(first) =
                self.waiting.first_entry().filter(|it| too_many_wait || *it.key() <= self.next_to_report)
            else {
                return Ok(());
            };
            self.next_to_report = self.next_to_report.max(first.key() + 1);
            self.observer.task(first.remove())?;
        }
    }
}
