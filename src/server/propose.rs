//! `POST /v1/propose`: a call as JSON, or a model's text with one `PROPOSE` in it.

use std::sync::Arc;

use hyper::{Method, StatusCode};
use serde::Serialize;
use taskgate_core::event::CallOutcome;
use taskgate_core::json::StrictParser;
use taskgate_core::policy::Limits;
use taskgate_core::{Call, Gate, ParseError, Reason, Refusal, TaskProgress};

use super::agent::{self, Label};
use super::http::{self, Request, Response};
use crate::server::guard::{ActivePolicy, Answer, Guard, Rejection, Reply, Returned, Task, Via};

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Response {
    if request.method() != Method::POST {
        return http::wrong_method("POST");
    }
    let task = match agent::task(guard, http::bearer(request.headers())).await {
        Ok(task) => task,
        Err(cause) => return agent::rejected(guard, cause),
    };
    let active = guard.active();
    if !guard.keeps_pace(&active, &task) {
        return agent::rejected(guard, Rejection::RateLimited);
    }
    let mut proposal = proposal(request, active.policy.limits).await;
    let key = agent::idempotency_key(request.headers(), &mut proposal);
    match Arc::clone(guard).propose_under(key, Arc::clone(&task), proposal, Via::Propose).await {
        Ok(reply) => respond(&active, &task, &reply),
        Err(declined) => agent::rejected(guard, declined.into()),
    }
}

async fn proposal(request: &mut Request, limits: Limits) -> Result<Call, ParseError> {
    let parse = match agent::label(request.headers())? {
        Some(Label::Json) => Call::from_json,
        Some(Label::Text) => Call::from_text,
        None => return Err(ParseError::malformed("its Content-Type must be application/json or text/plain")),
    };
    parse(&agent::body(request, limits.body).await?, StrictParser { depth: limits.depth })
}

#[derive(Serialize)]
struct Body<'a> {
    outcome: &'static str,
    call: String,
    #[serde(flatten)]
    refusal: Option<&'a Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_status: Option<u16>,
    task: &'a TaskProgress,
}

pub(super) fn respond(active: &ActivePolicy, task: &Task, reply: &Reply) -> Response {
    let call = format!("{}-{}", task.id, reply.n);
    let mut body = Body {
        outcome: "blocked",
        call,
        refusal: None,
        allowed: None,
        approval: None,
        message: None,
        upstream_status: None,
        task: &reply.task,
    };
    let (status, result) = match &reply.answer {
        Answer::Blocked(refusal) => {
            body.refusal = Some(refusal);
            body.allowed = Some(if refusal.reason == Reason::TaskHandedOff {
                Vec::new()
            } else {
                Guard::allowed(active, task)
            });
            let status = match (refusal.gate, refusal.reason) {
                (Some(Gate::Parse), Reason::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
                (Some(Gate::Parse), _) => StatusCode::BAD_REQUEST,
                _ => StatusCode::FORBIDDEN,
            };
            (status, &Returned::Nothing)
        }
        Answer::Pending { refusal, approval, .. } => {
            (body.outcome, body.refusal, body.approval) = ("pending", Some(refusal), Some(approval.as_str()));
            (StatusCode::ACCEPTED, &Returned::Nothing)
        }
        Answer::Ended { settled, returned } => {
            (body.outcome, body.message) = (settled.outcome.name(), settled.error.as_deref());
            body.upstream_status = settled.status.filter(|_| settled.outcome != CallOutcome::Completed);
            let status = match settled.outcome {
                CallOutcome::Completed => StatusCode::OK,
                CallOutcome::Failed => StatusCode::BAD_GATEWAY,
                CallOutcome::Unknown => StatusCode::GATEWAY_TIMEOUT,
            };
            (status, returned)
        }
    };
    let mut bytes = Vec::with_capacity(512);
    // Writing plain fields to memory cannot fail.
    let _ = serde_json::to_writer(&mut bytes, &body);
    if !matches!(result, Returned::Nothing) {
        // The result joins the object as the tool wrote it.
        bytes.pop();
        bytes.extend_from_slice(br#","result":"#);
        match result {
            Returned::Http(_, payload) => payload.write(&mut bytes),
            Returned::Value(value) | Returned::Mcp(Ok(value) | Err(value)) => {
                drop(serde_json::to_writer(&mut bytes, value))
            }
            Returned::Nothing => {}
        }
        bytes.push(b'}');
    }
    http::reply(status, "application/json", bytes)
}
