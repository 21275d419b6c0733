//! What one action has used of its budget in one task, in exact decimals.

use std::collections::HashMap;

use rust_decimal::Decimal;

use crate::event::{Charge, LedgerChange, Meter, MeterCharge};
use crate::ledger::Ledgers;

#[derive(Clone, Debug, Default)]
pub struct Spending {
    calls: u64,
    /// This is made when it is first needed, as many actions are limited only by their number of calls.
    totals: Option<Box<Totals>>,
}

#[derive(Clone, Debug, Default)]
struct Totals {
    meters: Vec<(Meter, MeterTotals)>,
    /// The totals of the limits with a window.
    ledgers: Ledgers,
}

#[derive(Clone, Debug, Default)]
struct MeterTotals {
    /// This is less than the action's calls if a reload added the meter after some of them.
    calls: u64,
    by_key: HashMap<String, Decimal>,
}

impl Spending {
    pub(super) fn charge(&mut self, charge: &Charge) {
        self.book(charge, u64::saturating_add, Decimal::saturating_add);
        for charge in &charge.own_ledgers {
            self.totals.get_or_insert_default().ledgers.change(LedgerChange::Charge(charge), charge.at);
        }
    }

    pub(super) fn refund(&mut self, charge: &Charge) {
        self.book(charge, u64::saturating_sub, Decimal::saturating_sub);
        for charge in &charge.own_ledgers {
            self.totals.get_or_insert_default().ledgers.change(LedgerChange::Refund(charge), charge.at);
        }
    }

    fn book(&mut self, charge: &Charge, count: fn(u64, u64) -> u64, sum: fn(Decimal, Decimal) -> Decimal) {
        self.calls = count(self.calls, charge.calls);
        for MeterCharge { meter, key, amount } in &charge.totals {
            let meters = &mut self.totals.get_or_insert_default().meters;
            if !meters.iter().any(|(known, _)| known == meter) {
                meters.push((meter.clone(), MeterTotals::default()));
            }
            for (_, totals) in meters.iter_mut().filter(|(known, _)| known == meter) {
                totals.calls = count(totals.calls, charge.calls);
                let total = totals.by_key.entry(key.clone()).or_default();
                *total = sum(*total, *amount);
            }
        }
    }

    fn meters(&self) -> impl Iterator<Item = &(Meter, MeterTotals)> {
        self.totals.iter().flat_map(|totals| &totals.meters)
    }

    pub fn ledgers(&self) -> Option<&Ledgers> {
        self.totals.as_ref().map(|totals| &totals.ledgers)
    }

    /// How many totals are kept, over all meters.
    pub(super) fn total_count(&self) -> usize {
        self.meters().map(|(_, totals)| totals.by_key.len()).sum::<usize>()
            + self.ledgers().map_or(0, Ledgers::len)
    }

    /// Returns `None` if some of the action's calls were made before the policy had this meter.
    pub fn total(&self, meter: &Meter, key: &str) -> Option<Decimal> {
        match self.meters().find(|(known, _)| known == meter) {
            _ if *meter == Meter::default() => Some(self.calls.into()),
            Some((_, totals)) => {
                (totals.calls == self.calls).then(|| totals.by_key.get(key).copied().unwrap_or_default())
            }
            None => (self.calls == 0).then_some(Decimal::ZERO),
        }
    }
}
