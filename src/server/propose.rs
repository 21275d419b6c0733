//! `POST /v1/propose`: takes a call as JSON, or a model's text that contains one `PROPOSE`.

use std::sync::Arc;

use hyper::{Method, StatusCode};
use serde::Serialize;
use taskgate_core::event::CallOutcome;
use taskgate_core::json::StrictParser;
use taskgate_core::{Call, Gate, ParseError, Reason, Refusal, TaskProgress};

use super::body::BodyFormat;
use super::door::{self, DoorError};
use super::guard::{
    ActivePolicy, CallAnswer, CallReply, CallSource, FrontDoor, Guard, Task, ToolResult, allowed_actions,
    shorten_allowed,
};
use super::http::{self, Response};
use super::listener::{ClientPresence, Request};

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Result<Response, DoorError> {
    if request.method() != Method::POST {
        return Ok(http::wrong_method("POST"));
    }
    let caller = door::authenticate(guard, request, http::bearer_token(request.headers())).await?;
    let (active, task) = (guard.active(), Arc::clone(&caller.task));
    guard.check_rate(&active, &task)?;
    let limits = active.policy.limits;
    let mut proposal = match BodyFormat::of(request.headers()) {
        Ok(BodyFormat::Other) => {
            Err(ParseError::malformed("its Content-Type must be application/json or text/plain"))
        }
        Ok(format) => {
            let parse = if format == BodyFormat::Json { Call::from_json } else { Call::from_text };
            let body = door::read_body(request, limits.body).await?;
            body.and_then(|body| parse(&body, StrictParser { depth: limits.depth }))
        }
        Err(error) => Err(error),
    };
    let key = door::idempotency_key(request.headers(), &mut proposal);
    let caller = door::with_spans(guard, FrontDoor::Propose, request, caller);
    let reply = Arc::clone(guard)
        .propose(caller, proposal, CallSource::Propose, key, &ClientPresence::of(request))
        .await?;
    Ok(respond(&active, &task, &reply))
}

#[derive(Serialize)]
struct ProposeResponse<'a> {
    outcome: &'static str,
    call: String,
    #[serde(flatten)]
    refusal: Option<&'a Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed: Option<Vec<String>>,
    /// The number of allowed actions, if `allowed` does not list them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_status: Option<u16>,
    /// The arguments that a person approved, if they differ from the proposal's. A caller that runs the tool uses these.
    #[serde(skip_serializing_if = "Option::is_none")]
    approved_args: Option<&'a serde_json::Value>,
    /// The tool has no upstream, so the caller is to run it. A repeat of the call does not have this.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    run_by_caller: bool,
    task: &'a TaskProgress,
}

/// Builds the JSON response that reports a decision and, if the call ran, its result.
pub(super) fn respond(active: &ActivePolicy, task: &Task, reply: &CallReply) -> Response {
    let mut body = ProposeResponse {
        outcome: "blocked",
        call: format!("{}-{}", task.id, reply.n),
        refusal: None,
        allowed: None,
        allowed_total: None,
        approval: None,
        message: None,
        upstream_status: None,
        approved_args: reply.approved_call.as_ref().map(|call| &call.args),
        run_by_caller: matches!(&reply.answer, CallAnswer::Ended { record, .. } if record.local),
        task: &reply.task,
    };
    let (status, result) = match &reply.answer {
        CallAnswer::Blocked(refusal) => {
            body.refusal = Some(refusal);
            let handed_off = refusal.reason == Reason::TaskHandedOff;
            body.allowed = Some(if handed_off { Vec::new() } else { allowed_actions(active, task) });
            body.allowed_total = body.allowed.as_mut().and_then(shorten_allowed);
            let status = match (refusal.gate, refusal.reason) {
                (Some(Gate::Parse), Reason::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
                (Some(Gate::Parse), _) => StatusCode::BAD_REQUEST,
                _ => StatusCode::FORBIDDEN,
            };
            (status, &ToolResult::Nothing)
        }
        CallAnswer::Pending { refusal, approval, .. } => {
            (body.outcome, body.refusal, body.approval) = ("pending", Some(refusal), Some(approval.as_str()));
            (StatusCode::ACCEPTED, &ToolResult::Nothing)
        }
        CallAnswer::Ended { record, result } => {
            (body.outcome, body.message) = (record.outcome.name(), record.error.as_deref());
            body.upstream_status = record.status.filter(|_| record.outcome != CallOutcome::Completed);
            let status = match record.outcome {
                CallOutcome::Completed => StatusCode::OK,
                CallOutcome::Failed => StatusCode::BAD_GATEWAY,
                CallOutcome::Unknown => StatusCode::GATEWAY_TIMEOUT,
            };
            (status, result)
        }
    };
    let mut bytes = Vec::with_capacity(512);
    // Serializing plain fields into memory cannot fail.
    let _ = serde_json::to_writer(&mut bytes, &body);
    if !matches!(result, ToolResult::Nothing) {
        // Replace the closing brace with the tool's result, so that its bytes are copied unchanged.
        bytes.pop();
        bytes.extend_from_slice(br#","result":"#);
        match result {
            ToolResult::Http(_, payload) => payload.write(&mut bytes),
            ToolResult::Value(value) => drop(serde_json::to_writer(&mut bytes, value)),
            ToolResult::Mcp(Ok(whole) | Err(whole)) => whole.write(&mut bytes),
            ToolResult::Nothing | ToolResult::Download(_) => bytes.extend_from_slice(b"null"),
        }
        bytes.push(b'}');
    }
    http::reply(status, "application/json", bytes)
}
