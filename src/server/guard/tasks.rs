//! What a host can do with tasks: open, read, list and close them, and add to them. An agent can open a child.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::{
    ChildRequest, DelegationError, Digest, Session, SessionContext, SessionError, TaskOutcome, TaskRequest,
};

use super::{Guard, Rejection, Task, TaskSecrets};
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

/// Gives a new task its token. The record keeps a hash of that, and the secrets sealed under it.
fn issue(id: String, opened: &mut OpenRecord, secrets: Option<&TaskSecrets>) -> Option<IssuedTask> {
    // A token starts with its task's id, so that one lookup finds both.
    let token = format!("{id}.{}", new_secret().ok()?);
    opened.token_hash = Some(Digest::of(&token));
    if let Some(secrets) = secrets.filter(|secrets| !secrets.is_empty()) {
        opened.sealed_secrets = Some(secrets.seal(&token)?);
    }
    Some(IssuedTask { id, token, expires_at: opened.expires_at })
}

impl Guard {
    pub(crate) async fn open(
        &self,
        request: TaskRequest,
        secrets: TaskSecrets,
    ) -> Result<IssuedTask, TaskError> {
        let (id, mut opened, now) = self.check_request(request)?;
        let issued = issue(id, &mut opened, Some(&secrets)).ok_or(TaskError::NoRandomness)?;
        self.record_opening(&issued.id, opened, now).await.map(|_| issued)
    }

    /// Opens the task of this process's own client. It has no token, and so it ends with the process.
    pub(crate) async fn open_own(
        &self,
        request: TaskRequest,
        secrets: TaskSecrets,
    ) -> Result<Arc<Task>, TaskError> {
        let (id, opened, now) =
            self.check_request(TaskRequest { ttl_seconds: Some(TaskRequest::MAX_TTL), ..request })?;
        let task = self.record_opening(&id, opened, now).await?;
        TaskSecrets::of(&task).get_or_init(|| secrets);
        Ok(task)
    }

    pub(super) fn check_request(
        &self,
        request: TaskRequest,
    ) -> Result<(String, OpenRecord, Timestamp), TaskError> {
        let now = Timestamp::now();
        let opened = request.open(&self.active().policy, now).map_err(TaskError::Invalid)?;
        Ok((new_task_id(now).map_err(|_| TaskError::NoRandomness)?, opened, now))
    }

    pub(super) async fn record_opening(
        &self,
        id: &str,
        opened: OpenRecord,
        now: Timestamp,
    ) -> Result<Arc<Task>, TaskError> {
        let limit = self.active().policy.limits.open_tasks;
        self.store.open(id, opened, now, limit).await?.ok_or(TaskError::TooMany(limit))
    }

    /// Opens a child of the task, for its agent. The inner error is the agent's fault.
    pub(crate) async fn delegate(
        &self,
        parent: &Task,
        request: ChildRequest,
    ) -> Result<Result<IssuedTask, DelegationError>, Rejection> {
        let (policy, secrets) = (&self.active().policy, TaskSecrets::of(parent));
        self.store.journal.ready()?;
        let appending = self.store.append(parent, |family, _, now| {
            let (id, mut opened) = match family.delegate(&parent.id, request.clone(), policy, now) {
                Ok(child) => child,
                Err(error) => return Ok((None, Err(error))),
            };
            let issued = issue(id, &mut opened, secrets.get()).ok_or(Rejection::Unrecorded)?;
            Ok::<_, Rejection>((Some(Event::Open(opened)), Ok(issued)))
        });
        let appended = appending.await?;
        self.store.journal.commit(appended.seq).await?;
        Ok(appended.output)
    }

    /// The open task that a bearer token stands for.
    pub(crate) async fn authenticate(&self, token: &str) -> Result<Arc<Task>, Rejection> {
        let (id, _) = token.split_once('.').ok_or(Rejection::Unauthorized)?;
        // Digests are compared, so the time that this takes says nothing about the token.
        let token_hash = Some(Digest::of(token));
        let task = self.store.find(id, |opened| opened.token_hash == token_hash).await?;
        let task = task.filter(|task| task.read(|session| session.is_open(Timestamp::now())));
        task.inspect(|task| TaskSecrets::unlock(task, token)).ok_or(Rejection::Unauthorized)
    }

    pub(crate) async fn outcome(&self, id: &str) -> Result<TaskOutcome, TaskError> {
        let open = self.store.find(id, |_| true).await?.map(|task| self.outcome_of(&task));
        self.store.finished(id).or(open).ok_or(TaskError::Unknown)
    }

    pub(crate) fn outcome_of(&self, task: &Task) -> TaskOutcome {
        task.outcome(&self.active().policy)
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

    pub(crate) async fn add_message(
        &self,
        id: &str,
        text: &str,
        replace: bool,
    ) -> Result<TaskOutcome, TaskError> {
        self.add_event(id, |session, context| session.add_message(context, text, replace)).await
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
