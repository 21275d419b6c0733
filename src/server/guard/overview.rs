//! What an operator sees of a running guard. Nothing here is kept up by the path of a call.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use taskgate_core::event::{CallRecord, Event, ResultRecord};
use taskgate_core::{ApprovalDecision, TaskOutcome};

use super::{Guard, Task};
use crate::store::JournalError;

/// How far back in the journal recent calls are looked for.
const RECENT_BYTES: u64 = 8 << 20;

/// A call, and what the journal says of it later.
pub(crate) struct RecentCall {
    pub(crate) at: Timestamp,
    pub(crate) task: String,
    pub(crate) called: CallRecord,
    pub(crate) settled: Option<ResultRecord>,
    pub(crate) ruling: Option<ApprovalDecision>,
}

impl Guard {
    /// How many tasks are open, and the newest `limit` of them.
    pub(crate) fn newest_tasks(&self, limit: usize) -> (usize, Vec<(Arc<Task>, TaskOutcome)>) {
        let (active, mut tasks) = (self.active(), self.tasks.all());
        tasks.sort_unstable_by_key(|task| std::cmp::Reverse(task.opened_at));
        let shared = self.replica.as_ref().map_or(0, |replica| replica.open.load(Ordering::Relaxed));
        let count = shared + tasks.iter().filter(|task| task.cursor.is_none()).count();
        let newest = tasks.into_iter().take(limit).map(|task| {
            let outcome = task.inner.lock().state.outcome(&task.id, &active.policy);
            (task, outcome)
        });
        (count, newest.collect())
    }

    /// The last `limit` calls, newest first. This blocks.
    pub(crate) fn recent_calls(&self, limit: usize) -> Result<Vec<RecentCall>, JournalError> {
        let (mut calls, mut endings, mut rulings) = (Vec::new(), HashMap::new(), HashMap::new());
        self.settings.data.newest_first(RECENT_BYTES, |record| {
            let task = record.task.unwrap_or_default();
            match record.event {
                Event::Result(settled) | Event::Report(settled) => {
                    endings.entry((task, settled.n)).or_insert(settled);
                }
                Event::Approval(ruling) => drop(rulings.insert((task, ruling.n), ruling)),
                Event::Call(called) => calls.push(RecentCall {
                    at: record.at,
                    settled: endings.remove(&(task.clone(), called.n)),
                    ruling: called
                        .approval
                        .as_ref()
                        .and_then(|it| rulings.get(&(task.clone(), it.n)).cloned()),
                    task,
                    called,
                }),
                _ => {}
            }
            if calls.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(calls)
    }
}
