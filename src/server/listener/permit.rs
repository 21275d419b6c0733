//! Counts a request against its task's limits and its listener's limits.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use arc_swap::ArcSwapOption;

use super::limits::{ListenerLimits, Overload};
use super::state::{ConnectionState, TaskUsage};

/// What the current request on a connection holds: one of its task's request slots, and memory for its body.
///
/// A connection serves one request at a time, so it has one permit and reuses it. Only the connection's
/// own task touches the fields. They are atomic because its socket and its handler both refer to them.
pub(in crate::server) struct RequestPermit {
    pub(super) connection: Arc<ConnectionState>,
    /// Kept between requests. The next one usually belongs to the same task, and then needs no lookup.
    task: ArcSwapOption<TaskUsage>,
    holds_task_slot: AtomicBool,
    body_memory: AtomicUsize,
    /// The whole response has been produced, so the request ends with the next flush.
    pub(super) response_complete: AtomicBool,
}

impl RequestPermit {
    pub(super) fn new(connection: Arc<ConnectionState>) -> Self {
        let (task, holds_task_slot, body_memory, response_complete) = Default::default();
        Self { connection, task, holds_task_slot, body_memory, response_complete }
    }

    pub(in crate::server) fn limits(&self) -> ListenerLimits {
        self.connection.listener.limits
    }

    /// Protects the connection from eviction until the response has been written.
    pub(in crate::server) fn mark_authenticated(&self) -> Result<(), Overload> {
        self.connection.set_active().then_some(()).ok_or(Overload::Connections)
    }

    /// Counts the request as one of at most `limit` that its task may have in progress.
    pub(in crate::server) fn take_task_slot(&self, task_id: &Arc<str>, limit: usize) -> Result<(), Overload> {
        self.mark_authenticated()?;
        self.release();
        if self.task.load().as_ref().is_none_or(|task| task.task_id != *task_id) {
            let unused = || Arc::new(TaskUsage { task_id: Arc::clone(task_id), ..TaskUsage::default() });
            let usage =
                self.connection.listener.tasks.entry(Arc::clone(task_id)).or_insert_with(unused).clone();
            self.task.store(Some(usage));
        }
        let taken = self.task.load().as_ref().is_some_and(|task| try_add(&task.requests, 1, limit));
        self.holds_task_slot.store(taken, Relaxed);
        taken.then_some(()).ok_or(Overload::TaskRequests)
    }

    /// Raises the memory reserved for the body to `bytes`. All requests share `total`, and a task may use half.
    pub(in crate::server) fn reserve_memory(&self, bytes: usize, total: usize) -> Result<(), Overload> {
        let (task, extra) = (self.task.load(), bytes.saturating_sub(self.body_memory.load(Relaxed)));
        if task.as_ref().is_some_and(|task| !try_add(&task.body_memory, extra, total / 2)) {
            return Err(Overload::TaskMemory);
        }
        if !try_add(&self.connection.listener.body_memory, extra, total) {
            task.iter().for_each(|task| subtract(&task.body_memory, extra));
            return Err(Overload::ListenerMemory);
        }
        self.body_memory.fetch_add(extra, Relaxed);
        Ok(())
    }

    /// Gives back the request slot and the memory. Extra calls are harmless.
    pub(super) fn release(&self) {
        let (slots, memory) =
            (usize::from(self.holds_task_slot.load(Relaxed)), self.body_memory.load(Relaxed));
        self.holds_task_slot.store(false, Relaxed);
        self.body_memory.store(0, Relaxed);
        subtract(&self.connection.listener.body_memory, memory);
        if (slots > 0 || memory > 0)
            && let Some(task) = &*self.task.load()
        {
            subtract(&task.requests, slots);
            subtract(&task.body_memory, memory);
        }
    }

    /// Ends the current request if its whole response has been produced.
    pub(super) fn finish_if_complete(&self) {
        if self.response_complete.load(Relaxed) {
            self.response_complete.store(false, Relaxed);
            self.release();
            self.connection.set_idle();
        }
    }
}

impl Drop for RequestPermit {
    fn drop(&mut self) {
        self.connection.close();
        self.release();
    }
}

/// Adds all of `amount`, or nothing if the sum would exceed `limit`.
fn try_add(counter: &AtomicUsize, amount: usize, limit: usize) -> bool {
    counter.try_update(Relaxed, Relaxed, |used| used.checked_add(amount).filter(|sum| *sum <= limit)).is_ok()
}

/// Skips the write when it would change nothing, because other threads share the counter.
fn subtract(counter: &AtomicUsize, amount: usize) {
    if amount > 0 {
        counter.fetch_sub(amount, Relaxed);
    }
}
