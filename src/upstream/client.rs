//! A pooled HTTP/1.1 client for one upstream, which knows whether a failed request ever left.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{HeaderMap, Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use url::{Host, Position};

use super::tls::Tls;
use crate::policy::Upstream;

/// Common servers close an idle connection after five seconds. A request that crosses that close
/// would end as `unknown`, so a connection is given up sooner.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_IDLE: usize = 1024;

type Connection = SendRequest<Full<Bytes>>;

pub(crate) struct Client {
    name: String,
    host: String,
    port: u16,
    base: String,
    headers: HeaderMap,
    timeout: Duration,
    tls: Option<Tls>,
    /// The most recently used is last.
    idle: Mutex<Vec<(Connection, Instant)>>,
}

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// The texts name no address and no header, so they are fit for the agent and the journal.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    /// Not a byte of the request left.
    #[error("{0}")]
    NeverSent(&'static str),
    /// The request may have been carried out.
    #[error("{0}")]
    Lost(&'static str),
}

impl Client {
    pub(crate) fn new(name: &str, upstream: &Upstream) -> Result<Self, String> {
        let url = &upstream.url;
        let host = match url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            other => other.ok_or("its URL has no host")?.to_string(),
        };
        let mut headers = upstream.headers.clone();
        let authority = HeaderValue::try_from(&url[Position::BeforeHost..Position::AfterPort]);
        headers.entry(HOST).or_insert(authority.map_err(|_| "its host cannot be sent in a header")?);
        headers.entry(hyper::header::USER_AGENT).or_insert(HeaderValue::from_static("taskgate"));
        Ok(Self {
            name: name.to_owned(),
            tls: (url.scheme() == "https").then(|| Tls::new(&host, upstream)).transpose()?,
            host,
            port: url.port_or_known_default().ok_or("its URL has no port")?,
            base: url.path().trim_end_matches('/').to_owned(),
            headers,
            timeout: upstream.timeout,
            idle: Mutex::default(),
        })
    }

    /// Sends one request, at most once, and reads a reply of at most `limit` bytes within the
    /// upstream's deadline. A redirect is a reply like any other.
    pub(crate) async fn send(
        &self,
        method: Method,
        target: String,
        json: Option<Vec<u8>>,
        limit: usize,
    ) -> Result<Response, SendError> {
        let target = if self.base.is_empty() { target } else { format!("{}{target}", self.base) };
        let mut request = Request::new(Full::default());
        *request.uri_mut() = Uri::from_maybe_shared(Bytes::from(target))
            .map_err(|_| SendError::NeverSent("the URL is not valid"))?;
        *request.method_mut() = method;
        *request.headers_mut() = self.headers.clone();
        if let Some(json) = json {
            request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            *request.body_mut() = Full::from(json);
        }
        let (started, mut left) = (Instant::now(), false);
        match timeout_at(started + self.timeout, self.exchange(request, limit, started, &mut left)).await {
            Ok(result) => result,
            Err(_) if left => Err(SendError::Lost("the tool did not answer in time")),
            Err(_) => Err(SendError::NeverSent("the tool could not be reached in time")),
        }
    }

    async fn exchange(
        &self,
        mut request: Request<Full<Bytes>>,
        limit: usize,
        now: Instant,
        left: &mut bool,
    ) -> Result<Response, SendError> {
        const BROKEN: SendError = SendError::Lost("the connection to the tool broke");
        const UNREACHED: SendError = SendError::NeverSent("the tool could not be reached");
        let (connection, response) = loop {
            let (mut connection, fresh) = match self.checkout(now) {
                Some(connection) => (connection, false),
                None => {
                    (Box::pin(self.connect()).await.map_err(|error| self.report(&*error, UNREACHED))?, true)
                }
            };
            if connection.ready().await.is_ok() {
                *left = true;
                match connection.try_send_request(request).await {
                    Ok(response) => break (connection, response),
                    // `hyper` gives the request back only if it wrote none of it.
                    Err(mut error) => {
                        request =
                            error.take_message().ok_or_else(|| self.report(&error.into_error(), BROKEN))?
                    }
                }
                *left = false;
            }
            if fresh {
                return Err(UNREACHED);
            }
        };
        let (head, body) = response.into_parts();
        let body = Limited::new(body, limit).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() {
                SendError::Lost("the tool's reply is larger than the limit")
            } else {
                self.report(&*error, BROKEN)
            }
        })?;
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE && !connection.is_closed() {
            idle.push((connection, Instant::now()));
        }
        Ok(Response { status: head.status, headers: head.headers, body: body.to_bytes() })
    }

    fn checkout(&self, now: Instant) -> Option<Connection> {
        let mut idle = self.idle.lock();
        let stale = idle.partition_point(|(_, since)| now.duration_since(*since) > MAX_IDLE_TIME);
        idle.drain(..stale);
        idle.pop().map(|(connection, _)| connection)
    }

    async fn connect(&self) -> anyhow::Result<Connection> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => handshake(tls.connect(stream).await?).await,
            None => handshake(stream).await,
        }
    }

    /// The cause goes to the operator's log, and only the plain text to the agent.
    fn report(&self, cause: &(dyn std::error::Error + Send + Sync), error: SendError) -> SendError {
        let deeper = cause.source().map_or(String::new(), |source| format!(": {source}"));
        tracing::warn!(upstream = self.name, "{error}: {cause}{deeper}");
        error
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> anyhow::Result<Connection> {
    let (connection, driver) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(connection)
}
