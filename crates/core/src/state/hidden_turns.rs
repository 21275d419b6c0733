//! Keeps the turns of a task's conversations that the model's provider saw and the client did not.
//!
//! The core cannot read them. It only limits how much of them a task may store.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{ENTRY_MEMORY, TaskState};
use crate::event::{Event, HistoryRecord, TokenUsage};

const MAX_RECORD_BYTES: usize = 1 << 20;
/// Past either of these, a task forgets its oldest records.
const MAX_KEPT_RECORDS: usize = 256;
const MAX_KEPT_BYTES: usize = 2 << 20;

/// The encrypted records, newest first.
#[derive(Clone, Debug, Default)]
pub(super) struct HiddenTurnRecords {
    records: VecDeque<Arc<str>>,
    bytes: usize,
}

impl HiddenTurnRecords {
    pub(super) fn add(&mut self, record: &Arc<str>) {
        self.records.push_front(Arc::clone(record));
        self.bytes += record.len();
        while self.records.len() > MAX_KEPT_RECORDS || self.bytes > MAX_KEPT_BYTES {
            self.bytes -= self.records.pop_back().map_or(self.bytes, |oldest| oldest.len());
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.bytes + self.records.len() * ENTRY_MEMORY
    }
}

impl TaskState {
    /// The encrypted records of hidden turns, newest first.
    pub fn hidden_turns(&self) -> impl Iterator<Item = &Arc<str>> {
        self.extras().hidden_turns.records.iter()
    }

    /// Returns the event that stores these turns and their usage, with as much as the task's allowance has room for.
    pub fn keep_hidden_turns(&self, encrypted: Option<&Arc<str>>, usage: TokenUsage) -> Option<Event> {
        let allowance = self.allowance();
        let fits = |it: &&Arc<str>| it.len() <= MAX_RECORD_BYTES && it.len() as u64 <= allowance.bytes;
        let (hidden_turns, usage) = (encrypted.filter(fits).cloned(), Some(usage));
        (allowance.records > 0)
            .then(|| Event::History(HistoryRecord { results: Vec::new(), hidden_turns, usage }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Session;
    use crate::event::OpenRecord;

    /// Returns how many of the records were stored.
    fn offer(session: &mut Session, count: usize, size: usize) -> usize {
        let record: Arc<str> = "x".repeat(size).into();
        let is_stored = |_: &usize| {
            let event = session.keep_hidden_turns(Some(&record), TokenUsage::default());
            event.iter().for_each(|event| session.apply(event));
            matches!(event, Some(Event::History(HistoryRecord { hidden_turns: Some(_), .. })))
        };
        (0..count).filter(is_stored).count()
    }

    #[test]
    fn a_task_stores_and_remembers_only_so_much() {
        let new = || Session::new(OpenRecord::default(), jiff::Timestamp::UNIX_EPOCH);
        let mut session = new();
        assert_eq!(offer(&mut session, 1, MAX_RECORD_BYTES + 1), 0);
        assert_eq!(offer(&mut session, 20, MAX_RECORD_BYTES), 8);
        assert_eq!(session.hidden_turns().count(), 2);
        let mut session = new();
        assert_eq!(offer(&mut session, 11_000, 10), 10_000);
        assert_eq!(session.hidden_turns().count(), MAX_KEPT_RECORDS);
    }
}
