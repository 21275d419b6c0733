//! The shared ledgers in one run of a replay.
//!
//! A trace need not hold every task that charged a ledger. So a run starts from the total that the guard recorded with
//! the call, and adds the difference between what this run has charged and what the same traces charged at the time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use rust_decimal::Decimal;
use taskgate_core::event::{CallRecord, Event, LedgerReading};
use taskgate_core::{Digest, LedgerSource, Ledgers};

/// The ledgers that follow from the events which a replay has seen so far.
#[derive(Debug, Default)]
pub(super) struct TraceLedgers(Arc<Ledgers>);

impl TraceLedgers {
    pub(super) fn apply(&mut self, event: &Event, at: Timestamp) {
        if !event.ledger_changes().is_empty() {
            Arc::make_mut(&mut self.0).apply(event, at);
        }
    }
}

/// The ledgers for one call in one run.
pub(super) struct ReplayedLedgers {
    in_run: Arc<Ledgers>,
    as_recorded: Arc<Ledgers>,
    readings: Vec<LedgerReading>,
    remembered: Vec<Digest>,
    same_policy: bool,
    lacked_a_reading: AtomicBool,
}

impl ReplayedLedgers {
    pub(super) fn new(
        in_run: &TraceLedgers,
        as_recorded: &TraceLedgers,
        call: &CallRecord,
        same_policy: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            in_run: Arc::clone(&in_run.0),
            as_recorded: Arc::clone(&as_recorded.0),
            readings: call.ledgers.clone(),
            remembered: call.remembered.clone(),
            same_policy,
            lacked_a_reading: AtomicBool::new(false),
        })
    }

    /// Whether a total had to be made from the traces alone.
    pub(super) fn lacked_a_reading(&self) -> bool {
        self.lacked_a_reading.load(Ordering::Relaxed)
    }
}

impl LedgerSource for ReplayedLedgers {
    fn total(&self, ledger: Digest, window: Option<i64>, now: Timestamp) -> Decimal {
        let reading = self.readings.iter().find(|it| (it.ledger, it.window) == (ledger, window));
        self.lacked_a_reading.fetch_or(reading.is_none(), Ordering::Relaxed);
        let of_others =
            reading.map(|it| it.total.saturating_sub(self.as_recorded.total(ledger, window, now)));
        self.in_run
            .total(ledger, window, now)
            .saturating_add(of_others.unwrap_or_default())
            .max(Decimal::ZERO)
    }

    /// Under the same policy, the record says best what was remembered at the moment of the call.
    fn remembered(&self, ledger: Digest, now: Timestamp) -> Vec<Digest> {
        let mut keys = if self.same_policy { Vec::new() } else { self.in_run.remembered(ledger, now) };
        keys.extend(&self.remembered);
        keys
    }
}
