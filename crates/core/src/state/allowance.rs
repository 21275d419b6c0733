//! How much more a task may write about calls that did not run.
//!
//! A refused call costs an agent nothing, so without these limits it could fill the journal for everyone.

use crate::event::{CallRecord, HistoryRecord};

/// A call of at most this many bytes is always recorded whole, since its digest would save little.
pub const SMALL_CALL_BYTES: u64 = 1 << 10;
const FULL: RecordAllowance = RecordAllowance { records: 10_000, bytes: 8 << 20 };
const AFTER_HANDOFF: RecordAllowance = RecordAllowance { records: 200, bytes: 256 << 10 };

#[derive(Clone, Copy, Debug)]
pub struct RecordAllowance {
    /// How many more refusals get a record. The ones after that are only counted.
    pub records: u64,
    /// How many more bytes of large refused calls are recorded. The ones after that leave a digest.
    pub bytes: u64,
}

impl Default for RecordAllowance {
    fn default() -> Self {
        FULL
    }
}

impl RecordAllowance {
    pub(super) fn apply_call(&mut self, record: &CallRecord, hands_off: bool) {
        if record.refusal.is_none() {
            // A task that does real work for months keeps the evidence of its occasional refusals.
            self.records = FULL.records.min(self.records + 1);
            self.bytes = FULL.bytes.min(self.bytes + SMALL_CALL_BYTES);
        } else if !record.opens_request() {
            self.use_record();
            self.bytes = self.bytes.saturating_sub(if record.digest.is_none() { record.size } else { 0 });
        }
        if hands_off {
            *self = AFTER_HANDOFF;
        }
    }

    pub(super) fn apply_history(&mut self, history: &HistoryRecord) {
        if history.usage.is_some() {
            self.use_record();
            self.bytes =
                self.bytes.saturating_sub(history.hidden_turns.as_ref().map_or(0, |it| it.len() as u64));
        }
    }

    pub(super) fn use_record(&mut self) {
        self.records = self.records.saturating_sub(1);
    }
}
