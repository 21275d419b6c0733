//! What one connection is doing, and since when, in a form that the accepting task can read.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};
use std::time::Duration;

use futures_util::task::AtomicWaker;

use super::Shared;

pub(super) const TICK: Duration = Duration::from_millis(500);
const NEVER: u64 = u64::MAX;

/// A listener's coarse clock, and its count of connections.
#[derive(Default)]
pub(super) struct Census {
    pub(super) ticks: AtomicU64,
    pub(super) open: AtomicUsize,
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    /// It has not shown a token yet.
    Stranger,
    Working,
    /// Between two requests.
    Resting,
    /// It no longer counts, and can start no request.
    Gone,
}

pub(super) struct Peer {
    pub(super) shared: Arc<Shared>,
    pub(super) waker: AtomicWaker,
    phase: AtomicU8,
    /// The tick at which it connected, or last came to rest.
    since: AtomicU64,
    /// The tick since which a write has been waiting for the client.
    stalled: AtomicU64,
}

impl Peer {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        shared.census.open.fetch_add(1, Relaxed);
        Self {
            since: shared.census.ticks.load(Relaxed).into(),
            stalled: NEVER.into(),
            phase: (Phase::Stranger as u8).into(),
            waker: AtomicWaker::new(),
            shared,
        }
    }

    pub(super) fn is(&self, phase: Phase) -> bool {
        self.phase.load(Acquire) == phase as u8
    }

    /// `false` if it was dismissed first. So a dismissal never cuts off a call.
    pub(super) fn work(&self) -> bool {
        let next = |phase| (phase != Phase::Gone as u8).then_some(Phase::Working as u8);
        self.phase.try_update(AcqRel, Acquire, next).is_ok()
    }

    pub(super) fn rest(&self) {
        // A stranger makes room however lately it was answered, so only its deadline moves.
        if !self.is(Phase::Resting) {
            self.since.store(self.now(), Relaxed);
            self.shift(Phase::Working, Phase::Resting);
        }
    }

    /// Ends the connection, if it is still in this phase.
    pub(super) fn dismiss(&self, phase: Phase) -> bool {
        let dismissed = self.shift(phase, Phase::Gone);
        if dismissed {
            self.shared.census.open.fetch_sub(1, Relaxed);
            self.waker.wake();
        }
        dismissed
    }

    pub(super) fn leave(&self) {
        if self.phase.swap(Phase::Gone as u8, AcqRel) != Phase::Gone as u8 {
            self.shared.census.open.fetch_sub(1, Relaxed);
        }
    }

    pub(super) fn note_write(&self, waits: bool) {
        if waits == (self.stalled.load(Relaxed) == NEVER) {
            self.stalled.store(if waits { self.now() } else { NEVER }, Relaxed);
        }
    }

    /// At least how long ago it connected, or came to rest.
    pub(super) fn quiet_for(&self) -> Duration {
        self.age(&self.since)
    }

    /// At least how long its client has taken no more of a response.
    pub(super) fn stalled_for(&self) -> Duration {
        self.age(&self.stalled)
    }

    fn age(&self, stamp: &AtomicU64) -> Duration {
        let whole_ticks = self.now().saturating_sub(stamp.load(Relaxed)).saturating_sub(1);
        TICK.saturating_mul(whole_ticks.try_into().unwrap_or(u32::MAX))
    }

    fn now(&self) -> u64 {
        self.shared.census.ticks.load(Relaxed)
    }

    fn shift(&self, from: Phase, to: Phase) -> bool {
        self.phase.compare_exchange(from as u8, to as u8, AcqRel, Acquire).is_ok()
    }
}
