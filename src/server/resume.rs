//! `/v1/approvals/{id}` for agents: wait for a person's decision, and then run the call that they saw.

use std::sync::Arc;

use hyper::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::door::{self, DoorError};
use super::guard::{CallSource, CannotRun, FrontDoor, Guard, parse_approval_id, stored_call};
use super::http::{self, Response};
use super::listener::{ClientPresence, Request};
use super::{propose, query};
use crate::resources::estimate;

pub(super) const PREFIX: &str = "/v1/approvals/";

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Result<Response, DoorError> {
    let path = request.uri().path().strip_prefix(PREFIX).unwrap_or_default();
    // Some clients escape the `~` in a child task's id.
    let path = &*percent_decode_str(path).decode_utf8_lossy();
    let (id, method, keys) = match path.strip_suffix("/run") {
        Some(id) => (id, "POST", &[][..]),
        None => (path, "GET", &["wait"][..]),
    };
    if request.method() != method {
        return Ok(http::wrong_method(method));
    }
    let caller = door::authenticate(guard, request, http::bearer_token(request.headers())).await?;
    let (active, task) = (guard.active(), Arc::clone(&caller.task));
    guard.check_rate(&active, &task)?;
    let wait = match query::read(request.uri(), keys).and_then(|query| query::wait(&query)) {
        Ok(wait) => wait,
        Err(why) => return Ok(http::error(StatusCode::BAD_REQUEST, "malformed", why)),
    };
    let unknown =
        || http::error(StatusCode::NOT_FOUND, "unknown_approval", "this task has no such approval request");
    let Some((_, n)) = parse_approval_id(id).filter(|(owner, _)| *owner == &*task.id) else {
        return Ok(unknown());
    };
    if method == "GET" {
        return Ok(guard.await_approval(&task, n, wait).await.map_or_else(unknown, |it| {
            // An approver's reason for saying yes is not meant for the agent.
            let reason = it.reason.filter(|_| it.state == taskgate_core::event::ApprovalState::Denied);
            let shown =
                json!({ "id": it.id, "state": it.state, "reason": reason, "expires_at": it.expires_at });
            http::json(StatusCode::OK, &shown)
        }));
    }

    // The stored arguments are parsed again, so they take the memory that they took as a request's body.
    let now = jiff::Timestamp::now();
    let stored = task.read(|session| session.approval_status(n, now).map(|it| it.asked.args.clone()));
    let bytes = stored.as_ref().map_or(&[][..], |args| args.as_str().as_bytes());
    caller.lease.offload(estimate::upper_bound_beyond(bytes)).await;
    caller.lease.try_grow_to(estimate::parsed_size(bytes)).map_err(DoorError::Overloaded)?;
    let conflict = |why: String| Ok(http::error(StatusCode::CONFLICT, "conflict", why));
    match stored_call(&task, n) {
        Ok((call, key)) => {
            let caller = door::with_spans(guard, FrontDoor::Approval, request, caller);
            let reply = Arc::clone(guard)
                .propose(caller, Ok(call), CallSource::Propose, Some(key), &ClientPresence::of(request))
                .await?;
            Ok(propose::respond(&active, &task, &reply))
        }
        Err(CannotRun::Unknown) => Ok(unknown()),
        Err(CannotRun::Ended(state)) => {
            conflict(format!("this approval request is {state}, so nothing was sent"))
        }
        Err(CannotRun::NotWhole) => {
            conflict("some of this call's arguments are redacted; propose the same call again".into())
        }
    }
}
