//! `POST /v1/propose`: a call as JSON, or a model's text with one `PROPOSE` in it.

use std::sync::Arc;

use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use hyper::{HeaderMap, Method, StatusCode};
use serde::Serialize;

use super::http::{self, BodyError, Request, Response};
use crate::engine::event::Ending;
use crate::engine::{Call, Gate, Reason, Refusal, Standing, Unparsed};
use crate::guard::{Answer, Declined, Guard, Rejection, Reply, Task};
use crate::json::Strict;
use crate::policy::Policy;

type Parser = fn(&[u8], Strict) -> Result<Call, Unparsed>;

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Response {
    if request.method() != Method::POST {
        return http::wrong_method("POST");
    }
    let Some(task) = http::bearer(request.headers()).and_then(|token| guard.authenticate(token)) else {
        return rejected(guard, Rejection::Unauthorized);
    };
    let live = guard.live();
    if !guard.keeps_pace(&live, &task) {
        return rejected(guard, Rejection::RateLimited);
    }
    let limits = live.policy.limits;
    let proposal = match parser(request.headers()) {
        Err(unparsed) => Err(unparsed),
        Ok(parse) => match http::body(request, limits.body).await {
            Ok(body) => parse(&body, Strict { depth: limits.depth }),
            Err(error @ BodyError::TooLarge(_)) => Err(Unparsed::too_large(error)),
            Err(error @ BodyError::Incomplete) => Err(Unparsed::malformed(error)),
        },
    };
    match Arc::clone(guard).propose(Arc::clone(&task), proposal).await {
        Ok(reply) => respond(&live.policy, &task, &reply),
        Err(Declined::TaskEnded) => rejected(guard, Rejection::Unauthorized),
        Err(Declined::Unrecorded) => rejected(guard, Rejection::Unrecorded),
    }
}

/// The same bytes mean something else in another charset or encoding, so only plain UTF-8 is read.
fn parser(headers: &HeaderMap) -> Result<Parser, Unparsed> {
    if headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .any(|encoding| !encoding.as_bytes().eq_ignore_ascii_case(b"identity"))
    {
        return Err(Unparsed::malformed("it must not be compressed or otherwise encoded"));
    }
    let label = http::single(headers, &CONTENT_TYPE).unwrap_or_default();
    if label == "application/json" {
        return Ok(Call::from_json);
    }
    let unlabelled = || Unparsed::malformed("its Content-Type must be application/json or text/plain");
    let label: mime::Mime = label.parse().map_err(|_| unlabelled())?;
    if label
        .params()
        .any(|(name, value)| name == mime::CHARSET && !value.as_str().eq_ignore_ascii_case("utf-8"))
    {
        return Err(Unparsed::malformed("its charset must be UTF-8"));
    }
    match label.essence_str() {
        "application/json" => Ok(Call::from_json),
        "text/plain" => Ok(Call::from_text),
        _ => Err(unlabelled()),
    }
}

fn rejected(guard: &Guard, cause: Rejection) -> Response {
    guard.metrics.rejected(cause);
    let (status, message) = match cause {
        Rejection::Unauthorized => {
            return http::unauthorized(
                "send an open task's token as `Authorization: Bearer`; this one is unknown, expired or closed",
            );
        }
        Rejection::RateLimited => {
            (StatusCode::TOO_MANY_REQUESTS, "this task is over its rate of calls; nothing was sent")
        }
        Rejection::Unrecorded => {
            (StatusCode::SERVICE_UNAVAILABLE, "the decision could not be recorded; nothing was sent")
        }
    };
    http::with_header(http::error(status, cause.name(), message), RETRY_AFTER, "1")
}

#[derive(Serialize)]
struct Body<'a> {
    outcome: &'static str,
    call: String,
    #[serde(flatten)]
    refusal: Option<&'a Refusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed: Option<Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_status: Option<u16>,
    task: &'a Standing,
}

fn respond(policy: &Policy, task: &Task, reply: &Reply) -> Response {
    let call = format!("{}-{}", task.id, reply.n);
    let mut body = Body {
        outcome: "blocked",
        call,
        refusal: None,
        allowed: None,
        message: None,
        upstream_status: None,
        task: &reply.task,
    };
    let (status, result) = match &reply.answer {
        Answer::Blocked(refusal) => {
            body.refusal = Some(refusal);
            body.allowed = Some(
                policy
                    .allowed(&task.opened.kind)
                    .filter(|_| refusal.reason != Reason::TaskHandedOff)
                    .collect(),
            );
            let status = match (refusal.gate, refusal.reason) {
                (Some(Gate::Parse), Reason::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
                (Some(Gate::Parse), _) => StatusCode::BAD_REQUEST,
                _ => StatusCode::FORBIDDEN,
            };
            (status, None)
        }
        Answer::Ended { settled, result } => {
            (body.outcome, body.message) = (settled.outcome.name(), settled.error.as_deref());
            body.upstream_status = settled.status.filter(|_| settled.outcome != Ending::Completed);
            let status = match settled.outcome {
                Ending::Completed => StatusCode::OK,
                Ending::Failed => StatusCode::BAD_GATEWAY,
                Ending::Unknown => StatusCode::GATEWAY_TIMEOUT,
            };
            (status, result.as_ref())
        }
    };
    let mut bytes = Vec::with_capacity(512);
    // Writing plain fields to memory cannot fail.
    let _ = serde_json::to_writer(&mut bytes, &body);
    if let Some(result) = result {
        // The result joins the object as the tool wrote it.
        bytes.pop();
        bytes.extend_from_slice(br#","result":"#);
        result.write(&mut bytes);
        bytes.push(b'}');
    }
    http::reply(status, "application/json", bytes)
}
