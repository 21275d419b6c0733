//! Reads Redis for people to look at. Each function here reads a bounded number of tasks, however many there are.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use redis::cmd;

use super::commands::{FINISHED, key};
use super::{BATCH, SharedTask, find_all};
use crate::store::{PastEvent, StoreError, Task, TaskStore};

impl TaskStore {
    pub(crate) fn is_shared(&self) -> bool {
        self.replica.is_some()
    }

    /// Brings a part of [`Self::asking`] up to date: first the tasks about which Redis disagrees, then those that
    /// were read longest ago. Returns how many waiting tasks this process has still not seen.
    pub(crate) async fn refresh_some_asking(&self) -> Result<usize, StoreError> {
        let Some(replica) = &self.replica else { return Ok(0) };
        let listed: HashSet<_> = replica.redis.asking().await?.into_iter().collect();
        let now = Timestamp::now();
        let waits = |task: &Task| task.read(|root| root.approvals().pending(now).next().is_some());
        let last_read = |task: &Task| {
            let cursor = SharedTask::of(self, task).and_then(|it| it.cursor.try_lock().ok());
            cursor.map_or_else(Instant::now, |cursor| cursor.last_used)
        };
        let held = self.asking();
        let unlisted = held.iter().filter(|task| !listed.contains(&*task.id) && waits(task));
        let mut queue: Vec<_> = unlisted.map(|task| (Some(last_read(task)), &*task.id, true)).collect();
        queue.extend(listed.iter().map(|id| {
            let task = self.table.get(id);
            (task.as_deref().map(last_read), id.as_str(), !task.as_deref().is_some_and(waits))
        }));
        queue.sort_unstable();
        let mut chosen: Vec<_> = queue.extract_if(.., |(_, _, disagrees)| *disagrees).take(BATCH).collect();
        chosen.extend(queue.drain(..BATCH.min(queue.len())));
        let ids: Vec<_> = chosen.iter().map(|(_, id, _)| (*id).to_owned()).collect();
        find_all(self, replica, &ids).await?;
        Ok(queue.iter().filter(|(last_read, ..)| last_read.is_none()).count())
    }

    /// The open task that this process holds under that id, which may be out of date.
    pub(crate) fn held(&self, id: &str) -> Option<Arc<Task>> {
        self.table.get(id)
    }

    /// These open tasks as they are now. One that is busy is not waited for.
    pub(crate) async fn find_many(&self, ids: &[String]) -> Result<Vec<Arc<Task>>, StoreError> {
        match &self.replica {
            Some(replica) => find_all(self, replica, ids).await,
            None => Ok(ids.iter().filter_map(|id| self.table.get(id)).collect()),
        }
    }

    /// Brings up to date what [`Self::newest`] returns.
    pub(crate) async fn refresh_newest(&self, limit: usize) -> Result<(), StoreError> {
        let Some(replica) = &self.replica else { return Ok(()) };
        let (count, ids) = replica.redis.newest(limit).await?;
        replica.open_tasks.store(count, std::sync::atomic::Ordering::Relaxed);
        find_all(self, replica, &ids).await.map(drop)
    }

    /// The ids of the newest open tasks in Redis, and of as many that finished last.
    pub(in crate::store) async fn latest_shared(&self, limit: usize) -> Result<Vec<String>, StoreError> {
        let Some(replica) = &self.replica else { return Ok(Vec::new()) };
        let (_, mut ids) = replica.redis.newest(limit).await?;
        let range = (FINISHED, 0, limit.saturating_sub(1));
        let keys: Vec<String> = replica.redis.connection.query(cmd("ZREVRANGE").arg(range)).await?;
        ids.extend(keys.iter().filter_map(|it| it.strip_prefix(&key("task", ""))).map(str::to_owned));
        Ok(ids)
    }

    /// A family's first events in Redis, up to about `bytes` of them, and whether those are all.
    pub(in crate::store) async fn shared_events(
        &self,
        root: &str,
        bytes: usize,
    ) -> Result<(Vec<PastEvent>, bool), StoreError> {
        let (mut events, mut size) = (Vec::new(), 0);
        while let Some(replica) = &self.replica {
            let page = replica.redis.read(root, events.len() as u64).await?;
            for entry in page.entries {
                size += entry.size;
                let (task, step) = (entry.member(root).to_owned(), Some(events.len() as u64));
                events.push(PastEvent { at: entry.at, task, step, event: entry.event, has_evidence: false });
            }
            if events.len() as u64 >= page.length {
                break;
            } else if size >= bytes {
                return Ok((events, false));
            }
        }
        Ok((events, true))
    }
}
