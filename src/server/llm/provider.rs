//! The way to one provider: what it gets of the client's headers, and what the client gets of its own.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{ACCEPT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use tokio::time::timeout;

use super::failure::Failure;
use super::wire::Broken;
use crate::server::guard::{ActivePolicy, Guard};
use crate::upstream::config::ModelEndpoint;
use crate::upstream::{HttpClient, StreamingResponse, SendError};

const SENT: [&str; 4] = ["anthropic-version", "anthropic-beta", "openai-beta", "x-client-request-id"];
const RETURNED: [&str; 7] = [
    "request-id",
    "x-request-id",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "openai-processing-ms",
    "openai-version",
];
const RETURNED_PREFIXES: [&str; 2] = ["x-ratelimit-", "anthropic-ratelimit-"];
/// Headers of the policy's whose values an error may well need to name.
const NOT_SECRET: [&str; 5] =
    ["anthropic-version", "anthropic-beta", "openai-beta", "content-type", "user-agent"];
/// A shorter value is a placeholder, such as local servers take, and hiding it would garble the text.
const MIN_SECRET: usize = 6;

pub(super) struct Provider {
    pub(super) guard: Arc<Guard>,
    pub(super) active: Arc<ActivePolicy>,
    name: String,
    pub(super) headers: HeaderMap,
}

impl Provider {
    pub(super) fn new(
        guard: &Arc<Guard>,
        active: Arc<ActivePolicy>,
        name: String,
        client: &HeaderMap,
    ) -> Self {
        let sent = client.iter().filter(|(name, _)| SENT.contains(&name.as_str()));
        let mut headers: HeaderMap = sent.map(|(name, value)| (name.clone(), value.clone())).collect();
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        Self { guard: Arc::clone(guard), active, name, headers }
    }

    pub(super) fn model(&self) -> Result<(&ModelEndpoint, &HttpClient), Box<Failure>> {
        self.active.model(&self.name).ok_or_else(|| {
            Failure::new(StatusCode::NOT_FOUND, "not_found", "the policy names no such model upstream")
        })
    }

    /// Sends a request, and gives the head of a successful reply.
    pub(super) async fn open(
        &self,
        method: Method,
        target: &str,
        body: Option<Bytes>,
    ) -> Result<StreamingResponse, Box<Failure>> {
        let (model, client) = self.model()?;
        let json = body.as_ref().map(|_| Vec::new());
        let mut request =
            client.request(method, target.to_owned(), self.headers.clone(), json).map_err(lost)?;
        *request.body_mut() = Full::new(body.unwrap_or_default());
        let (started, left) = (Instant::now(), AtomicBool::new(false));
        let reply = timeout(model.upstream.timeout, client.open(request, &left)).await;
        self.guard.metrics.called_upstream(&self.name, started.elapsed());
        let reply = reply.map_err(|_| silent())?.map_err(lost)?;
        if reply.status.is_success() { Ok(reply) } else { Err(self.refusal(reply).await?) }
    }

    /// The next piece of a reply. The upstream's `timeout` bounds each silence, not the whole.
    pub(super) async fn chunk(&self, reply: &mut StreamingResponse) -> Result<Option<Bytes>, Box<Failure>> {
        timeout(self.model()?.0.upstream.timeout, reply.chunk()).await.map_err(|_| silent())?.map_err(lost)
    }

    pub(super) async fn whole(&self, reply: &mut StreamingResponse) -> Result<Bytes, Box<Failure>> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk(reply).await? {
            if body.len() + chunk.len() > self.active.policy.limits.result {
                return Err(self.broken(Broken::Unreadable("it is larger than `limits.result`")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }

    pub(super) fn broken(&self, broken: Broken) -> Box<Failure> {
        match broken {
            Broken::Reported(error) => {
                let error = if error.is_object() { error } else { serde_json::json!({ "message": error }) };
                let mut failure = Failure::of(StatusCode::BAD_GATEWAY, &error);
                failure.body = self.without_secrets(&failure.body);
                failure
            }
            Broken::Unreadable(why) => {
                tracing::warn!(upstream = self.name, "the provider's reply cannot be used: {why}");
                Failure::new(
                    StatusCode::BAD_GATEWAY,
                    "bad_reply",
                    format!("the provider's reply cannot be used: {why}"),
                )
            }
        }
    }

    /// The provider's error, as the client gets it.
    async fn refusal(&self, mut reply: StreamingResponse) -> Result<Box<Failure>, Box<Failure>> {
        let mut failure = match reply.status {
            // Such an error tends to quote the key in part, which no search for it would find.
            StatusCode::UNAUTHORIZED => {
                tracing::warn!(upstream = self.name, "the provider does not accept the upstream's key");
                let message = "the provider does not accept the key in the upstream's `headers`; the task's token is fine";
                Failure::new(reply.status, "upstream_unauthorized", message)
            }
            status if status.is_client_error() || status.is_server_error() => {
                let body = self.without_secrets(&self.whole(&mut reply).await?);
                let label = reply.headers.get(CONTENT_TYPE).map(|label| (CONTENT_TYPE, label.clone()));
                Box::new(Failure { status, headers: label.into_iter().collect(), body })
            }
            _ => self.broken(Broken::Unreadable("it is a redirect, and those are not followed")),
        };
        failure.headers.extend(returned(&reply.headers));
        Ok(failure)
    }

    pub(super) fn without_secrets(&self, body: &[u8]) -> Bytes {
        let mut text = String::from_utf8_lossy(body).into_owned();
        let headers =
            self.active.model(&self.name).into_iter().flat_map(|(model, _)| &model.upstream.headers);
        let values = headers.filter(|(name, _)| !NOT_SECRET.contains(&name.as_str()));
        for secret in values.filter_map(|(_, value)| value.to_str().ok()?.split(' ').next_back()) {
            if secret.len() >= MIN_SECRET {
                text = text.replace(secret, "[hidden]").replace(&secret.replace('/', "\\/"), "[hidden]");
            }
        }
        text.into()
    }
}

pub(super) fn returned(headers: &HeaderMap) -> HeaderMap {
    let passes =
        |name: &str| RETURNED.contains(&name) || RETURNED_PREFIXES.iter().any(|it| name.starts_with(it));
    headers
        .iter()
        .filter(|(name, _)| passes(name.as_str()))
        .map(|(name, it)| (name.clone(), it.clone()))
        .collect()
}

fn silent() -> Box<Failure> {
    Failure::new(
        StatusCode::GATEWAY_TIMEOUT,
        "upstream_timeout",
        "the provider was silent for longer than the upstream's `timeout`",
    )
}

fn lost(error: SendError) -> Box<Failure> {
    let message = match error {
        SendError::NeverSent(_) => "the provider could not be reached",
        SendError::Lost(_) => "the connection to the provider broke",
    };
    Failure::new(StatusCode::BAD_GATEWAY, "upstream_failed", message)
}
