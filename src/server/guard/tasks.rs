//! Opening, finding, listing and closing tasks.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{Digest, TaskOutcome, TaskRequest};

use super::replica::Cursor;
use super::{Declined, Guard, Task, token};
use crate::store::StoreError;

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
    Unrecorded(#[from] StoreError),
    #[error("the system gives no random numbers")]
    NoRandomness,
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
        let active = self.active();
        let opened =
            OpenRecord { token_hash, ..request.open(&active.policy, now).map_err(TaskError::Invalid)? };
        let too_many = TaskError::TooMany(active.policy.limits.open_tasks);
        self.journal.ready()?;
        let event = Event::Open(opened.clone());
        let (task, seq) = if self.replica.is_some() {
            if !self.store_is_up() {
                return Err(StoreError.into());
            }
            let task = self.tasks.insert(Task::new(id, 0, opened, now, Some(Cursor::at(0))));
            let seq = self.shared(&task).ok_or(StoreError)?.open(&active.policy, &event).await?;
            (task, seq.ok_or(too_many)?)
        } else if self.tasks.open.len() < active.policy.limits.open_tasks {
            let seq = self.journal.append(now, Some(id), None, &event);
            (self.tasks.insert(Task::new(id, seq, opened, now, None)), seq)
        } else {
            return Err(too_many);
        };
        // If this fails the token is never given out, and the task expires unused.
        self.journal.commit(seq).await?;
        Ok(task)
    }

    /// The task that a bearer token stands for, while it takes calls.
    pub(crate) async fn authenticate(&self, token: &str) -> Result<Arc<Task>, Declined> {
        let id = token::task_of(token).ok_or(Declined::TaskEnded)?;
        let task = self.find(id, Some(Digest::of(token))).await?;
        task.filter(|task| task.inner.lock().state.takes_calls(Timestamp::now())).ok_or(Declined::TaskEnded)
    }

    pub(crate) async fn outcome(&self, id: &str) -> Result<TaskOutcome, TaskError> {
        let open = self.find(id, None).await?.map(|task| self.outcome_of(&task));
        self.tasks.retired(id).or(open).ok_or(TaskError::Unknown)
    }

    pub(super) fn outcome_of(&self, task: &Task) -> TaskOutcome {
        task.inner.lock().state.outcome(&task.id, &self.active().policy)
    }

    /// Up to `limit` open tasks whose ids follow `after`, and the id to go on from if there are more.
    pub(crate) async fn list(
        &self,
        after: &str,
        limit: usize,
    ) -> Result<(Vec<TaskOutcome>, Option<String>), TaskError> {
        let (mut tasks, now) = (self.tasks.all(), Timestamp::now());
        tasks.retain(|task| {
            task.cursor.is_none() && &*task.id > after && task.inner.lock().state.takes_calls(now)
        });
        tasks.extend(self.shared_after(after, limit + 1).await?);
        let more = tasks.len() > limit;
        if more {
            tasks.select_nth_unstable_by(limit, |a, b| a.id.cmp(&b.id));
            tasks.truncate(limit);
        }
        tasks.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        let next = tasks.last().filter(|_| more).map(|task| task.id.to_string());
        Ok((tasks.iter().map(|task| self.outcome_of(task)).collect(), next))
    }

    /// Ends a task. Closing it again changes nothing, so a host may safely repeat the request.
    pub(crate) async fn close(&self, id: &str, completed: Option<bool>) -> Result<TaskOutcome, TaskError> {
        self.journal.ready()?;
        if let Some(task) = self.find(id, None).await?
            && self.end(&task, completed, false).await?
        {
            return Ok(self.outcome_of(&task));
        }
        let outcome = self.outcome(id).await?;
        if completed.is_some() && completed != outcome.reported {
            Err(TaskError::AlreadyClosed)
        } else {
            Ok(outcome)
        }
    }

    /// `false` if it was already closed.
    pub(super) async fn end(
        &self,
        task: &Task,
        completed: Option<bool>,
        expired: bool,
    ) -> Result<bool, StoreError> {
        let closing = self.add(task, |state, policy, _| {
            Ok(state.closed().is_none().then(|| Event::Close(state.closing(policy, completed, expired))))
        });
        closing.await.map(|event| event.is_some())
    }

    /// Ends a task of this process alone. The next checkpoint writes the record.
    pub(super) fn expire(&self, task: &Task, policy: &Policy) {
        let inner = &mut *task.inner.lock();
        if inner.state.closed().is_none() {
            let closed = Event::Close(inner.state.closing(policy, None, true));
            self.record((task, inner), policy, Timestamp::now(), None, &closed);
        }
    }
}
