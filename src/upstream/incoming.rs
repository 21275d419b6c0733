//! A reply whose body is still arriving.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::header::CONTENT_TYPE;
use hyper::{HeaderMap, StatusCode};

use super::client::{BROKEN, Connection, Pool};
use super::{Response, SendError};

pub(crate) const TOO_LARGE: SendError = SendError::Lost("the tool's reply is larger than the limit");

/// Its connection goes back to the pool when the body ends, and is closed if this is dropped sooner.
pub(crate) struct Incoming {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    body: hyper::body::Incoming,
    connection: Option<Connection>,
    pool: Arc<Pool>,
}

impl Incoming {
    pub(super) fn new(
        response: hyper::Response<hyper::body::Incoming>,
        connection: Connection,
        pool: Arc<Pool>,
    ) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status, headers: head.headers, body, connection: Some(connection), pool }
    }

    pub(crate) fn is_event_stream(&self) -> bool {
        let label = self.headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok()?.split(';').next());
        label.is_some_and(|label| label.trim().eq_ignore_ascii_case("text/event-stream"))
    }

    /// The next piece of the body; `None` at its end.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, SendError> {
        while !self.body.is_end_stream()
            && let Some(frame) = self.body.frame().await
        {
            if let Ok(data) = frame.map_err(|error| self.pool.report(&error, BROKEN))?.into_data() {
                return Ok(Some(data));
            }
        }
        self.connection.take().into_iter().for_each(|connection| self.pool.give_back(connection));
        Ok(None)
    }

    pub(crate) async fn whole(mut self, limit: usize) -> Result<Response, SendError> {
        // Most replies come in one piece, which is kept as it is.
        let (first, mut rest) = (self.chunk().await?.unwrap_or_default(), Vec::new());
        while first.len() + rest.len() <= limit {
            let Some(chunk) = self.chunk().await? else {
                let body = if rest.is_empty() { first } else { [&first[..], &rest].concat().into() };
                return Ok(Response { status: self.status, headers: self.headers, body });
            };
            rest.extend_from_slice(&chunk);
        }
        Err(TOO_LARGE)
    }

    /// Reads off a rest that nobody needs, so that the connection can be used again.
    pub(crate) fn finish_quietly(mut self, patience: Duration) {
        if !matches!(self.chunk().now_or_never(), Some(Ok(None) | Err(_))) {
            tokio::spawn(tokio::time::timeout(patience, async move {
                while let Ok(Some(_)) = self.chunk().await {}
            }));
        }
    }
}
