//! The open tasks: opening, finding, closing and expiry.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use dashmap::DashMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::rate::Pace;
use super::{Guard, token};
use crate::digest::Digest;
use crate::engine::event::{Event, Opened};
use crate::engine::facts::Recall;
use crate::engine::{Outcome, TaskRequest, TaskState};
use crate::policy::Policy;
use crate::store::Unrecorded;
use crate::upstream::mcp::Links;

/// How many finished tasks' outcomes the control API can still give. Older ones are in the journal.
const KEPT_OUTCOMES: usize = 10_000;

#[derive(Default)]
pub(super) struct Tasks {
    pub(super) open: DashMap<Arc<str>, Arc<Task>, foldhash::fast::RandomState>,
    finished: Mutex<Finished>,
    /// The open tasks that have ever asked a person.
    pub(super) asking: dashmap::DashSet<Arc<str>>,
}

#[derive(Default)]
struct Finished {
    outcomes: HashMap<Arc<str>, Outcome>,
    oldest_first: VecDeque<Arc<str>>,
}

pub(crate) struct Task {
    pub(crate) id: Arc<str>,
    pub(crate) opened: Arc<Opened>,
    pub(super) opened_at: Timestamp,
    /// Of its `open` record.
    pub(super) seq: u64,
    /// Deciding, charging and appending happen under this lock; reading a fact or calling a tool never does.
    pub(super) inner: Mutex<Inner>,
}

pub(super) struct Inner {
    pub(super) state: TaskState,
    pub(super) recall: Recall,
    pub(super) pace: Pace,
    /// Made when first needed, as most tasks need none of them.
    pub(super) repeats: Option<Box<super::repeats::Repeats>>,
    ended: Option<CancellationToken>,
    links: Option<Arc<Links>>,
}

/// A new task, with the one copy of its token.
#[derive(Serialize)]
pub(crate) struct Issued {
    id: String,
    token: String,
    expires_at: Timestamp,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TaskError {
    #[error("{0}")]
    Invalid(String),
    #[error("no such task is open or lately finished; `taskgate log show` has the older ones")]
    Unknown,
    #[error("no such approval waits: it is unknown, used or expired, or its task has ended")]
    NoApproval,
    #[error("{0}")]
    Conflict(&'static str),
    #[error("the task is already closed, and this report differs from what was recorded")]
    AlreadyClosed,
    #[error("{0} tasks are open, which is the limit; close the finished ones or raise `limits.open_tasks`")]
    TooMany(usize),
    #[error(transparent)]
    Unrecorded(#[from] Unrecorded),
    #[error("the system gives no random numbers")]
    NoRandomness,
}

impl Task {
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
    pub(crate) fn links(&self) -> Arc<Links> {
        Arc::clone(self.inner.lock().links.get_or_insert_default())
    }
}

impl Tasks {
    pub(super) fn insert(&self, id: &str, seq: u64, opened: Opened, opened_at: Timestamp) -> Arc<Task> {
        let state = TaskState::new(opened, opened_at);
        let opened = Arc::clone(&state.opened);
        let inner = Mutex::new(Inner {
            state,
            recall: Recall::default(),
            pace: Pace::default(),
            repeats: None,
            ended: None,
            links: None,
        });
        let task = Arc::new(Task { id: id.into(), opened, opened_at, seq, inner });
        self.open.insert(Arc::clone(&task.id), Arc::clone(&task));
        task
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Task>> {
        self.open.get(id).map(|task| Arc::clone(&task))
    }

    /// A copy, so that no shard is held while a task is locked.
    pub(super) fn all(&self) -> Vec<Arc<Task>> {
        self.open.iter().map(|task| Arc::clone(&task)).collect()
    }

    /// Lets go of a finished task, keeping only its outcome.
    pub(super) fn retire(&self, task: &Task, outcome: Outcome) {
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

impl Guard {
    pub(crate) async fn open(&self, request: TaskRequest) -> Result<Issued, TaskError> {
        let now = Timestamp::now();
        let id = token::task_id(now).map_err(|_| TaskError::NoRandomness)?;
        let token = token::for_task(&id).map_err(|_| TaskError::NoRandomness)?;
        let task = self.begin(&id, request, Some(Digest::of(&token)), now).await?;
        Ok(Issued { id, token, expires_at: task.opened.expires_at })
    }

    /// Opens the task of this process's own client. It has no token, and so ends with the process.
    pub(crate) async fn open_own(&self, request: TaskRequest) -> Result<Arc<Task>, TaskError> {
        let (now, ttl_seconds) = (Timestamp::now(), Some(TaskRequest::MAX_TTL));
        let id = token::task_id(now).map_err(|_| TaskError::NoRandomness)?;
        self.begin(&id, TaskRequest { ttl_seconds, ..request }, None, now).await
    }

    async fn begin(
        &self,
        id: &str,
        request: TaskRequest,
        token_hash: Option<Digest>,
        now: Timestamp,
    ) -> Result<Arc<Task>, TaskError> {
        let live = self.live();
        let opened = Opened { token_hash, ..request.open(&live.policy, now).map_err(TaskError::Invalid)? };
        if self.tasks.open.len() >= live.policy.limits.open_tasks {
            return Err(TaskError::TooMany(live.policy.limits.open_tasks));
        }
        self.journal.ready()?;
        let seq = self.journal.append(now, Some(id), &Event::Open(opened.clone()));
        let task = self.tasks.insert(id, seq, opened, now);
        // If this fails the token is never given out, and the task expires unused.
        self.journal.commit(seq).await?;
        Ok(task)
    }

    /// The task that a bearer token stands for, while it takes calls.
    pub(crate) async fn authenticate(&self, token: &str) -> Result<Arc<Task>, super::Declined> {
        let task =
            token::task_of(token).and_then(|id| self.tasks.get(id)).ok_or(super::Declined::TaskEnded)?;
        // Digests are compared, so the time taken says nothing of the token.
        let genuine = task.opened.token_hash == Some(Digest::of(token));
        (genuine && task.inner.lock().state.takes_calls(Timestamp::now()))
            .then_some(task)
            .ok_or(super::Declined::TaskEnded)
    }

    pub(crate) fn outcome(&self, id: &str) -> Result<Outcome, TaskError> {
        match self.tasks.get(id) {
            Some(task) => Ok(task.inner.lock().state.outcome(id, &self.live().policy)),
            None => self.tasks.finished.lock().outcomes.get(id).cloned().ok_or(TaskError::Unknown),
        }
    }

    /// Up to `limit` open tasks whose ids follow `after`, and the id to go on from if there are more.
    pub(crate) fn list(&self, after: &str, limit: usize) -> (Vec<Outcome>, Option<String>) {
        let (live, now) = (self.live(), Timestamp::now());
        let mut tasks = self.tasks.all();
        tasks.retain(|task| &*task.id > after && task.inner.lock().state.takes_calls(now));
        let more = tasks.len() > limit;
        if more {
            tasks.select_nth_unstable_by(limit, |a, b| a.id.cmp(&b.id));
            tasks.truncate(limit);
        }
        tasks.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        let next = tasks.last().filter(|_| more).map(|task| task.id.to_string());
        (tasks.iter().map(|task| task.inner.lock().state.outcome(&task.id, &live.policy)).collect(), next)
    }

    /// Ends a task. Closing it again changes nothing, so a host may safely repeat the request.
    pub(crate) async fn close(&self, id: &str, completed: Option<bool>) -> Result<Outcome, TaskError> {
        self.journal.ready()?;
        let closed =
            self.tasks.get(id).and_then(|task| self.end(&task, &self.live().policy, completed, false));
        if let Some((seq, outcome)) = closed {
            self.journal.commit(seq).await?;
            return Ok(outcome);
        }
        let outcome = self.outcome(id)?;
        if completed.is_some() && completed != outcome.reported {
            Err(TaskError::AlreadyClosed)
        } else {
            Ok(outcome)
        }
    }

    pub(super) fn expire(&self, now: Timestamp) {
        let due =
            self.tasks.open.iter().filter(|task| task.opened.expires_at <= now).map(|task| Arc::clone(&task));
        let live = self.live();
        for task in due.collect::<Vec<_>>() {
            self.end(&task, &live.policy, None, true);
        }
    }

    /// `None` if it was already closed.
    pub(super) fn end(
        &self,
        task: &Task,
        policy: &Policy,
        completed: Option<bool>,
        expired: bool,
    ) -> Option<(u64, Outcome)> {
        let Inner { state, ended, .. } = &mut *task.inner.lock();
        if state.closed().is_some() {
            return None;
        }
        ended.iter().for_each(CancellationToken::cancel);
        let closed = Event::Close(state.closing(policy, completed, expired));
        let seq = self.record(task, state, policy, Timestamp::now(), &closed);
        Some((seq, state.outcome(&task.id, policy)))
    }

    /// Appends an event and folds it in, under the task's lock, so the two orders are one.
    pub(super) fn record(
        &self,
        task: &Task,
        state: &mut TaskState,
        policy: &Policy,
        at: Timestamp,
        event: &Event,
    ) -> u64 {
        let seq = self.journal.append(at, Some(&task.id), event);
        let before = state.executed();
        state.apply(event);
        self.metrics.recorded(event, before, state.executed());
        if state.is_finished() {
            let outcome = state.outcome(&task.id, policy);
            self.metrics.finished(&outcome);
            self.tasks.retire(task, outcome);
            self.journal.release(task.seq);
        }
        seq
    }
}
