//! The state that the accept loop and the connections' tasks share.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tokio::sync::Semaphore;

use super::limits::ListenerLimits;
use super::tls::TlsCertificate;

pub(super) const TICK: Duration = Duration::from_millis(500);
const NOT_BLOCKED: u64 = u64::MAX;

pub(super) struct ListenerState {
    pub(super) limits: ListenerLimits,
    pub(super) tls: Option<Arc<TlsCertificate>>,
    /// Limits how many refused connections are being sent a 503 at once.
    pub(super) refusal_slots: Arc<Semaphore>,
    /// A coarse clock that advances once every [`TICK`].
    pub(super) ticks: AtomicU64,
    pub(super) open_connections: AtomicUsize,
    pub(super) stopping: AtomicBool,
}

impl ListenerState {
    pub(super) fn new(limits: ListenerLimits, tls: Option<Arc<TlsCertificate>>, max_refusals: usize) -> Self {
        let refusal_slots = Arc::new(Semaphore::new(max_refusals));
        let (ticks, open_connections, stopping) = Default::default();
        Self { limits, tls, refusal_slots, ticks, open_connections, stopping }
    }
}

#[derive(Clone, Copy)]
pub(super) enum ConnectionPhase {
    /// The client has not sent a valid token yet.
    Unauthenticated,
    /// An authenticated request is in progress, so the connection cannot be evicted.
    Active,
    Idle,
    /// The connection no longer counts towards the limit, and cannot start a request.
    Closed,
}

/// What one connection is doing, and since when.
pub(super) struct ConnectionState {
    pub(super) listener: Arc<ListenerState>,
    /// Wakes the connection's task when it is closed or the listener stops.
    pub(super) waker: AtomicWaker,
    phase: AtomicU8,
    /// The tick at which the client connected or its last request ended.
    idle_since: AtomicU64,
    /// The tick since which a write has been waiting for the client to read.
    blocked_since: AtomicU64,
    /// Whether a read is waiting for the client, which is how a close gets noticed.
    is_reading: AtomicBool,
}

impl ConnectionState {
    pub(super) fn open(listener: &Arc<ListenerState>) -> Self {
        listener.open_connections.fetch_add(1, Relaxed);
        Self {
            listener: Arc::clone(listener),
            waker: AtomicWaker::new(),
            phase: (ConnectionPhase::Unauthenticated as u8).into(),
            idle_since: listener.ticks.load(Relaxed).into(),
            blocked_since: NOT_BLOCKED.into(),
            is_reading: false.into(),
        }
    }

    pub(super) fn is(&self, phase: ConnectionPhase) -> bool {
        self.phase.load(Acquire) == phase as u8
    }

    /// Returns `false` if the connection was evicted first, so an eviction never interrupts a call.
    pub(super) fn set_active(&self) -> bool {
        let next = |phase| (phase != ConnectionPhase::Closed as u8).then_some(ConnectionPhase::Active as u8);
        self.phase.try_update(AcqRel, Acquire, next).is_ok()
    }

    pub(super) fn set_idle(&self) {
        // Unauthenticated connections are always evicted first, so a reply only extends their timeout.
        if !self.is(ConnectionPhase::Idle) {
            self.idle_since.store(self.now(), Relaxed);
            self.change_phase(ConnectionPhase::Active, ConnectionPhase::Idle);
        }
    }

    /// Closes the connection if it is still in `phase`, and returns whether it was.
    pub(super) fn evict_if(&self, phase: ConnectionPhase) -> bool {
        let evicted = self.change_phase(phase, ConnectionPhase::Closed);
        if evicted {
            self.listener.open_connections.fetch_sub(1, Relaxed);
            self.waker.wake();
        }
        evicted
    }

    pub(super) fn close(&self) {
        if self.phase.swap(ConnectionPhase::Closed as u8, AcqRel) != ConnectionPhase::Closed as u8 {
            self.listener.open_connections.fetch_sub(1, Relaxed);
        }
    }

    pub(super) fn set_blocked(&self, blocked: bool) {
        let was_blocked = self.blocked_since.load(Relaxed) != NOT_BLOCKED;
        if blocked != was_blocked {
            self.blocked_since.store(if blocked { self.now() } else { NOT_BLOCKED }, Relaxed);
        }
    }

    pub(super) fn set_reading(&self, is_reading: bool) {
        self.is_reading.store(is_reading, Relaxed);
    }

    /// `hyper` stops reading once a client has sent anything after its request, and then would miss a close.
    pub(super) fn is_known_to_be_open(&self) -> bool {
        !self.is(ConnectionPhase::Closed) && self.is_reading.load(Relaxed)
    }

    pub(super) fn idle_time(&self) -> Duration {
        self.time_since(&self.idle_since)
    }

    pub(super) fn blocked_time(&self) -> Duration {
        self.time_since(&self.blocked_since)
    }

    /// Counts only whole ticks, so a timeout never comes early.
    fn time_since(&self, tick: &AtomicU64) -> Duration {
        let whole_ticks = self.now().saturating_sub(tick.load(Relaxed)).saturating_sub(1);
        TICK.saturating_mul(whole_ticks.try_into().unwrap_or(u32::MAX))
    }

    fn now(&self) -> u64 {
        self.listener.ticks.load(Relaxed)
    }

    fn change_phase(&self, from: ConnectionPhase, to: ConnectionPhase) -> bool {
        self.phase.compare_exchange(from as u8, to as u8, AcqRel, Acquire).is_ok()
    }
}
