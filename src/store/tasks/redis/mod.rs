//! Tasks that live in Redis, so that several replicas can serve them.
//!
//! Redis holds each family's events, and a replica holds a copy of the state that follows from them. An
//! event goes to Redis first, at the step that the copy has reached. Then it goes to this replica's journal,
//! and only then is it acted on. So each journal holds the events that its own replica decided, and only the
//! journal has their evidence.

mod commands;
mod connection;
mod copy;
mod cursor;
mod entry;
mod ledgers;
mod lists;
mod overview;
mod repair;
mod results;
mod sessions;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context;
use futures_util::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use taskgate_core::event::Event;
use tokio::sync::Semaphore;

use self::commands::RedisCommands;
pub(super) use self::copy::SharedTask;
pub(super) use self::cursor::Cursor;
use self::entry::StoredEntry;
use self::ledgers::LedgerCopies;
pub(crate) use self::sessions::StoredSessions;
pub(super) use self::upkeep::{start_upkeep, tend_copies};
use super::task::{Task, is_task_id};
use super::{TaskStore, WriteError};
use crate::store::{DataFolder, Journal, StoreError};

/// How many tasks are read from Redis side by side.
const BATCH: usize = 256;

pub(super) struct Replica {
    redis: Arc<RedisCommands>,
    pub(super) ledgers: LedgerCopies,
    /// This replica's steps that Redis still lists as not on its disk, each with its number in the journal.
    unsynced: Mutex<Vec<(u64, (String, u64))>>,
    /// How many tasks Redis had open at the last look.
    open_tasks: AtomicUsize,
    /// The bytes that results may still take while they wait for Redis to answer.
    unsaved_memory: Arc<Semaphore>,
}

impl Replica {
    pub(super) async fn join(url: &str, folder: &DataFolder, journal: &Journal) -> anyhow::Result<Self> {
        let run = format!("{:016x}", getrandom::u64().map_err(anyhow::Error::msg)?);
        let name = folder.replica(&run).context("the replica's name cannot be kept in the data folder")?;
        let redis = Arc::new(RedisCommands::connect(url, &name, &run).await?);
        let unsaved_memory = Arc::new(Semaphore::new(results::MAX_UNSAVED_BYTES));
        let replica = Self {
            redis,
            ledgers: LedgerCopies::default(),
            unsynced: Mutex::default(),
            open_tasks: AtomicUsize::new(0),
            unsaved_memory,
        };
        replica.repair_journal(folder, journal).await?;
        Ok(replica)
    }

    pub(super) fn is_up(&self) -> bool {
        self.redis.connection.is_up()
    }

    pub(super) fn is_full(&self) -> bool {
        self.is_up() && self.redis.connection.health().is_full
    }

    pub(super) fn open_tasks(&self) -> usize {
        self.open_tasks.load(Ordering::Relaxed)
    }

    /// For work on many tasks: one that cannot be read is left out, unless Redis itself is down.
    fn skip_broken<T>(&self, result: Result<Option<T>, StoreError>) -> Result<Option<T>, StoreError> {
        result.or_else(|error| if self.is_up() { Ok(None) } else { Err(error) })
    }
}

/// Also returns the number of the task's first record.
pub(super) async fn open(
    store: &TaskStore,
    task: Task,
    limit: usize,
) -> Result<Option<(Arc<Task>, u64)>, WriteError> {
    if !store.replica.as_ref().is_some_and(Replica::is_up) {
        return Err(StoreError.into());
    }
    let task = store.table.insert(task.shared(Cursor::at(0, 0)));
    let seq = SharedTask::of(store, &task).ok_or(StoreError)?.open(limit).await?;
    Ok(seq.map(|seq| (task, seq)))
}

/// Starts a copy of a task that this process does not hold. The copy still has to catch up.
pub(super) async fn fetch(store: &TaskStore, id: &str) -> Result<Option<Arc<Task>>, StoreError> {
    let Some(replica) = store.replica.as_ref().filter(|_| is_task_id(id) && store.finished(id).is_none())
    else {
        return Ok(None);
    };
    let Some(StoredEntry { event: Event::Open(opened), at, size, .. }) = replica.redis.entry(id, 0).await?
    else {
        return Ok(None);
    };
    Ok(Some(store.table.insert(Task::new(id, opened, at).shared(Cursor::at(1, size)))))
}

/// At least the first `count` open tasks whose ids follow `after`, if there are that many.
pub(super) async fn open_after(
    store: &TaskStore,
    after: &str,
    count: usize,
) -> Result<Vec<Arc<Task>>, StoreError> {
    let (mut tasks, mut after) = (Vec::new(), after.to_owned());
    while let Some(replica) = store.replica.as_ref().filter(|_| tasks.len() < count) {
        let ids = replica.redis.open_after(&after, count).await?;
        let Some(last) = ids.last() else { break };
        after.clone_from(last);
        let found = find_all(store, replica, &ids).await?;
        tasks.extend(found.into_iter().filter(|task| task.read(|it| it.is_open(Timestamp::now()))));
    }
    Ok(tasks)
}

pub(super) async fn refresh_overview(store: &TaskStore, newest: usize) -> Result<(), StoreError> {
    let Some(replica) = &store.replica else { return Ok(()) };
    let (count, mut ids) = replica.redis.newest(newest).await?;
    replica.open_tasks.store(count, Ordering::Relaxed);
    ids.extend(replica.redis.asking().await?);
    ids.extend(store.asking().iter().map(|task| task.id.to_string()));
    ids.sort_unstable();
    ids.dedup();
    find_all(store, replica, &ids).await.map(drop)
}

async fn find_all(
    store: &TaskStore,
    replica: &Replica,
    ids: &[String],
) -> Result<Vec<Arc<Task>>, StoreError> {
    let mut found = Vec::new();
    for ids in ids.chunks(BATCH) {
        for task in join_all(ids.iter().map(|id| find_unless_busy(store, id))).await {
            found.extend(replica.skip_broken(task)?);
        }
    }
    Ok(found)
}

/// As [`TaskStore::find`], for work on many tasks, which one busy task must not hold up.
async fn find_unless_busy(store: &TaskStore, id: &str) -> Result<Option<Arc<Task>>, StoreError> {
    let Some(task) = store.get_or_fetch(id).await? else { return Ok(None) };
    if let Some(shared) = SharedTask::of(store, &task) {
        shared.refresh_unless_busy().await?;
    }
    Ok(Some(task))
}
