//! Tasks that live in this process alone. A task's turn keeps its state current while an event is decided.

use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::Family;
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::policy::Policy;

use super::ledgers::{Ledgers, charges_of};
use super::table::TaskTable;
use super::task::Task;
use super::{Appended, NewEntry, TaskStore, interrupted};
use crate::store::JournalRecord;

/// Also returns the number of the task's first record.
pub(super) fn open(store: &TaskStore, task: Task, limit: usize) -> Option<(Arc<Task>, u64)> {
    (store.table.len() < limit).then(|| {
        let event = Event::Open(OpenRecord::clone(&task.opened));
        let first_seq = store.journal.append(task.opened_at, Some(&task.id), None, &event);
        (store.table.insert(task.recorded_at(first_seq)), first_seq)
    })
}

pub(super) async fn append<T, E>(
    store: &TaskStore,
    task: &Task,
    member: &str,
    decide: impl Fn(&Family, Timestamp) -> Result<Appended<T>, E>,
) -> Result<Appended<T>, E> {
    let _turn = task.take_turn().await;
    loop {
        let at = Timestamp::now();
        let mut appended = decide(&task.family(), at)?;
        let Some(event) = &appended.event else { return Ok(appended) };
        // Other tasks charge the same ledgers, so those may have changed in the meantime.
        let charges = charges_of(event);
        let mut ledgers = (!charges.is_empty()).then(|| store.ledgers.lock());
        if ledgers.as_ref().is_none_or(|ledgers| ledgers.are_current(charges)) {
            ledgers.iter_mut().for_each(|ledgers| ledgers.add(charges, at));
            appended.seq = store.record(task, NewEntry { member, at, step: None, event });
            return Ok(appended);
        }
    }
}

/// Records an event of the root task that does not depend on the task's state.
pub(super) async fn record_now(store: &TaskStore, task: &Task, event: &Event) -> u64 {
    let _turn = task.take_turn().await;
    store.record(task, NewEntry { member: &task.id, at: Timestamp::now(), step: None, event })
}

/// A busy task is left for the next sweep. It takes no more calls, so it does not stay busy.
pub(super) fn expire(store: &TaskStore, task: &Task) {
    let Some(_turn) = task.try_take_turn() else { return store.table.note_expiry(task) };
    if let Some(event) = &task.read(|session| session.close(&store.policy.load(), None, true)) {
        store.record(task, NewEntry { member: &task.id, at: Timestamp::now(), step: None, event });
    }
}

/// Applies one record of the journal at a restart. Nothing is decided or sent again. If no later restart
/// needs some `open` record, returns that record's number.
pub(super) fn restore(
    table: &TaskTable,
    ledgers: &mut Ledgers,
    policy: &Policy,
    record: JournalRecord,
) -> Option<u64> {
    let JournalRecord { seq, at, task, step, event, .. } = record;
    // This journal has only part of a task that lives in Redis, and a part would give spent budgets back.
    let member = &task.filter(|_| step.is_none())?;
    ledgers.add(charges_of(&event), at);
    let (root, opens) = (Family::root_id(member), matches!(event, Event::Open(_)));
    match event {
        Event::Open(opened) if root == member => {
            table.insert(Task::new(root, opened, at).recorded_at(seq));
        }
        // A task that was opened before the files being read has long been finished.
        event if let Some(task) = table.get(root) => {
            let entry = NewEntry { member, at, step, event: &event };
            let finished = table.apply(&task, policy, entry);
            return finished.map(|_| task.first_seq).or(opens.then_some(seq));
        }
        _ => {}
    }
    None
}

pub(super) async fn end_interrupted(store: &TaskStore) {
    for task in store.table.all().iter().filter(|task| task.is_local()) {
        // A task with no token belonged to the process itself, which is gone.
        if task.opened.token_hash.is_none() {
            expire(store, task);
        }
        for n in task.read(|session| session.in_flight().collect::<Vec<_>>()) {
            record_now(store, task, &Event::Result(interrupted(&task.id, n))).await;
        }
    }
}
