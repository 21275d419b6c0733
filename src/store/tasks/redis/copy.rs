//! Keeps this replica's copy of one task in step with Redis.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use taskgate_core::Family;
use taskgate_core::event::{Event, OpenRecord, ResultRecord};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{Mutex as AsyncMutex, MutexGuard as AsyncMutexGuard};

use super::commands::WriteReply;
use super::cursor::{Cursor, RemoteCall};
use super::entry::StoredEntry;
use super::lists::{Append, IndexChange, MAIN_BYTES, Page};
use super::results::UnsavedResult;
use super::{Replica, StoredSessions};
use crate::store::StoreError;
use crate::store::tasks::ledgers::{LedgerView, LedgerWrite};
use crate::store::tasks::task::{Task, TurnLock};
use crate::store::tasks::{APPEND_TIMEOUT, Appended, NewEntry, TaskStore, WriteError, owner_of};

/// How long a writer waits for another replica whose turn it is.
const TURN_PAUSE: Duration = Duration::from_millis(1);
/// A decision that takes longer than this does not keep other tasks from its ledgers meanwhile.
const QUICK_DECISION: Duration = Duration::from_millis(5);
/// How long work on many tasks waits for the turn of one.
const BUSY_TIMEOUT: Duration = Duration::from_millis(250);
/// The largest result that is stored whole even if there is no room for it.
const MAX_ESSENTIAL_RESULT: usize = 4 << 10;

/// A root task that lives in Redis, with everything that changing it takes.
#[derive(Clone, Copy)]
pub(in crate::store::tasks) struct SharedTask<'a> {
    pub(super) store: &'a TaskStore,
    pub(super) replica: &'a Replica,
    pub(super) task: &'a Task,
    pub(super) cursor: &'a AsyncMutex<Cursor>,
}

impl<'a> SharedTask<'a> {
    /// Returns `None` for a local task.
    pub(in crate::store::tasks) fn of(store: &'a TaskStore, task: &'a Task) -> Option<Self> {
        let TurnLock::Shared(cursor) = task.turn() else { return None };
        Some(Self { store, replica: store.replica.as_ref()?, task: task.root(), cursor })
    }

    pub(in crate::store::tasks) fn mcp_sessions(self) -> StoredSessions<'a> {
        StoredSessions::new(&self.replica.redis, &self.task.id, self.task.opened.expires_at)
    }

    pub(in crate::store::tasks) async fn refresh(self) -> Result<(), StoreError> {
        let cursor = &mut *self.cursor.lock().await;
        cursor.last_used = Instant::now();
        self.catch_up(cursor).await
    }

    /// A busy copy is left as it is, since the requests that keep it busy also keep it up to date.
    pub(super) async fn refresh_unless_busy(self) -> Result<(), StoreError> {
        let Some(mut cursor) = self.turn_unless_busy().await else { return Ok(()) };
        cursor.last_used = Instant::now();
        self.catch_up(&mut cursor).await
    }

    pub(super) async fn turn_unless_busy(self) -> Option<AsyncMutexGuard<'a, Cursor>> {
        tokio::time::timeout(BUSY_TIMEOUT, self.cursor.lock()).await.ok()
    }

    /// Stores the task's first event. Returns `None` if `limit` tasks are open already.
    pub(super) async fn open(self, limit: usize) -> Result<Option<u64>, WriteError> {
        let event = &Event::Open(OpenRecord::clone(&self.task.opened));
        let cursor = &mut *self.cursor.lock().await;
        let entry = NewEntry { member: &self.task.id, at: self.task.opened_at, step: Some(0), event };
        let change = IndexChange::Opens { expires_at: self.task.opened.expires_at, limit };
        let append = self.prepare(cursor, entry, change, &[]);
        let refusal = match self.send(cursor, &append).await? {
            WriteReply::Stored => return Ok(Some(self.record(cursor, entry, append.bytes.len()))),
            WriteReply::Full => Err(WriteError::Full),
            WriteReply::OverShare => Err(WriteError::OverShare),
            WriteReply::Behind | WriteReply::Wait | WriteReply::TooMany => Ok(None),
        };
        self.discard();
        refusal
    }

    /// See [`TaskStore::append`].
    pub(in crate::store::tasks) async fn append<T, E: From<WriteError>>(
        self,
        member: &str,
        decide: impl Fn(&Family, &Arc<LedgerView>, Timestamp) -> Result<Appended<T>, E>,
    ) -> Result<Appended<T>, E> {
        self.append_in_turn(&mut *self.cursor.lock().await, member, false, decide).await
    }

    /// With `is_essential`, the event is stored even if there is no room for it.
    pub(super) async fn append_in_turn<T, E: From<WriteError>>(
        self,
        cursor: &mut Cursor,
        member: &str,
        is_essential: bool,
        decide: impl Fn(&Family, &Arc<LedgerView>, Timestamp) -> Result<Appended<T>, E>,
    ) -> Result<Appended<T>, E> {
        let (started, copies, mut ledger_turn) = (Instant::now(), &self.replica.ledgers, None);
        while started.elapsed() < APPEND_TIMEOUT {
            let (at, deciding, ledgers) = (Timestamp::now(), Instant::now(), LedgerView::of(&copies.table));
            let mut appended = decide(&self.task.family(), &ledgers, at)?;
            let Some(event) = &appended.event else { return Ok(appended) };
            let writes = ledgers.writes(event);
            if deciding.elapsed() > QUICK_DECISION {
                ledger_turn = None;
            } else if ledger_turn.is_none() {
                ledger_turn = copies.take_turn(&writes).await;
                if ledger_turn.is_some() && !ledgers.is_current() {
                    continue;
                }
            }
            let member = &owner_of(event, member, &self.task.family());
            let entry = NewEntry { member, at, step: Some(cursor.next_step), event };
            let change = index_change(&self.task.family(), entry);
            let mut append = self.prepare(cursor, entry, change, &writes);
            append.is_essential |= is_essential;
            match self.send(cursor, &append).await? {
                WriteReply::Stored => {
                    copies.stored(&writes, at);
                    appended.seq = self.record(cursor, entry, append.bytes.len());
                    return Ok(appended);
                }
                WriteReply::Full => return Err(WriteError::Full.into()),
                WriteReply::OverShare => return Err(WriteError::OverShare.into()),
                WriteReply::Wait => tokio::time::sleep(TURN_PAUSE).await,
                WriteReply::Behind | WriteReply::TooMany => {}
            }
            self.catch_up(cursor).await.map_err(WriteError::from)?;
            self.replica.read_ledgers(&ledgers.names()).await.map_err(WriteError::from)?;
        }
        Err(WriteError::from(StoreError).into())
    }

    fn prepare<'e>(
        self,
        cursor: &Cursor,
        entry: NewEntry<'e>,
        change: IndexChange,
        ledgers: &'e [LedgerWrite],
    ) -> Append<'e> {
        let bytes = StoredEntry::write(entry, &self.replica.redis.writer);
        // Each of these is small, and ends something that the store already holds. So their number is bounded.
        let is_essential = match entry.event {
            Event::Close(_) | Event::Approval(_) => true,
            Event::Result(_) => bytes.len() <= MAX_ESSENTIAL_RESULT,
            _ => false,
        };
        Append { entry, bytes, change, ledgers, held: cursor.stored_bytes, is_essential }
    }

    async fn send(self, cursor: &mut Cursor, append: &Append<'_>) -> Result<WriteReply, WriteError> {
        // Nothing is sent to a store that is down, so there is no attempt to remember.
        if !self.replica.is_up() {
            return Err(StoreError.into());
        }
        let attempt = cursor.attempt(append.entry);
        let reply = self.replica.redis.append(append).await?;
        attempt.answered();
        Ok(reply)
    }

    /// Journals an event that this process has stored at the cursor's step, in an entry of `size` bytes.
    fn record(self, cursor: &mut Cursor, entry: NewEntry, size: usize) -> u64 {
        let seq = self.store.record(self.task, entry);
        self.replica.unsynced.lock().push((seq, (self.task.id.to_string(), cursor.next_step)));
        cursor.advance(size);
        seq
    }

    pub(super) async fn catch_up(self, cursor: &mut Cursor) -> Result<(), StoreError> {
        let (redis, id) = (&self.replica.redis, &*self.task.id);
        loop {
            let Page { length, entries } = redis.read(id, cursor.next_step).await?;
            if length < cursor.next_step {
                if length > 0 {
                    tracing::error!(task = id, "the store has lost events of this task, so it is ended");
                }
                // What is left of the task would give spent budgets back.
                redis.forget(id).await?;
                self.discard();
                return Err(StoreError);
            }
            let is_large = entries.iter().map(|entry| entry.size).sum::<usize>() > MAIN_BYTES;
            let apply_all = || entries.into_iter().for_each(|entry| self.apply(cursor, &entry));
            // This may come before a request has its lease, so the thread hands its other connections over.
            if is_large && Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
                tokio::task::block_in_place(apply_all);
            } else {
                apply_all();
            }
            if cursor.next_step >= length {
                return Ok(());
            }
        }
    }

    fn apply(self, cursor: &mut Cursor, stored: &StoredEntry) {
        let (member, event) = (stored.member(&self.task.id), &stored.event);
        let entry = NewEntry { member, at: stored.at, step: Some(cursor.next_step), event };
        let started_call = match event {
            Event::Call(record) if record.goes_ahead() => Some(record.n),
            _ => None,
        };
        if !cursor.unconfirmed.is_empty() && self.replica.redis.wrote(stored) {
            // The event arrived after all, but its client was told that nothing was sent.
            let event = &cursor.unconfirmed_event(stored.at).unwrap_or_else(|| stored.event_for_journal());
            self.record(cursor, NewEntry { event, ..entry }, stored.size);
            let refund =
                |n| UnsavedResult::new(&self.replica.unsaved_memory, member, ResultRecord::unsent(n));
            cursor.unsaved_results.extend(started_call.map(refund));
            return;
        }
        if let Event::Result(result) = event {
            cursor.remote_calls.retain(|call| call.n != result.n || call.task != member);
        }
        self.store.table.apply(self.task, &self.store.policy.load(), entry);
        let remote_call = |n| RemoteCall { task: member.to_owned(), n, writer: stored.by.to_string() };
        cursor.remote_calls.extend(started_call.map(remote_call));
        cursor.advance(stored.size);
    }

    /// Lets go of a copy whose task Redis does not have.
    fn discard(self) {
        self.store.table.remove(self.task);
        self.task.announce_end();
    }
}

fn index_change(family: &Family, entry: NewEntry) -> IndexChange {
    let root = family.root();
    let pending = || root.approvals().pending(entry.at).count();
    match entry.event {
        Event::Call(record) if record.is_pending() => IndexChange::Asks,
        Event::Approval(decision) if !decision.withdrawn && pending() == 1 => IndexChange::Answers,
        Event::Close(_) if Family::root_id(entry.member) != entry.member => IndexChange::Nothing,
        Event::Close(_) if root.in_flight().next().is_none() => IndexChange::Finishes,
        Event::Result(result) if root.closed.is_some() && root.in_flight().eq([result.n]) => {
            IndexChange::Finishes
        }
        _ => IndexChange::Nothing,
    }
}
