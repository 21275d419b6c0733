//! `/llm/{upstream}/…`: a model provider's API, with each tool call decided before the client sees it.
//!
//! `wire` translates between each API's JSON and the types in `reply`. `checker` decides on those types.

mod checker;
mod client_stream;
mod error;
mod exchange;
#[cfg(any(fuzzing, test))]
pub(super) mod fuzz;
mod hosted;
mod passthrough;
mod provider;
mod reply;
mod route;
mod turn_store;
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
use self::provider::{NO_MEMORY, Provider, headers_for_client};
use self::route::LlmRoute;
pub(super) use self::route::PREFIX;
use self::turn_store::TurnStore;
use self::wire::{CompactionFilter, LlmApi, ModelRequest, REPLY_TOO_LARGE, RequestError};
use super::body::{BodyError, is_json, read_body};
use super::door::{self, DoorError};
use super::http::{self, Response};
use super::listener::{ClientPresence, Request};
use crate::resources::estimate;
use crate::server::guard::{Caller, FrontDoor, Guard, Rejection};

/// The headers in which Anthropic's and Azure's clients send their key. Others send a bearer token.
const KEY_HEADERS: [HeaderName; 2] =
    [HeaderName::from_static("x-api-key"), HeaderName::from_static("api-key")];
/// The methods that shadow mode forwards. `TRACE` is left out, as it would echo the provider's key.
const SHADOW_METHODS: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Response {
    handle(guard, request).await.unwrap_or_else(|error| error.into_response())
}

async fn handle(guard: &Arc<Guard>, request: &mut Request) -> LlmResult<Response> {
    let (caller, token) = authenticate(guard, request).await?;
    guard.check_rate(&guard.active(), &caller.task).map_err(|cause| LlmError::rejected(guard, cause))?;
    let (uri, method) = (request.uri().clone(), request.method().clone());
    let (name, path) = route::split(&uri);
    let provider = Provider::new(guard, &caller, name, request.headers())?;
    let (route, path) = route::find(&provider.model.endpoint, &method, path);
    let wants_websocket =
        request.headers().get(UPGRADE).is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"));
    if wants_websocket && path.ends_with("/responses") {
        // Clients fall back to HTTP on this status.
        let message = "WebSockets are not guarded; send the request with POST";
        return Err(LlmError::new(StatusCode::UPGRADE_REQUIRED, "not_guarded", message));
    }
    let is_safe_path = path.strip_prefix('/').is_some_and(route::is_safe_subpath);
    if guard.enforcement().shadow && SHADOW_METHODS.contains(&method) && is_safe_path {
        let target = format!("{path}{}", uri.query().map_or(String::new(), |query| format!("?{query}")));
        return shadow(provider, caller, route, &target, request).await;
    }
    let target = format!("{path}{}", route::allowed_query(&uri));
    let turn_store = TurnStore { caller: caller.clone(), token };
    let body = match route {
        LlmRoute::Guarded(api) => {
            let client = ClientPresence::of(request);
            let mut request = ModelRequest::parse(api, &json_body(&provider, request).await?)?;
            let checker = ReplyChecker::for_request(&provider, caller, client, &mut request).await?;
            provider.lease.offload(provider.lease.memory()).await;
            let mut conversation = turn_store.restore(guard, request).await?;
            conversation.begin(turn_store.note(&conversation));
            return ModelExchange { provider, target, conversation, turn_store, checker }.respond().await;
        }
        LlmRoute::CountTokens(api) => {
            let request = request_without_reply(&provider, api, request).await?;
            Some(turn_store.restore(guard, request).await?.request.to_bytes())
        }
        LlmRoute::Compact => return Box::pin(compact(&provider, &turn_store, &target, request)).await,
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

/// Returns the task and its token. A client may send a key that is left over from its settings beside the token.
async fn authenticate(guard: &Guard, request: &Request) -> LlmResult<(Caller, String)> {
    let [anthropic_key, azure_key] = KEY_HEADERS.map(|name| http::single_header(request.headers(), &name));
    for token in [anthropic_key, azure_key, http::bearer_token(request.headers())] {
        let Some(token) = token else { continue };
        match door::authenticate(guard, request, Some(token)).await {
            Ok(caller) => {
                return Ok((door::with_spans(guard, FrontDoor::Model, request, caller), token.to_owned()));
            }
            Err(DoorError::Rejected(Rejection::Unauthorized)) => {}
            Err(DoorError::Rejected(cause)) => return Err(LlmError::rejected(guard, cause)),
            Err(DoorError::Overloaded(overload)) => return Err(LlmError::overloaded(guard, overload)),
        }
    }
    Err(LlmError::rejected(guard, Rejection::Unauthorized))
}

/// Reads a request for which the model makes no calls. Its tools need no grant, unless the provider has to fetch them.
async fn request_without_reply(
    provider: &Provider,
    api: LlmApi,
    request: &mut Request,
) -> LlmResult<ModelRequest> {
    let request = ModelRequest::parse(api, &json_body(provider, request).await?)?;
    if request.hosted_tools.iter().any(|tool| matches!(&*tool.call.action, "mcp" | "stored_prompt")) {
        return Err(RequestError::Unguarded("this request could make the provider call an MCP server").into());
    }
    Ok(request)
}

async fn compact(
    provider: &Provider,
    turn_store: &TurnStore,
    target: &str,
    request: &mut Request,
) -> LlmResult<Response> {
    let request = request_without_reply(provider, LlmApi::Responses, request).await?;
    let filter = CompactionFilter::new(&request);
    let sent = turn_store.restore(&provider.guard, request).await?.request.to_bytes();
    let (mut upstream, mut body) = (provider.send(Method::POST, target, Some(sent)).await?, Vec::new());
    provider.read_body(&mut upstream, &mut body).await?;
    if !estimate::can_parse(&body, provider.active.policy.limits.result) {
        return Err(provider.bad_reply(REPLY_TOO_LARGE));
    }
    provider.lease.try_reserve(estimate::parsed_size(&body)).map_err(|_| provider.bad_reply(NO_MEMORY))?;
    let body = filter.apply(&body).map_err(|error| provider.bad_reply(error))?;
    let mut response = http::reply(StatusCode::OK, "application/json", body);
    response.headers_mut().extend(headers_for_client(&upstream.headers));
    Ok(response)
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
        LlmRoute::CountTokens(_) | LlmRoute::Compact | LlmRoute::Harmless => None,
        LlmRoute::Other => Some(Err(RequestError::Unguarded("its route is not guarded"))),
    };
    let mut checker = None;
    match parsed {
        Some(Ok(mut parsed)) => {
            checker = Some(
                ReplyChecker::for_request(&provider, caller, ClientPresence::of(request), &mut parsed)
                    .await?,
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
    read_body(request, provider.active.policy.limits.model_body).await.map_err(|error| match error {
        BodyError::TooLarge(_) => {
            let message = format!("the request is {error}, which `limits.model_body` sets");
            LlmError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
        }
        BodyError::Overloaded(overload) => LlmError::overloaded(&provider.guard, overload),
        BodyError::Incomplete => RequestError::malformed(error).into(),
    })
}
