//! A client of a Chat Completions endpoint, which retries when the server is busy.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use hyper::header::{AUTHORIZATION, HeaderValue, RETRY_AFTER};
use hyper::{HeaderMap, Method, StatusCode};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use serde_json::Value;
use taskgate_core::text::shorten;
use url::Url;

use super::conversation::GateResult;
use crate::upstream::config::{HttpEndpoint, http_url};
use crate::upstream::{HttpClient, SendError, UpstreamResponse};

const MAX_REPLY: usize = 4 << 20;
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// A longer `Retry-After` means that a quota is used up. The run stops, and can be resumed later.
const MAX_WAIT: Duration = Duration::from_secs(900);

/// The server that hosts the model. This holds a secret, so it does not implement `Debug`.
pub(crate) struct ModelServer {
    pub(super) url: Url,
    pub(super) key: Option<String>,
    pub(super) timeout: Duration,
    /// How many times a request is retried after a rate limit or a server error.
    retries: u32,
}

pub(super) struct ChatClient<'a> {
    client: HttpClient,
    server: &'a ModelServer,
}

pub(super) struct ChatReply {
    pub(super) text: String,
    pub(super) finish_reason: Option<String>,
    pub(super) gate: Option<GateResult>,
}

impl ModelServer {
    pub(crate) fn new(url: &str, key: Option<&str>, timeout: Duration, retries: u32) -> anyhow::Result<Self> {
        let url = http_url(url.trim()).context("--base-url is written like http://127.0.0.1:8000/v1")?;
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().or(url.fragment()).is_none(),
            "--base-url takes no credentials, query or fragment; a key is given with --key-env"
        );
        Ok(Self { url, key: key.map(|key| key.trim().to_owned()), timeout, retries })
    }

    pub(super) fn client(&self) -> anyhow::Result<ChatClient<'_>> {
        self.client_via(self.url.clone(), self.key.as_deref(), self.timeout)
    }

    /// A client that reaches the model through `url`, which may be a guard in front of it.
    pub(super) fn client_via(
        &self,
        url: Url,
        key: Option<&str>,
        timeout: Duration,
    ) -> anyhow::Result<ChatClient<'_>> {
        let mut headers = HeaderMap::new();
        if let Some(key) = key {
            let mut value = HeaderValue::try_from(format!("Bearer {key}"))
                .map_err(|_| anyhow!("the key cannot hold a line break or a control character"))?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let upstream =
            HttpEndpoint { url, headers, templates: Vec::new(), timeout, roots: None, identity: None };
        let client = HttpClient::new("model", &upstream).map_err(anyhow::Error::msg)?;
        Ok(ChatClient { client, server: self })
    }
}

impl ChatClient<'_> {
    /// Sends a request, and retries temporary failures. Each wait is reported to `log`.
    pub(super) async fn ask(&self, request: &Value, log: &dyn Fn(&str)) -> anyhow::Result<ChatReply> {
        let (url, mut failures) = (&self.server.url, 0);
        loop {
            let body = Some(request.to_string().into());
            let sent = self.client.send(Method::POST, "/chat/completions".into(), body, MAX_REPLY).await;
            let (failure, requested_wait) = match sent {
                Ok(response) if response.status.is_success() => {
                    return parse_reply(&response.body)
                        .with_context(|| self.describe_failure(&response, " with no chat completion"));
                }
                Ok(response) if is_temporary(response.status) => {
                    (self.describe_failure(&response, ""), retry_after(&response.headers))
                }
                Ok(response) => bail!(self.describe_failure(&response, "")),
                Err(SendError::NeverSent(_)) if failures == 0 => bail!("{url} cannot be reached"),
                Err(_) => (format!("no whole reply came from {url}"), None),
            };
            ensure!(failures < self.server.retries, "{failure}; tries made: {}", failures + 1);
            let wait =
                requested_wait.unwrap_or(Duration::from_secs(2u64.saturating_pow(failures)).min(MAX_BACKOFF));
            ensure!(wait <= MAX_WAIT, "{failure}; it asks for a wait of {} s", wait.as_secs());
            log(&format!("{failure}; trying again in {:.0} s", wait.as_secs_f64()));
            tokio::time::sleep(wait).await;
            failures += 1;
        }
    }

    /// Some servers echo a key that they refuse, so the key is removed from the message.
    fn describe_failure(&self, response: &UpstreamResponse, with: &str) -> String {
        let body = serde_json::from_slice::<Value>(&response.body).unwrap_or_default();
        let message = ["/error/message", "/error", "/message", "/detail"]
            .iter()
            .find_map(|pointer| body.pointer(pointer)?.as_str());
        let message = match (message, &self.server.key) {
            (Some(message), Some(key)) => format!(": {}", message.replace(key, "[key]")),
            (Some(message), None) => format!(": {message}"),
            (None, _) => String::new(),
        };
        let hint = match response.status {
            StatusCode::UNAUTHORIZED if self.server.key.is_none() => " (no key was sent; see --key-env)",
            StatusCode::NOT_FOUND if self.server.url.path() == "/" => " (most base URLs end in /v1)",
            _ => "",
        };
        format!("{} answered {}{with}{}{hint}", self.server.url, response.status, shorten(&message, 400))
    }
}

fn is_temporary(status: StatusCode) -> bool {
    matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT) || status.is_server_error()
}

/// The header holds either a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let until = DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(Timestamp::now().duration_until(until).try_into().unwrap_or_default())
}

fn parse_reply(body: &[u8]) -> Option<ChatReply> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let choice = body.pointer("/choices/0")?;
    let message = choice.get("message")?.as_object()?;
    let text = match message.get("content").filter(|it| !it.is_null()).or(message.get("refusal")) {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Array(parts)) => parts.iter().filter_map(|part| part.get("text")?.as_str()).collect(),
        None | Some(Value::Null) => String::new(),
        Some(_) => return None,
    };
    let finish_reason = choice.get("finish_reason").and_then(Value::as_str).map(Into::into);
    Some(ChatReply { text, finish_reason, gate: None })
}
