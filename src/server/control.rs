//! The control API, which serves tasks, approvals, sign-in, the console, reloads, metrics and health.

mod approvals;
mod error;
mod sign_in;

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::CACHE_CONTROL;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use taskgate_core::TaskRequest;
use taskgate_core::json::{MAX_DEPTH, StrictParser};
use tokio_util::sync::CancellationToken;

use self::error::{ControlError, malformed, refuse};
use super::approvers::{AuthError, Authenticator, Principal};
use super::body::read_body;
use super::console;
use super::http::{self, Response};
use super::listener::Request;
use super::query::{self, QueryParams};
use crate::resources::{Lease, TaskShare, estimate};
use crate::server::guard::{Guard, TaskError, TaskSecrets};

const DEFAULT_PAGE: usize = 100;

pub(super) struct ControlApi {
    pub(super) guard: Arc<Guard>,
    pub(super) authenticator: Arc<Authenticator>,
    pub(super) stopping: CancellationToken,
    /// The host has memory of its own, so that no agent can keep it from opening or closing a task.
    pub(super) share: Arc<TaskShare>,
}

/// A request's method, and the segments of its path.
type Route<'a> = (&'a str, &'a [&'a str]);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CloseRequest {
    completed: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PromptRequest {
    text: String,
    #[serde(default)]
    replace: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ResultRequest {
    call: String,
    ok: bool,
    #[serde(default, deserialize_with = "taskgate_core::json::verbatim")]
    result: serde_json::Value,
}

impl ControlApi {
    pub(super) async fn serve(&self, request: &mut Request) -> Response {
        let response = self.route(request).await.unwrap_or_else(|error| *error.0);
        http::with_header(response, CACHE_CONTROL, "no-store")
    }

    async fn route(&self, request: &mut Request) -> Result<Response, ControlError> {
        let (method, uri) = (request.method().clone(), request.uri().clone());
        if let Some(file) = console::file(uri.path()).filter(|_| matches!(method.as_str(), "GET" | "HEAD")) {
            return Ok(file);
        }
        // Some clients escape the `~` in a child task's id.
        let segments = uri.path().split('/').skip(1).map(|it| percent_decode_str(it).decode_utf8_lossy());
        let segments: Vec<_> = segments.collect();
        let path: Vec<&str> = segments.iter().map(AsRef::as_ref).collect();
        let route = (method.as_str(), path.as_slice());
        if let ["metrics" | "healthz" | "readyz"] | ["v1", "sign-in", ..] = route.1 {
            query::read(&uri, &[]).map_err(malformed)?;
            return self.serve_anyone(route, request).await;
        }
        let token = http::bearer_token(request.headers()).ok_or(AuthError::UnknownToken)?;
        let principal = self.authenticator.authenticate(token).await?;
        // Only a request with a token may protect its connection from eviction.
        request.body().permit.hold(&Lease::new(Arc::clone(&self.share)))?;
        match (route, &principal) {
            ((_, ["console", ..]), _) => Ok(console::serve(&self.guard, &principal, request).await),
            (("GET", _) | (_, ["v1", "approvals", ..]), _) | (_, Principal::Host) => {
                self.serve_api(route, &principal, request).await
            }
            _ => {
                let message = "approvers can read and decide; this route takes the control token";
                Err(refuse(StatusCode::FORBIDDEN, "host_only", message))
            }
        }
    }

    /// The routes that need no token.
    async fn serve_anyone(&self, route: Route<'_>, request: &mut Request) -> Result<Response, ControlError> {
        let (guard, ok) = (&self.guard, StatusCode::OK);
        Ok(match route {
            ("GET" | "HEAD", ["healthz"]) => http::json(ok, &json!({ "status": "ok" })),
            ("GET" | "HEAD", ["readyz"]) => self.readiness(),
            ("GET" | "HEAD", ["metrics"]) => http::reply(
                ok,
                "text/plain; version=0.0.4; charset=utf-8",
                guard.metrics.render(&guard.active().policy, &guard.store),
            ),
            ("GET", ["v1", "sign-in"]) => {
                http::json(ok, &json!({ "oidc": self.authenticator.sign_in().is_some() }))
            }
            ("POST", ["v1", "sign-in", step @ ("start" | "finish" | "refresh")]) => {
                sign_in::serve(&self.authenticator, step, request).await?
            }
            (_, ["v1", "sign-in", "start" | "finish" | "refresh"]) => http::wrong_method("POST"),
            (_, [_] | ["v1", "sign-in"]) => http::wrong_method("GET"),
            _ => no_such_route(),
        })
    }

    async fn serve_api(
        &self,
        route: Route<'_>,
        principal: &Principal,
        request: &mut Request,
    ) -> Result<Response, ControlError> {
        let keys: &[&str] = match route {
            ("GET", ["v1", "tasks"]) => &["after", "limit"],
            ("GET", ["v1", "approvals"]) => &["task", "subject", "kind", "state", "limit", "after"],
            ("GET", ["v1", "approvals", _]) => &["wait"],
            _ => &[],
        };
        let query = query::read(request.uri(), keys).map_err(malformed)?;
        let (guard, ok) = (&self.guard, StatusCode::OK);
        Ok(match route {
            ("POST", ["v1", "tasks"]) => {
                let mut body: serde_json::Map<_, _> = self.read(request).await?;
                let secrets = TaskSecrets::parse(body.shift_remove("secrets").unwrap_or_default());
                let task: TaskRequest = serde_json::from_value(body.into()).map_err(malformed)?;
                http::json(
                    StatusCode::CREATED,
                    &guard.open(task, secrets.map_err(TaskError::Invalid)?).await?,
                )
            }
            ("GET", ["v1", "tasks"]) => self.list(&query).await?,
            ("GET", ["v1", "tasks", id]) => http::json(ok, &guard.outcome(id).await?),
            ("POST", ["v1", "tasks", id, "close"]) => {
                let CloseRequest { completed } = self.read(request).await?;
                http::json(ok, &guard.close(id, completed).await?)
            }
            ("POST", ["v1", "tasks", id, "prompt"]) => {
                let PromptRequest { text, replace } = self.read(request).await?;
                http::json(ok, &guard.add_message(id, &text, replace).await?)
            }
            ("POST", ["v1", "tasks", id, "results"]) => {
                let report: ResultRequest = self.read(request).await?;
                http::json(ok, &guard.report(id, &report.call, report.ok, &report.result).await?)
            }
            ("GET", ["v1", "me"]) => http::json(ok, &principal.describe()),
            ("GET", ["v1", "approvals"]) => approvals::list(guard, &query).await?,
            ("GET", ["v1", "approvals", id]) => approvals::show(guard, id, &query).await?,
            ("POST", ["v1", "approvals", id]) => {
                approvals::decide(guard, principal, id, self.read(request).await?).await?
            }
            ("DELETE", ["v1", "approvals", id]) => approvals::withdraw(guard, principal, id).await?,
            ("POST", ["v1", "policy", "reload"]) => self.reload().await,
            (_, ["v1", "approvals", _]) => http::wrong_method("GET, POST, DELETE"),
            (_, ["v1", "tasks"]) => http::wrong_method("GET, POST"),
            (_, ["v1", "tasks", _] | ["v1", "approvals" | "me"]) => http::wrong_method("GET"),
            (_, ["v1", "tasks", _, "close" | "prompt" | "results"] | ["v1", "policy", "reload"]) => {
                http::wrong_method("POST")
            }
            _ => no_such_route(),
        })
    }

    /// The two files are reloaded apart, so a broken policy cannot keep a person from being removed.
    async fn reload(&self) -> Response {
        let failure = |code, why: String| http::error(StatusCode::UNPROCESSABLE_ENTITY, code, why);
        match (self.authenticator.reload().await, self.guard.reload().await) {
            (Ok(()), Ok(hash)) => http::json(StatusCode::OK, &json!({ "policy": hash })),
            (Ok(()), Err(policy)) => failure("bad_policy", format!("{policy:#}")),
            (Err(approvers), Ok(_)) => failure("bad_approvers", format!("{approvers:#}")),
            (Err(approvers), Err(policy)) => failure("bad_policy", format!("{policy:#}\n{approvers:#}")),
        }
    }

    fn readiness(&self) -> Response {
        if self.stopping.is_cancelled() {
            http::error(StatusCode::SERVICE_UNAVAILABLE, "stopping", "the guard is shutting down")
        } else if self.guard.is_ready() {
            http::json(StatusCode::OK, &json!({ "status": "ready" }))
        } else {
            let why = if self.guard.store.is_up() {
                "the journal cannot be written"
            } else if self.guard.store.is_full() {
                "the shared store is full"
            } else {
                "the shared store does not answer"
            };
            http::error(StatusCode::SERVICE_UNAVAILABLE, "unrecorded", why)
        }
    }

    async fn list(&self, query: &QueryParams) -> Result<Response, ControlError> {
        let limit = query::limit(query).map_err(malformed)?.unwrap_or(DEFAULT_PAGE);
        let (tasks, next) = self.guard.list(query.get("after").map_or("", String::as_str), limit).await?;
        Ok(http::json(StatusCode::OK, &json!({ "tasks": tasks, "next": next })))
    }

    async fn read<T: DeserializeOwned>(&self, request: &mut Request) -> Result<T, ControlError> {
        let limit = self.guard.active().policy.limits.body;
        self.share.budget.require(estimate::for_length(limit).saturating_mul(5));
        parse(&read_body(request, limit).await?)
    }
}

/// A task's parameters grant permissions, so a body is parsed as strictly as a call. An empty one means `{}`.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ControlError> {
    let text = std::str::from_utf8(body).map_err(|_| malformed("the body is not UTF-8"))?;
    let text =
        Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
    match (StrictParser { depth: MAX_DEPTH }).parse(text) {
        Ok(value) if value.is_object() => serde_json::from_value(value).map_err(malformed),
        Ok(_) => Err(malformed("the body must be a JSON object")),
        Err(fault) => Err(malformed(format!("the body is not valid JSON: {fault}"))),
    }
}

fn no_such_route() -> Response {
    http::error(StatusCode::NOT_FOUND, "not_found", "the control listener has no such route")
}
