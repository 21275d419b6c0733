//! A listener's connections: who is let in, who makes room, and whose time is up.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Shared;
use super::peer::{Peer, Phase};

/// How long a connection may take to send a request's head, or stay idle between two.
const HEAD_DEADLINE: Duration = Duration::from_secs(120);
/// A connection that was used more lately than this keeps its place: its next request may be on the way.
const IN_USE: Duration = Duration::from_secs(1);
/// How many sweeps pass between two warnings of refused connections.
const WARN_EVERY: u64 = 20;

pub(super) struct Roster {
    shared: Arc<Shared>,
    all: Vec<Arc<Peer>>,
    /// Those that may have to make room, the first to go first. Some have moved on since.
    strangers: VecDeque<Arc<Peer>>,
    resting: VecDeque<Arc<Peer>>,
    refused: u64,
}

impl Roster {
    pub(super) fn new(shared: &Arc<Shared>) -> Self {
        let (strangers, resting) = Default::default();
        Self { shared: Arc::clone(shared), all: Vec::new(), strangers, resting, refused: 0 }
    }

    /// A place for a new connection, unless `limit` others are at work.
    pub(super) fn admit(&mut self, limit: usize) -> Option<Arc<Peer>> {
        while self.shared.census.open.load(Relaxed) >= limit {
            if !self.make_room() {
                self.refused += 1;
                return None;
            }
        }
        let peer = Arc::new(Peer::new(Arc::clone(&self.shared)));
        self.all.push(Arc::clone(&peer));
        self.strangers.push_back(Arc::clone(&peer));
        Some(peer)
    }

    /// Dismisses the oldest connection that has shown no token, or else the one longest at rest.
    pub(super) fn make_room(&mut self) -> bool {
        std::iter::from_fn(|| self.strangers.pop_front()).any(|peer| peer.dismiss(Phase::Stranger))
            || std::iter::from_fn(|| self.resting.pop_front())
                .any(|peer| peer.quiet_for() >= IN_USE && peer.dismiss(Phase::Resting))
    }

    /// Moves the clock on, and ends the connections that are past a deadline.
    pub(super) fn sweep(&mut self) {
        let tick = self.shared.census.ticks.fetch_add(1, Relaxed);
        let mut resting = Vec::new();
        for peer in &self.all {
            let quiet = peer.quiet_for();
            if peer.stalled_for() >= self.shared.allowance.patience {
                peer.leave();
                peer.waker.wake();
            } else if quiet >= HEAD_DEADLINE {
                let _ = peer.dismiss(Phase::Stranger) || peer.dismiss(Phase::Resting);
            } else if quiet >= IN_USE && peer.is(Phase::Resting) {
                resting.push((quiet, Arc::clone(peer)));
            }
        }
        resting.sort_unstable_by_key(|(quiet, _)| *quiet);
        self.resting = resting.into_iter().rev().map(|(_, peer)| peer).collect();
        self.all.retain(|peer| !peer.is(Phase::Gone));
        self.strangers.retain(|peer| peer.is(Phase::Stranger));
        self.shared.shares.forget_unused();
        if self.refused > 0 && tick.is_multiple_of(WARN_EVERY) {
            let count = std::mem::take(&mut self.refused);
            tracing::warn!(count, "connections were refused, as the most that are allowed were at work");
        }
    }

    pub(super) fn wake_all(&self) {
        self.all.iter().for_each(|peer| peer.waker.wake());
    }
}
