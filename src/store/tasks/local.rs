//! Tasks that live in this process alone. A task's turn keeps its state current while an event is decided.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use taskgate_core::Family;
use taskgate_core::event::{Event, OpenRecord, ResultRecord};
use taskgate_core::policy::Policy;

use super::ledgers::LedgerView;
use super::table::TaskTable;
use super::task::Task;
use super::{APPEND_TIMEOUT, Appended, NewEntry, TaskStore, WriteError, interrupted, owner_of};
use crate::store::{JournalRecord, StoreError};

/// Also returns the number of the task's first record.
pub(super) fn open(store: &TaskStore, task: Task, limit: usize) -> Option<(Arc<Task>, u64)> {
    (store.table.len() < limit).then(|| {
        let event = Event::Open(OpenRecord::clone(&task.opened));
        let first_seq = store.journal.append(task.opened_at, Some(&task.id), None, &event);
        (store.table.insert(task.recorded_at(first_seq)), first_seq)
    })
}

pub(super) async fn append<T, E: From<WriteError>>(
    store: &TaskStore,
    task: &Task,
    decide: impl Fn(&Family, &Arc<LedgerView>, Timestamp) -> Result<Appended<T>, E>,
) -> Result<Appended<T>, E> {
    let (_turn, mut first_failure) = (task.take_turn().await, None);
    loop {
        let (at, ledgers) = (Timestamp::now(), LedgerView::of(&store.ledgers));
        let mut appended = decide(&task.family(), &ledgers, at)?;
        let Some(event) = &appended.event else { return Ok(appended) };
        if ledgers.commit(event, at) {
            let member = &owner_of(event, &task.id, &task.family());
            appended.seq = store.record(task.root(), NewEntry { member, at, step: None, event });
            return Ok(appended);
        }
        if first_failure.get_or_insert_with(Instant::now).elapsed() > APPEND_TIMEOUT {
            return Err(WriteError::from(StoreError).into());
        }
        tokio::task::yield_now().await;
    }
}

/// `member` is the id of the task in the family of `task` that made the call.
pub(super) async fn record_result(store: &TaskStore, task: &Task, member: &str, result: ResultRecord) -> u64 {
    let _turn = task.take_turn().await;
    let (at, event) = (Timestamp::now(), &task.read(|session| session.end_call(result)));
    if !event.ledger_changes().is_empty() {
        store.ledgers.lock().apply(event, at);
    }
    store.record(task.root(), NewEntry { member, at, step: None, event })
}

/// A busy task is left for the next sweep. It takes no more calls, so it does not stay busy.
pub(super) fn expire(store: &TaskStore, task: &Task) {
    let Some(_turn) = task.try_take_turn() else { return store.table.note_expiry(task) };
    if let Some(event) = &task.read(|session| session.close(&store.policy.load(), None, true)) {
        store.record(task, NewEntry { member: &task.id, at: Timestamp::now(), step: None, event });
    }
}

/// Applies one record of the journal at a restart. Nothing is decided or sent again. If the record finishes a
/// task, returns the number of that task's `open` record.
pub(super) fn restore(table: &TaskTable, policy: &Policy, record: JournalRecord) -> Option<u64> {
    let JournalRecord { seq, at, task, step, event, .. } = record;
    // This journal has only part of a task that lives in Redis, and a part would give spent budgets back.
    let member = &task.filter(|_| step.is_none())?;
    match event {
        Event::Open(opened) if opened.parent.is_none() => {
            table.insert(Task::new(member, opened, at).recorded_at(seq));
            None
        }
        event => {
            // A task that was opened before the files being read has long been finished.
            let task = table.get(Family::root_id(member))?;
            table.apply(&task, policy, NewEntry { member, at, step, event: &event }).map(|_| task.first_seq())
        }
    }
}

pub(super) async fn end_interrupted(store: &TaskStore) {
    for task in store.table.all().iter().filter(|task| task.is_local()) {
        // A task with no token belonged to the process itself, which is gone.
        if task.opened.token_hash.is_none() {
            expire(store, task);
        }
        let in_flight = task.family().in_flight();
        for (member, n) in in_flight {
            record_result(store, task, &member, interrupted(&member, n)).await;
        }
    }
}
