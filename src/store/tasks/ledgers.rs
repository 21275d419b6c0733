//! The ledgers as one decision sees them.
//!
//! Other tasks change the same ledgers at any time. So a decision keeps each ledger as it first read it, and its
//! event is appended only if none of those has changed since.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use rust_decimal::Decimal;
use taskgate_core::event::Event;
use taskgate_core::{Digest, Ledger, LedgerSource, Ledgers};

pub(super) type LedgerTable = Arc<Mutex<Ledgers>>;

pub(crate) struct LedgerView {
    table: LedgerTable,
    /// A `None` stands for a ledger that does not exist.
    read: Mutex<Vec<(Digest, Option<Arc<Ledger>>)>>,
}

/// A ledger that an event depends on or changes.
pub(super) struct LedgerWrite {
    pub(super) name: Digest,
    pub(super) before: Option<Arc<Ledger>>,
    /// This is `None` if it was only read.
    pub(super) after: Option<Arc<Ledger>>,
}

impl LedgerView {
    pub(super) fn of(table: &LedgerTable) -> Arc<Self> {
        Arc::new(Self { table: Arc::clone(table), read: Mutex::default() })
    }

    fn get(&self, name: Digest) -> Option<Arc<Ledger>> {
        let mut read = self.read.lock();
        if let Some((_, known)) = read.iter().find(|(known, _)| *known == name) {
            return known.clone();
        }
        let ledger = self.table.lock().get(name).cloned();
        read.push((name, ledger.clone()));
        ledger
    }

    pub(super) fn names(&self) -> Vec<Digest> {
        self.read.lock().iter().map(|(name, _)| *name).collect()
    }

    /// Whether the table still has each ledger as it was read.
    pub(super) fn is_current(&self) -> bool {
        are_current(&self.read.lock(), &self.table.lock())
    }

    /// Makes the event's changes in the table. Returns `false` instead if a ledger that was read has changed.
    pub(super) fn commit(&self, event: &Event, at: Timestamp) -> bool {
        let read = self.read.lock();
        if read.is_empty() && event.ledger_changes().is_empty() {
            return true;
        }
        let mut table = self.table.lock();
        are_current(&read, &table).then(|| table.apply(event, at)).is_some()
    }

    /// What a shared store has to check and to write for the event.
    pub(super) fn writes(&self, event: &Event) -> Vec<LedgerWrite> {
        let changes = event.ledger_changes();
        changes.iter().for_each(|change| drop(self.get(change.ledger())));
        let write = |(name, before): &(Digest, Option<Arc<Ledger>>)| {
            let mut after: Option<Ledger> = None;
            for change in changes.iter().filter(|change| change.ledger() == *name) {
                after.get_or_insert_with(|| before.as_deref().cloned().unwrap_or_default()).apply(*change);
            }
            LedgerWrite { name: *name, before: before.clone(), after: after.map(Arc::new) }
        };
        self.read.lock().iter().map(write).collect()
    }
}

fn are_current(read: &[(Digest, Option<Arc<Ledger>>)], table: &Ledgers) -> bool {
    read.iter().all(|(name, read)| read.as_ref().map(Arc::as_ptr) == table.get(*name).map(Arc::as_ptr))
}

impl LedgerSource for LedgerView {
    fn total(&self, ledger: Digest, window: Option<i64>, now: Timestamp) -> Decimal {
        self.get(ledger).map_or(Decimal::ZERO, |ledger| ledger.total(window, now))
    }

    fn remembered(&self, ledger: Digest, now: Timestamp) -> Vec<Digest> {
        self.get(ledger).map_or(Vec::new(), |ledger| ledger.remembered(now))
    }
}
