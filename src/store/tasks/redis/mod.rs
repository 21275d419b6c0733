//! Tasks that live in Redis, so that several replicas can serve them.
//!
//! Redis holds each family's events, and a replica holds a copy of the state that follows from them. An
//! event goes to Redis first, at the step that the copy has reached. Then it goes to this replica's journal,
//! and only then is it acted on. So each journal holds the events that its own replica decided.

mod commands;
mod connection;
mod copy;
mod entry;
mod upkeep;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context;
use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use taskgate_core::event::Event;

use self::commands::RedisCommands;
pub(crate) use self::commands::StoredSessions;
pub(super) use self::copy::{Cursor, SharedTask};
pub(super) use self::upkeep::{start_upkeep, tend_copies};
use super::TaskStore;
use super::task::{Task, is_task_id};
use crate::store::{DataFolder, Journal, StoreError};

/// A record has the time of its decision, so a journal's records are only nearly in the order of their times.
const MAX_DISORDER: SignedDuration = SignedDuration::from_mins(1);
/// How many tasks are read from Redis side by side.
const BATCH: usize = 256;

pub(super) struct Replica {
    redis: RedisCommands,
    /// This replica's steps that Redis still lists as not on its disk, each with its number in the journal.
    unsynced: Mutex<Vec<(u64, (String, u64))>>,
    /// How many tasks Redis had open at the last look.
    open_tasks: AtomicUsize,
}

impl Replica {
    pub(super) async fn join(url: &str, folder: &DataFolder, journal: &Journal) -> anyhow::Result<Self> {
        let run = format!("{:016x}", getrandom::u64().map_err(anyhow::Error::msg)?);
        let name = folder.replica(&run).context("the replica's name cannot be kept in the data folder")?;
        let redis = RedisCommands::connect(url, &name, &run).await?;
        let replica = Self { redis, unsynced: Mutex::default(), open_tasks: AtomicUsize::new(0) };
        replica.repair_journal(folder, journal).await?;
        Ok(replica)
    }

    pub(super) fn is_up(&self) -> bool {
        self.redis.connection.is_up()
    }

    pub(super) fn open_tasks(&self) -> usize {
        self.open_tasks.load(Ordering::Relaxed)
    }

    /// For work on many tasks: one that cannot be read is left out, unless Redis itself is down.
    fn skip_broken<T>(&self, result: Result<Option<T>, StoreError>) -> Result<Option<T>, StoreError> {
        result.or_else(|error| if self.is_up() { Ok(None) } else { Err(error) })
    }

    /// Adds the events that Redis took from this replica, and that a crash kept from its journal.
    async fn repair_journal(&self, folder: &DataFolder, journal: &Journal) -> anyhow::Result<()> {
        let (steps, mut missing) = (self.redis.unsynced().await?, BTreeMap::new());
        for (root, step) in &steps {
            let entry = self.skip_broken(self.redis.entry(root, *step).await)?;
            missing.extend(entry.map(|entry| ((entry.member(root).to_owned(), *step), entry)));
        }
        if let Some(oldest) = missing.values().map(|entry| entry.at).min() {
            folder.newest_first(u64::MAX, |record| {
                let is_past = record.step.is_some() && oldest.duration_since(record.at) > MAX_DISORDER;
                record.task.zip(record.step).and_then(|key| missing.remove(&key));
                if is_past || missing.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        if !missing.is_empty() {
            let records = missing.len();
            tracing::warn!(records, "the journal lacked records that the store has; they are added");
        }
        for ((task, step), entry) in missing {
            journal.append(entry.at, Some(&task), Some(step), &entry.event);
        }
        journal.flush()?;
        Ok(self.redis.mark_synced(&steps).await?)
    }
}

/// Also returns the number of the task's first record.
pub(super) async fn open(
    store: &TaskStore,
    task: Task,
    limit: usize,
) -> Result<Option<(Arc<Task>, u64)>, StoreError> {
    if !store.is_up() {
        return Err(StoreError);
    }
    let task = store.table.insert(Task { cursor: Some(Cursor::at(0)), ..task });
    let seq = SharedTask::of(store, &task).ok_or(StoreError)?.open(limit).await?;
    Ok(seq.map(|seq| (task, seq)))
}

/// Starts a copy of a task that this process does not hold. The copy still has to catch up.
pub(super) async fn fetch(store: &TaskStore, id: &str) -> Result<Option<Arc<Task>>, StoreError> {
    let Some(replica) = store.replica.as_ref().filter(|_| is_task_id(id) && store.finished(id).is_none())
    else {
        return Ok(None);
    };
    Ok(replica.redis.entry(id, 0).await?.and_then(|entry| match entry.event.into_owned() {
        Event::Open(opened) => {
            Some(store.table.insert(Task { cursor: Some(Cursor::at(1)), ..Task::new(id, opened, entry.at) }))
        }
        _ => None,
    }))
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
        for task in join_all(ids.iter().map(|id| store.find(id, |_| true))).await {
            found.extend(replica.skip_broken(task)?);
        }
    }
    Ok(found)
}
