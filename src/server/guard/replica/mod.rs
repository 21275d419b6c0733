//! A guard that shares its tasks with others through a store.
//!
//! The store has each task's events, and a replica has a copy of their fold. An event goes to the
//! store first, at the step that the copy has come to; then to this replica's journal; and only
//! then is it acted on. Each journal so holds the events that its own replica decided.

mod lookup;
mod repair;
mod upkeep;

use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use parking_lot::Mutex;
use taskgate_core::TaskState;
use taskgate_core::event::{CallOutcome, Event, ResultRecord};
use taskgate_core::policy::Policy;

use super::change::Halt;
use super::table::Inner;
use super::{Guard, Task};
use crate::store::{Appended, DataFolder, Entry, Mark, Shared, StoreError};

/// How long a writer lets another, whose turn it is, go ahead.
const GIVE_WAY: Duration = Duration::from_millis(1);
/// How long a writer tries to get a step before it gives up.
const CONTEST: Duration = Duration::from_secs(10);

pub(super) struct Replica {
    store: Shared,
    /// This replica's steps that the store still lists as unsynced, each with its number in the journal.
    unsynced: Mutex<Vec<(u64, (String, u64))>>,
    /// How many tasks the store had open at the last look.
    pub(super) open: AtomicUsize,
}

/// How far a copy has come. Its lock is held across the store's commands, and never across a call.
pub(super) struct Cursor {
    next: u64,
    /// A step that was sent to the store, and got no answer.
    doubted: Option<u64>,
    /// Results that the store has yet to take.
    owed: Vec<ResultRecord>,
    /// Other processes' calls under way, by number.
    others: Vec<(u64, String)>,
    used: Instant,
    tended: Instant,
}

/// A task of the store, with all that changing it takes.
#[derive(Clone, Copy)]
pub(super) struct SharedTask<'a> {
    guard: &'a Guard,
    replica: &'a Replica,
    task: &'a Task,
    cursor: &'a tokio::sync::Mutex<Cursor>,
}

impl Replica {
    pub(super) async fn join(url: &str, folder: &DataFolder) -> anyhow::Result<Self> {
        let run = format!("{:016x}", getrandom::u64().map_err(anyhow::Error::msg)?);
        let name = folder.replica(&run).context("the replica's name cannot be kept in the data folder")?;
        Ok(Self {
            store: Shared::connect(url, &name, &run).await?,
            unsynced: Mutex::default(),
            open: AtomicUsize::new(0),
        })
    }

    pub(super) fn is_up(&self) -> bool {
        self.store.is_up()
    }
}

impl Cursor {
    pub(super) fn at(next: u64) -> Self {
        let now = Instant::now();
        Self { next, doubted: None, owed: Vec::new(), others: Vec::new(), used: now, tended: now }
    }
}

impl Guard {
    /// `None` for a task that this process alone holds.
    pub(super) fn shared<'a>(&'a self, task: &'a Task) -> Option<SharedTask<'a>> {
        Some(SharedTask {
            guard: self,
            replica: self.replica.as_ref()?,
            task,
            cursor: task.cursor.as_deref()?,
        })
    }

    /// Takes in what other replicas have done to the task.
    pub(super) async fn refresh(&self, task: &Task) -> Result<(), StoreError> {
        let Some(shared) = self.shared(task) else { return Ok(()) };
        Box::pin(async {
            let cursor = &mut *shared.cursor.lock().await;
            cursor.used = Instant::now();
            shared.catch_up(cursor).await
        })
        .await
    }
}

impl SharedTask<'_> {
    /// See [`Guard::change`].
    pub(super) async fn change<I: Clone, D, T, E: From<StoreError>>(
        self,
        policy: &Policy,
        input: I,
        decide: impl Fn(&mut Inner, Timestamp, I) -> Result<(Event, D), E>,
        then: impl FnOnce(&mut Inner, Event, D) -> T,
    ) -> Result<(u64, T), E> {
        let cursor = &mut *self.cursor.lock().await;
        let started = Instant::now();
        while started.elapsed() < CONTEST {
            let now = Timestamp::now();
            let (event, decided, mark) = {
                let inner = &mut *self.task.inner.lock();
                let (event, decided) = decide(inner, now, input.clone())?;
                let mark = mark(&inner.state, &event, now);
                (event, decided, mark)
            };
            match self.append(cursor, now, &event, mark).await? {
                Appended::Done => {
                    let inner = &mut *self.task.inner.lock();
                    let seq = self.record(cursor, inner, policy, now, &event);
                    return Ok((seq, then(inner, event, decided)));
                }
                Appended::Wait => tokio::time::sleep(GIVE_WAY).await,
                Appended::Behind | Appended::TooMany => {}
            }
            self.catch_up(cursor).await?;
        }
        Err(StoreError.into())
    }

    /// Puts a new task into the store. `None` if as many are open as the policy lets be.
    pub(super) async fn open(self, policy: &Policy, event: &Event) -> Result<Option<u64>, StoreError> {
        let (cursor, at) = (&mut *self.cursor.lock().await, self.task.opened_at);
        let mark = Mark::Opens { expires_at: self.task.opened.expires_at, most: policy.limits.open_tasks };
        if self.append(cursor, at, event, mark).await? != Appended::Done {
            self.guard.tasks.drop_copy(self.task);
            return Ok(None);
        }
        Ok(Some(self.record(cursor, &mut self.task.inner.lock(), policy, at, event)))
    }

    /// Records a call's result, now or once the store answers. If this replica was taken for dead
    /// meanwhile, the call is `unknown` and stays so.
    pub(super) async fn conclude(self, policy: &Policy, settled: ResultRecord) -> Option<u64> {
        let decide = |inner: &mut Inner, _, settled: &ResultRecord| {
            let is_open = inner.state.in_flight().contains(&settled.n);
            is_open.then(|| (Event::Result(settled.clone()), ())).ok_or(Halt::Needless)
        };
        match self.change(policy, &settled, decide, |_, _, ()| ()).await {
            Ok((seq, ())) => return Some(seq),
            Err(Halt::Failed(StoreError)) => self.cursor.lock().await.owed.push(settled),
            Err(Halt::Needless) => {}
        }
        None
    }

    async fn append(
        self,
        cursor: &mut Cursor,
        at: Timestamp,
        event: &Event,
        mark: Mark,
    ) -> Result<Appended, StoreError> {
        let earlier = cursor.doubted.replace(cursor.next);
        let appended = self.replica.store.append((&self.task.id, cursor.next), at, event, mark).await?;
        cursor.doubted = earlier;
        Ok(appended)
    }

    /// Journals the event that this process has put at the cursor's step.
    fn record(
        self,
        cursor: &mut Cursor,
        inner: &mut Inner,
        policy: &Policy,
        at: Timestamp,
        event: &Event,
    ) -> u64 {
        let seq = self.guard.record((self.task, inner), policy, at, Some(cursor.next), event);
        self.replica.unsynced.lock().push((seq, (self.task.id.to_string(), cursor.next)));
        (cursor.next, cursor.doubted) = (cursor.next + 1, None);
        seq
    }

    async fn catch_up(self, cursor: &mut Cursor) -> Result<(), StoreError> {
        let (store, id) = (&self.replica.store, &*self.task.id);
        loop {
            let (length, page) = store.read(id, cursor.next).await?;
            if length < cursor.next {
                if length > 0 {
                    tracing::error!(task = id, "the store has lost events of this task, so it is ended");
                }
                // What is left of it would give spent budgets back.
                store.forget(id).await?;
                self.guard.tasks.drop_copy(self.task);
                return Err(StoreError);
            }
            if !page.is_empty() {
                let (active, inner) = (self.guard.active(), &mut *self.task.inner.lock());
                page.into_iter().for_each(|entry| self.take(cursor, inner, &active.policy, entry));
            }
            if cursor.next >= length {
                return Ok(());
            }
        }
    }

    fn take(self, cursor: &mut Cursor, inner: &mut Inner, policy: &Policy, entry: Entry) {
        let event = &*entry.event;
        let allowed = if let Event::Call(called) = event {
            (called.refusal.is_none() && !called.is_only_checked()).then_some(called.n)
        } else {
            None
        };
        if cursor.doubted.take() == Some(cursor.next) && self.replica.store.wrote(&entry) {
            // It arrived after all, but its client was told that nothing was sent.
            self.record(cursor, inner, policy, entry.at, event);
            cursor.owed.extend(allowed.map(unsent));
            return;
        }
        match event {
            Event::Call(called) => inner.recall.note(&called.facts),
            Event::Result(settled) => cursor.others.retain(|(n, _)| *n != settled.n),
            _ => {}
        }
        self.guard.tasks.fold(self.task, inner, policy, event);
        cursor.others.extend(allowed.map(|n| (n, entry.by.into())));
        cursor.next += 1;
    }
}

/// The result of a call that was allowed, and then kept back. It refunds the charge.
pub(super) fn unsent(n: u64) -> ResultRecord {
    ResultRecord::new(n, CallOutcome::Failed, false).because("the decision could not be recorded in time")
}

fn mark(state: &TaskState, event: &Event, now: Timestamp) -> Mark {
    match event {
        Event::Call(called) if called.is_pending() => Mark::Asks,
        Event::Approval(_) if state.approvals.waiting(now).count() == 1 => Mark::Answers,
        Event::Close(_) if state.in_flight().is_empty() => Mark::Finishes,
        Event::Result(settled) if state.closed().is_some() && state.in_flight() == [settled.n] => {
            Mark::Finishes
        }
        _ => Mark::Nothing,
    }
}
