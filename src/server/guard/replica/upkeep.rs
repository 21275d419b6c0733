//! What a replica does by itself: signs of life, late results, dead replicas' calls, expiry and eviction.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;

use super::{Cursor, SharedTask};
use crate::server::guard::restore::interrupted;
use crate::server::guard::{Guard, Task};
use crate::store::StoreError;

const EVERY: Duration = Duration::from_millis(500);
/// A copy that no request has used for this long is dropped, unless an MCP client holds it.
const IDLE: Duration = Duration::from_secs(60);
/// How often a copy is brought up to date that is held but not used, so that its end is noticed.
const HELD_EVERY: Duration = Duration::from_secs(5);

impl Guard {
    /// The chores take separate turns, so that a long sweep never makes this replica look dead.
    pub(in crate::server::guard) fn start_upkeep(self: &Arc<Self>) {
        async fn every<F: Future>(guard: Weak<Guard>, chore: fn(Arc<Guard>) -> F) {
            while let Some(guard) = guard.upgrade() {
                chore(guard).await;
                tokio::time::sleep(EVERY).await;
            }
        }
        if self.replica.is_some() {
            tokio::spawn(every(Arc::downgrade(self), |it| async move { it.beat().await }));
            tokio::spawn(every(Arc::downgrade(self), |it| async move { it.tend_copies().await }));
            tokio::spawn(every(Arc::downgrade(self), |it| async move { it.expire_shared().await }));
        }
    }

    async fn beat(&self) -> Result<(), StoreError> {
        let Some(replica) = &self.replica else { return Ok(()) };
        replica.store.beat().await?;
        let head = self.journal.synced();
        let (numbers, steps): (Vec<_>, Vec<_>) =
            replica.unsynced.lock().extract_if(.., |(seq, _)| *seq <= head).unzip();
        let told = replica.store.synced(&steps).await;
        if told.is_err() {
            replica.unsynced.lock().extend(numbers.into_iter().zip(steps));
        }
        told
    }

    pub(in crate::server::guard) async fn tend_copies(&self) {
        if !self.replica.as_ref().is_some_and(|replica| replica.is_up()) {
            return;
        }
        let mut tasks = self.tasks.all();
        tasks.retain(|task| {
            task.cursor.as_ref().is_some_and(|it| it.try_lock().map_or(true, |it| it.needs_care()))
        });
        for tasks in tasks.chunks(256) {
            join_all(tasks.iter().filter_map(|task| Some(self.shared(task)?.tend()))).await;
        }
    }

    async fn expire_shared(&self) -> Result<(), StoreError> {
        // A task whose last call is still under way stays due.
        let mut staying = 0;
        while let Some(replica) = &self.replica {
            let due = replica.store.due(Timestamp::now(), staying).await?;
            if due.is_empty() {
                break;
            }
            let stays = due.iter().map(async |id| {
                let task = match self.find(id, None).await {
                    Ok(Some(task)) => task,
                    Ok(None) if self.tasks.is_retired(id) => return Ok(false),
                    Ok(None) => return replica.store.forget(id).await.map(|()| false),
                    Err(error) => return if replica.is_up() { Ok(true) } else { Err(error) },
                };
                self.end(&task, None, true).await?;
                Ok::<_, StoreError>(!task.inner.lock().state.is_finished())
            });
            staying += try_join_all(stays).await?.into_iter().filter(|stays| *stays).count();
        }
        Ok(())
    }
}

impl Cursor {
    fn needs_care(&self) -> bool {
        self.doubted.is_some()
            || !self.owed.is_empty()
            || !self.others.is_empty()
            || (self.used.elapsed() > HELD_EVERY && self.tended.elapsed() > HELD_EVERY)
    }
}

impl SharedTask<'_> {
    async fn tend(self) -> Result<(), StoreError> {
        let (owed, others) = {
            let cursor = &mut *self.cursor.lock().await;
            let is_unsettled =
                cursor.doubted.is_some() || !cursor.owed.is_empty() || !cursor.others.is_empty();
            let is_held = self.task.inner.lock().is_held();
            cursor.tended = Instant::now();
            if is_unsettled || is_held {
                self.catch_up(cursor).await?;
            }
            if cursor.used.elapsed() > IDLE && cursor.owed.is_empty() && !is_held {
                self.evict();
            }
            (std::mem::take(&mut cursor.owed), cursor.others.clone())
        };
        let active = self.guard.active();
        for settled in owed {
            self.conclude(&active.policy, settled).await;
        }
        let mut running = Vec::new();
        for (n, writer) in others {
            if running.contains(&writer) || self.replica.store.is_running(&writer).await? {
                running.push(writer);
            } else {
                self.conclude(&active.policy, interrupted(self.task, n)).await;
                self.cursor.lock().await.others.retain(|(other, _)| *other != n);
            }
        }
        Ok(())
    }

    fn evict(self) {
        let tasks = &self.guard.tasks;
        // One reference is the table's and one the caller's; any other is a request under way.
        let is_unused = |_: &Arc<str>, task: &Arc<Task>| Arc::strong_count(task) <= 2;
        if tasks.open.remove_if(&self.task.id, is_unused).is_some() {
            tasks.asking.remove(&self.task.id);
        }
    }
}
