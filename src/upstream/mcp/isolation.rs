//! Keeps one server for each task, for an upstream with `isolate: task` or with headers of each task's own.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::request::CallerTask;
use crate::upstream::error::SendError;

/// How many tasks can have a process of one upstream at a time.
pub(super) const MAX_TASK_SERVERS: usize = 64;
const NO_ROOM: SendError = SendError::NeverSent(
    "the tool's server already runs for 64 other tasks, which is the limit; try again when one has ended",
);

/// A server is forgotten when its task ends. It lives on only for the calls that are still under way.
pub(super) struct TaskServers<S>(Arc<Mutex<HashMap<Arc<str>, TaskServer<S>>>>);

struct TaskServer<S> {
    server: Arc<S>,
    task_ended: CancellationToken,
    /// Stops the wait for the task's end, if a reload drops the whole table first.
    _stop_waiting: DropGuard,
}

impl<S: Send + Sync + 'static> TaskServers<S> {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    pub(super) fn get(&self, task: &str) -> Option<Arc<S>> {
        self.0.lock().get(task).map(|entry| Arc::clone(&entry.server))
    }

    pub(super) fn get_or_insert(
        &self,
        task: &CallerTask,
        limit: usize,
        create: impl FnOnce() -> Result<S, SendError>,
    ) -> Result<Arc<S>, SendError> {
        if let Some(server) = self.get(&task.id) {
            return Ok(server);
        }
        let server = Arc::new(create()?);
        let mut servers = self.0.lock();
        if servers.len() >= limit {
            // A task that has just ended must not keep the next one out.
            servers.retain(|_, entry| !entry.task_ended.is_cancelled());
        }
        if servers.len() >= limit && !servers.contains_key(&task.id) {
            return Err(NO_ROOM);
        }
        let entry = servers.entry(Arc::clone(&task.id)).or_insert_with(|| {
            let (table, id, waiting) =
                (Arc::downgrade(&self.0), Arc::clone(&task.id), task.ended.child_token());
            let _stop_waiting = waiting.clone().drop_guard();
            tokio::spawn(async move {
                waiting.cancelled().await;
                table.upgrade().map(|table| table.lock().remove(&id));
            });
            TaskServer { server, task_ended: task.ended.clone(), _stop_waiting }
        });
        Ok(Arc::clone(&entry.server))
    }
}
