//! `/llm/{upstream}/…`: a model provider's API, with each tool call decided before the client sees it.
//!
//! `wire` translates between each API's JSON and the types in `reply`. `checker` decides on those types.

mod checker;
mod client_stream;
mod error;
mod exchange;
#[cfg(any(fuzzing, test))]
pub(super) mod fuzz;
mod notes;
mod passthrough;
mod provider;
mod reply;
mod route;
mod wire;

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderName, UPGRADE};
use hyper::{Method, StatusCode};
use taskgate_core::text::shorten;

use self::checker::ReplyChecker;
use self::error::{LlmError, LlmResult};
use self::exchange::ModelExchange;
use self::passthrough::Passthrough;
use self::provider::Provider;
use self::route::LlmRoute;
pub(super) use self::route::PREFIX;
use self::wire::{ModelRequest, RequestError};
use super::body::{BodyError, is_json, read_body};
use super::door::{self, DoorError};
use super::http::{self, Response};
use super::listener::{ClientPresence, Request};
use crate::server::guard::{Caller, Guard};

const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
/// The methods that shadow mode forwards. `TRACE` is left out, as it would echo the provider's key.
const SHADOW_METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Response {
    handle(guard, request).await.unwrap_or_else(|error| error.into_response())
}

async fn handle(guard: &Arc<Guard>, request: &mut Request) -> LlmResult<Response> {
    let token =
        http::single_header(request.headers(), &API_KEY).or_else(|| http::bearer_token(request.headers()));
    let caller = door::authenticate(guard, request, token).await.map_err(|error| match error {
        DoorError::Rejected(cause) => LlmError::rejected(guard, cause),
        DoorError::Overloaded(overload) => LlmError::overloaded(guard, overload),
    })?;
    guard.check_rate(&guard.active(), &caller.task).map_err(|cause| LlmError::rejected(guard, cause))?;
    let (uri, method) = (request.uri().clone(), request.method().clone());
    let (name, path) = route::split(&uri);
    let provider = Provider::new(guard, &caller, name, request.headers())?;
    let (mut route, path) = route::find(provider.model.endpoint.api, &method, path);
    if request.headers().contains_key(UPGRADE) && method == Method::GET {
        route = LlmRoute::Other;
    }
    let is_safe_path = path.strip_prefix('/').is_some_and(route::is_safe_subpath);
    if guard.enforcement().shadow && SHADOW_METHODS.contains(&method) && is_safe_path {
        let target = format!("{path}{}", uri.query().map_or(String::new(), |query| format!("?{query}")));
        return shadow(provider, caller, route, &target, request).await;
    }
    let target = format!("{path}{}", route::allowed_query(&uri));
    let body = match route {
        LlmRoute::Guarded(api) => {
            let client = ClientPresence::of(request);
            let mut request = ModelRequest::parse(api, &json_body(&provider, request).await?)?;
            let checker = ReplyChecker::for_request(&provider, caller, client, &request).await?;
            provider.lease.offload(provider.lease.memory()).await;
            notes::add(&mut request, &checker.caller);
            return ModelExchange { provider, target, request, checker }.respond().await;
        }
        LlmRoute::CountTokens(api) => {
            let request = ModelRequest::parse(api, &json_body(&provider, request).await?)?;
            if request.hosted_tools.iter().any(|tool| matches!(&*tool.action, "mcp" | "stored_prompt")) {
                let why = "counting this request's tokens could make the provider call an MCP server";
                return Err(RequestError::Unguarded(why).into());
            }
            Some(request.to_bytes())
        }
        LlmRoute::Harmless if method == Method::GET => None,
        LlmRoute::Harmless => Some(json_body(&provider, request).await?),
        LlmRoute::Other => {
            let message = format!(
                "{method} {} is not guarded, so it is refused; a model replies through chat completions, responses or messages",
                shorten(path, 128)
            );
            return Err(LlmError::new(StatusCode::FORBIDDEN, "not_guarded", message));
        }
    };
    let response = provider.send(method, &target, body).await?;
    Passthrough { provider, checker: None }.respond(response).await
}

/// Forwards the request unchanged, and records what would have been decided.
async fn shadow(
    mut provider: Provider,
    caller: Caller,
    route: LlmRoute,
    target: &str,
    request: &mut Request,
) -> LlmResult<Response> {
    let body = body(&provider, request).await?;
    provider.headers.extend(request.headers().get(CONTENT_TYPE).map(|value| (CONTENT_TYPE, value.clone())));
    let parsed = match route {
        LlmRoute::Guarded(api) => Some(ModelRequest::parse(api, &body)),
        LlmRoute::CountTokens(_) | LlmRoute::Harmless => None,
        LlmRoute::Other => Some(Err(RequestError::Unguarded("its route is not guarded"))),
    };
    let mut checker = None;
    match parsed {
        Some(Ok(parsed)) => {
            checker = Some(
                ReplyChecker::for_request(&provider, caller, ClientPresence::of(request), &parsed).await?,
            )
        }
        Some(Err(cause)) => {
            tracing::warn!(
                task = &*caller.task.id,
                ?cause,
                "SHADOW MODE: would have refused a request to a model"
            )
        }
        None => {}
    }
    let body = Some(body).filter(|body| !body.is_empty());
    let response = provider.send(request.method().clone(), target, body).await?;
    Passthrough { provider, checker }.respond(response).await
}

async fn json_body(provider: &Provider, request: &mut Request) -> LlmResult<Bytes> {
    if !is_json(request.headers()) {
        let why = "its Content-Type must be application/json, in UTF-8 and not compressed";
        return Err(RequestError::malformed(why).into());
    }
    body(provider, request).await
}

async fn body(provider: &Provider, request: &mut Request) -> LlmResult<Bytes> {
    read_body(request, provider.active.policy.limits.body).await.map_err(|error| match error {
        BodyError::TooLarge(_) => {
            let message = format!("the request is {error}, which `limits.body` sets");
            LlmError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
        }
        BodyError::Overloaded(overload) => LlmError::overloaded(&provider.guard, overload),
        BodyError::Incomplete => RequestError::malformed(error).into(),
    })
}
