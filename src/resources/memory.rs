//! The memory that agents and tools can make the guard use, and each task's share of it.
//!
//! A task may hold as much as it leaves free. So one task can take half of the budget, and however many tasks
//! take all that they can, some is left for the next.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};

use tokio::sync::{Mutex, Notify};

use super::workers::WorkerUse;

pub(crate) const DEFAULT_MEMORY: usize = 256 << 20;
/// A task may hold this much whatever the others hold, until the budget is overdrawn by a quarter.
pub(super) const SMALL_SHARE: usize = 1 << 20;
/// A task may always hold this much. The limits on connections and on open tasks bound the sum.
const MINIMUM_SHARE: usize = 64 << 10;

pub(crate) struct MemoryBudget {
    /// What the operator has set.
    configured: AtomicUsize,
    /// What the largest body and the largest result of the policy need.
    required: AtomicUsize,
    /// What the largest request to a model needs.
    preferred: AtomicUsize,
    used: AtomicUsize,
    waiters: AtomicUsize,
    freed: Notify,
}

/// The limit that turned a request away. This is not a decision, so it costs the task none of its tries.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Overload {
    #[error("the guard is at its limit of connections; nothing was sent")]
    Connections,
    #[error("this task is at its limit of requests under way; nothing was sent")]
    TaskRequests,
    #[error("this task has used its share of the guard's memory; nothing was sent")]
    TaskMemory,
    #[error("the guard has no memory free for a body of this size; nothing was sent")]
    GuardMemory,
}

/// What one task is using in this process.
pub(crate) struct TaskShare {
    pub(crate) budget: Arc<MemoryBudget>,
    /// The memory of its leases and of its state.
    held: AtomicUsize,
    state: AtomicUsize,
    pub(super) requests: AtomicUsize,
    /// These are made when they are first needed, as many tasks handle nothing large.
    turns: OnceLock<Box<Turns>>,
}

#[derive(Default)]
pub(super) struct Turns {
    /// A task uses one worker thread at a time.
    pub(super) worker: Arc<Mutex<WorkerUse>>,
    /// Results of unknown length are read one at a time, or they could all wait for each other's memory.
    pub(super) reading: Mutex<()>,
}

impl MemoryBudget {
    pub(crate) fn new(total: usize) -> Arc<Self> {
        let (required, preferred, used, waiters, freed) = Default::default();
        Arc::new(Self { configured: total.into(), required, preferred, used, waiters, freed })
    }

    pub(crate) fn configure(&self, total: usize) {
        self.configured.store(total, Relaxed);
    }

    /// Makes the budget at least this large, whatever is configured.
    pub(crate) fn require(&self, total: usize) {
        self.required.store(total, Relaxed);
    }

    /// Makes the budget at least this large, unless the operator has set it below the default.
    pub(crate) fn prefer(&self, total: usize) {
        self.preferred.store(total, Relaxed);
    }

    pub(crate) fn total(&self) -> usize {
        let configured = self.configured.load(Relaxed);
        let preferred = if configured < DEFAULT_MEMORY { 0 } else { self.preferred.load(Relaxed) };
        configured.max(preferred).max(self.required.load(Relaxed))
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl TaskShare {
    pub(crate) fn new(budget: &Arc<MemoryBudget>) -> Arc<Self> {
        let (held, state, requests, turns) = Default::default();
        Arc::new(Self { budget: Arc::clone(budget), held, state, requests, turns })
    }

    pub(super) fn turns(&self) -> &Turns {
        self.turns.get_or_init(Box::default)
    }

    /// Whether a task's state of this size has to be counted.
    pub(crate) fn counts_state(bytes: usize) -> bool {
        bytes > MINIMUM_SHARE
    }

    /// Notes how much memory the task's state takes. The state exists already, so this cannot be refused.
    pub(crate) fn set_state(&self, bytes: usize) {
        let bytes = bytes.saturating_sub(MINIMUM_SHARE);
        self.replace(self.state.swap(bytes, Relaxed), bytes);
    }

    /// What the task holds now.
    pub(super) fn held(&self) -> usize {
        self.held.load(Relaxed)
    }

    /// Returns `false`, and takes nothing, if the share has no room.
    pub(super) fn try_take(&self, bytes: usize) -> bool {
        let total = self.budget.total();
        let held = self.held.fetch_add(bytes, Relaxed).saturating_add(bytes);
        let fits = |used: &usize| {
            held <= total.saturating_sub(*used)
                || held <= if *used <= total.saturating_add(total / 4) { SMALL_SHARE } else { MINIMUM_SHARE }
        };
        if self.budget.used.try_update(SeqCst, SeqCst, |used| used.checked_add(bytes).filter(fits)).is_ok() {
            return true;
        }
        self.held.fetch_sub(bytes, Relaxed);
        false
    }

    /// Waits until the share has room. The caller must give up at some time.
    pub(super) async fn take(&self, bytes: usize) {
        struct Waiting<'a>(&'a AtomicUsize);

        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }

        self.budget.waiters.fetch_add(1, SeqCst);
        let _waiting = Waiting(&self.budget.waiters);
        loop {
            let freed = self.budget.freed.notified();
            if self.try_take(bytes) {
                return;
            }
            freed.await;
        }
    }

    /// Changes one part of what the task holds from `old` bytes to `new`, whether or not there is room.
    pub(super) fn replace(&self, old: usize, new: usize) {
        if new > old {
            self.held.fetch_add(new - old, Relaxed);
            self.budget.used.fetch_add(new - old, SeqCst);
        } else if new < old {
            self.held.fetch_sub(old - new, Relaxed);
            self.budget.used.fetch_sub(old - new, SeqCst);
            if self.budget.waiters.load(SeqCst) > 0 {
                self.budget.freed.notify_waiters();
            }
        }
    }
}

impl Drop for TaskShare {
    fn drop(&mut self) {
        self.set_state(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn take_all(share: &TaskShare) -> usize {
        std::iter::repeat_with(|| share.try_take(MIB)).take_while(|taken| *taken).count()
    }

    #[test]
    fn each_task_leaves_as_much_free_as_it_takes() {
        let budget = MemoryBudget::new(64 * MIB);
        let shares = [(); 8].map(|()| TaskShare::new(&budget));
        assert_eq!(shares.each_ref().map(|share| take_all(share)), [32, 16, 8, 4, 2, 1, 1, 1]);
        assert!(!shares[0].try_take(1));
        assert!(!TaskShare::new(&budget).try_take(2 * MIB));
    }

    #[test]
    fn many_small_tasks_overdraw_the_budget_by_a_quarter_and_still_get_the_minimum() {
        let budget = MemoryBudget::new(64 * MIB);
        let shares: Vec<_> = (0..200).map(|_| TaskShare::new(&budget)).collect();
        assert_eq!(shares.iter().filter(|share| share.try_take(MIB)).count(), 80);
        assert!(TaskShare::new(&budget).try_take(MINIMUM_SHARE));
    }

    #[test]
    fn state_counts_until_its_task_is_gone() {
        let budget = MemoryBudget::new(64 * MIB);
        let share = TaskShare::new(&budget);
        share.set_state(32 * MIB + MINIMUM_SHARE);
        assert_eq!((budget.used(), share.try_take(1)), (32 * MIB, false));
        drop(share);
        assert_eq!(budget.used(), 0);
    }
}
