//! `/proxy/{upstream}/…`: serves an upstream's own REST routes to a client that is unaware of the guard.

mod argument_type;
mod arguments;
mod body;
#[cfg(any(fuzzing, test))]
#[allow(clippy::unwrap_used, clippy::panic, reason = "a panic is the finding")]
pub(super) mod fuzz;
mod headers;
mod multipart;
mod target;

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::header::{CONTENT_LENGTH, HeaderName};
use hyper::{Method, StatusCode};
use serde_json::json;
use taskgate_core::json::StrictParser;
use taskgate_core::policy::Policy;
use taskgate_core::text::shorten;
use taskgate_core::{Call, ParseError};

use self::body::RestBody;
pub(super) use self::target::PREFIX;
use self::target::RequestTarget;
use super::door::{self, DoorError};
use super::guard::{
    ActivePolicy, CallAnswer, CallReply, CallSource, Forward, FrontDoor, Guard, ProxyRequest, Task,
    ToolResult,
};
use super::http::{self, Response};
use super::listener::{ClientPresence, Request};
use super::propose;

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
/// The methods that shadow mode forwards. `TRACE` would echo the upstream's credentials to the agent.
const SHADOW_METHODS: [Method; 7] =
    [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::OPTIONS];

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Result<Response, DoorError> {
    let headers = request.headers();
    let token = http::bearer_token(headers).or_else(|| http::single_header(headers, &API_KEY));
    let caller = door::authenticate(guard, request, token).await?;
    let task = Arc::clone(&caller.task);
    let (active, shadow) = (guard.active(), guard.enforcement().shadow);
    guard.check_rate(&active, &task)?;
    let parsed = match RequestTarget::parse(request.uri()) {
        Ok(target) => {
            let body = door::read_body(request, active.policy.limits.body).await?;
            body.and_then(|body| parse_call(request, target, body, &active.policy, shadow))
        }
        Err(error) => Err(error),
    };
    let (mut proposal, via) = match parsed {
        Ok((call, proxied)) => (Ok(call), CallSource::Proxy(Box::new(proxied))),
        Err(error) => (Err(error), CallSource::Propose),
    };
    // In shadow mode a repeated request must reach the upstream, so its key is ignored.
    let key = if shadow { None } else { door::idempotency_key(request.headers(), &mut proposal) };
    let caller = door::with_spans(guard, FrontDoor::Proxy, request, caller);
    let reply = Arc::clone(guard).propose(caller, proposal, via, key, &ClientPresence::of(request)).await?;
    Ok(respond(&active, &task, reply))
}

/// Translates a REST request into a call, and says how to forward it if it is allowed.
fn parse_call(
    request: &Request,
    target: RequestTarget,
    body: Bytes,
    policy: &Policy,
    shadow: bool,
) -> Result<(Call, ProxyRequest), ParseError> {
    let method = request.method().clone();
    let Some(tool) = target.find_tool(policy, &method)? else {
        let action = format!("{method} /{}{}", target.upstream, target.path);
        let call = Call { action: shorten(&action, 512).to_string(), args: json!({}) };
        let forward = if shadow && SHADOW_METHODS.contains(&method) {
            Forward::Unlisted { method, target: target.original()?, body }
        } else {
            Forward::Never
        };
        let headers = headers::for_unlisted_route(request.headers());
        return Ok((call, ProxyRequest { upstream: target.upstream, headers, forward }));
    };
    let parser = StrictParser { depth: policy.limits.depth };
    let (body, content_type) = RestBody::parse(request.headers(), &body, tool.route, parser)?;
    let forward = Forward::Tool(content_type.cloned());
    let args = arguments::collect_arguments(&tool, &target, body)?;
    let (upstream, headers) = (target.upstream, headers::for_tool(request.headers()));
    Ok((Call { action: tool.name.to_owned(), args }, ProxyRequest { upstream, headers, forward }))
}

fn respond(active: &ActivePolicy, task: &Task, reply: CallReply) -> Response {
    let (status, mut response) = match reply.answer {
        CallAnswer::Ended { result: ToolResult::Http(answer, _), .. } => {
            let mut response = Response::new(Either::Left(Full::new(answer.body)));
            *response.headers_mut() = headers::for_client(&answer.headers);
            (Some(answer.status.as_u16()), response)
        }
        CallAnswer::Ended { result: ToolResult::Download(download), .. } => {
            let (status, mut sent) = (download.status.as_u16(), headers::for_client(&download.headers));
            sent.extend(download.length.map(|length| (CONTENT_LENGTH, length.into())));
            let mut response = http::stream(download.into_chunks());
            *response.headers_mut() = sent;
            (Some(status), response)
        }
        CallAnswer::Ended { result: ToolResult::Value(fields), record } => {
            // The extracted fields need a body, which 204 and some later statuses do not allow.
            (record.status.filter(|status| *status < 204), http::json(StatusCode::OK, &fields))
        }
        // When `extract` withholds an error's text, the client still gets its status.
        CallAnswer::Ended { ref record, .. } => {
            (record.status.filter(|status| *status >= 400), propose::respond(active, task, &reply))
        }
        // A REST client would mistake 202 for success.
        CallAnswer::Pending { .. } => (Some(403), propose::respond(active, task, &reply)),
        CallAnswer::Blocked(_) => (None, propose::respond(active, task, &reply)),
    };
    if let Some(status) = status.and_then(|status| StatusCode::from_u16(status).ok()) {
        *response.status_mut() = status;
    }
    response
}
