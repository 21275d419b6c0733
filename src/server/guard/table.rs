//! The tasks that are in memory, and the outcomes of those that lately finished.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use dashmap::DashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use taskgate_core::event::OpenRecord;
use taskgate_core::facts::FactDeduplicator;
use taskgate_core::{TaskOutcome, TaskState};
use tokio_util::sync::CancellationToken;

use super::rate::Pace;
use super::replica::Cursor;
use crate::upstream::mcp::UpstreamSessions;

/// How many finished tasks' outcomes the control API can still give. Older ones are in the journal.
const KEPT_OUTCOMES: usize = 10_000;

#[derive(Default)]
pub(super) struct Tasks {
    pub(super) open: DashMap<Arc<str>, Arc<Task>, foldhash::fast::RandomState>,
    finished: Mutex<Finished>,
    /// The open tasks that have ever asked a person.
    pub(super) asking: dashmap::DashSet<Arc<str>>,
    /// No task expires before this millisecond.
    first_expiry: AtomicI64,
}

#[derive(Default)]
struct Finished {
    outcomes: HashMap<Arc<str>, TaskOutcome>,
    oldest_first: VecDeque<Arc<str>>,
}

pub(crate) struct Task {
    pub(crate) id: Arc<str>,
    pub(crate) opened: Arc<OpenRecord>,
    pub(super) opened_at: Timestamp,
    /// Of its `open` record.
    pub(super) seq: u64,
    /// Deciding, charging and appending happen under this lock; reading a fact or calling a tool never does.
    pub(super) inner: Mutex<Inner>,
    /// There if this is a copy of a task in the shared store.
    pub(super) cursor: Option<Box<tokio::sync::Mutex<Cursor>>>,
}

pub(super) struct Inner {
    pub(super) state: TaskState,
    pub(super) recall: FactDeduplicator,
    pub(super) pace: Pace,
    /// Made when first needed, as most tasks need none of them.
    pub(super) repeats: Option<Box<super::repeats::Repeats>>,
    pub(super) ended: Option<CancellationToken>,
    links: Option<Arc<UpstreamSessions>>,
}

impl Task {
    pub(super) fn new(
        id: &str,
        seq: u64,
        mut opened: OpenRecord,
        opened_at: Timestamp,
        cursor: Option<Cursor>,
    ) -> Self {
        opened.params.shrink_to_fit();
        opened.facts.shrink_to_fit();
        let state = TaskState::new(opened, opened_at);
        let opened = Arc::clone(&state.opened);
        let inner = Mutex::new(Inner {
            state,
            recall: FactDeduplicator::default(),
            pace: Pace::default(),
            repeats: None,
            ended: None,
            links: None,
        });
        Self { id: id.into(), opened, opened_at, seq, inner, cursor: cursor.map(|it| Box::new(it.into())) }
    }

    /// Is cancelled when the task is closed or expires.
    pub(crate) fn ended(&self) -> CancellationToken {
        let inner = &mut *self.inner.lock();
        let ended = inner.ended.get_or_insert_default();
        if inner.state.closed().is_some() {
            ended.cancel();
        }
        ended.clone()
    }

    /// The task's own sessions with MCP servers.
    pub(crate) fn links(&self) -> Arc<UpstreamSessions> {
        Arc::clone(self.inner.lock().links.get_or_insert_default())
    }
}

impl Inner {
    /// Whether an MCP client or server, or a waiting call, has ever been tied to this copy.
    pub(super) fn is_held(&self) -> bool {
        self.ended.is_some() || self.links.is_some()
    }
}

impl Tasks {
    /// Gives the task that the table holds under that id from now on.
    pub(super) fn insert(&self, task: Task) -> Arc<Task> {
        let task = Arc::clone(&self.open.entry(Arc::clone(&task.id)).or_insert_with(|| Arc::new(task)));
        self.note_expiry(&task);
        task
    }

    fn note_expiry(&self, task: &Task) {
        if task.cursor.is_none() {
            self.first_expiry.fetch_min(task.opened.expires_at.as_millisecond(), Ordering::SeqCst);
        }
    }

    /// The tasks of this process alone that have expired. The table is read only if there may be one.
    pub(super) fn due(&self, now: Timestamp) -> Vec<Arc<Task>> {
        if now.as_millisecond() < self.first_expiry.load(Ordering::SeqCst) {
            return Vec::new();
        }
        self.first_expiry.store(i64::MAX, Ordering::SeqCst);
        let own = self.open.iter().filter(|task| task.cursor.is_none());
        let due = own.filter(|task| {
            let is_due = task.opened.expires_at <= now;
            if !is_due {
                self.note_expiry(task);
            }
            is_due
        });
        due.map(|task| Arc::clone(&task)).collect()
    }

    pub(super) fn retired(&self, id: &str) -> Option<TaskOutcome> {
        self.finished.lock().outcomes.get(id).cloned()
    }

    pub(super) fn is_retired(&self, id: &str) -> bool {
        self.finished.lock().outcomes.contains_key(id)
    }

    /// Lets go of a copy whose task the store does not have.
    pub(super) fn drop_copy(&self, task: &Task) {
        self.open.remove(&task.id);
        self.asking.remove(&task.id);
        task.inner.lock().ended.iter().for_each(CancellationToken::cancel);
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Task>> {
        self.open.get(id).map(|task| Arc::clone(&task))
    }

    /// A copy, so that no shard is held while a task is locked.
    pub(super) fn all(&self) -> Vec<Arc<Task>> {
        self.open.iter().map(|task| Arc::clone(&task)).collect()
    }

    /// Lets go of a finished task, keeping only its outcome.
    pub(super) fn retire(&self, task: &Task, outcome: TaskOutcome) {
        let mut finished = self.finished.lock();
        if finished.oldest_first.len() >= KEPT_OUTCOMES
            && let Some(oldest) = finished.oldest_first.pop_front()
        {
            finished.outcomes.remove(&oldest);
        }
        finished.oldest_first.push_back(Arc::clone(&task.id));
        finished.outcomes.insert(Arc::clone(&task.id), outcome);
        drop(finished);
        self.open.remove(&task.id);
        self.asking.remove(&task.id);
    }
}
