//! Decides which connections are admitted, which are evicted to make room, and which have timed out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::state::ConnectionPhase::{Closed, Idle, Unauthenticated};
use super::state::{ConnectionState, ListenerState};

/// How long a client may take to send a request's headers, or stay idle between two requests.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// A connection that was used more recently is not evicted, because its next request may be on the way.
const MIN_IDLE_TIME: Duration = Duration::from_secs(1);
const TICKS_BETWEEN_WARNINGS: u64 = 20;

#[derive(Default)]
pub(super) struct ConnectionTable {
    all: Vec<Arc<ConnectionState>>,
    /// The candidates for eviction, oldest first. Some may have changed phase since they were listed.
    unauthenticated: VecDeque<Arc<ConnectionState>>,
    /// The candidates that come after those, with the longest idle last.
    idle: Vec<Arc<ConnectionState>>,
    refused_since_warning: u64,
}

impl ConnectionTable {
    /// Adds a connection, unless `limit` connections are open and none of them can be evicted.
    pub(super) fn admit(
        &mut self,
        listener: &Arc<ListenerState>,
        limit: usize,
    ) -> Option<Arc<ConnectionState>> {
        while listener.open_connections.load(Relaxed) >= limit {
            if !self.evict_one() {
                self.refused_since_warning += 1;
                return None;
            }
        }
        let connection = Arc::new(ConnectionState::open(listener));
        self.all.push(Arc::clone(&connection));
        self.unauthenticated.push_back(Arc::clone(&connection));
        Some(connection)
    }

    /// Evicts the oldest unauthenticated connection, or else the one that has been idle the longest.
    pub(super) fn evict_one(&mut self) -> bool {
        std::iter::from_fn(|| self.unauthenticated.pop_front()).any(|it| it.evict_if(Unauthenticated))
            || std::iter::from_fn(|| self.idle.pop())
                .any(|it| it.idle_time() >= MIN_IDLE_TIME && it.evict_if(Idle))
    }

    /// Advances the clock, closes the connections that have timed out, and lists the idle ones again.
    pub(super) fn sweep(&mut self, listener: &ListenerState) {
        let tick = listener.ticks.fetch_add(1, Relaxed);
        self.idle.clear();
        for connection in &self.all {
            if connection.blocked_time() >= listener.limits.client_timeout {
                connection.close();
                connection.waker.wake();
            } else if connection.idle_time() >= IDLE_TIMEOUT {
                let _ = connection.evict_if(Unauthenticated) || connection.evict_if(Idle);
            } else if connection.idle_time() >= MIN_IDLE_TIME && connection.is(Idle) {
                self.idle.push(Arc::clone(connection));
            }
        }
        // The keys are cached because another thread may change an idle time during the sort.
        self.idle.sort_by_cached_key(|connection| connection.idle_time());
        self.all.retain(|connection| !connection.is(Closed));
        self.unauthenticated.retain(|connection| connection.is(Unauthenticated));
        if self.refused_since_warning > 0 && tick.is_multiple_of(TICKS_BETWEEN_WARNINGS) {
            let count = std::mem::take(&mut self.refused_since_warning);
            tracing::warn!(count, "connections were refused, as the most that are allowed were at work");
        }
    }

    pub(super) fn wake_all(&self) {
        self.all.iter().for_each(|connection| connection.waker.wake());
    }
}
