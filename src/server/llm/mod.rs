//! `/llm/{upstream}/…`: a model provider's API, with each tool call decided before the client sees it.

mod exchange;
mod failure;
#[cfg(any(fuzzing, test))]
pub(super) mod fuzz;
mod outlet;
mod provider;
mod relay;
mod route;
mod wire;

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderName, UPGRADE};
use hyper::{Method, StatusCode};
use taskgate_core::text::shorten;

use self::exchange::Exchange;
use self::failure::Failure;
use self::provider::Provider;
use self::relay::Relay;
use self::route::Route;
use self::wire::{Api, Asked, Reader, Terms, Unfit};
use super::body::{BodyError, is_json, read_body};
use super::door::{self, DoorError};
use super::http::{self, Response};
use super::listener::Request;
use crate::server::guard::{ClientResult, Guard, Rejection, Released, Task};

pub(super) const PREFIX: &str = "/llm/";
const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
/// What shadow mode forwards. `TRACE` would echo the provider's key.
const FORWARDED: [Method; 5] = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];

pub(super) async fn serve(guard: &Arc<Guard>, request: &mut Request) -> Response {
    answer(guard, request).await.unwrap_or_else(|failure| failure.response())
}

async fn answer(guard: &Arc<Guard>, request: &mut Request) -> Result<Response, Box<Failure>> {
    let token =
        http::single_header(request.headers(), &API_KEY).or_else(|| http::bearer_token(request.headers()));
    let task = door::authenticate(guard, request, token).await.map_err(|error| match error {
        DoorError::Rejected(cause) => Failure::rejected(guard, cause),
        DoorError::Overloaded(overload) => Failure::overloaded(overload),
    })?;
    let active = guard.active();
    if !guard.keeps_pace(&active, &task) {
        return Err(Failure::rejected(guard, Rejection::RateLimited));
    }
    let (uri, method) = (request.uri().clone(), request.method().clone());
    let (name, path) = route::split(&uri);
    let provider = Provider::new(guard, active, name, request.headers());
    let (route, path) = route::find(provider.model()?.0.api, &method, path);
    let route =
        if request.headers().contains_key(UPGRADE) && method == Method::GET { Route::Other } else { route };
    if guard.enforcement().shadow
        && FORWARDED.contains(&method)
        && path.strip_prefix('/').is_some_and(route::stays_below)
    {
        let target = format!("{path}{}", uri.query().map_or(String::new(), |query| format!("?{query}")));
        return shadow(provider, task, route, target, request).await;
    }
    let target = format!("{path}{}", route::query(&uri));
    let body = match route {
        Route::Guarded(api) => {
            let asked = Asked::read(api, &json_body(&provider, request).await?).map_err(Failure::unfit)?;
            return prepare(provider, task, api, target, asked).await?.respond().await;
        }
        Route::Counting(api) => {
            let asked = Asked::read(api, &json_body(&provider, request).await?).map_err(Failure::unfit)?;
            if asked.hosted.iter().any(|tool| matches!(&*tool.action, "mcp" | "stored_prompt")) {
                let why = "counting this request's tokens could make the provider call an MCP server";
                return Err(Failure::unfit(Unfit::Unguarded(why)));
            }
            Some(asked.body.to_string().into())
        }
        Route::Harmless if method == Method::GET => None,
        Route::Harmless => Some(json_body(&provider, request).await?),
        Route::Other => {
            let message = format!(
                "{method} {} is not guarded, so it is refused; a model replies through chat completions, responses or messages",
                shorten(path, 128)
            );
            return Err(Failure::new(StatusCode::FORBIDDEN, "not_guarded", message));
        }
    };
    let reply = provider.open(method, &target, body).await?;
    Relay::Unread(provider).respond(reply).await
}

/// Does what a request needs before the model sees it.
async fn prepare(
    provider: Provider,
    task: Arc<Task>,
    api: Api,
    target: String,
    asked: Asked,
) -> Result<Exchange, Box<Failure>> {
    let (guard, limits) = (&provider.guard, &provider.active.policy.limits);
    let (shadow, rejected) = (guard.enforcement().shadow, |cause| Failure::rejected(guard, cause));
    let contract =
        provider.active.policy.reply_contract(&task.opened.kind).map(|_| asked.last_user_message());
    if contract.is_some() && asked.wants_several() && !shadow {
        return Err(Failure::unfit(Unfit::Unguarded("this task has a reply contract, so `n` must be 1")));
    }
    if provider.model()?.0.trust_client_results {
        let results = asked.results().into_iter().map(|(id, ok, value)| ClientResult { id, ok, value });
        guard.client_results(&task, results.collect()).await.map_err(rejected)?;
    }
    for tool in &asked.hosted {
        let released = guard.release(&task, Ok(tool.clone()), None).await.map_err(rejected)?;
        if let (Released::Refused(refusal), false) = (released, shadow) {
            let name = shorten(&tool.action, 128);
            let message =
                format!("the provider would run `{name}` itself, so the task must grant it. {refusal}");
            return Err(Failure::new(StatusCode::FORBIDDEN, "tool_not_granted", message));
        }
    }
    let terms = Terms {
        // In shadow mode the client gets the provider's own bytes, and nothing need be written.
        streamed: asked.streamed && !shadow,
        held: contract.is_some() && !asked.wants_several(),
        hosted: asked.hosted.iter().map(|tool| tool.action.clone()).collect(),
        nonce: format!(
            "{:016x}",
            getrandom::u64().map_err(|_| Failure::rejected(guard, Rejection::Unrecorded))?
        ),
        limit: limits.result,
        depth: limits.depth,
    };
    Ok(Exchange { reader: Reader::new(api, terms), provider, task, api, target, asked, contract })
}

/// Sends the request as it came, and records what would have been decided.
async fn shadow(
    mut provider: Provider,
    task: Arc<Task>,
    route: Route,
    target: String,
    request: &mut Request,
) -> Result<Response, Box<Failure>> {
    let sent = body(&provider, request).await?;
    provider.headers.extend(request.headers().get(CONTENT_TYPE).map(|label| (CONTENT_TYPE, label.clone())));
    let asked = match route {
        Route::Guarded(api) => Asked::read(api, &sent).map(|asked| Some((api, asked))),
        Route::Counting(_) | Route::Harmless => Ok(None),
        Route::Other => Err(Unfit::Unguarded("its route is not guarded")),
    };
    let asked = asked.unwrap_or_else(|unfit| {
        tracing::warn!(task = &*task.id, cause = ?unfit, "SHADOW MODE: would have refused a request to a model");
        None
    });
    let relay = match asked {
        Some((api, asked)) => {
            Relay::Shadowed(Box::new(prepare(provider, task, api, target.clone(), asked).await?))
        }
        None => Relay::Unread(provider),
    };
    let sent = Some(sent).filter(|sent| !sent.is_empty());
    let reply = relay.provider().open(request.method().clone(), &target, sent).await?;
    relay.respond(reply).await
}

async fn json_body(provider: &Provider, request: &mut Request) -> Result<Bytes, Box<Failure>> {
    if !is_json(request.headers()) {
        let why = "its Content-Type must be application/json, in UTF-8 and not compressed";
        return Err(Failure::unfit(Unfit::Malformed(why.to_owned())));
    }
    body(provider, request).await
}

async fn body(provider: &Provider, request: &mut Request) -> Result<Bytes, Box<Failure>> {
    read_body(request, provider.active.policy.limits.body).await.map_err(|error| match error {
        BodyError::TooLarge(_) => {
            let message = format!("the request is {error}, which `limits.body` sets");
            Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
        }
        BodyError::Overloaded(overload) => Failure::overloaded(overload),
        BodyError::Incomplete => Failure::unfit(Unfit::Malformed(error.to_string())),
    })
}
