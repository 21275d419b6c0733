//! Tasks that live in this process alone. A task's lock keeps its state current while an event is decided.

use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::Family;
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::policy::Policy;

use super::ledgers::{Ledgers, charges_of};
use super::table::TaskTable;
use super::task::{Task, TaskMemory};
use super::{Appended, NewEntry, TaskStore, interrupted};
use crate::store::JournalRecord;

/// Also returns the number of the task's first record.
pub(super) fn open(store: &TaskStore, task: Task, limit: usize) -> Option<(Arc<Task>, u64)> {
    (store.table.len() < limit).then(|| {
        let event = Event::Open(OpenRecord::clone(&task.opened));
        let first_seq = store.journal.append(task.opened_at, Some(&task.id), None, &event);
        (store.table.insert(Task { first_seq, ..task }), first_seq)
    })
}

pub(super) fn append<T, E>(
    store: &TaskStore,
    task: &Task,
    member: &str,
    decide: impl Fn(&mut TaskMemory, Timestamp) -> Result<Appended<T>, E>,
) -> Result<Appended<T>, E> {
    let memory = &mut *task.memory.lock();
    loop {
        let at = Timestamp::now();
        let mut appended = decide(memory, at)?;
        let Some(event) = &appended.event else { return Ok(appended) };
        // Other tasks charge the same ledgers, so those may have changed in the meantime.
        let charges = charges_of(event);
        let mut ledgers = (!charges.is_empty()).then(|| store.ledgers.lock());
        if ledgers.as_ref().is_none_or(|ledgers| ledgers.are_current(charges)) {
            ledgers.iter_mut().for_each(|ledgers| ledgers.add(charges, at));
            appended.seq = store.record(task, memory, NewEntry { member, at, step: None, event });
            return Ok(appended);
        }
    }
}

/// Records an event of the root task that does not depend on the task's state.
pub(super) fn record_now(store: &TaskStore, task: &Task, event: &Event) -> u64 {
    let memory = &mut *task.memory.lock();
    store.record(task, memory, NewEntry { member: &task.id, at: Timestamp::now(), step: None, event })
}

pub(super) fn expire(store: &TaskStore, task: &Task) {
    let memory = &mut *task.memory.lock();
    if let Some(event) = &memory.family.root.close(&store.policy.load(), None, true) {
        store.record(task, memory, NewEntry { member: &task.id, at: Timestamp::now(), step: None, event });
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
            table.insert(Task { first_seq: seq, ..Task::new(root, opened, at) });
        }
        // A task that was opened before the files being read has long been finished.
        event if let Some(task) = table.get(root) => {
            let entry = NewEntry { member, at, step, event: &event };
            let finished = table.apply(&task, &mut task.memory.lock(), policy, entry);
            return finished.map(|_| task.first_seq).or(opens.then_some(seq));
        }
        _ => {}
    }
    None
}

pub(super) fn end_interrupted(store: &TaskStore) {
    for task in store.table.all().iter().filter(|task| task.is_local()) {
        // A task with no token belonged to the process itself, which is gone.
        if task.opened.token_hash.is_none() {
            expire(store, task);
        }
        for n in task.read(|session| session.in_flight().collect::<Vec<_>>()) {
            record_now(store, task, &Event::Result(interrupted(&task.id, n)));
        }
    }
}
