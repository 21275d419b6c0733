//! `/proxy/{upstream}/…`: an upstream's own REST routes, for a client that knows nothing of the guard.

mod arguments;
#[cfg(any(fuzzing, test))]
#[allow(clippy::unwrap_used, clippy::panic, reason = "a panic is the finding")]
pub(super) mod fuzz;
mod headers;
mod target;
mod typing;

use std::sync::Arc;

use http_body_util::{Either, Full};
use hyper::header::HeaderName;
use hyper::{Method, StatusCode};
use serde_json::json;
use taskgate_core::json::StrictParser;
use taskgate_core::text::shorten;
use taskgate_core::{Call, ParseError};

use self::arguments::Body;
use self::target::Target;
use super::http::{self, Request, Response};
use super::{agent, propose};
use crate::server::guard::{
    ActivePolicy, Answer, Forward, Guard, Proxied, Rejection, Reply, Returned, Task, Via,
};

pub(super) const PREFIX: &str = "/proxy/";
const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
/// What shadow mode forwards. `TRACE` would echo the upstream's credentials to the agent.
const FORWARDED: [Method; 7] =
    [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::OPTIONS];

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Response {
    let token = http::bearer(request.headers()).or_else(|| http::single(request.headers(), &API_KEY));
    let task = match agent::task(guard, token).await {
        Ok(task) => task,
        Err(cause) => return agent::rejected(guard, cause),
    };
    let active = guard.active();
    if !guard.keeps_pace(&active, &task) {
        return agent::rejected(guard, Rejection::RateLimited);
    }
    let (mut proposal, via) = match read(request, &active, guard.enforcement().shadow).await {
        Ok((call, proxied)) => (Ok(call), Via::Proxy(Box::new(proxied))),
        Err(unparsed) => (Err(unparsed), Via::Propose),
    };
    // In shadow mode a REST client must get its upstream's own answer to a repeat.
    let key = if guard.enforcement().shadow {
        None
    } else {
        agent::idempotency_key(request.headers(), &mut proposal)
    };
    match Arc::clone(guard).propose_under(key, Arc::clone(&task), proposal, via).await {
        Ok(reply) => respond(&active, &task, reply),
        Err(declined) => agent::rejected(guard, declined.into()),
    }
}

async fn read(
    request: &mut Request,
    active: &ActivePolicy,
    shadow: bool,
) -> Result<(Call, Proxied), ParseError> {
    let (policy, method) = (&active.policy, request.method().clone());
    let target = Target::parse(request.uri())?;
    let body = agent::body(request, policy.limits.body).await?;
    let Some(found) = target.tool(policy, &method)? else {
        let action = format!("{method} /{}{}", target.upstream, target.path);
        let call = Call { action: shorten(&action, 512).to_string(), args: json!({}) };
        let forward = if shadow && FORWARDED.contains(&method) {
            Forward::Unlisted { method, target: target.as_sent()?, body }
        } else {
            Forward::Never
        };
        let headers = headers::as_sent(request.headers());
        return Ok((call, Proxied { upstream: target.upstream, headers, forward }));
    };
    let strict = StrictParser { depth: policy.limits.depth };
    let body = Body::parse(request.headers(), &body, found.route, strict)?;
    let forward = if matches!(body, Body::Form(_)) { Forward::Form } else { Forward::Json };
    let call = Call { action: found.name.to_owned(), args: arguments::gather(&found, &target, body)? };
    Ok((call, Proxied { upstream: target.upstream, headers: headers::accept(request.headers()), forward }))
}

fn respond(active: &ActivePolicy, task: &Task, reply: Reply) -> Response {
    let (status, mut response) = match reply.answer {
        Answer::Ended { returned: Returned::Http(answer, _), .. } => {
            let mut response = Response::new(Either::Left(Full::new(answer.body)));
            *response.headers_mut() = headers::for_client(&answer.headers);
            (Some(answer.status.as_u16()), response)
        }
        Answer::Ended { returned: Returned::Value(fields), settled } => {
            // Some statuses of success may have no body.
            (settled.status.filter(|status| *status < 204), http::json(StatusCode::OK, &fields))
        }
        // Where extraction withholds an error's text, its status still passes.
        Answer::Ended { ref settled, .. } => {
            (settled.status.filter(|status| *status >= 400), propose::respond(active, task, &reply))
        }
        // A REST client would take 202 for success.
        Answer::Pending { .. } => (Some(403), propose::respond(active, task, &reply)),
        Answer::Blocked(_) => (None, propose::respond(active, task, &reply)),
    };
    if let Some(status) = status.and_then(|status| StatusCode::from_u16(status).ok()) {
        *response.status_mut() = status;
    }
    response
}
