//! A restart: the recorded verdicts are folded again, and nothing is decided or sent again.

use jiff::Timestamp;

use super::Guard;
use super::tasks::{Inner, Tasks};
use crate::engine::event::{Ending, Event, Settled};
use crate::policy::Policy;
use crate::store::Record;

impl Tasks {
    /// Folds in one record. If it finishes its task, returns the number of the task's `open` record.
    pub(super) fn restore(&self, record: Record, policy: &Policy) -> Option<u64> {
        let id = record.task?;
        if let Event::Open(opened) = record.event {
            self.insert(&id, record.seq, opened, record.at);
            return None;
        }
        // A task that was opened before the segments being read has long been finished.
        let task = self.get(&id)?;
        let Inner { state, repeats, .. } = &mut *task.inner.lock();
        state.apply(&record.event);
        if repeats.is_some() || matches!(&record.event, Event::Call(called) if called.idempotency.is_some()) {
            repeats.get_or_insert_default().restore(&record.event);
        }
        if matches!(&record.event, Event::Call(called) if called.is_pending()) {
            self.asking.insert(task.id.clone());
        }
        state.is_finished().then(|| {
            let mut outcome = state.outcome(&id, policy);
            if let Event::Close(closed) = &record.event {
                outcome.status = closed.status;
            }
            self.retire(&task, outcome);
            task.seq
        })
    }
}

impl Guard {
    /// A call that was allowed and has no result may have run, so it is `unknown` and stays charged.
    pub(super) fn settle_interrupted(&self) {
        let live = self.live();
        for task in self.tasks.all() {
            // With no token, it was the task of a process that is gone.
            if task.opened.token_hash.is_none() {
                self.end(&task, &live.policy, None, true);
            }
            let state = &mut task.inner.lock().state;
            for n in state.in_flight() {
                tracing::warn!(
                    task = &*task.id,
                    call = n,
                    "a call was under way when the guard stopped; its outcome is unknown"
                );
                let settled = Settled::new(n, Ending::Unknown, true)
                    .because("the guard stopped while the call was under way");
                self.record(&task, state, &live.policy, Timestamp::now(), &Event::Result(settled));
            }
        }
    }
}
