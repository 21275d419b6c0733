//! Finding tasks and MCP sessions that another replica opened.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::try_join_all;
use taskgate_core::Digest;
use taskgate_core::event::Event;

use super::Cursor;
use crate::server::guard::{Guard, Task, token};
use crate::store::StoreError;

impl Guard {
    /// The task as it is now, unless it is unknown, or finished and let go of. With a token's digest,
    /// only if that is the task's.
    pub(in crate::server::guard) async fn find(
        &self,
        id: &str,
        token: Option<Digest>,
    ) -> Result<Option<Arc<Task>>, StoreError> {
        let found = match (self.tasks.get(id), &self.replica) {
            (None, Some(_)) => Box::pin(self.fetch(id)).await?,
            (known, _) => known,
        };
        // Digests are compared, so the time taken says nothing of the token.
        let Some(task) = found.filter(|task| token.is_none() || task.opened.token_hash == token) else {
            return Ok(None);
        };
        match self.refresh(&task).await {
            Err(StoreError)
                if self.replica.as_ref().is_some_and(|it| it.is_up()) && self.tasks.get(id).is_none() =>
            {
                Ok(None)
            }
            refreshed => refreshed.map(|()| Some(task)),
        }
    }

    async fn fetch(&self, id: &str) -> Result<Option<Arc<Task>>, StoreError> {
        let Some(replica) =
            self.replica.as_ref().filter(|_| token::is_task_id(id) && !self.tasks.is_retired(id))
        else {
            return Ok(None);
        };
        Ok(replica.store.entry(id, 0).await?.and_then(|entry| match entry.event.into_owned() {
            Event::Open(opened) => {
                Some(self.tasks.insert(Task::new(id, 0, opened, entry.at, Some(Cursor::at(1)))))
            }
            _ => None,
        }))
    }

    async fn find_all(&self, ids: &[String]) -> Result<Vec<Arc<Task>>, StoreError> {
        let mut found = Vec::new();
        for ids in ids.chunks(256) {
            found.extend(try_join_all(ids.iter().map(|id| self.find(id, None))).await?.into_iter().flatten());
        }
        Ok(found)
    }

    /// The store's first `count` tasks that follow `after` and take calls.
    pub(in crate::server::guard) async fn shared_after(
        &self,
        after: &str,
        count: usize,
    ) -> Result<Vec<Arc<Task>>, StoreError> {
        let (mut tasks, mut after) = (Vec::new(), after.to_owned());
        while let Some(replica) = self.replica.as_ref().filter(|_| tasks.len() < count) {
            let ids = replica.store.open_after(&after, count).await?;
            let Some(last) = ids.last() else { break };
            after.clone_from(last);
            let now = jiff::Timestamp::now();
            tasks.extend(
                self.find_all(&ids).await?.into_iter().filter(|it| it.inner.lock().state.takes_calls(now)),
            );
        }
        Ok(tasks)
    }

    /// Brings up to date what [`Self::approvals`] reads, and the `newest` tasks.
    pub(crate) async fn refresh_overview(&self, newest: usize) -> Result<(), StoreError> {
        let Some(replica) = &self.replica else { return Ok(()) };
        let (count, mut ids) = replica.store.newest(newest).await?;
        replica.open.store(count, Ordering::Relaxed);
        ids.extend(replica.store.asking().await?);
        ids.extend(self.tasks.asking.iter().map(|id| id.to_string()));
        ids.sort_unstable();
        ids.dedup();
        self.find_all(&ids).await.map(drop)
    }

    pub(crate) fn shares(&self, task: &Task) -> bool {
        self.shared(task).is_some()
    }

    /// Lets any replica take up an MCP session, of which the task keeps its newest `most`.
    pub(crate) async fn share_session(
        &self,
        task: &Task,
        id: &str,
        state: &str,
        most: usize,
    ) -> Result<(), StoreError> {
        let Some(shared) = self.shared(task) else { return Ok(()) };
        shared.replica.store.keep_session((&task.id, id), state, most, task.opened.expires_at).await
    }

    pub(crate) async fn shared_session(&self, task: &Task, id: &str) -> Result<Option<String>, StoreError> {
        let Some(shared) = self.shared(task) else { return Ok(None) };
        shared.replica.store.session(&task.id, id).await
    }

    pub(crate) async fn end_shared_session(&self, task: &Task, id: &str) -> Result<(), StoreError> {
        let Some(shared) = self.shared(task) else { return Ok(()) };
        shared.replica.store.end_session(&task.id, id).await
    }
}
