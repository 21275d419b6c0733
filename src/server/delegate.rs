//! `POST /v1/delegate`: an agent opens a child task, for a sub-agent that is to have less than it has.

use std::sync::Arc;

use hyper::{Method, StatusCode};
use taskgate_core::json::StrictParser;
use taskgate_core::{ChildRequest, DelegationError};

use super::door::{self, DoorError};
use super::guard::Guard;
use super::http::{self, Response};
use super::listener::Request;

/// A request holds only a kind, a lifetime and parameters, which have a lower limit of their own.
const MAX_BODY: usize = 64 << 10;

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Result<Response, DoorError> {
    if request.method() != Method::POST {
        return Ok(http::wrong_method("POST"));
    }
    let caller = door::authenticate(guard, request, http::bearer_token(request.headers())).await?;
    let active = guard.active();
    guard.check_rate(&active, &caller.task)?;
    let Ok(body) = door::read_body(request, MAX_BODY).await? else {
        let why = format!("the body is incomplete, or larger than {MAX_BODY} bytes");
        return Ok(http::error(StatusCode::PAYLOAD_TOO_LARGE, "too_large", why));
    };
    let child = match parse(&body, StrictParser { depth: active.policy.limits.depth }) {
        Ok(child) => child,
        Err(why) => return Ok(http::error(StatusCode::BAD_REQUEST, "malformed", why)),
    };
    let error = match guard.delegate(&caller.task, child).await? {
        Ok(issued) => return Ok(http::json(StatusCode::CREATED, &issued)),
        Err(error) => error,
    };
    let (status, code) = match error {
        DelegationError::Ended => return Ok(http::unauthorized("the task has ended")),
        DelegationError::Invalid(_) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_task"),
        DelegationError::NotListed(_) => (StatusCode::FORBIDDEN, "kind_not_delegated"),
        DelegationError::HandedOff => (StatusCode::FORBIDDEN, "task_handed_off"),
        DelegationError::TooMany => (StatusCode::FORBIDDEN, "too_many_children"),
    };
    Ok(http::error(status, code, error))
}

fn parse(body: &[u8], parser: StrictParser) -> Result<ChildRequest, String> {
    let text = std::str::from_utf8(body).map_err(|_| "the body is not UTF-8")?;
    match parser.parse(text).map_err(|fault| format!("the body is not valid JSON: {fault}"))? {
        object if object.is_object() => serde_json::from_value(object).map_err(|error| error.to_string()),
        _ => Err("the body must be a JSON object".to_owned()),
    }
}
