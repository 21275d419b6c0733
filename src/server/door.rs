//! The steps that the agents' front doors share: find the task, read the body, and turn a request away.

use bytes::Bytes;
use hyper::header::{HeaderName, RETRY_AFTER};
use hyper::{HeaderMap, StatusCode};
use taskgate_core::{Call, Digest, ParseError};

use super::body::{self, BodyError};
use super::guard::{Caller, FrontDoor, Guard, Rejection, RemoteParent};
use super::http::{self, Response};
use super::listener::Request;
use crate::resources::{Lease, Overload};

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// Why a request gets no decision. A call that the policy refuses is a decision, and not one of these.
pub(super) enum DoorError {
    Rejected(Rejection),
    Overloaded(Overload),
}

/// Finds the token's task. The request counts towards `limits.task_requests` until its work and its response end.
pub(super) async fn authenticate(
    guard: &Guard,
    request: &Request,
    token: Option<&str>,
) -> Result<Caller, DoorError> {
    let task = guard.authenticate(token.ok_or(Rejection::Unauthorized)?).await?;
    let limit = guard.active().policy.limits.task_requests;
    let lease = Lease::for_request(guard.share_of(&task), limit).map_err(DoorError::Overloaded)?;
    request.body().permit.hold(&lease).map_err(DoorError::Overloaded)?;
    Ok(Caller { task, lease, origin: None })
}

/// Gives the request's calls their spans, under the trace context in its headers.
pub(super) fn with_spans(guard: &Guard, door: FrontDoor, request: &Request, caller: Caller) -> Caller {
    caller.with_origin(guard.telemetry.origin(door, || RemoteParent::from_headers(request.headers())))
}

/// The inner error is the client's fault. Propose it to the guard, which records it as a refused call.
pub(super) async fn read_body(
    request: &mut Request,
    limit: usize,
) -> Result<Result<Bytes, ParseError>, DoorError> {
    match body::read_body(request, limit).await {
        Ok(body) => Ok(Ok(body)),
        Err(error @ BodyError::TooLarge(_)) => Ok(Err(ParseError::too_large(error))),
        Err(error @ BodyError::Incomplete) => Ok(Err(ParseError::malformed(error))),
        Err(BodyError::Overloaded(overload)) => Err(DoorError::Overloaded(overload)),
    }
}

/// Returns the digest of the `Idempotency-Key` header. An invalid key makes the proposal malformed,
/// because ignoring it would remove the protection that the client relies on.
pub(super) fn idempotency_key(
    headers: &HeaderMap,
    proposal: &mut Result<Call, ParseError>,
) -> Option<Digest> {
    headers.get(IDEMPOTENCY_KEY)?;
    let key = http::single_header(headers, &IDEMPOTENCY_KEY).filter(|key| (1..=255).contains(&key.len()));
    if key.is_none() {
        *proposal =
            Err(ParseError::malformed("it may have one Idempotency-Key, of 1 to 255 ASCII characters"));
    }
    key.map(Digest::of)
}

impl DoorError {
    /// Builds the response, and counts a rejection in the metrics.
    pub(super) fn response(self, guard: &Guard) -> Response {
        let cause = match self {
            Self::Rejected(cause) => cause,
            Self::Overloaded(overload) => {
                guard.metrics.rejected(overload.into());
                return overload.response();
            }
        };
        guard.metrics.rejected(cause);
        let error = |status| http::error(status, cause.name(), cause.message());
        let retry_later = |status| http::with_header(error(status), RETRY_AFTER, "1");
        match cause {
            Rejection::Unauthorized => http::unauthorized(cause.message()),
            Rejection::KeyReused | Rejection::TooManyKeys => error(StatusCode::UNPROCESSABLE_ENTITY),
            Rejection::RateLimited | Rejection::NoMemory | Rejection::OverStoreShare => {
                retry_later(StatusCode::TOO_MANY_REQUESTS)
            }
            Rejection::Unrecorded | Rejection::Overloaded => retry_later(StatusCode::SERVICE_UNAVAILABLE),
        }
    }
}

impl<T: Into<Rejection>> From<T> for DoorError {
    fn from(cause: T) -> Self {
        Self::Rejected(cause.into())
    }
}
