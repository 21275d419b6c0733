//! The control API's routes under `/v1/approvals`.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use taskgate_core::event::{ApprovalState, Remember};
use taskgate_core::text::names;
use taskgate_core::{ApprovalAnswer, DecisionDetails, SessionError};

use super::{ControlError, malformed, refuse};
use crate::server::approvers::Principal;
use crate::server::guard::{Approval, ApprovalFilter, Guard, Task, TaskError};
use crate::server::http::{self, Response};
use crate::server::query::{self, QueryParams};
use crate::store::StoreError;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct DecisionRequest {
    approve: bool,
    remember: Option<Remember>,
    by: Option<String>,
    reason: Option<String>,
    revision: Option<u64>,
}

#[derive(Serialize)]
struct Listing {
    approvals: Vec<Approval>,
    next: Option<String>,
}

pub(super) async fn list(guard: &Guard, query: &QueryParams) -> Result<Response, ControlError> {
    let (limit, text) = (query::limit(query).map_err(malformed)?, |key| query.get(key).map(|it| it.trim()));
    let state = ApprovalState::ALL.iter().find(|it| it.name() == text("state").unwrap_or("pending"));
    let state = *state.ok_or_else(|| {
        malformed(format!("`state` must be one of {}", names(ApprovalState::ALL.iter().map(|it| it.name()))))
    })?;
    let after = text("after").unwrap_or_default();
    if !after.is_empty() && after.split_once('.').is_none_or(|(time, _)| time.parse::<i128>().is_err()) {
        return Err(malformed("`after` must be the `next` of an earlier page"));
    }
    let mut approvals =
        guard.approvals(ApprovalFilter { task: text("task"), kind: text("kind"), state }).await?;
    approvals.retain(|approval| *approval.position() > *after);
    let limit = limit.filter(|limit| approvals.len() > *limit);
    let next = limit.and_then(|limit| {
        approvals.truncate(limit);
        approvals.last().map(Approval::position)
    });
    respond(Listing { approvals, next }).await
}

pub(super) async fn show(guard: &Guard, id: &str, query: &QueryParams) -> Result<Response, ControlError> {
    let (wait, (task, n)) = (query::wait(query).map_err(malformed)?, guard.find_approval(id).await?);
    respond(current(guard, &task, n, wait).await?).await
}

pub(super) async fn decide(
    guard: &Guard,
    principal: &Principal,
    id: &str,
    request: DecisionRequest,
) -> Result<Response, ControlError> {
    let DecisionRequest { approve, remember, by, reason, revision } = request;
    let answer = match remember {
        Some(_) if !approve => return Err(malformed("only an approval can be remembered")),
        Some(remember) => ApprovalAnswer::ApproveAndRemember(remember),
        None => approve.into(),
    };
    let ((task, n), details) = (
        guard.find_approval(id).await?,
        DecisionDetails { by: principal.name().or(by.as_deref()), reason: reason.as_deref(), revision },
    );
    let decided = guard.decide_approval(&task, n, answer, details).await;
    let earlier = async || guard.await_approval(&task, n, Duration::ZERO).await.and_then(|it| it.by);
    let body = match decided {
        Ok(true) => json!({ "id": id, "approved": approve }),
        Ok(false) => json!({ "id": id, "approved": approve, "already_decided": true, "by": earlier().await }),
        Err(error @ TaskError::Session(SessionError::AlreadyDecided)) => {
            let by = earlier().await.map_or(String::new(), |name| format!(", by {}", json!(name)));
            return Err(refuse(StatusCode::CONFLICT, "conflict", format!("{error}{by}")));
        }
        Err(error) => return Err(error.into()),
    };
    Ok(http::json(StatusCode::OK, &body))
}

pub(super) async fn withdraw(
    guard: &Guard,
    _principal: &Principal,
    id: &str,
) -> Result<Response, ControlError> {
    let (task, n) = guard.find_approval(id).await?;
    guard.withdraw_approval(&task, n).await?;
    respond(current(guard, &task, n, Duration::ZERO).await?).await
}

async fn current(guard: &Guard, task: &Arc<Task>, n: u64, wait: Duration) -> Result<Approval, TaskError> {
    Ok(guard.await_approval(task, n, wait).await.ok_or(SessionError::NoApproval)?)
}

/// Arguments can be large, so they are written out on another thread.
async fn respond(body: impl Serialize + Send + 'static) -> Result<Response, ControlError> {
    let writing = tokio::task::spawn_blocking(move || http::json(StatusCode::OK, &body));
    Ok(writing.await.map_err(|_| TaskError::from(StoreError))?)
}
