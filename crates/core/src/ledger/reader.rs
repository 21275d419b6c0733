//! One decision's view of the shared ledgers. It notes what was read, so that the record can hold those inputs.

use std::cell::{OnceCell, RefCell};

use foldhash::HashSet;
use indexmap::IndexSet;
use jiff::Timestamp;
use rust_decimal::Decimal;

use super::{LedgerSource, remembered_for};
use crate::digest::Digest;
use crate::event::{CallRecord, LedgerReading, Subject};

pub struct LedgerReader<'a> {
    source: Option<&'a dyn LedgerSource>,
    subject: Option<&'a Subject>,
    /// The time of the call.
    pub now: Timestamp,
    remembered: OnceCell<HashSet<Digest>>,
    readings: RefCell<Vec<LedgerReading>>,
    used_keys: RefCell<IndexSet<Digest, foldhash::fast::RandomState>>,
}

impl<'a> LedgerReader<'a> {
    pub fn new(source: Option<&'a dyn LedgerSource>, subject: Option<&'a Subject>, now: Timestamp) -> Self {
        let (remembered, readings, used_keys) = Default::default();
        Self { source, subject, now, remembered, readings, used_keys }
    }

    /// Returns `None` if the caller gave no ledgers.
    pub fn total(&self, ledger: Digest, window: Option<i64>) -> Option<Decimal> {
        let mut readings = self.readings.borrow_mut();
        if let Some(known) = readings.iter().find(|it| (it.ledger, it.window) == (ledger, window)) {
            return Some(known.total);
        }
        let total = self.source?.total(ledger, window, self.now);
        readings.push(LedgerReading { ledger, window, total });
        Some(total)
    }

    pub fn remembers_any(&self) -> bool {
        !self.remembered().is_empty()
    }

    /// Whether an approver has vouched for the value with this key in all of the subject's tasks.
    pub fn remembers(&self, key: Digest) -> bool {
        self.remembered().contains(&key).then(|| self.used_keys.borrow_mut().insert(key)).is_some()
    }

    fn remembered(&self) -> &HashSet<Digest> {
        self.remembered.get_or_init(|| {
            let keys = self.source.zip(self.subject);
            keys.into_iter()
                .flat_map(|(source, it)| source.remembered(remembered_for(it), self.now))
                .collect()
        })
    }

    pub fn add_to(&self, record: &mut CallRecord) {
        (record.ledgers, record.remembered) = (self.readings.take(), Vec::from_iter(self.used_keys.take()));
    }
}
