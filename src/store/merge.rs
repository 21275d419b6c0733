//! Merges the journals of several replicas, so that each task's records come in the order of their steps.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use taskgate_core::Family;

use super::unfinished::UnfinishedTasks;
use super::{JournalError, JournalRecord, Verifier};

/// How far the replicas' clocks may differ. A record waits this long for the step before it.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(crate) struct JournalMerger {
    /// Each journal with its next record.
    journals: Vec<(Verifier, Option<JournalRecord>)>,
    /// The journal that was read last.
    current: usize,
    order: StepOrder,
}

#[derive(Default)]
struct StepOrder {
    /// The next step that is expected of each unfinished task.
    next: HashMap<String, u64>,
    unfinished: UnfinishedTasks<()>,
    /// Records that arrived before the step that precedes them, by task and step.
    early: HashMap<String, BTreeMap<u64, JournalRecord>>,
    ready: VecDeque<JournalRecord>,
    last_expiry: Timestamp,
    left_out: u64,
}

impl JournalMerger {
    /// `first` is the record that has just been read from `journal`.
    pub(crate) fn add(&mut self, journal: Verifier, first: JournalRecord) {
        self.journals.push((journal, Some(first)));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.journals.is_empty()
    }

    pub(crate) fn read(&mut self) -> Result<Option<JournalRecord>, JournalError> {
        while self.order.ready.is_empty() {
            let heads = self.journals.iter_mut().enumerate();
            let timed = heads.filter_map(|(index, entry)| Some((entry.1.as_ref()?.at, index, entry)));
            let Some((_, index, (journal, head))) = timed.min_by_key(|(at, ..)| *at) else { return Ok(None) };
            self.current = index;
            std::mem::replace(head, journal.read()?).into_iter().for_each(|record| self.order.push(record));
        }
        Ok(self.order.ready.pop_front())
    }

    /// The journal that was read last.
    pub(crate) fn journal(&self) -> Option<&Verifier> {
        self.journals.get(self.current).map(|(journal, _)| journal)
    }

    /// Returns the journals, whose ends the caller must still check, and the number of records left out. A
    /// record is left out if it is a duplicate, or if the step before it is in none of the journals.
    pub(crate) fn finish(self) -> (Vec<Verifier>, u64) {
        let waiting: usize = self.order.early.values().map(BTreeMap::len).sum();
        let journals = self.journals.into_iter().map(|(journal, _)| journal).collect();
        (journals, self.order.left_out + waiting as u64)
    }
}

impl StepOrder {
    fn push(&mut self, record: JournalRecord) {
        self.drop_expired(record.at);
        let (Some(task), Some(mut step)) =
            (record.task.as_deref().map(|id| Family::root_id(id).to_owned()), record.step)
        else {
            return self.ready.push_back(record);
        };
        let expected = self.next.get(&task).copied().unwrap_or(0);
        if step != expected {
            let is_duplicate =
                step < expected || self.early.entry(task).or_default().insert(step, record).is_some();
            self.left_out += u64::from(is_duplicate);
            return;
        }
        let (mut early, mut due) = (self.early.remove(&task).unwrap_or_default(), Some(record));
        while let Some(record) = due {
            self.unfinished.track(&record, |_| ());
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

    /// Drops the records that have waited too long, so that a missing journal cannot fill the memory.
    fn drop_expired(&mut self, now: Timestamp) {
        if now.duration_since(self.last_expiry) < MAX_CLOCK_SKEW {
            return;
        }
        self.last_expiry = now;
        self.early.retain(|_, records| {
            let before = records.len();
            records.retain(|_, record| now.duration_since(record.at) < MAX_CLOCK_SKEW);
            self.left_out += (before - records.len()) as u64;
            !records.is_empty()
        });
    }
}
