//! The control API, which serves tasks, approvals, the console, reloads, metrics and health.

mod approvals;

use std::sync::Arc;

use hyper::StatusCode;
use hyper::header::CACHE_CONTROL;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use taskgate_core::json::{MAX_DEPTH, StrictParser};
use taskgate_core::{Digest, SessionError, TaskRequest};
use tokio_util::sync::CancellationToken;

use super::body::{BodyError, read_body};
use super::console;
use super::http::{self, Response};
use super::listener::Request;
use super::query::{self, QueryParams};
use crate::resources::{Overload, TaskShare, estimate};
use crate::server::guard::{Guard, TaskError, TaskSecrets};
use crate::store::WriteError;

const DEFAULT_PAGE: usize = 100;

pub(super) struct ControlApi {
    pub(super) guard: Arc<Guard>,
    pub(super) token: Digest,
    pub(super) stopping: CancellationToken,
    /// The host has memory of its own, so that no agent can keep it from opening or closing a task.
    pub(super) share: Arc<TaskShare>,
}

/// An error response of the control API.
struct ControlError(Box<Response>);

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
        let path: Vec<_> = uri.path().split('/').skip(1).collect();
        let is_public = matches!(path.as_slice(), ["metrics" | "healthz" | "readyz"]);
        // Digests are compared, so the time that this takes reveals nothing about the token.
        if !is_public && http::bearer_token(request.headers()).map(Digest::of) != Some(self.token) {
            return Ok(http::unauthorized("send the control token as `Authorization: Bearer`"));
        }
        let keys: &[&str] = match (method.as_str(), path.as_slice()) {
            ("GET", ["v1", "tasks"]) => &["after", "limit"],
            ("GET", ["v1", "approvals"]) => &["task", "subject", "kind", "state", "limit", "after"],
            ("GET", ["v1", "approvals", _]) => &["wait"],
            _ => &[],
        };
        let is_api = path.first() == Some(&"v1");
        let query = if is_api { query::read(&uri, keys).map_err(malformed)? } else { QueryParams::new() };
        let (guard, ok) = (&self.guard, StatusCode::OK);
        Ok(match (method.as_str(), path.as_slice()) {
            ("GET" | "HEAD", ["healthz"]) => http::json(ok, &json!({ "status": "ok" })),
            ("GET" | "HEAD", ["readyz"]) => self.readiness(),
            ("GET" | "HEAD", ["metrics"]) => http::reply(
                ok,
                "text/plain; version=0.0.4; charset=utf-8",
                guard.metrics.render(&guard.active().policy, &guard.store),
            ),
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
            ("GET", ["console", "view"]) => {
                // With the store down, the page shows what it last saw, and says that nothing is recorded.
                let _ = guard.store.refresh_overview(DEFAULT_PAGE).await;
                console::view(guard, uri.query().unwrap_or_default()).await
            }
            ("GET", ["v1", "approvals"]) => approvals::list(guard, &query).await?,
            ("GET", ["v1", "approvals", id]) => approvals::show(guard, id, &query).await?,
            ("POST", ["v1", "approvals", id]) => {
                approvals::decide(guard, id, self.read(request).await?).await?
            }
            ("DELETE", ["v1", "approvals", id]) => approvals::withdraw(guard, id).await?,
            ("POST", ["v1", "policy", "reload"]) => match guard.reload().await {
                Ok(hash) => http::json(ok, &json!({ "policy": hash })),
                Err(error) => {
                    http::error(StatusCode::UNPROCESSABLE_ENTITY, "bad_policy", format!("{error:#}"))
                }
            },
            (_, ["v1", "approvals", _]) => http::wrong_method("GET, POST, DELETE"),
            (_, ["v1", "tasks"]) => http::wrong_method("GET, POST"),
            (_, ["v1", "tasks", _] | ["v1", "approvals"] | ["metrics" | "healthz" | "readyz"]) => {
                http::wrong_method("GET")
            }
            (_, ["v1", "tasks", _, "close" | "prompt" | "results"] | ["v1", "policy", "reload"]) => {
                http::wrong_method("POST")
            }
            _ => http::error(StatusCode::NOT_FOUND, "not_found", "the control listener has no such route"),
        })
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

    /// A task's parameters grant permissions, so a body is parsed as strictly as a call. An empty one means
    /// `{}`.
    async fn read<T: DeserializeOwned>(&self, request: &mut Request) -> Result<T, ControlError> {
        let limit = self.guard.active().policy.limits.body;
        self.share.budget.require(estimate::for_length(limit).saturating_mul(5));
        let body = read_body(request, limit).await.map_err(|error| match error {
            BodyError::TooLarge(_) => {
                refuse(StatusCode::PAYLOAD_TOO_LARGE, "too_large", format!("the body is {error}"))
            }
            BodyError::Incomplete => malformed(error),
            // The host's requests all draw on one share, which is no task's.
            BodyError::Overloaded(_) => ControlError(Box::new(Overload::GuardMemory.response())),
        })?;
        let text = std::str::from_utf8(&body).map_err(|_| malformed("the body is not UTF-8"))?;
        let text =
            Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| !text.is_empty()).unwrap_or("{}");
        match (StrictParser { depth: MAX_DEPTH }).parse(text) {
            Ok(value) if value.is_object() => serde_json::from_value(value).map_err(malformed),
            Ok(_) => Err(malformed("the body must be a JSON object")),
            Err(fault) => Err(malformed(format!("the body is not valid JSON: {fault}"))),
        }
    }
}

fn malformed(why: impl ToString) -> ControlError {
    refuse(StatusCode::BAD_REQUEST, "malformed", why)
}

fn refuse(status: StatusCode, code: &str, message: impl ToString) -> ControlError {
    ControlError(Box::new(http::error(status, code, message)))
}

impl From<TaskError> for ControlError {
    fn from(error: TaskError) -> Self {
        let (status, code) = match error {
            TaskError::Invalid(_)
            | TaskError::Session(
                SessionError::MessagesTooLong | SessionError::NameTooLong | SessionError::ReasonTooLong,
            ) => (StatusCode::UNPROCESSABLE_ENTITY, "invalid_task"),
            TaskError::Unknown => (StatusCode::NOT_FOUND, "unknown_task"),
            TaskError::Session(SessionError::NoApproval) => (StatusCode::NOT_FOUND, "unknown_approval"),
            TaskError::Session(_) => (StatusCode::CONFLICT, "conflict"),
            TaskError::AlreadyClosed => (StatusCode::CONFLICT, "already_closed"),
            TaskError::TooMany(_) => (StatusCode::TOO_MANY_REQUESTS, "too_many_tasks"),
            TaskError::Write(WriteError::OverShare) => (StatusCode::TOO_MANY_REQUESTS, "over_store_share"),
            TaskError::Store(_) | TaskError::Write(_) | TaskError::NoRandomness => {
                (StatusCode::SERVICE_UNAVAILABLE, "unrecorded")
            }
        };
        refuse(status, code, error)
    }
}
