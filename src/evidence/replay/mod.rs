//! Decides recorded proposals again, with the recorded time and facts, and contacts nothing.
//!
//! One pass over the traces serves any number of runs, each with its own gates off. Only unfinished
//! tasks are held in memory.

mod caveats;
mod findings;
mod inputs;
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

use taskgate_core::event::Event;
use taskgate_core::policy::Policy;
use taskgate_core::{Enforcement, Fate, FateKind};

pub(crate) use self::caveats::{Caveat, Caveats};
pub(crate) use self::findings::{Change, Observer, Replayed, Subject, Totals, Undecided};
pub(crate) use self::listing::{JsonListing, TextListing, totals_table};
pub(crate) use self::page::AblationPage;
pub(crate) use self::pair::ReplayStep;
use self::task::Replaying;
use crate::store::JournalRecord;

/// Tasks are reported in the order of their opening, unless this many finished ones wait for an
/// older one.
const MAX_WAITING: usize = 2_000;

pub(crate) struct Replayer<'p, O> {
    setup: Setup<'p>,
    observer: O,
    open: HashMap<String, (u64, Replaying<'p>)>,
    waiting: BTreeMap<u64, Replayed>,
    opened: u64,
    next_to_report: u64,
    summary: Summary,
}

/// What is held fixed over a replay.
#[derive(Clone, Copy)]
pub(crate) struct Setup<'p> {
    pub(crate) policy: &'p Policy,
    /// One run is made for each.
    pub(crate) runs: &'p [Enforcement],
    /// Whether each task keeps its calls, for [`Replayed::steps`].
    pub(crate) keep_steps: bool,
}

#[derive(Debug)]
pub(crate) struct Summary {
    /// What happened, with each task's status evaluated under the given policy.
    pub(crate) recorded: Totals,
    /// One for each run.
    pub(crate) runs: Vec<RunSummary>,
}

#[derive(Debug, Default)]
pub(crate) struct RunSummary {
    pub(crate) totals: Totals,
    pub(crate) caveats: Caveats,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReplayError {
    /// The record is sound, but makes no sense where it stands.
    #[error("{0}")]
    OutOfPlace(&'static str),
    /// The observer failed.
    #[error(transparent)]
    Output(#[from] std::io::Error),
}

impl<'p, O: Observer> Replayer<'p, O> {
    pub(crate) fn new(setup: Setup<'p>, observer: O) -> Self {
        let summary = Summary {
            recorded: Totals::default(),
            runs: setup.runs.iter().map(|_| RunSummary::default()).collect(),
        };
        Self {
            setup,
            observer,
            open: HashMap::new(),
            waiting: BTreeMap::new(),
            opened: 0,
            next_to_report: 0,
            summary,
        }
    }

    pub(crate) fn feed(&mut self, record: JournalRecord) -> Result<(), ReplayError> {
        let Some(id) = record.task else { return Ok(()) };
        if let Event::Open(opened) = record.event {
            let task = Replaying::new(self.setup, opened, record.at, &mut self.summary);
            self.opened += 1;
            return match self.open.insert(id, (self.opened - 1, task)) {
                Some(_) => Err(ReplayError::OutOfPlace("this task is opened a second time")),
                None => Ok(()),
            };
        }
        let Some((_, task)) = self.open.get_mut(&id) else {
            self.summary.runs.iter_mut().for_each(|run| run.caveats.note(Caveat::NoOpening));
            return Ok(());
        };
        task.take(&id, record.at, record.event, &mut self.summary, &mut self.observer)?;
        if task.is_finished()
            && let Some((order, task)) = self.open.remove(&id)
        {
            self.conclude(id, order, task)?;
        }
        Ok(())
    }

    /// Ends one trace: the tasks that it leaves open are reported as they stand.
    pub(crate) fn end_of_trace(&mut self) -> std::io::Result<()> {
        let mut open: Vec<_> = self.open.drain().collect();
        open.sort_unstable_by_key(|(_, (order, _))| *order);
        open.into_iter().try_for_each(|(id, (order, task))| self.conclude(id, order, task))
    }

    pub(crate) fn finish(mut self) -> std::io::Result<(Summary, O)> {
        self.end_of_trace()?;
        Ok((self.summary, self.observer))
    }

    fn conclude(&mut self, id: String, order: u64, task: Replaying<'p>) -> std::io::Result<()> {
        let replayed = task.conclude(&id, &mut self.summary, &mut self.observer)?;
        self.waiting.insert(order, replayed);
        loop {
            let crowded = self.waiting.len() > MAX_WAITING;
            let Some(first) =
                self.waiting.first_entry().filter(|it| crowded || *it.key() <= self.next_to_report)
            else {
                return Ok(());
            };
            self.next_to_report = self.next_to_report.max(first.key() + 1);
            self.observer.task(first.remove())?;
        }
    }
}
