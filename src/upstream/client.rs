//! A pooled HTTP/1.1 client for one upstream, which knows whether a failed request ever left.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{HeaderMap, Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use url::{Host, Position};

use super::Incoming;
use super::tls::Tls;
use crate::upstream::coalesced_writes::CoalescedWrites;
use crate::upstream::config::HttpEndpoint;

/// Common servers close an idle connection after five seconds. A request that crosses that close
/// would end as `unknown`, so a connection is given up sooner.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_IDLE: usize = 1024;

pub(super) const BROKEN: SendError = SendError::Lost("the connection to the tool broke");

pub(super) type Connection = SendRequest<Full<Bytes>>;

pub(crate) struct Client {
    host: String,
    port: u16,
    /// The URL's path without a last slash, and the whole of its path and query.
    base: String,
    whole: String,
    headers: HeaderMap,
    timeout: Duration,
    tls: Option<Tls>,
    pool: Arc<Pool>,
}

pub(super) struct Pool {
    name: String,
    /// The most recently used is last.
    idle: Mutex<Vec<(Connection, Instant)>>,
}

#[derive(Clone)]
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
    pub(crate) fn new(name: &str, upstream: &HttpEndpoint) -> Result<Self, String> {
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
            tls: (url.scheme() == "https").then(|| Tls::new(&host, upstream)).transpose()?,
            host,
            port: url.port_or_known_default().ok_or("its URL has no port")?,
            base: url.path().trim_end_matches('/').to_owned(),
            headers,
            timeout: upstream.timeout,
            whole: url[Position::BeforePath..Position::AfterQuery].to_owned(),
            pool: Arc::new(Pool { name: name.to_owned(), idle: Mutex::default() }),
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
        self.exchange(self.request(method, target, HeaderMap::new(), json)?, limit).await
    }

    /// [`Self::send`] for a request that is already made.
    pub(crate) async fn exchange(
        &self,
        request: Request<Full<Bytes>>,
        limit: usize,
    ) -> Result<Response, SendError> {
        let left = AtomicBool::new(false);
        match timeout(self.timeout, async { self.open(request, &left).await?.whole(limit).await }).await {
            Ok(result) => result,
            Err(_) if left.into_inner() => Err(SendError::Lost("the tool did not answer in time")),
            Err(_) => Err(SendError::NeverSent("the tool could not be reached in time")),
        }
    }

    /// A request for `target` under the upstream's URL, or for that URL itself if `target` is empty.
    /// The policy's headers win over `extra`.
    pub(crate) fn request(
        &self,
        method: Method,
        target: String,
        mut extra: HeaderMap,
        json: Option<Vec<u8>>,
    ) -> Result<Request<Full<Bytes>>, SendError> {
        let target = match (target.is_empty(), self.base.is_empty()) {
            (true, _) => self.whole.clone(),
            (false, true) => target,
            (false, false) => format!("{}{target}", self.base),
        };
        let mut request = Request::new(Full::default());
        *request.uri_mut() = Uri::from_maybe_shared(Bytes::from(target))
            .map_err(|_| SendError::NeverSent("the URL is not valid"))?;
        *request.method_mut() = method;
        extra.reserve(self.headers.len() + 2);
        self.headers.iter().for_each(|(name, value)| drop(extra.insert(name, value.clone())));
        if let Some(json) = json {
            extra.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            *request.body_mut() = Full::from(json);
        }
        *request.headers_mut() = extra;
        Ok(request)
    }

    /// Sends a request at most once, and gives the reply's head. It has no deadline of its own;
    /// whoever gives up on it learns from `left` whether the request may have arrived.
    pub(crate) async fn open(
        &self,
        mut request: Request<Full<Bytes>>,
        left: &AtomicBool,
    ) -> Result<Incoming, SendError> {
        const UNREACHED: SendError = SendError::NeverSent("the tool could not be reached");
        loop {
            let (mut connection, fresh) = match self.pool.checkout() {
                Some(connection) => (connection, false),
                None => (
                    Box::pin(self.connect()).await.map_err(|error| self.pool.report(&*error, UNREACHED))?,
                    true,
                ),
            };
            if connection.ready().await.is_ok() {
                left.store(true, Ordering::Relaxed);
                match connection.try_send_request(request).await {
                    Ok(response) => return Ok(Incoming::new(response, connection, Arc::clone(&self.pool))),
                    // `hyper` gives the request back only if it wrote none of it.
                    Err(mut error) => {
                        request = error
                            .take_message()
                            .ok_or_else(|| self.pool.report(&error.into_error(), BROKEN))?
                    }
                }
                left.store(false, Ordering::Relaxed);
            }
            if fresh {
                return Err(UNREACHED);
            }
        }
    }

    async fn connect(&self) -> anyhow::Result<Connection> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => handshake(tls.connect(stream).await?).await,
            None => handshake(CoalescedWrites(stream)).await,
        }
    }
}

impl Pool {
    fn checkout(&self) -> Option<Connection> {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        let stale = idle.partition_point(|(_, since)| now.duration_since(*since) > MAX_IDLE_TIME);
        idle.drain(..stale);
        idle.pop().map(|(connection, _)| connection)
    }

    pub(super) fn give_back(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE && !connection.is_closed() {
            idle.push((connection, Instant::now()));
        }
    }

    /// The cause goes to the operator's log, and only the plain text to the agent.
    pub(super) fn report(
        &self,
        cause: &(dyn std::error::Error + Send + Sync),
        error: SendError,
    ) -> SendError {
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
