//! Sends the requests of OAuth's own flows: to an MCP server for its metadata, and to its authorization server.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, anyhow};
use hyper::header::{ACCEPT, HeaderValue};
use hyper::{HeaderMap, Method};
use url::Url;

use crate::upstream::client::HttpClient;
use crate::upstream::config::HttpEndpoint;
use crate::upstream::response::UpstreamResponse;

const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REPLY: usize = 1 << 20;

/// It has the name and the settings of the MCP server on whose behalf it sends.
pub(super) struct Fetcher {
    pub(super) upstream: String,
    pub(super) server: HttpEndpoint,
}

impl Fetcher {
    pub(super) fn new(upstream: &str, server: &HttpEndpoint) -> Self {
        Self { upstream: upstream.to_owned(), server: endpoint_at(server.url.clone(), server) }
    }

    /// A body is JSON unless `headers` say otherwise. The body of an event stream is not read.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Option<Vec<u8>>,
    ) -> anyhow::Result<UpstreamResponse> {
        let (name, mut endpoint) = (self.upstream.clone(), endpoint_at(url.clone(), &self.server));
        let is_elsewhere = url.origin() != self.server.url.origin();
        // This reads the system's certificates from disk.
        let client = tokio::task::spawn_blocking(move || {
            if let Some(roots) = endpoint.roots.as_mut().filter(|_| is_elsewhere) {
                roots.extend(rustls_native_certs::load_native_certs().certs);
            }
            HttpClient::new(&name, &endpoint)
        });
        let client = client.await?.map_err(|why| anyhow!(why))?;
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        let exchange = async {
            let request = client.request(method, String::new(), headers, body)?;
            let response = client.open_following_redirects(request, None, &AtomicBool::default()).await?;
            if response.is_event_stream() {
                return Ok(UpstreamResponse {
                    status: response.status,
                    headers: response.headers,
                    body: "".into(),
                });
            }
            response.read_to_end(MAX_REPLY, None).await
        };
        let response = tokio::time::timeout(TIMEOUT, exchange).await.ok().and_then(Result::ok);
        let who = if is_elsewhere { url.origin().ascii_serialization() } else { "the server".to_owned() };
        response.with_context(|| format!("{who} gave no usable answer"))
    }
}

/// The server's fixed headers and its client certificate go only to its own origin.
fn endpoint_at(url: Url, server: &HttpEndpoint) -> HttpEndpoint {
    let own = Some(server).filter(|server| server.url.origin() == url.origin());
    HttpEndpoint {
        url,
        headers: own.map(|it| it.headers.clone()).unwrap_or_default(),
        templates: Vec::new(),
        timeout: TIMEOUT,
        roots: server.roots.clone(),
        identity: own
            .and_then(|it| it.identity.as_ref())
            .map(|(chain, key)| (chain.clone(), key.clone_key())),
    }
}
