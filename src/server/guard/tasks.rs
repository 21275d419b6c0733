//! What a host can do with tasks: open, read, list and close them, add to them, and decide their approvals.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::{Digest, Session, SessionContext, SessionError, TaskOutcome, TaskRequest};

use super::{Guard, Rejection, Task};
use crate::store::{StoreError, WriteError, new_task_id};

/// A new task, with the only copy of its token.
#[derive(Serialize, Deserialize)]
pub(crate) struct IssuedTask {
    pub(crate) id: String,
    pub(crate) token: String,
    expires_at: Timestamp,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum TaskError {
    #[error("{0}")]
    Invalid(String),
    #[error("no such task is open or lately finished; `taskgate log show` has the older ones")]
    Unknown,
    #[error("the task is already closed, and this report differs from what was recorded")]
    AlreadyClosed,
    #[error("{0} tasks are open, which is the limit; close the finished ones or raise `limits.open_tasks`")]
    TooMany(usize),
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error("the system gives no random numbers")]
    NoRandomness,
}

/// Returns 192 random bits, as text.
pub(crate) fn new_secret() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)?;
    Ok(const_hex::encode(bytes))
}

impl Guard {
    pub(crate) async fn open(&self, request: TaskRequest) -> Result<IssuedTask, TaskError> {
        let secret = new_secret().map_err(|_| TaskError::NoRandomness)?;
        // A token starts with its task's id, so that one lookup finds both.
        let token = |id: &str| format!("{id}.{secret}");
        let task = self.open_with(request, |id| Some(Digest::of(token(id)))).await?;
        Ok(IssuedTask { id: task.id.to_string(), token: token(&task.id), expires_at: task.opened.expires_at })
    }

    /// Opens the task of this process's own client. It has no token, and so it ends with the process.
    pub(crate) async fn open_own(&self, request: TaskRequest) -> Result<Arc<Task>, TaskError> {
        self.open_with(TaskRequest { ttl_seconds: Some(TaskRequest::MAX_TTL), ..request }, |_| None).await
    }

    async fn open_with(
        &self,
        request: TaskRequest,
        token_hash: impl FnOnce(&str) -> Option<Digest>,
    ) -> Result<Arc<Task>, TaskError> {
        let (policy, now) = (&self.active().policy, Timestamp::now());
        let id = new_task_id(now).map_err(|_| TaskError::NoRandomness)?;
        let opened = OpenRecord {
            token_hash: token_hash(&id),
            ..request.open(policy, now).map_err(TaskError::Invalid)?
        };
        let limit = policy.limits.open_tasks;
        self.store.open(&id, opened, now, limit).await?.ok_or(TaskError::TooMany(limit))
    }

    /// The open task that a bearer token stands for.
    pub(crate) async fn authenticate(&self, token: &str) -> Result<Arc<Task>, Rejection> {
        let (id, _) = token.split_once('.').ok_or(Rejection::Unauthorized)?;
        // Digests are compared, so the time that this takes says nothing about the token.
        let token_hash = Some(Digest::of(token));
        let task = self.store.find(id, |opened| opened.token_hash == token_hash).await?;
        task.filter(|task| task.read(|session| session.is_open(Timestamp::now())))
            .ok_or(Rejection::Unauthorized)
    }

    pub(crate) async fn outcome(&self, id: &str) -> Result<TaskOutcome, TaskError> {
        let open = self.store.find(id, |_| true).await?.map(|task| self.outcome_of(&task));
        self.store.finished(id).or(open).ok_or(TaskError::Unknown)
    }

    pub(crate) fn outcome_of(&self, task: &Task) -> TaskOutcome {
        task.read(|session| session.outcome(&task.id, &self.active().policy))
    }

    /// Up to `limit` open tasks whose ids follow `after`, and the id to go on from if there are more.
    pub(crate) async fn list(
        &self,
        after: &str,
        limit: usize,
    ) -> Result<(Vec<TaskOutcome>, Option<String>), TaskError> {
        let tasks = self.store.list(after, limit + 1).await?;
        let page: Vec<_> = tasks.iter().take(limit).map(|task| self.outcome_of(task)).collect();
        let next = page.last().filter(|_| tasks.len() > limit).map(|outcome| outcome.id.clone());
        Ok((page, next))
    }

    /// Ends a task. Closing it again changes nothing, so a host may safely repeat the request.
    pub(crate) async fn close(&self, id: &str, completed: Option<bool>) -> Result<TaskOutcome, TaskError> {
        self.store.journal.writable()?;
        if let Some(task) = self.store.find(id, |_| true).await?
            && self.store.close(&task, completed, false).await?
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

    pub(crate) async fn add_message(&self, id: &str, text: &str) -> Result<TaskOutcome, TaskError> {
        self.add_event(id, |session, context| session.add_message(context, text)).await
    }

    /// Takes the result of a tool that the host ran itself. `call` is the id from the proposal's reply.
    pub(crate) async fn report(
        &self,
        id: &str,
        call: &str,
        ok: bool,
        result: &Value,
    ) -> Result<TaskOutcome, TaskError> {
        let n = call.strip_prefix(id).and_then(|rest| rest.strip_prefix('-')?.parse().ok());
        let n =
            n.ok_or_else(|| TaskError::Invalid("`call` must be the id of one of this task's calls".into()))?;
        self.add_event(id, |session, context| session.report(context, n, ok, result)).await
    }

    async fn add_event(
        &self,
        id: &str,
        event: impl Fn(&Session, SessionContext) -> Result<Event, SessionError>,
    ) -> Result<TaskOutcome, TaskError> {
        let missing = || self.store.finished(id).map_or(TaskError::Unknown, |_| SessionError::Ended.into());
        let (task, policy) =
            (self.store.find(id, |_| true).await?.ok_or_else(missing)?, &self.active().policy);
        let decide = |session: &Session, now| {
            Ok::<_, TaskError>((Some(event(session, self.context(policy, now))?), ()))
        };
        self.store.update(&task, decide).await?;
        Ok(self.outcome_of(&task))
    }
}
