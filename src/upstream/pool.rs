//! The idle HTTP connections to one upstream.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::SendError;

/// Many servers close an idle connection after five seconds. A request sent at that moment would
/// end as `unknown`, so the pool drops its connections sooner.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);
const MAX_IDLE_CONNECTIONS: usize = 1024;

pub(super) type HttpConnection = SendRequest<Full<Bytes>>;

pub(super) struct ConnectionPool {
    upstream: String,
    /// The most recently used connection is last.
    idle: Mutex<Vec<(HttpConnection, Instant)>>,
}

impl ConnectionPool {
    pub(super) fn new(upstream: &str) -> Self {
        Self { upstream: upstream.to_owned(), idle: Mutex::default() }
    }

    pub(super) fn check_out(&self) -> Option<HttpConnection> {
        let (now, mut idle) = (Instant::now(), self.idle.lock());
        let stale = idle.partition_point(|(_, since)| now.duration_since(*since) > MAX_IDLE_TIME);
        idle.drain(..stale);
        idle.pop().map(|(connection, _)| connection)
    }

    pub(super) fn check_in(&self, connection: HttpConnection) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS && !connection.is_closed() {
            idle.push((connection, Instant::now()));
        }
    }

    /// Logs the cause for the operator, and returns `error`, which is all that the agent may see.
    pub(super) fn log_failure(&self, cause: &(dyn Error + Send + Sync), error: SendError) -> SendError {
        let source = cause.source().map_or(String::new(), |source| format!(": {source}"));
        tracing::warn!(upstream = self.upstream, "{error}: {cause}{source}");
        error
    }
}
