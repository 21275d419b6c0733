//! A restart: the recorded verdicts are folded again, and nothing is decided or sent again.

use jiff::Timestamp;
use taskgate_core::event::{CallOutcome, Event, ResultRecord};
use taskgate_core::policy::Policy;

use super::{Guard, Task, Tasks};
use crate::store::JournalRecord;

impl Tasks {
    /// Folds in one record. If it finishes its task, returns the number of the task's `open` record.
    pub(super) fn restore(&self, record: JournalRecord, policy: &Policy) -> Option<u64> {
        // Of a shared task this journal has only a part, which would give spent budgets back.
        let id = record.task.filter(|_| record.step.is_none())?;
        if let Event::Open(opened) = record.event {
            self.insert(Task::new(&id, record.seq, opened, record.at, None));
            return None;
        }
        // A task that was opened before the segments being read has long been finished.
        let task = self.get(&id)?;
        let finished = self.fold(&task, &mut task.inner.lock(), policy, &record.event);
        finished.map(|_| task.seq)
    }
}

impl Guard {
    pub(super) fn settle_interrupted(&self) {
        let policy = &self.active().policy;
        for task in self.tasks.all() {
            // With no token, it was the task of a process that is gone.
            if task.opened.token_hash.is_none() {
                self.expire(&task, policy);
            }
            let inner = &mut *task.inner.lock();
            for n in inner.state.in_flight() {
                self.record(
                    (&task, inner),
                    policy,
                    Timestamp::now(),
                    None,
                    &Event::Result(interrupted(&task, n)),
                );
            }
        }
    }
}

/// A call that was allowed and has no result may have run, so it is `unknown` and stays charged.
pub(super) fn interrupted(task: &Task, n: u64) -> ResultRecord {
    tracing::warn!(
        task = &*task.id,
        call = n,
        "a call was under way when its guard stopped; its outcome is unknown"
    );
    ResultRecord::new(n, CallOutcome::Unknown, true).because("the guard stopped while the call was under way")
}
