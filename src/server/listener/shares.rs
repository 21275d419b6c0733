//! How much of a listener each task, and all of them together, have in use.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use dashmap::DashMap;

#[derive(Default)]
pub(super) struct Shares {
    /// Only tasks with a connection are here, so an open task that is idle costs nothing.
    tasks: DashMap<Arc<str>, Arc<Share>, foldhash::fast::RandomState>,
    pub(super) memory: Gauge,
}

pub(super) struct Share {
    pub(super) task: Arc<str>,
    pub(super) requests: Gauge,
    pub(super) memory: Gauge,
}

#[derive(Default)]
pub(super) struct Gauge(AtomicUsize);

impl Shares {
    pub(super) fn of(&self, task: &Arc<str>) -> Arc<Share> {
        let new = || Share { task: Arc::clone(task), requests: Gauge::default(), memory: Gauge::default() };
        Arc::clone(&self.tasks.entry(Arc::clone(task)).or_insert_with(|| Arc::new(new())))
    }

    pub(super) fn forget_unused(&self) {
        self.tasks.retain(|_, share| Arc::strong_count(share) > 1);
    }
}

impl Gauge {
    /// Takes all of `amount`, or nothing if that would pass `limit`.
    pub(super) fn take(&self, amount: usize, limit: usize) -> bool {
        let more = |used: usize| used.checked_add(amount).filter(|sum| *sum <= limit);
        self.0.try_update(Relaxed, Relaxed, more).is_ok()
    }

    pub(super) fn give_back(&self, amount: usize) {
        if amount > 0 {
            self.0.fetch_sub(amount, Relaxed);
        }
    }
}
