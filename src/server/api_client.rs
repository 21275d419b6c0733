//! A client for a running guard's HTTP API. The commands and the demo use it.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustls::pki_types::CertificateDer;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use taskgate_core::TaskRequest;
use taskgate_core::event::Remember;
use url::Url;

use super::http::joined;
use crate::server::guard::Approval;
use crate::upstream::config::{HttpEndpoint, http_url};
use crate::upstream::{HttpClient, SendError};

/// This is long because the reply to a proposal waits for the tool, whose timeout the policy sets.
const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_REPLY_BYTES: usize = 256 << 20;
const JSON: &str = "application/json";

/// A client for one of a guard's listeners. It holds a token, so it does not implement `Debug`.
pub(crate) struct ApiClient {
    url: Url,
    authorization: HeaderValue,
    roots: TrustedRoots,
}

/// The certificate authorities to trust. `None` means those of the system.
pub(crate) type TrustedRoots = Option<Vec<CertificateDer<'static>>>;

/// The guard's reply to a proposal, whether the call was allowed or not.
pub(crate) struct ProposalReply {
    pub(crate) reply: Value,
    /// The unparsed reply, in which the tool's numbers have not been rounded.
    pub(crate) bytes: Bytes,
}

#[derive(Deserialize)]
pub(crate) struct ApprovalPage {
    pub(crate) approvals: Vec<Approval>,
    pub(crate) next: Option<String>,
}

/// What is not given is left out, because a guard of an earlier version would refuse the key.
#[derive(Serialize)]
pub(crate) struct Decision<'a> {
    pub(crate) approve: bool,
    pub(crate) by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) remember: Option<Remember>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) revision: Option<u64>,
}

#[derive(Deserialize)]
pub(crate) struct DecisionReply {
    /// Whether the same decision had been made before. `by` then says who made it.
    #[serde(default)]
    pub(crate) already_decided: bool,
    pub(crate) by: Option<String>,
    approved: bool,
}

/// An error response from the guard.
#[derive(Debug, thiserror::Error)]
#[error("the guard answered {status}: {message}")]
pub(crate) struct ApiError {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl ApiClient {
    /// `address` is a URL, or a host and port.
    pub(crate) fn new(address: &str, token: &str) -> anyhow::Result<Self> {
        let scheme = if address.contains("://") { "" } else { "http://" };
        let url = http_url(&format!("{scheme}{}", address.trim()))
            .filter(|url| url.username().is_empty() && url.password().is_none())
            .context("the guard's address is written like 127.0.0.1:8081 or https://guard.example")?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| anyhow!("a token cannot hold a line break or a control character"))?;
        authorization.set_sensitive(true);
        Ok(Self { url, authorization, roots: None })
    }

    pub(crate) fn with_roots(self, roots: TrustedRoots) -> Self {
        Self { roots, ..self }
    }

    pub(crate) async fn open(&self, task: &TaskRequest) -> anyhow::Result<Value> {
        self.open_with_secrets(task, Map::new()).await
    }

    pub(crate) async fn open_with_secrets(
        &self,
        task: &TaskRequest,
        secrets: Map<String, Value>,
    ) -> anyhow::Result<Value> {
        // A guard of an earlier version would refuse the key.
        let secrets = if secrets.is_empty() { json!({}) } else { json!({ "secrets": secrets }) };
        self.post("/v1/tasks", joined(serde_json::to_value(task)?, secrets)).await
    }

    pub(crate) async fn outcome(&self, id: &str) -> anyhow::Result<Value> {
        self.get(&format!("/v1/tasks/{}", escape(id))).await
    }

    pub(crate) async fn close(&self, id: &str, completed: Option<bool>) -> anyhow::Result<Value> {
        self.post(&format!("/v1/tasks/{}/close", escape(id)), json!({ "completed": completed })).await
    }

    pub(crate) async fn add_message(&self, id: &str, text: &str, replace: bool) -> anyhow::Result<Value> {
        self.post(&format!("/v1/tasks/{}/prompt", escape(id)), json!({ "text": text, "replace": replace }))
            .await
    }

    /// Returns the outcome so far of every open task.
    pub(crate) async fn list(&self) -> anyhow::Result<Vec<Value>> {
        let (mut tasks, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("/v1/tasks?after={}", escape(&after))).await?;
            let listed = page.get("tasks").and_then(Value::as_array).with_context(|| self.not_a_guard())?;
            tasks.extend_from_slice(listed);
            match page.get("next").and_then(Value::as_str) {
                Some(next) if next > after.as_str() => after = next.to_owned(),
                Some(_) => bail!(self.not_a_guard()),
                None => return Ok(tasks),
            }
        }
    }

    /// `query` has the keys of `GET /v1/approvals`.
    pub(crate) async fn approvals(&self, query: &[(&str, String)]) -> anyhow::Result<ApprovalPage> {
        let query: Vec<_> = query.iter().map(|(key, value)| format!("{key}={}", escape(value))).collect();
        self.ask(Method::GET, &format!("/v1/approvals?{}", query.join("&")), None).await
    }

    pub(crate) async fn approval(&self, id: &str) -> anyhow::Result<Approval> {
        self.ask(Method::GET, &format!("/v1/approvals/{}", escape(id)), None).await
    }

    pub(crate) async fn decide(&self, id: &str, decision: &Decision<'_>) -> anyhow::Result<DecisionReply> {
        let path = format!("/v1/approvals/{}", escape(id));
        let reply: DecisionReply = self.ask(Method::POST, &path, Some(json!(decision))).await?;
        anyhow::ensure!(reply.approved == decision.approve, self.not_a_guard());
        Ok(reply)
    }

    pub(crate) async fn withdraw(&self, id: &str) -> anyhow::Result<Approval> {
        self.ask(Method::DELETE, &format!("/v1/approvals/{}", escape(id)), None).await
    }

    pub(crate) async fn propose(&self, proposal: &Value) -> anyhow::Result<ProposalReply> {
        self.send_proposal(JSON, proposal.to_string()).await
    }

    /// Sends a model's text, in which the guard looks for a proposal.
    pub(crate) async fn propose_text(&self, text: String) -> anyhow::Result<ProposalReply> {
        self.send_proposal("text/plain", text).await
    }

    async fn send_proposal(&self, content_type: &'static str, body: String) -> anyhow::Result<ProposalReply> {
        let (reply, bytes) = self.send(Method::POST, "/v1/propose", content_type, Some(body)).await?;
        anyhow::ensure!(reply.get("outcome").is_some(), self.not_a_guard());
        Ok(ProposalReply { reply, bytes })
    }

    async fn get(&self, path: &str) -> anyhow::Result<Value> {
        self.ask(Method::GET, path, None).await
    }

    async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        self.ask(Method::POST, path, Some(body)).await
    }

    async fn ask<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> anyhow::Result<T> {
        let (_, bytes) = self.send(method, path, JSON, body.map(|body| body.to_string())).await?;
        serde_json::from_slice(&bytes).with_context(|| self.not_a_guard())
    }

    /// An error response becomes an [`ApiError`].
    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &'static str,
        body: Option<String>,
    ) -> anyhow::Result<(Value, Bytes)> {
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, self.authorization.clone()),
            (CONTENT_TYPE, HeaderValue::from_static(content_type)),
        ]);
        let roots = self.roots.clone();
        let guard = HttpEndpoint {
            url: self.url.clone(),
            headers,
            templates: Vec::new(),
            timeout: TIMEOUT,
            roots,
            identity: None,
        };
        let client = HttpClient::new("guard", &guard).map_err(|why| {
            anyhow!("{} cannot be asked: {}", self.url, why.replace("`ca_file`", "--ca-file"))
        })?;
        let sent = client.send(method, path.to_owned(), body.map(Vec::from), MAX_REPLY_BYTES).await;
        let response = sent.map_err(|error| match error {
            SendError::NeverSent(_) if self.url.scheme() == "https" => anyhow!(
                "no guard answers at {} with a trusted certificate for that name; is `taskgate serve` running, and does --ca-file name its authority?",
                self.url
            ),
            SendError::NeverSent(_) => {
                anyhow!("no guard answers at {}; is `taskgate serve` running?", self.url)
            }
            SendError::Lost(_) => anyhow!("no whole reply came from {}; the request may have run", self.url),
        })?;
        let reply: Value = serde_json::from_slice(&response.body).map_err(|_| anyhow!(self.not_a_guard()))?;
        if response.status.is_success() || reply.get("outcome").is_some() {
            return Ok((reply, response.body));
        }
        let message = reply.get("message").and_then(Value::as_str).with_context(|| self.not_a_guard())?;
        bail!(ApiError { status: response.status, message: message.to_owned() })
    }

    fn not_a_guard(&self) -> String {
        format!("what answers at {} is not a taskgate guard", self.url)
    }
}

fn escape(text: &str) -> impl std::fmt::Display {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text.trim(), RESERVED)
}
