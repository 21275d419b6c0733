//! A pooled HTTP/1.1 client for one upstream, which knows whether a failed request was sent.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue};
use hyper::{HeaderMap, Method, Request, Uri};
use hyper_util::rt::TokioIo;
use taskgate_core::{Digest, Hasher};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::{Host, Position};

use super::coalesced_writes::CoalescedWrites;
use super::config::HttpEndpoint;
use super::error::{CONNECTION_BROKE, SendError};
use super::masking::SecretMask;
use super::pool::{ConnectionPool, HttpConnection};
use super::response::{StreamingResponse, UpstreamResponse};
use super::task_headers::{CallingTask, HeaderTemplate};
use super::tls::TlsClient;

const UNREACHABLE: SendError = SendError::NeverSent("the tool could not be reached");
/// How much a connection reads ahead. A response's headers must fit in this.
const MAX_BUFFER: usize = 128 << 10;

/// A copy shares the original's connections.
#[derive(Clone)]
pub(crate) struct HttpClient {
    host: String,
    port: u16,
    /// The URL's path without a trailing slash.
    base_path: String,
    path_and_query: String,
    headers: HeaderMap,
    /// The headers that are still to be filled in. No request is built while there are any.
    templates: Vec<HeaderTemplate>,
    mask: Option<Box<SecretMask>>,
    pub(crate) timeout: Duration,
    tls: Option<TlsClient>,
    pool: Arc<ConnectionPool>,
}

impl HttpClient {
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
            tls: (url.scheme() == "https").then(|| TlsClient::new(&host, upstream)).transpose()?,
            host,
            port: url.port_or_known_default().ok_or("its URL has no port")?,
            base_path: url.path().trim_end_matches('/').to_owned(),
            headers,
            templates: upstream.templates.clone(),
            mask: None,
            timeout: upstream.timeout,
            path_and_query: url[Position::BeforePath..Position::AfterQuery].to_owned(),
            pool: Arc::new(ConnectionPool::new(name)),
        })
    }

    pub(crate) fn has_task_headers(&self) -> bool {
        !self.templates.is_empty()
    }

    /// The client that sends this task's headers, and blanks its secrets out of the responses.
    pub(crate) fn for_task(&self, task: &dyn CallingTask) -> Result<Cow<'_, Self>, SendError> {
        if !self.has_task_headers() {
            return Ok(Cow::Borrowed(self));
        }
        let (mut client, mut secrets) = (self.without_task_headers(), Vec::new());
        for template in &self.templates {
            client.headers.insert(&template.name, template.fill(task, &mut secrets)?);
        }
        Ok(Cow::Owned(Self { mask: SecretMask::of(&secrets), ..client }))
    }

    /// The client for the guard's own requests, which belong to no task.
    pub(super) fn without_task_headers(&self) -> Self {
        Self { templates: Vec::new(), ..self.clone() }
    }

    /// Two clients that send different credentials have different digests.
    pub(super) fn digest_of_headers(&self) -> Digest {
        let mut hasher = Hasher::default();
        self.headers
            .values()
            .flat_map(|value| [value.as_bytes(), b"\n"])
            .for_each(|bytes| hasher.update(bytes));
        hasher.finish()
    }

    /// Builds a request, passes it to [`Self::exchange`], and reads a response of at most `limit` bytes.
    pub(crate) async fn send(
        &self,
        method: Method,
        target: String,
        json: Option<Vec<u8>>,
        limit: usize,
    ) -> Result<UpstreamResponse, SendError> {
        let request = self.request(method, target, HeaderMap::new(), json)?;
        self.exchange(request, |response| response.read_to_end(limit, None)).await
    }

    /// Sends a request at most once, and gives the response to `read`, all within the upstream's timeout.
    /// Redirects are returned, not followed.
    pub(crate) async fn exchange<T, F: Future<Output = Result<T, SendError>>>(
        &self,
        request: Request<Full<Bytes>>,
        read: impl FnOnce(StreamingResponse) -> F,
    ) -> Result<T, SendError> {
        let was_sent = AtomicBool::new(false);
        match timeout(self.timeout, async { read(self.open(request, &was_sent).await?).await }).await {
            Ok(result) => result,
            Err(_) if was_sent.into_inner() => Err(SendError::Lost("the tool did not answer in time")),
            Err(_) => Err(SendError::NeverSent("the tool could not be reached in time")),
        }
    }

    /// Builds a request for `target` under the upstream's URL, or for that URL itself if `target` is empty.
    /// The headers in the policy override those in `extra`.
    pub(crate) fn request(
        &self,
        method: Method,
        target: String,
        mut extra: HeaderMap,
        json: Option<Vec<u8>>,
    ) -> Result<Request<Full<Bytes>>, SendError> {
        if self.has_task_headers() {
            return Err(SendError::NeverSent(
                "the upstream's headers need a task, and this request has none",
            ));
        }
        let target = match (target.is_empty(), self.base_path.is_empty()) {
            (true, _) => self.path_and_query.clone(),
            (false, true) => target,
            (false, false) => format!("{}{target}", self.base_path),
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

    /// Sends a request at most once, and returns when the response's headers arrive. There is no timeout
    /// here. A caller that stops waiting can read from `was_sent` whether the request may have arrived.
    pub(crate) async fn open(
        &self,
        mut request: Request<Full<Bytes>>,
        was_sent: &AtomicBool,
    ) -> Result<StreamingResponse, SendError> {
        loop {
            let pooled = self.pool.check_out();
            let is_new = pooled.is_none();
            let mut connection = match pooled {
                Some(connection) => connection,
                None => Box::pin(self.connect())
                    .await
                    .map_err(|error| self.pool.log_failure(&*error, UNREACHABLE))?,
            };
            if connection.ready().await.is_ok() {
                was_sent.store(true, Ordering::Relaxed);
                match connection.try_send_request(request).await {
                    Ok(response) => {
                        return Ok(StreamingResponse::new(
                            response,
                            connection,
                            Arc::clone(&self.pool),
                            self.mask.clone(),
                        ));
                    }
                    // `hyper` gives the request back only if it wrote none of it.
                    Err(mut error) => match error.take_message() {
                        Some(unsent) => request = unsent,
                        None => return Err(self.pool.log_failure(&error.into_error(), CONNECTION_BROKE)),
                    },
                }
                was_sent.store(false, Ordering::Relaxed);
            }
            if is_new {
                return Err(UNREACHABLE);
            }
        }
    }

    async fn connect(&self) -> anyhow::Result<HttpConnection> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        match &self.tls {
            Some(tls) => handshake(tls.connect(stream).await?).await,
            None => handshake(CoalescedWrites(stream)).await,
        }
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> anyhow::Result<HttpConnection> {
    let (connection, driver) =
        http1::Builder::new().max_buf_size(MAX_BUFFER).handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    Ok(connection)
}
