//! The records that have a number and are not yet being written.

use std::collections::BTreeSet;

use taskgate_core::event::Event;
use tempfile::NamedTempFile;

use crate::store::record::UnlinkedRecord;
use crate::store::values::WrittenValues;

/// Every call takes this queue's lock, so nothing is serialized, hashed or written under it.
#[derive(Default)]
pub(super) struct Queue {
    pub(super) entries: Vec<Entry>,
    /// The number of the last entry that was added.
    pub(super) last_seq: u64,
    /// The records that a restart must reach: each unfinished task's `open`.
    pub(super) needed: BTreeSet<u64>,
    /// The first record that changed a ledger. A restart must reach that too, or a checkpoint that covers it.
    pub(super) ledgers_since: Option<u64>,
    /// The large values of the segment that the next record goes to.
    pub(super) values: WrittenValues,
}

pub(super) enum Entry {
    Record(UnlinkedRecord),
    /// The first record of a new segment, with the empty file that becomes that segment.
    Segment {
        open_since: u64,
        file: Option<NamedTempFile>,
    },
}

impl Queue {
    /// Notes whether a restart needs record `seq`, which belongs to a local task.
    pub(super) fn note(&mut self, seq: u64, event: &Event) {
        if event.opens_a_root() {
            self.needed.insert(seq);
        }
        if self.ledgers_since.is_none() && !event.ledger_changes().is_empty() {
            self.ledgers_since = Some(seq);
        }
    }

    /// Makes the records that are added from now on go to a new segment.
    pub(super) fn start_segment(&mut self, file: NamedTempFile) {
        self.last_seq += 1;
        let open_since =
            self.needed.first().copied().into_iter().chain(self.ledgers_since).min().unwrap_or(self.last_seq);
        self.entries.push(Entry::Segment { open_since, file: Some(file) });
        self.values = WrittenValues::default();
    }
}
