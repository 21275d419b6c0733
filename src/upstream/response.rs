//! An upstream's HTTP response, while its body is arriving and once it is complete.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::header::CONTENT_TYPE;
use hyper::{HeaderMap, StatusCode};

use super::error::{CONNECTION_BROKE, SendError, TOO_LARGE};
use super::pool::{ConnectionPool, HttpConnection};

#[derive(Clone)]
pub(crate) struct UpstreamResponse {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// Its connection goes back to the pool when the body ends, and is closed if this is dropped sooner.
pub(crate) struct StreamingResponse {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    body: hyper::body::Incoming,
    connection: Option<HttpConnection>,
    pool: Arc<ConnectionPool>,
}

impl StreamingResponse {
    pub(super) fn new(
        response: hyper::Response<hyper::body::Incoming>,
        connection: HttpConnection,
        pool: Arc<ConnectionPool>,
    ) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status, headers: head.headers, body, connection: Some(connection), pool }
    }

    pub(crate) fn is_event_stream(&self) -> bool {
        let content_type = self.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
        content_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("text/event-stream"))
    }

    /// Returns the next chunk of the body, or `None` at its end.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, SendError> {
        while !self.body.is_end_stream()
            && let Some(frame) = self.body.frame().await
        {
            if let Ok(data) =
                frame.map_err(|error| self.pool.log_failure(&error, CONNECTION_BROKE))?.into_data()
            {
                return Ok(Some(data));
            }
        }
        self.connection.take().into_iter().for_each(|connection| self.pool.check_in(connection));
        Ok(None)
    }

    pub(crate) async fn read_to_end(mut self, limit: usize) -> Result<UpstreamResponse, SendError> {
        // Most bodies arrive in one chunk, which is kept without copying.
        let (first, mut rest) = (self.chunk().await?.unwrap_or_default(), Vec::new());
        while first.len() + rest.len() <= limit {
            let Some(chunk) = self.chunk().await? else {
                let body = if rest.is_empty() { first } else { [&first[..], &rest].concat().into() };
                return Ok(UpstreamResponse { status: self.status, headers: self.headers, body });
            };
            rest.extend_from_slice(&chunk);
        }
        Err(TOO_LARGE)
    }

    /// Discards the rest of the body, so that the connection can be reused.
    pub(crate) fn drain_in_background(mut self, max_wait: Duration) {
        if !matches!(self.chunk().now_or_never(), Some(Ok(None) | Err(_))) {
            tokio::spawn(tokio::time::timeout(max_wait, async move {
                while let Ok(Some(_)) = self.chunk().await {}
            }));
        }
    }
}
