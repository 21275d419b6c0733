//! What the agents' front doors share: finding the task, and taking a body that has one meaning.

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, RETRY_AFTER};
use hyper::{HeaderMap, StatusCode};
use taskgate_core::{Call, Digest, ParseError};

use super::http::{self, BodyError, Request, Response};
use super::listener::visit;
use crate::server::guard::{Guard, Rejection, Task};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Label {
    Json,
    Text,
}

/// From here to the end of its response, the request counts towards `limits.task_requests`.
pub(super) async fn task(guard: &Guard, token: Option<&str>) -> Result<Arc<Task>, Rejection> {
    let task = guard.authenticate(token.ok_or(Rejection::Unauthorized)?).await?;
    let limit = guard.active().policy.limits.task_requests;
    visit::enter(&task.id, limit).await;
    Ok(task)
}

pub(super) fn rejected(guard: &Guard, cause: Rejection) -> Response {
    guard.metrics.rejected(cause);
    let status = match cause {
        Rejection::Unauthorized => return http::unauthorized(cause.message()),
        Rejection::KeyReused => {
            return http::error(StatusCode::UNPROCESSABLE_ENTITY, cause.name(), cause.message());
        }
        Rejection::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Rejection::Unrecorded => StatusCode::SERVICE_UNAVAILABLE,
    };
    http::with_header(http::error(status, cause.name(), cause.message()), RETRY_AFTER, "1")
}

/// The digest of the request's `Idempotency-Key`. A faulty key makes the proposal malformed: without
/// it the call would lose the protection that its client counts on.
pub(super) fn idempotency_key(
    headers: &HeaderMap,
    proposal: &mut Result<Call, ParseError>,
) -> Option<Digest> {
    headers.get(IDEMPOTENCY_KEY)?;
    let key = http::single(headers, &IDEMPOTENCY_KEY).filter(|key| (1..=255).contains(&key.len()));
    if key.is_none() {
        *proposal =
            Err(ParseError::malformed("it may have one Idempotency-Key, of 1 to 255 ASCII characters"));
    }
    key.map(Digest::of)
}

/// The same bytes mean something else in another charset or encoding, so only plain UTF-8 is read.
/// `None` for any other media type.
pub(super) fn label(headers: &HeaderMap) -> Result<Option<Label>, ParseError> {
    if headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .any(|encoding| !encoding.as_bytes().eq_ignore_ascii_case(b"identity"))
    {
        return Err(ParseError::malformed("it must not be compressed or otherwise encoded"));
    }
    let label = http::single(headers, &CONTENT_TYPE).unwrap_or_default();
    if label == "application/json" {
        return Ok(Some(Label::Json));
    }
    let Ok(label) = label.parse::<mime::Mime>() else { return Ok(None) };
    if label
        .params()
        .any(|(name, value)| name == mime::CHARSET && !value.as_str().eq_ignore_ascii_case("utf-8"))
    {
        return Err(ParseError::malformed("its charset must be UTF-8"));
    }
    Ok(match label.essence_str() {
        "application/json" => Some(Label::Json),
        "text/plain" => Some(Label::Text),
        _ => None,
    })
}

pub(super) async fn body(request: &mut Request, limit: usize) -> Result<Bytes, ParseError> {
    http::body(request, limit).await.map_err(|error| match error {
        BodyError::TooLarge(_) => ParseError::too_large(error),
        BodyError::Incomplete => ParseError::malformed(error),
    })
}

pub(super) async fn json_body(request: &mut Request, limit: usize) -> Result<Bytes, ParseError> {
    match label(request.headers())? {
        Some(Label::Json) => body(request, limit).await,
        _ => Err(ParseError::malformed("its Content-Type must be application/json")),
    }
}
