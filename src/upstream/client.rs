//! A pooled HTTP/1.1 client for one upstream, which knows whether a failed request was sent.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue, LOCATION, PROXY_AUTHORIZATION};
use hyper::{HeaderMap, Method, Request, StatusCode, Uri};
use taskgate_core::{Digest, Hasher};
use tokio::time::timeout;
use url::{Position, Url};

use super::config::HttpEndpoint;
use super::cookies::CookieJar;
use super::dialer::Dialer;
use super::error::{CONNECTION_BROKE, SendError};
use super::masking::SecretMask;
use super::pool::ConnectionPool;
use super::response::{StreamingResponse, UpstreamResponse};
use super::task_headers::{CallingTask, HeaderTemplate};

const UNREACHABLE: SendError = SendError::NeverSent("the tool could not be reached");
const MAX_REDIRECTS: usize = 5;
/// How long a redirect's body is waited for, so that its connection can be used again.
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// A copy shares the original's connections.
#[derive(Clone)]
pub(crate) struct HttpClient {
    url: Arc<Url>,
    /// Where in the URL a request's target starts. A proxy that forwards the request needs the whole URL.
    target_start: Position,
    /// The target for the URL's path, without a trailing slash.
    base_path: String,
    headers: HeaderMap,
    /// The headers that are still to be filled in. No request is built while there are any.
    templates: Vec<HeaderTemplate>,
    mask: Option<Box<SecretMask>>,
    pub(crate) timeout: Duration,
    dialer: Arc<Dialer>,
    pool: Arc<ConnectionPool>,
}

impl HttpClient {
    pub(crate) fn new(name: &str, upstream: &HttpEndpoint) -> Result<Self, String> {
        let (url, dialer) = (&upstream.url, Dialer::new(upstream)?);
        let mut headers = upstream.headers.clone();
        let authority = HeaderValue::try_from(&url[Position::BeforeHost..Position::AfterPort]);
        headers.entry(HOST).or_insert(authority.map_err(|_| "its host cannot be sent in a header")?);
        headers.entry(hyper::header::USER_AGENT).or_insert(HeaderValue::from_static("taskgate"));
        let proxy = dialer.forwarding_proxy();
        headers.extend(proxy.and_then(|it| it.basic_auth()).map(|it| (PROXY_AUTHORIZATION, it.clone())));
        // A proxy's error page may quote the request, with this header.
        let mask =
            SecretMask::of(&proxy.and_then(|it| it.basic_auth()).map_or(Vec::new(), secrets_of_basic_auth));
        let target_start = if proxy.is_some() { Position::BeforeScheme } else { Position::BeforePath };
        Ok(Self {
            url: Arc::new(url.clone()),
            target_start,
            base_path: url[target_start..Position::AfterPath].trim_end_matches('/').to_owned(),
            headers,
            templates: upstream.templates.clone(),
            mask,
            timeout: upstream.timeout,
            dialer: Arc::new(dialer),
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
        if let Some(mask) = &mut client.mask {
            secrets.iter().for_each(|secret| mask.add(secret));
        } else {
            client.mask = SecretMask::of(&secrets);
        }
        Ok(Cow::Owned(client))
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
            (true, _) => self.target_for(&self.url),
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

    fn target_for(&self, url: &Url) -> String {
        url[self.target_start..Position::AfterQuery].to_owned()
    }

    /// Works like [`Self::open`], but follows redirects that keep the method and stay within the upstream's origin.
    /// Such a redirect says that the server has not carried the request out. Without a jar, cookies last for this request.
    pub(super) async fn open_following_redirects(
        &self,
        mut request: Request<Full<Bytes>>,
        cookies: Option<&CookieJar>,
        was_sent: &AtomicBool,
    ) -> Result<StreamingResponse, SendError> {
        let (mut url, own_cookies) = (Cow::Borrowed(&*self.url), CookieJar::default());
        let cookies = cookies.unwrap_or(&own_cookies);
        for _ in 0..=MAX_REDIRECTS {
            let mut attempt = request.clone();
            cookies.add_to(attempt.headers_mut());
            let response = self.open(attempt, was_sent).await?;
            cookies.store(&response.headers);
            let keeps_method = match response.status.as_u16() {
                307 | 308 => true,
                301..=303 => request.method() == Method::GET,
                _ => return Ok(response),
            };
            let next = response.headers.get(LOCATION).and_then(|it| url.join(it.to_str().ok()?).ok());
            let next = next.filter(|next| next[..Position::BeforePath] == self.url[..Position::BeforePath]);
            let target = next.as_ref().and_then(|next| self.target_for(next).parse().ok());
            let Some((next, target)) = next.zip(target).filter(|_| keeps_method) else {
                let status = response.status.as_u16();
                let why =
                    "only a 307 or 308 within the same origin is followed, so put the new URL in the policy";
                tracing::warn!(
                    upstream = self.pool.upstream,
                    "the server redirected with HTTP {status}; {why}"
                );
                return Ok(response);
            };
            was_sent.store(false, Ordering::Relaxed);
            response.drain_in_background(DRAIN_TIME);
            (url, *request.uri_mut()) = (Cow::Owned(next), target);
        }
        Err(SendError::NeverSent("the tool's server keeps redirecting"))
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
                None => Box::pin(self.dialer.connect())
                    .await
                    .map_err(|error| self.pool.log_failure(&*error, UNREACHABLE))?,
            };
            if connection.ready().await.is_ok() {
                was_sent.store(true, Ordering::Relaxed);
                match connection.try_send_request(request).await {
                    Ok(response) if self.is_refused_by_proxy(response.status()) => {
                        let cause = anyhow::anyhow!("the proxy wants other credentials (HTTP 407)");
                        return Err(self.pool.log_failure(&*cause, UNREACHABLE));
                    }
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

    fn is_refused_by_proxy(&self, status: StatusCode) -> bool {
        status == StatusCode::PROXY_AUTHENTICATION_REQUIRED && self.dialer.forwarding_proxy().is_some()
    }
}

/// Returns the encoded credentials in a `Basic` header, and the password in them.
fn secrets_of_basic_auth(header: &HeaderValue) -> Vec<String> {
    let encoded = header.to_str().unwrap_or_default().trim_start_matches("Basic ");
    let decoded = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let password = String::from_utf8_lossy(&decoded).split_once(':').map(|(_, password)| password.to_owned());
    password.into_iter().chain([encoded.to_owned()]).collect()
}
