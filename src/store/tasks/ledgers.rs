//! Named ledgers, which are totals that several tasks share.

use std::collections::HashMap;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};
use taskgate_core::event::{Event, LedgerCharge};

#[derive(Default)]
pub(crate) struct Ledgers(HashMap<String, Vec<LedgerEntry>>);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LedgerEntry {
    pub(crate) at: Timestamp,
    #[serde(with = "rust_decimal::serde::str")]
    pub(crate) amount: Decimal,
}

impl Ledgers {
    pub(crate) fn entries(&self, name: &str) -> &[LedgerEntry] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether no ledger has changed since these charges were decided.
    pub(super) fn are_current(&self, charges: &[LedgerCharge]) -> bool {
        charges.iter().all(|charge| self.entries(&charge.ledger).len() == charge.step)
    }

    pub(super) fn add(&mut self, charges: &[LedgerCharge], at: Timestamp) {
        for LedgerCharge { ledger, step, amount } in charges {
            self.extend(ledger, *step, vec![LedgerEntry { at, amount: *amount }]);
        }
    }

    /// Adds entries that start at the place `first`, except those that are here already.
    pub(super) fn extend(&mut self, name: &str, first: usize, entries: Vec<LedgerEntry>) {
        let known = self.0.entry(name.to_owned()).or_default();
        known.extend(entries.into_iter().skip(known.len().saturating_sub(first)));
    }
}

pub(super) fn charges_of(event: &Event) -> &[LedgerCharge] {
    match event {
        Event::Call(record) => record.charge.as_ref().map_or(&[], |charge| &charge.ledgers),
        _ => &[],
    }
}
