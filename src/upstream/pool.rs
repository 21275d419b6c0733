//! The idle HTTP connections to one upstream.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::HeaderMap;
use hyper::client::conn::http1::SendRequest;
use hyper::header::HeaderName;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::SendError;

/// Many servers close an idle connection after five seconds. A request sent at that moment would
/// end as `unknown`, so the pool drops its connections sooner.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);
const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");
const MAX_IDLE_CONNECTIONS: usize = 1024;

pub(super) type HttpConnection = SendRequest<Full<Bytes>>;

pub(super) struct ConnectionPool {
    pub(super) upstream: String,
    /// The most recently used connection is last. Each has the time until which it may be used.
    idle: Mutex<Vec<(HttpConnection, Instant)>>,
}

impl ConnectionPool {
    pub(super) fn new(upstream: &str) -> Self {
        Self { upstream: upstream.to_owned(), idle: Mutex::default() }
    }

    pub(super) fn check_out(&self) -> Option<HttpConnection> {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        let stale = idle.iter().take_while(|(_, until)| *until < now).count();
        idle.drain(..stale);
        std::iter::from_fn(|| idle.pop()).find(|(_, until)| *until >= now).map(|(connection, _)| connection)
    }

    pub(super) fn check_in(&self, connection: HttpConnection, idle_time: Duration) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS && !connection.is_closed() {
            idle.push((connection, Instant::now() + idle_time));
        }
    }

    /// How long the connection of this response may be idle. A server can name its own limit, as `Keep-Alive: timeout=2`.
    pub(super) fn idle_time(response: &HeaderMap) -> Duration {
        let parameters = response.get(KEEP_ALIVE).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let seconds =
            parameters.split(',').find_map(|it| it.trim().strip_prefix("timeout=")?.parse::<u32>().ok());
        seconds.map_or(MAX_IDLE_TIME, |seconds| MAX_IDLE_TIME.min(Duration::from_millis(800) * seconds))
    }

    /// Logs the cause for the operator, and returns `error`, which is all that the agent may see.
    pub(super) fn log_failure(&self, cause: &(dyn Error + Send + Sync), error: SendError) -> SendError {
        let causes = std::iter::successors(cause.source(), |&cause| cause.source());
        let causes: String = causes.map(|cause| format!(": {cause}")).collect();
        tracing::warn!(upstream = self.upstream, "{error}: {cause}{causes}");
        error
    }
}
