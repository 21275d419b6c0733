//! The root tasks that are in memory, and the outcomes of those that have lately finished.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use dashmap::{DashMap, DashSet};
use jiff::Timestamp;
use parking_lot::Mutex;
use taskgate_core::event::Event;
use taskgate_core::policy::Policy;
use taskgate_core::{Family, TaskOutcome, TaskStatus};

use super::task::Task;
use super::{NewEntry, StoreObserver};

/// How many finished tasks' outcomes the control API can still give. Older ones are in the journal.
const KEPT_OUTCOMES: usize = 10_000;

pub(super) struct TaskTable {
    open: DashMap<Arc<str>, Arc<Task>, foldhash::fast::RandomState>,
    asking: DashSet<Arc<str>>,
    finished: Mutex<FinishedTasks>,
    /// No local task expires before this millisecond.
    first_expiry: AtomicI64,
    observer: Arc<dyn StoreObserver>,
}

#[derive(Default)]
struct FinishedTasks {
    outcomes: HashMap<Arc<str>, TaskOutcome>,
    /// Each root with the size of its family.
    oldest_first: VecDeque<(Arc<str>, usize)>,
    count: usize,
}

impl TaskTable {
    pub(super) fn new(observer: Arc<dyn StoreObserver>) -> Self {
        let (open, asking, finished, first_expiry) = Default::default();
        Self { open, asking, finished, first_expiry, observer }
    }

    /// Returns the task that the table holds under that id from now on.
    pub(super) fn insert(&self, task: Task) -> Arc<Task> {
        let task = Arc::clone(&self.open.entry(Arc::clone(&task.id)).or_insert_with(|| Arc::new(task)));
        self.note_expiry(&task);
        self.observer.applied(&task, &task.family());
        task
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Task>> {
        self.open.get(id).map(|task| Arc::clone(&task))
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    /// This makes a list, so that no part of the table is locked while a task is.
    pub(super) fn all(&self) -> Vec<Arc<Task>> {
        self.open.iter().map(|task| Arc::clone(&task)).collect()
    }

    pub(super) fn asking(&self) -> Vec<Arc<Task>> {
        let ids: Vec<_> = self.asking.iter().map(|id| Arc::clone(&id)).collect();
        ids.iter().filter_map(|id| self.get(id)).collect()
    }

    pub(super) fn finished(&self, id: &str) -> Option<TaskOutcome> {
        self.finished.lock().outcomes.get(Family::root_id(id))?.find(id).cloned()
    }

    /// Applies one event, whichever replica decided it. If it finishes the task, returns its last status.
    /// The caller has the task's turn.
    pub(super) fn apply(&self, task: &Task, policy: &Policy, entry: NewEntry) -> Option<TaskStatus> {
        let was_finished = task.read(|session| session.is_finished());
        task.apply(entry.member, entry.at, entry.event);
        let family = task.family();
        self.observer.applied(task, &family);
        if matches!(entry.event, Event::Call(record) if record.is_pending()) {
            self.asking.insert(Arc::clone(&task.id));
        }
        let root = family.root();
        (root.is_finished() && !was_finished).then(|| {
            let status =
                if let Event::Close(closed) = entry.event { closed.status } else { root.status(policy) };
            self.retire(task, TaskOutcome { status, ..family.outcome(root, policy, entry.at) });
            status
        })
    }

    pub(super) fn open_calls(&self) -> u64 {
        // No task is read while a part of the table is locked.
        let local: Vec<_> =
            self.open.iter().filter(|task| task.is_local()).map(|task| Arc::clone(&task)).collect();
        local.iter().map(|task| task.read(|session| session.next_call())).fold(0, u64::saturating_add)
    }

    /// The local tasks that have expired. The table is read only if there may be one.
    pub(super) fn due(&self, now: Timestamp) -> Vec<Arc<Task>> {
        if now.as_millisecond() < self.first_expiry.load(Ordering::SeqCst) {
            return Vec::new();
        }
        self.first_expiry.store(i64::MAX, Ordering::SeqCst);
        let mut due = Vec::new();
        for task in self.open.iter().filter(|task| task.is_local()) {
            if task.opened.expires_at <= now { due.push(Arc::clone(&task)) } else { self.note_expiry(&task) }
        }
        due
    }

    pub(super) fn remove(&self, task: &Task) {
        self.open.remove(&task.id);
        self.asking.remove(&task.id);
    }

    /// Removes a copy, unless a request is using it.
    pub(super) fn evict(&self, task: &Task) {
        // One reference is the table's, and one is the caller's.
        if self.open.remove_if(&task.id, |_, task| Arc::strong_count(task) <= 2).is_some() {
            self.asking.remove(&task.id);
        }
    }

    /// Makes [`Self::due`] look for the task once it has expired.
    pub(super) fn note_expiry(&self, task: &Task) {
        if task.is_local() {
            self.first_expiry.fetch_min(task.opened.expires_at.as_millisecond(), Ordering::SeqCst);
        }
    }

    fn retire(&self, task: &Task, outcome: TaskOutcome) {
        let mut finished = self.finished.lock();
        let size = task.family().members().count();
        finished.count += size;
        while finished.count > KEPT_OUTCOMES
            && let Some((oldest, size)) = finished.oldest_first.pop_front()
        {
            finished.count -= size;
            finished.outcomes.remove(&oldest);
        }
        finished.oldest_first.push_back((Arc::clone(&task.id), size));
        finished.outcomes.insert(Arc::clone(&task.id), outcome);
        drop(finished);
        self.remove(task);
    }
}
