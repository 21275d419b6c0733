//! What a replica does in the background: it shows that it is alive, looks after its copies, closes
//! the tasks that have expired, and keeps Redis from filling up.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use jiff::Timestamp;

use super::{BATCH, Replica, SharedTask};
use crate::store::StoreError;
use crate::store::tasks::TaskStore;

const INTERVAL: Duration = Duration::from_millis(500);
/// How often every key's expiry is checked, and that of indexes and ledgers renewed.
const EXPIRY_INTERVAL: Duration = Duration::from_hours(1);

/// Each chore has a loop of its own, so that a long sweep never makes this replica look dead.
pub(in crate::store::tasks) fn start_upkeep(store: &Arc<TaskStore>) {
    async fn repeat<F: Future>(store: Weak<TaskStore>, chore: fn(Arc<TaskStore>) -> F) {
        while let Some(store) = store.upgrade() {
            chore(store).await;
            tokio::time::sleep(INTERVAL).await;
        }
    }
    if store.replica.is_some() {
        tokio::spawn(repeat(Arc::downgrade(store), |store| async move { heartbeat(&store).await }));
        tokio::spawn(repeat(Arc::downgrade(store), |store| async move { tend_copies(&store).await }));
        tokio::spawn(repeat(Arc::downgrade(store), |store| async move { expire(&store).await }));
        tokio::spawn(repeat(Arc::downgrade(store), |store| async move { make_room(&store).await }));
        tokio::spawn(keep_keys_expiring(Arc::downgrade(store)));
    }
}

/// Also tells Redis which of this replica's steps have reached its disk.
async fn heartbeat(store: &TaskStore) -> Result<(), StoreError> {
    let Some(replica) = &store.replica else { return Ok(()) };
    replica.redis.connection.heartbeat().await?;
    let on_disk = store.journal.synced();
    let (numbers, steps): (Vec<_>, Vec<_>) =
        replica.unsynced.lock().extract_if(.., |(seq, _)| *seq <= on_disk).unzip();
    let marked = replica.redis.mark_synced(&steps).await;
    marked.inspect_err(|_| replica.unsynced.lock().extend(numbers.into_iter().zip(steps)))
}

/// Drops finished tasks, the oldest first, for as long as Redis is short of memory.
async fn make_room(store: &TaskStore) -> Result<(), StoreError> {
    let Some(Replica { redis, .. }) = &store.replica else { return Ok(()) };
    redis.connection.keep_bulk_alive().await;
    while redis.connection.is_up() && redis.connection.health().is_crowded && redis.drop_finished().await? {
        redis.connection.heartbeat().await?;
    }
    Ok(())
}

/// Checks every key at the start, then at intervals, and whenever Redis changes its eviction policy.
async fn keep_keys_expiring(store: Weak<TaskStore>) {
    let mut last_check: Option<(Instant, bool)> = None;
    while let Some(store) = store.upgrade() {
        let Some(Replica { redis, .. }) = &store.replica else { return };
        let sets_expiry = redis.connection.health().sets_expiry;
        let is_due =
            last_check.is_none_or(|(at, did_set)| did_set != sets_expiry || at.elapsed() > EXPIRY_INTERVAL);
        // A store that refuses the check while it is up would refuse it again, so that counts as done.
        if is_due && (redis.set_expiry_of_all(sets_expiry).await.is_ok() || redis.connection.is_up()) {
            last_check = Some((Instant::now(), sets_expiry));
        }
        drop(store);
        tokio::time::sleep(INTERVAL).await;
    }
}

pub(in crate::store::tasks) async fn tend_copies(store: &TaskStore) {
    if !store.replica.as_ref().is_some_and(Replica::is_up) {
        return;
    }
    let mut tasks = store.table.all();
    tasks.retain(|task| SharedTask::of(store, task).is_some_and(SharedTask::needs_tending));
    for tasks in tasks.chunks(BATCH) {
        join_all(tasks.iter().filter_map(|task| Some(SharedTask::of(store, task)?.tend()))).await;
    }
}

async fn expire(store: &TaskStore) -> Result<(), StoreError> {
    // A task stays due while its last call is under way, or while it cannot be read.
    let mut still_due = 0;
    while let Some(replica) = &store.replica {
        let due = replica.redis.due(Timestamp::now(), still_due).await?;
        if due.is_empty() {
            break;
        }
        let closing = due.iter().map(async |id| replica.skip_broken(close(store, replica, id).await));
        still_due += try_join_all(closing).await?.iter().filter(|finished| finished.is_none()).count();
    }
    Ok(())
}

/// Returns `None` if the task has not finished even so.
async fn close(store: &TaskStore, replica: &Replica, id: &str) -> Result<Option<()>, StoreError> {
    match store.find(id, |_| true).await? {
        Some(task) => {
            store.close(&task, None, true).await.map(|_| task.read(|it| it.is_finished()).then_some(()))
        }
        None if store.finished(id).is_some() => Ok(Some(())),
        None => replica.redis.forget(id).await.map(Some),
    }
}
