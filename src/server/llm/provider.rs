//! Sends requests to a model provider, and keeps its key from reaching the client.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use bytes::Bytes;
use hyper::header::{ACCEPT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use tokio::time::timeout;

use super::error::{LlmError, LlmResult};
use super::wire::{REPLY_TOO_LARGE, ReplyError};
use crate::resources::{Lease, estimate};
use crate::server::guard::{ActivePolicy, Caller, Guard, TRACEPARENT};
use crate::server::http::select_headers;
use crate::upstream::{HttpClient, ModelClient, SendError, StreamingResponse};

/// The client's headers that the provider gets. A name that ends in `-` stands for all that start with it. Other
/// headers stay behind, because some give a provider a tool or another account to act with.
const REQUEST_HEADERS: [&str; 12] = [
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "x-client-request-id",
    "session-id",
    "session_id",
    "thread-id",
    "x-claude-code-session-id",
    "x-codex-beta-features",
    "x-codex-turn-",
    "x-openai-subagent",
    "x-openai-internal-codex-responses-",
];
/// The provider's headers that the client gets, in the same form.
const RESPONSE_HEADERS: [&str; 14] = [
    "request-id",
    "x-request-id",
    "apim-request-id",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "openai-model",
    "openai-processing-ms",
    "openai-version",
    "x-models-etag",
    "x-reasoning-included",
    "x-codex-",
    "x-ratelimit-",
    "anthropic-ratelimit-",
];
/// The headers in the policy whose values may be shown in an error.
const NOT_SECRET: [&str; 5] =
    ["anthropic-version", "anthropic-beta", "openai-beta", "content-type", "user-agent"];
/// A shorter value is a placeholder key for a local server, and hiding it would garble the text.
const MIN_SECRET_LENGTH: usize = 6;
pub(super) const NO_MEMORY: ReplyError =
    ReplyError::Unreadable("this task's share of the guard's memory has no room for it");

pub(super) struct Provider {
    pub(super) guard: Arc<Guard>,
    pub(super) active: Arc<ActivePolicy>,
    pub(super) lease: Arc<Lease>,
    pub(super) name: String,
    pub(super) model: Arc<ModelClient>,
    /// The model's client, with this task's own headers.
    client: HttpClient,
    pub(super) headers: HeaderMap,
}

impl Provider {
    /// `sent` holds the client's headers.
    pub(super) fn new(
        guard: &Arc<Guard>,
        Caller { task, lease, origin }: &Caller,
        name: String,
        sent: &HeaderMap,
    ) -> LlmResult<Self> {
        let active = guard.active();
        let model = active.models.get(&name).cloned().ok_or_else(|| {
            LlmError::new(StatusCode::NOT_FOUND, "not_found", "the policy names no such model upstream")
        })?;
        let client = model.client.for_task(&**task).map(Cow::into_owned);
        let client = client
            .map_err(|why| LlmError::new(StatusCode::FORBIDDEN, "missing_credential", why.to_string()))?;
        let mut headers = select_headers(sent, |name| is_listed(name, &REQUEST_HEADERS));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if let Some(Ok(traceparent)) =
            origin.as_ref().and_then(|it| it.traceparent()).map(HeaderValue::try_from)
        {
            headers.insert(TRACEPARENT, traceparent);
        }
        Ok(Self { guard: Arc::clone(guard), active, lease: Arc::clone(lease), name, model, client, headers })
    }

    /// Sends a request, and returns when the headers of a successful response have arrived.
    pub(super) async fn send(
        &self,
        method: Method,
        target: &str,
        body: Option<Bytes>,
    ) -> LlmResult<StreamingResponse> {
        let (endpoint, client) = (&self.model.endpoint, &self.client);
        let request = client.request(method, target.to_owned(), self.headers.clone(), body.map(Vec::from));
        let request = request.map_err(connection_failed)?;
        let (started, was_sent) = (Instant::now(), AtomicBool::new(false));
        let response = timeout(endpoint.upstream.timeout, client.open(request, &was_sent)).await;
        self.guard.metrics.called_upstream(&self.name, started.elapsed());
        let response = response.map_err(|_| timed_out())?.map_err(connection_failed)?;
        if response.status.is_success() { Ok(response) } else { Err(self.error_response(response).await) }
    }

    /// The upstream's `timeout` limits the wait for each chunk, and not the whole response.
    pub(super) async fn next_chunk(&self, response: &mut StreamingResponse) -> LlmResult<Option<Bytes>> {
        let chunk = timeout(self.model.endpoint.upstream.timeout, response.chunk()).await;
        chunk.map_err(|_| timed_out())?.map_err(connection_failed)
    }

    /// Reads a response into `body`, which keeps what had arrived if this fails.
    pub(super) async fn read_body(
        &self,
        response: &mut StreamingResponse,
        body: &mut Vec<u8>,
    ) -> LlmResult<()> {
        while let Some(chunk) = self.next_chunk(response).await? {
            self.lease
                .try_reserve(estimate::for_length(chunk.len()))
                .map_err(|_| self.bad_reply(NO_MEMORY))?;
            body.extend_from_slice(&chunk);
            if body.len() > self.active.policy.limits.result {
                return Err(self.bad_reply(REPLY_TOO_LARGE));
            }
        }
        self.lease.offload(estimate::for_length(body.len())).await;
        Ok(())
    }

    pub(super) fn bad_reply(&self, error: ReplyError) -> Box<LlmError> {
        match error {
            ReplyError::Provider(error) => {
                let error = if error.is_object() { error } else { serde_json::json!({ "message": error }) };
                let mut result = LlmError::from_provider(&error);
                result.body = self.without_secrets(&result.body);
                result
            }
            ReplyError::Unreadable(why) => {
                let message = format!("the provider's reply cannot be used: {why}");
                tracing::warn!(upstream = self.name, "{message}");
                LlmError::new(StatusCode::BAD_GATEWAY, "bad_reply", message)
            }
        }
    }

    /// Converts the provider's error response into the one that the client gets.
    async fn error_response(&self, mut response: StreamingResponse) -> Box<LlmError> {
        let mut result = match response.status {
            // Such an error often quotes a part of the key, which searching for the key would not find.
            StatusCode::UNAUTHORIZED => {
                tracing::warn!(upstream = self.name, "the provider does not accept the upstream's key");
                let message = "the provider does not accept the key in the upstream's `headers`; the task's token is fine";
                LlmError::new(response.status, "upstream_unauthorized", message)
            }
            status if status.is_client_error() || status.is_server_error() => {
                let mut body = Vec::new();
                // The status says whether to try again, even if the body breaks off. A part of the body could end in
                // a part of the key, which would not be found and hidden.
                if self.read_body(&mut response, &mut body).await.is_err() {
                    body.clear();
                }
                let content_type = response.headers.get(CONTENT_TYPE).map(|it| (CONTENT_TYPE, it.clone()));
                let headers = content_type.into_iter().collect();
                Box::new(LlmError { status, headers, body: self.without_secrets(&body) })
            }
            _ => self.bad_reply(ReplyError::Unreadable("it is a redirect, and those are not followed")),
        };
        result.headers.extend(headers_for_client(&response.headers));
        result
    }

    fn without_secrets(&self, body: &[u8]) -> Bytes {
        let mut text = String::from_utf8_lossy(body).into_owned();
        let headers = self.model.endpoint.upstream.headers.iter();
        let values = headers.filter(|(name, _)| !NOT_SECRET.contains(&name.as_str()));
        for secret in values.filter_map(|(_, value)| value.to_str().ok()?.split(' ').next_back()) {
            if secret.len() >= MIN_SECRET_LENGTH {
                text = text.replace(secret, "[hidden]").replace(&secret.replace('/', "\\/"), "[hidden]");
            }
        }
        text.into()
    }
}

pub(super) fn headers_for_client(headers: &HeaderMap) -> HeaderMap {
    select_headers(headers, |name| is_listed(name, &RESPONSE_HEADERS))
}

fn is_listed(name: &str, names: &[&str]) -> bool {
    names.iter().any(|listed| name == *listed || listed.ends_with('-') && name.starts_with(listed))
}

fn timed_out() -> Box<LlmError> {
    let message = "the provider was silent for longer than the upstream's `timeout`";
    LlmError::new(StatusCode::GATEWAY_TIMEOUT, "upstream_timeout", message)
}

fn connection_failed(error: SendError) -> Box<LlmError> {
    let message = match error {
        SendError::NeverSent(_) => "the provider could not be reached",
        SendError::Lost(_) => "the connection to the provider broke",
    };
    LlmError::new(StatusCode::BAD_GATEWAY, "upstream_failed", message)
}
