//! The records that have a number and are not yet being written.

use std::collections::BTreeSet;

use tempfile::NamedTempFile;

use crate::store::record::UnlinkedRecord;
use crate::store::values::WrittenValues;

/// Every call takes this queue's lock, so nothing is serialized, hashed or written under it.
#[derive(Default)]
pub(super) struct Queue {
    pub(super) entries: Vec<Entry>,
    /// The number of the last entry that was added.
    pub(super) last_seq: u64,
    /// The records that a restart must reach: each unfinished task's `open`, and the first charge of a ledger.
    pub(super) needed: BTreeSet<u64>,
    pub(super) has_ledger_charge: bool,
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
    pub(super) fn note(&mut self, seq: u64, opens_a_task: bool, charges_a_ledger: bool) {
        if opens_a_task || (charges_a_ledger && !self.has_ledger_charge) {
            self.needed.insert(seq);
        }
        self.has_ledger_charge |= charges_a_ledger;
    }

    /// Makes the records that are added from now on go to a new segment.
    pub(super) fn start_segment(&mut self, file: NamedTempFile) {
        self.last_seq += 1;
        let open_since = self.needed.first().copied().unwrap_or(self.last_seq);
        self.entries.push(Entry::Segment { open_since, file: Some(file) });
        self.values = WrittenValues::default();
    }
}
