//! Reads several replicas' journals as one: each task's records, in the order of their steps.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::unfinished::Unfinished;
use super::{JournalError, JournalRecord, Verifier};

/// How far the replicas' clocks may differ. A record waits this long for the one before it.
const PATIENCE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(crate) struct JournalMerger {
    /// Each journal with its next record.
    journals: Vec<(Verifier, Option<JournalRecord>)>,
    /// The journal that was read last.
    current: usize,
    order: Order,
}

#[derive(Default)]
struct Order {
    /// The step that each unfinished task has come to.
    next: HashMap<String, u64>,
    unfinished: Unfinished<()>,
    early: HashMap<String, BTreeMap<u64, JournalRecord>>,
    ready: VecDeque<JournalRecord>,
    swept: Timestamp,
    left_out: u64,
}

impl JournalMerger {
    /// `first` has just been read from `journal`.
    pub(crate) fn add(&mut self, journal: Verifier, first: JournalRecord) {
        self.journals.push((journal, Some(first)));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.journals.is_empty()
    }

    pub(crate) fn read(&mut self) -> Result<Option<JournalRecord>, JournalError> {
        while self.order.ready.is_empty() {
            let heads = self.journals.iter_mut().enumerate();
            let Some((index, (journal, head))) = heads
                .filter(|(_, (_, head))| head.is_some())
                .min_by_key(|(_, (_, head))| head.as_ref().map(|record| record.at))
            else {
                return Ok(None);
            };
            self.current = index;
            std::mem::replace(head, journal.read()?).into_iter().for_each(|record| self.order.take(record));
        }
        Ok(self.order.ready.pop_front())
    }

    /// The journal that was read last.
    pub(crate) fn journal(&self) -> Option<&Verifier> {
        self.journals.get(self.current).map(|(journal, _)| journal)
    }

    /// The journals, whose ends are still to be checked, and how many records were left out: the
    /// step before them is in none of the journals, or their own is there twice.
    pub(crate) fn finish(self) -> (Vec<Verifier>, u64) {
        let waiting: usize = self.order.early.values().map(BTreeMap::len).sum();
        (
            self.journals.into_iter().map(|(journal, _)| journal).collect(),
            self.order.left_out + waiting as u64,
        )
    }
}

impl Order {
    fn take(&mut self, record: JournalRecord) {
        self.sweep(record.at);
        let (Some(task), Some(mut step)) = (record.task.clone(), record.step) else {
            return self.ready.push_back(record);
        };
        let expected = self.next.get(&task).copied().unwrap_or(0);
        if step != expected {
            let is_twice =
                step < expected || self.early.entry(task).or_default().insert(step, record).is_some();
            self.left_out += u64::from(is_twice);
            return;
        }
        let (mut early, mut due) = (self.early.remove(&task).unwrap_or_default(), Some(record));
        while let Some(record) = due {
            self.unfinished.follow(&record, |_| ());
            self.ready.push_back(record);
            step += 1;
            due = early.remove(&step);
        }
        if !early.is_empty() {
            self.early.insert(task.clone(), early);
        }
        if self.unfinished.has(&task) {
            self.next.insert(task, step);
        } else {
            self.next.remove(&task);
        }
    }

    /// Gives up on the records that have waited too long, so that a missing journal does not fill memory.
    fn sweep(&mut self, now: Timestamp) {
        if now.duration_since(self.swept) < PATIENCE {
            return;
        }
        self.swept = now;
        self.early.retain(|_, records| {
            let before = records.len();
            records.retain(|_, record| now.duration_since(record.at) < PATIENCE);
            self.left_out += (before - records.len()) as u64;
            !records.is_empty()
        });
    }
}
