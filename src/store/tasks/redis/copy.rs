//! Keeps this replica's copy of one task in step with Redis.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use taskgate_core::event::{Event, OpenRecord, ResultRecord};
use taskgate_core::{Family, Session};

use super::Replica;
use super::commands::{AppendReply, IndexChange, StoredSessions};
use super::entry::StoredEntry;
use crate::store::StoreError;
use crate::store::tasks::ledgers::charges_of;
use crate::store::tasks::task::{Task, TaskMemory};
use crate::store::tasks::{Appended, NewEntry, TaskStore, interrupted};

/// How long a writer waits for another replica whose turn it is.
const TURN_PAUSE: Duration = Duration::from_millis(1);
/// How long a writer competes for a step before it gives up.
const APPEND_TIMEOUT: Duration = Duration::from_secs(10);
/// A copy that no request has used for this long is evicted, unless it is pinned.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How often an idle copy is looked after, so that a pinned one notices the end of its task.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// How far a copy has come. Its lock is held across commands to Redis, and never across a call to a tool.
pub(in crate::store::tasks) struct Cursor {
    next_step: u64,
    /// A step that was sent to Redis and got no answer, so it may or may not have been stored.
    unconfirmed_step: Option<u64>,
    /// Results that Redis has yet to take, each with the id of its task.
    unsaved_results: Vec<(String, ResultRecord)>,
    remote_calls: Vec<RemoteCall>,
    last_used: Instant,
    last_tended: Instant,
}

/// A call that another process has under way.
#[derive(Clone, PartialEq)]
struct RemoteCall {
    task: String,
    n: u64,
    writer: String,
}

impl Cursor {
    pub(super) fn at(next_step: u64) -> Box<tokio::sync::Mutex<Self>> {
        let (unconfirmed_step, unsaved_results, remote_calls) = Default::default();
        let (last_used, last_tended) = (Instant::now(), Instant::now());
        Box::new(
            Self { next_step, unconfirmed_step, unsaved_results, remote_calls, last_used, last_tended }
                .into(),
        )
    }

    fn has_loose_ends(&self) -> bool {
        self.unconfirmed_step.is_some() || !self.unsaved_results.is_empty() || !self.remote_calls.is_empty()
    }
}

/// A task that lives in Redis, with everything that changing it takes.
#[derive(Clone, Copy)]
pub(in crate::store::tasks) struct SharedTask<'a> {
    store: &'a TaskStore,
    replica: &'a Replica,
    task: &'a Task,
    cursor: &'a tokio::sync::Mutex<Cursor>,
}

impl<'a> SharedTask<'a> {
    /// Returns `None` for a local task.
    pub(in crate::store::tasks) fn of(store: &'a TaskStore, task: &'a Task) -> Option<Self> {
        Some(Self { store, replica: store.replica.as_ref()?, task, cursor: task.cursor.as_deref()? })
    }

    pub(in crate::store::tasks) fn mcp_sessions(self) -> StoredSessions<'a> {
        self.replica.redis.sessions(&self.task.id, self.task.opened.expires_at)
    }

    pub(in crate::store::tasks) async fn refresh(self) -> Result<(), StoreError> {
        let cursor = &mut *self.cursor.lock().await;
        cursor.last_used = Instant::now();
        self.catch_up(cursor).await
    }

    /// Stores the task's first event. Returns `None` if `limit` tasks are open already.
    pub(super) async fn open(self, limit: usize) -> Result<Option<u64>, StoreError> {
        let event = &Event::Open(OpenRecord::clone(&self.task.opened));
        let cursor = &mut *self.cursor.lock().await;
        let entry = NewEntry { member: &self.task.id, at: self.task.opened_at, step: Some(0), event };
        let change = IndexChange::Opens { expires_at: self.task.opened.expires_at, limit };
        if self.send(cursor, entry, change).await? != AppendReply::Stored {
            self.discard();
            return Ok(None);
        }
        Ok(Some(self.record(cursor, &mut self.task.memory.lock(), entry)))
    }

    /// See [`TaskStore::append`].
    pub(in crate::store::tasks) async fn append<T, E: From<StoreError>>(
        self,
        member: &str,
        decide: impl Fn(&mut TaskMemory, Timestamp) -> Result<Appended<T>, E>,
    ) -> Result<Appended<T>, E> {
        let cursor = &mut *self.cursor.lock().await;
        let started = Instant::now();
        while started.elapsed() < APPEND_TIMEOUT {
            let at = Timestamp::now();
            let mut appended = decide(&mut self.task.memory.lock(), at)?;
            let Some(event) = &appended.event else { return Ok(appended) };
            let entry = NewEntry { member, at, step: Some(cursor.next_step), event };
            let change = index_change(&self.task.memory.lock().family, entry);
            match self.send(cursor, entry, change).await? {
                AppendReply::Stored => {
                    appended.seq = self.record(cursor, &mut self.task.memory.lock(), entry);
                    return Ok(appended);
                }
                AppendReply::Wait => tokio::time::sleep(TURN_PAUSE).await,
                AppendReply::Behind | AppendReply::TooMany => {}
            }
            self.catch_up(cursor).await?;
            for charge in charges_of(event) {
                let missed = self.replica.redis.ledger(&charge.ledger, charge.step).await?;
                self.store.ledgers.lock().extend(&charge.ledger, charge.step, missed);
            }
        }
        Err(StoreError.into())
    }

    /// Records a call's result now, or else once Redis answers. If this replica was taken for dead in the
    /// meantime, the call is already `unknown` and stays so.
    pub(in crate::store::tasks) async fn record_result(self, member: &str, result: ResultRecord) -> u64 {
        let decide = |memory: &mut TaskMemory, _| {
            let is_running =
                memory.family.member(member).is_some_and(|it| it.in_flight().any(|n| n == result.n));
            Ok(Appended { event: is_running.then(|| Event::Result(result.clone())), output: (), seq: 0 })
        };
        match self.append(member, decide).await {
            Ok(appended) => return appended.seq,
            Err(StoreError) => self.cursor.lock().await.unsaved_results.push((member.to_owned(), result)),
        }
        0
    }

    pub(super) fn needs_tending(self) -> bool {
        let is_idle = |it: &Cursor| it.last_used.max(it.last_tended).elapsed() > IDLE_CHECK_INTERVAL;
        self.cursor.try_lock().map_or(true, |cursor| cursor.has_loose_ends() || is_idle(&cursor))
    }

    /// Saves late results, ends the calls of dead replicas, and evicts the copy if it is idle.
    pub(super) async fn tend(self) -> Result<(), StoreError> {
        let (unsaved_results, remote_calls) = {
            let cursor = &mut *self.cursor.lock().await;
            let is_pinned = self.task.memory.lock().is_pinned;
            cursor.last_tended = Instant::now();
            if cursor.has_loose_ends() || is_pinned {
                self.catch_up(cursor).await?;
            }
            if cursor.last_used.elapsed() > IDLE_TIMEOUT && cursor.unsaved_results.is_empty() && !is_pinned {
                self.store.table.evict(self.task);
            }
            (std::mem::take(&mut cursor.unsaved_results), cursor.remote_calls.clone())
        };
        for (member, result) in unsaved_results {
            self.record_result(&member, result).await;
        }
        let mut running = Vec::new();
        for call in remote_calls {
            if running.contains(&call.writer) || self.replica.redis.is_running(&call.writer).await? {
                running.push(call.writer);
            } else {
                self.record_result(&call.task, interrupted(&call.task, call.n)).await;
                self.cursor.lock().await.remote_calls.retain(|other| *other != call);
            }
        }
        Ok(())
    }

    async fn send(
        self,
        cursor: &mut Cursor,
        entry: NewEntry<'_>,
        change: IndexChange,
    ) -> Result<AppendReply, StoreError> {
        let earlier = cursor.unconfirmed_step.replace(cursor.next_step);
        let reply = self.replica.redis.append(entry, change).await?;
        cursor.unconfirmed_step = earlier;
        Ok(reply)
    }

    /// Journals an event that this process has stored at the cursor's step.
    fn record(self, cursor: &mut Cursor, memory: &mut TaskMemory, entry: NewEntry) -> u64 {
        let seq = self.store.record(self.task, memory, entry);
        if let charges @ [_, ..] = charges_of(entry.event) {
            self.store.ledgers.lock().add(charges, entry.at);
        }
        self.replica.unsynced.lock().push((seq, (self.task.id.to_string(), cursor.next_step)));
        cursor.next_step += 1;
        cursor.unconfirmed_step = None;
        seq
    }

    async fn catch_up(self, cursor: &mut Cursor) -> Result<(), StoreError> {
        let (redis, id) = (&self.replica.redis, &*self.task.id);
        loop {
            let (length, page) = redis.read(id, cursor.next_step).await?;
            if length < cursor.next_step {
                if length > 0 {
                    tracing::error!(task = id, "the store has lost events of this task, so it is ended");
                }
                // What is left of the task would give spent budgets back.
                redis.forget(id).await?;
                self.discard();
                return Err(StoreError);
            }
            page.iter().for_each(|entry| self.apply(cursor, &mut self.task.memory.lock(), entry));
            if cursor.next_step >= length {
                return Ok(());
            }
        }
    }

    fn apply(self, cursor: &mut Cursor, memory: &mut TaskMemory, stored: &StoredEntry) {
        let (member, event) = (stored.member(&self.task.id), &*stored.event);
        let entry = NewEntry { member, at: stored.at, step: Some(cursor.next_step), event };
        let started_call = match event {
            Event::Call(record) if record.goes_ahead() => Some(record.n),
            _ => None,
        };
        if cursor.unconfirmed_step.take() == entry.step && self.replica.redis.wrote(stored) {
            // The event arrived after all, but its client was told that nothing was sent.
            self.record(cursor, memory, entry);
            cursor.unsaved_results.extend(started_call.map(|n| (member.to_owned(), ResultRecord::unsent(n))));
            return;
        }
        if let Event::Result(result) = event {
            cursor.remote_calls.retain(|call| call.n != result.n || call.task != member);
        }
        self.store.table.apply(self.task, memory, &self.store.policy.load(), entry);
        let remote_call = |n| RemoteCall { task: member.to_owned(), n, writer: stored.by.to_string() };
        cursor.remote_calls.extend(started_call.map(remote_call));
        cursor.next_step += 1;
    }

    /// Lets go of a copy whose task Redis does not have.
    fn discard(self) {
        self.store.table.remove(self.task);
        self.task.memory.lock().ended.iter().for_each(|ended| ended.cancel());
    }
}

fn index_change(family: &Family, entry: NewEntry) -> IndexChange {
    let root: &Session = &family.root;
    let pending =
        || family.children.values().chain([root]).flat_map(|it| it.approvals.pending(entry.at)).count();
    match entry.event {
        Event::Call(record) if record.is_pending() => IndexChange::Asks,
        Event::Approval(_) if pending() == 1 => IndexChange::Answers,
        _ if Family::root_id(entry.member) != entry.member => IndexChange::Nothing,
        Event::Close(_) if root.in_flight().next().is_none() => IndexChange::Finishes,
        Event::Result(result) if root.closed.is_some() && root.in_flight().eq([result.n]) => {
            IndexChange::Finishes
        }
        _ => IndexChange::Nothing,
    }
}
