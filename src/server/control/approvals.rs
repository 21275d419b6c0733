//! The control API's routes under `/v1/approvals`.

use std::sync::Arc;
use std::time::Duration;

use hyper::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::json;
use taskgate_core::event::{ApprovalState, Remember};
use taskgate_core::{ApprovalAnswer, DecisionDetails, SessionError};

use super::error::{ControlError, classify, malformed};
use crate::server::approvers::Principal;
use crate::server::guard::{Approval, ApprovalFilter, DecisionError, Guard, Task, TaskError};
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
    let state: ApprovalState = text("state")
        .unwrap_or("pending")
        .parse()
        .map_err(|help| malformed(format!("no such `state`; {help}")))?;
    let after = text("after").unwrap_or_default();
    if !after.is_empty() && after.split_once('.').is_none_or(|(time, _)| time.parse::<i128>().is_err()) {
        return Err(malformed("`after` must be the `next` of an earlier page"));
    }
    let mut approvals = guard
        .approvals(ApprovalFilter { task: text("task"), subject: text("subject"), kind: text("kind"), state })
        .await?;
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
    respond(guard.recorded_approval(&task, n, wait).await?).await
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
    let details = DecisionDetails { reason: reason.as_deref(), revision, ..sender(principal, by.as_deref()) };
    let (task, n) = guard.find_approval(id).await?;
    let body = match guard.decide_approval(&task, n, answer, details).await {
        Ok(true) => json!({ "id": id, "approved": approve }),
        Ok(false) => {
            let by = guard.recorded_approval(&task, n, Duration::ZERO).await?.by;
            json!({ "id": id, "approved": approve, "already_decided": true, "by": by })
        }
        Err(error) => return explain(guard, &task, n, principal, error).await,
    };
    Ok(http::json(StatusCode::OK, &body))
}

pub(super) async fn withdraw(
    guard: &Guard,
    principal: &Principal,
    id: &str,
) -> Result<Response, ControlError> {
    let (task, n) = guard.find_approval(id).await?;
    match guard.withdraw_approval(&task, n, sender(principal, None)).await {
        Ok(()) => respond(guard.recorded_approval(&task, n, Duration::ZERO).await?).await,
        Err(error) => explain(guard, &task, n, principal, error).await,
    }
}

/// An approver decides under their checked name. The host may claim any name, and has no role.
fn sender<'a>(principal: &'a Principal, claimed_name: Option<&'a str>) -> DecisionDetails<'a> {
    let (by, roles) = (principal.name().or(claimed_name), principal.name().map(|_| principal.roles()));
    DecisionDetails { by, roles, ..DecisionDetails::default() }
}

/// Adds to a refusal what has become of the request, who decided it, and which role the sender lacks.
async fn explain(
    guard: &Guard,
    task: &Arc<Task>,
    n: u64,
    principal: &Principal,
    error: DecisionError,
) -> Result<Response, ControlError> {
    let DecisionError::Refused(refusal) = error else { return Err(error.into()) };
    let Approval { state, by, roles, .. } = guard.recorded_approval(task, n, Duration::ZERO).await?;
    let is_missing =
        |role: &&String| refusal == SessionError::RoleRequired && !principal.roles().contains(role);
    let (role, decider) = (roles.iter().find(is_missing), by.as_ref().map(|name| json!(name)));
    let message = match (refusal, role, decider) {
        (_, Some(role), _) => format!("only an approver with the role `{role}` may decide this request"),
        (SessionError::NoApproval, _, Some(by)) => {
            format!("this request was decided by {by}, and is now {state}")
        }
        (SessionError::NoApproval, ..) => format!("this request no longer waits; it is {state}"),
        (SessionError::AlreadyDecided, _, Some(by)) => format!("{refusal}, by {by}"),
        _ => refusal.to_string(),
    };
    let (status, code) = classify(&refusal.into());
    let body = json!({ "error": code, "message": message, "state": state, "by": by });
    Ok(http::json(status, &http::joined(body, role.map(|role| json!({ "role": role })).unwrap_or_default())))
}

/// Arguments can be large, so they are written out on another thread.
async fn respond(body: impl Serialize + Send + 'static) -> Result<Response, ControlError> {
    let writing = tokio::task::spawn_blocking(move || http::json(StatusCode::OK, &body));
    Ok(writing.await.map_err(|_| TaskError::from(StoreError))?)
}
