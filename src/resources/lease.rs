//! What one request holds of its task's share.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::{Overload, SMALL_SHARE, TaskShare};
use super::workers;

/// Work on data that takes more memory than this moves off the I/O threads.
const LARGE_WORK: usize = 256 << 10;

/// Everything is given back when this is dropped. Whatever works for the request keeps a reference to it, so
/// the limits hold until that work ends, even if the client has gone.
pub(crate) struct Lease {
    pub(super) share: Arc<TaskShare>,
    is_request: bool,
    memory: AtomicUsize,
    /// How many [`OnWorker`] values exist.
    worker_scopes: AtomicUsize,
}

/// While this exists, [`super::drive`] polls the request's future on a worker thread.
pub(crate) struct OnWorker<'a>(&'a Lease);

impl Lease {
    /// A lease for one of at most `limit` requests that the task may have under way.
    pub(crate) fn for_request(share: Arc<TaskShare>, limit: usize) -> Result<Arc<Self>, Overload> {
        let taken = share.requests.try_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1));
        taken.map(|_| Self::create(share, true)).or(Err(Overload::TaskRequests))
    }

    /// A lease that does not count as a request.
    pub(crate) fn new(share: Arc<TaskShare>) -> Arc<Self> {
        Self::create(share, false)
    }

    /// Another lease on the same task's share, for work that goes on beside this one's.
    pub(crate) fn sibling(&self) -> Arc<Self> {
        Self::new(Arc::clone(&self.share))
    }

    fn create(share: Arc<TaskShare>, is_request: bool) -> Arc<Self> {
        Arc::new(Self { share, is_request, memory: 0.into(), worker_scopes: 0.into() })
    }

    /// How many bytes are reserved.
    pub(crate) fn memory(&self) -> usize {
        self.memory.load(Relaxed)
    }

    /// The most that a task can reserve, which is when no other task holds anything.
    pub(crate) fn largest_share(&self) -> usize {
        self.share.budget.total() / 2
    }

    /// Reserves more memory, or fails at once.
    pub(crate) fn try_reserve(&self, bytes: usize) -> Result<(), Overload> {
        if bytes == 0 || self.share.try_take(bytes) {
            self.memory.fetch_add(bytes, Relaxed);
            return Ok(());
        }
        let holds_more = self.share.held().saturating_sub(self.memory()) > SMALL_SHARE;
        Err(if holds_more { Overload::TaskMemory } else { Overload::GuardMemory })
    }

    /// Raises the reservation to `bytes`, or fails at once.
    pub(crate) fn try_grow_to(&self, bytes: usize) -> Result<(), Overload> {
        self.try_reserve(bytes.saturating_sub(self.memory()))
    }

    /// Raises the reservation to `bytes` once there is room. The caller must give up at some time.
    pub(crate) async fn grow_to(&self, bytes: usize) {
        // A wait for all of the largest share would end only if no other task held a byte.
        let extra = bytes.min(self.largest_share() / 2).saturating_sub(self.memory());
        if self.try_reserve(extra).is_err() {
            Box::pin(self.share.take(extra)).await;
            self.memory.fetch_add(extra, Relaxed);
        }
        self.set_memory(bytes.max(self.memory()));
    }

    /// Sets the reservation to what the request holds now, whether or not there is room.
    pub(crate) fn set_memory(&self, bytes: usize) {
        self.share.replace(self.memory.swap(bytes, Relaxed), bytes);
    }

    /// Waits for the task's turn to read something whose length is unknown.
    pub(crate) async fn reading_turn(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.share.turns().reading.lock().await
    }

    /// Whether the request holds so much that any work on it belongs on a worker thread.
    pub(crate) fn is_large(&self) -> bool {
        self.memory() > LARGE_WORK
    }

    /// If the data that comes next takes this much memory, runs the code from here to the next wait on a
    /// worker thread.
    pub(crate) async fn offload(&self, memory: usize) {
        if memory > LARGE_WORK {
            drop(self.stay_on_worker().await);
        }
    }

    /// Moves to a worker thread, and comes back to one after every wait until the returned value is dropped.
    ///
    /// A worker can be slow to come, so do not take a lock that other tasks wait for during that time.
    pub(crate) async fn stay_on_worker(&self) -> OnWorker<'_> {
        self.worker_scopes.fetch_add(1, Relaxed);
        let scope = OnWorker(self);
        workers::switch().await;
        scope
    }

    pub(super) fn wants_worker(&self) -> bool {
        self.worker_scopes.load(Relaxed) > 0
    }
}

impl Drop for OnWorker<'_> {
    fn drop(&mut self) {
        self.0.worker_scopes.fetch_sub(1, Relaxed);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.set_memory(0);
        if self.is_request {
            self.share.requests.fetch_sub(1, Relaxed);
        }
    }
}
