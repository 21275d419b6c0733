//! Named ledgers: the totals and the remembered values that outlast a task.
//!
//! A ledger follows from the events that change it, so every store and every replay arrives at the same one.

mod reader;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

pub(crate) use self::reader::LedgerReader;
use crate::digest::Digest;
use crate::event::{Event, LedgerChange, LedgerCharge, Subject};

/// Past this many charges for each window, a ledger merges those that are close in time.
const MAX_EXACT_CHARGES: usize = 256;
/// A merged charge counts for too long by at most one part in this many of its window, and never for too short.
const SLOTS_PER_WINDOW: i64 = 128;
/// How many values are remembered for one subject. The oldest make room for new ones.
const MAX_REMEMBERED: usize = 1_000;

/// Where a decision reads the shared ledgers.
pub trait LedgerSource: Send + Sync {
    /// The sum of the charges in the last `window` milliseconds, or of all of them.
    fn total(&self, ledger: Digest, window: Option<i64>, now: Timestamp) -> Decimal;
    /// The keys of the values that are remembered now.
    fn remembered(&self, ledger: Digest, now: Timestamp) -> Vec<Digest>;
}

/// This is a stored format. Times are milliseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// The sum of all charges, once some limit has had no window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    forever: Option<Amount>,
    /// The charges that some window still holds, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    charges: Vec<(i64, Amount)>,
    /// The charges up to this time have been dropped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dropped_through: Option<i64>,
    /// Each key with the time at which it is forgotten.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    remembered: Vec<(Digest, i64)>,
    /// After this time, only `forever` has any effect.
    needed_until: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Amount(#[serde(with = "rust_decimal::serde::str")] Decimal);

impl Ledger {
    pub fn total(&self, window: Option<i64>, now: Timestamp) -> Decimal {
        if let (None, Some(total)) = (window, self.forever) {
            return total.0;
        }
        // If a reload has just taken a limit's window away, the charges that are still here count.
        let start = window.map_or(i64::MIN, |window| now.as_millisecond().saturating_sub(window));
        let recent = self.charges.iter().rev().take_while(|(at, _)| *at > start);
        recent.fold(Decimal::ZERO, |sum, (_, amount)| sum.saturating_add(amount.0))
    }

    pub fn remembered(&self, now: Timestamp) -> Vec<Digest> {
        self.remembered.iter().filter(|(_, until)| now.as_millisecond() < *until).map(|it| it.0).collect()
    }

    /// The millisecond from which the ledger is as good as empty, if there is one.
    pub fn expires_at(&self) -> Option<i64> {
        self.forever.is_none().then_some(self.needed_until)
    }

    pub fn apply(&mut self, change: LedgerChange) {
        match change {
            LedgerChange::Charge(charge) => self.charge(charge),
            LedgerChange::Refund(charge) => self.refund(charge),
            LedgerChange::Remember(values) => {
                let until = values.until.as_millisecond();
                self.remembered.extend(values.keys.iter().map(|key| (*key, until)));
                self.remembered.drain(..self.remembered.len().saturating_sub(MAX_REMEMBERED));
                self.needed_until = self.needed_until.max(until);
            }
            LedgerChange::Forget(values) => {
                // Another approval of the same value has an entry of its own, which stays.
                for entry in values.keys.iter().map(|key| (*key, values.until.as_millisecond())) {
                    let place = self.remembered.iter().position(|known| *known == entry);
                    place.map(|place| self.remembered.remove(place));
                }
            }
        }
    }

    fn charge(&mut self, &LedgerCharge { at, amount, ref windows, forever, .. }: &LedgerCharge) {
        // A total that a policy once needed is kept up, because a reload may bring that limit back.
        if forever || self.forever.is_some() {
            self.forever = Some(Amount(self.total(None, at).saturating_add(amount)));
        }
        let (now, Some(longest)) = (at.as_millisecond(), windows.last()) else { return };
        let start = now.saturating_sub(*longest);
        self.dropped_through = self.dropped_through.max(Some(start));
        self.charges.retain(|(at, _)| *at > start);
        self.charges.insert(self.charges.partition_point(|(at, _)| *at <= now), (now, Amount(amount)));
        if self.charges.len() > MAX_EXACT_CHARGES * windows.len() {
            self.merge(windows, now);
        }
        let latest = self.charges.last().map_or(now, |(at, _)| *at);
        self.needed_until = self.needed_until.max(latest.saturating_add(*longest));
    }

    /// Moves each charge to the end of its slot in the shortest window that holds it, and adds up each slot.
    fn merge(&mut self, windows: &[i64], now: i64) {
        for (at, _) in &mut self.charges {
            let window = windows.iter().find(|window| *at > now.saturating_sub(**window));
            let slot = (window.copied().unwrap_or_default() / SLOTS_PER_WINDOW).max(1);
            *at = at.saturating_add(at.saturating_neg().rem_euclid(slot));
        }
        self.charges.sort_by_key(|(at, _)| *at);
        self.charges.dedup_by(|(at, amount), (kept_at, kept)| {
            (at == kept_at).then(|| kept.0 = kept.0.saturating_add(amount.0)).is_some()
        });
    }

    /// A merged charge lies at its own time or later, so taking the earliest amounts from then on frees nothing early.
    fn refund(&mut self, &LedgerCharge { at, amount, ref windows, forever, .. }: &LedgerCharge) {
        let (charged_at, mut left) = (at.as_millisecond(), amount);
        let is_in_a_window = !windows.is_empty() && Some(charged_at) > self.dropped_through;
        if let Some(total) = self.forever.as_mut().filter(|_| forever || is_in_a_window) {
            total.0 = total.0.saturating_sub(amount).max(Decimal::ZERO);
        }
        if is_in_a_window {
            for (_, amount) in self.charges.iter_mut().filter(|(at, _)| *at >= charged_at) {
                let taken = left.min(amount.0);
                (amount.0, left) = (amount.0 - taken, left - taken);
            }
            self.charges.retain(|(_, amount)| !amount.0.is_zero());
        }
    }
}

/// Ledgers by name. A ledger is replaced and never changed while a reader holds it.
#[derive(Clone, Debug, Default)]
pub struct Ledgers {
    by_name: HashMap<Digest, Arc<Ledger>>,
    /// The expired ledgers are dropped once there are more than this many in all.
    next_sweep: usize,
}

impl Ledgers {
    pub fn get(&self, name: Digest) -> Option<&Arc<Ledger>> {
        self.by_name.get(&name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Digest, &Ledger)> {
        self.by_name.iter().map(|(name, ledger)| (*name, &**ledger))
    }

    /// Puts in a ledger as it was stored, or with `None`, takes one out.
    pub fn set(&mut self, name: Digest, ledger: Option<Arc<Ledger>>, now: Timestamp) {
        self.sweep_if_due(now);
        match ledger {
            Some(ledger) => drop(self.by_name.insert(name, ledger)),
            None => drop(self.by_name.remove(&name)),
        }
    }

    /// Makes the changes of an event that was recorded at this time.
    pub fn apply(&mut self, event: &Event, at: Timestamp) {
        event.ledger_changes().into_iter().for_each(|change| self.change(change, at));
    }

    pub(crate) fn change(&mut self, change: LedgerChange, now: Timestamp) {
        Arc::make_mut(self.by_name.entry(change.ledger()).or_default()).apply(change);
        self.sweep_if_due(now);
    }

    pub fn drop_expired(&mut self, now: Timestamp) {
        self.by_name.retain(|_, ledger| ledger.expires_at().is_none_or(|at| now.as_millisecond() < at));
        self.next_sweep = 2 * self.by_name.len();
    }

    fn sweep_if_due(&mut self, now: Timestamp) {
        if self.by_name.len() > self.next_sweep {
            self.drop_expired(now);
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.by_name.len()
    }
}

impl LedgerSource for Ledgers {
    fn total(&self, ledger: Digest, window: Option<i64>, now: Timestamp) -> Decimal {
        self.get(ledger).map_or(Decimal::ZERO, |ledger| ledger.total(window, now))
    }

    fn remembered(&self, ledger: Digest, now: Timestamp) -> Vec<Digest> {
        self.get(ledger).map_or(Vec::new(), |ledger| ledger.remembered(now))
    }
}

/// The name of the ledger that holds what approvers have had remembered for a subject.
pub(crate) fn remembered_for(subject: &Subject) -> Digest {
    Digest::of_json(&("remembered", subject.id())).0
}
