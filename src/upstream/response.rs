//! An upstream's HTTP response, while its body is arriving and once it is complete.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::Body;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use hyper::{HeaderMap, StatusCode};

use super::decompression::Decompressor;
use super::error::{CONNECTION_BROKE, SendError, TOO_LARGE, UNREADABLE_COMPRESSION};
use super::masking::SecretMask;
use super::pool::{ConnectionPool, HttpConnection};
use crate::resources::Lease;
use crate::resources::estimate::SMALL;

/// A body that is read whole is held this many times: as it came, as text, and in the agent's response.
const COPIES: usize = 3;

#[derive(Clone)]
pub(crate) struct UpstreamResponse {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// Its body is decompressed, and then has its secrets blanked out.
///
/// Its connection goes back to the pool when the body ends, and is closed if this is dropped sooner.
pub(crate) struct StreamingResponse {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    /// The length of the whole body, if the response states it and is not being decompressed.
    pub(crate) length: Option<u64>,
    body: hyper::body::Incoming,
    /// The start of the body, if [`Self::is_small`] has had to read it.
    read_ahead: Vec<u8>,
    decompressor: Option<Box<Decompressor>>,
    mask: Option<Box<SecretMask>>,
    connection: Option<HttpConnection>,
    idle_time: Duration,
    pool: Arc<ConnectionPool>,
}

impl StreamingResponse {
    pub(super) fn new(
        response: hyper::Response<hyper::body::Incoming>,
        connection: HttpConnection,
        pool: Arc<ConnectionPool>,
        mask: Option<Box<SecretMask>>,
    ) -> Self {
        let (mut head, body) = response.into_parts();
        mask.iter().for_each(|mask| mask.mask_headers(&mut head.headers));
        let decompressor = Decompressor::for_response(&head.headers);
        if decompressor.is_some() {
            head.headers.remove(CONTENT_ENCODING);
            head.headers.remove(CONTENT_LENGTH);
        }
        Self {
            status: head.status,
            length: body.size_hint().exact().filter(|_| decompressor.is_none()),
            idle_time: ConnectionPool::idle_time(&head.headers),
            headers: head.headers,
            body,
            read_ahead: Vec::new(),
            decompressor,
            mask,
            connection: Some(connection),
            pool,
        }
    }

    /// Leaves the body compressed, unless secrets must be looked for in it. Call this before reading.
    pub(crate) fn keep_compressed(&mut self) {
        if let Some(decompressor) = self.decompressor.take_if(|_| self.mask.is_none()) {
            self.headers.extend(decompressor.header.into_iter().map(|value| (CONTENT_ENCODING, value)));
            self.length = self.body.size_hint().exact();
        }
    }

    /// Blanks out one more secret. Call this before reading.
    pub(super) fn also_mask(&mut self, secret: &str) {
        let mask = self.mask.get_or_insert_default();
        mask.add(secret);
        mask.mask_headers(&mut self.headers);
    }

    pub(crate) fn is_event_stream(&self) -> bool {
        let content_type = self.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
        content_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("text/event-stream"))
    }

    /// Returns the next chunk of the body, or `None` at its end.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, SendError> {
        if self.read_ahead.is_empty() {
            self.receive().await
        } else {
            Ok(Some(std::mem::take(&mut self.read_ahead).into()))
        }
    }

    /// Whether the last chunk is known to have been returned. If so, the connection goes back to the pool.
    pub(crate) fn has_ended(&mut self) -> bool {
        let holds_bytes = !self.read_ahead.is_empty()
            || self.decompressor.is_some()
            || self.mask.as_ref().is_some_and(|mask| mask.holds_bytes());
        !holds_bytes && self.body.is_end_stream() && self.receive().now_or_never().is_some()
    }

    /// Whether the body is small enough to read without reserving memory. This may read its start.
    pub(crate) async fn is_small(&mut self) -> Result<bool, SendError> {
        if let Some(length) = self.length {
            return Ok(length <= SMALL as u64);
        }
        while self.read_ahead.len() <= SMALL {
            let Some(chunk) = self.receive().await? else { return Ok(true) };
            self.read_ahead.extend_from_slice(&chunk);
        }
        Ok(false)
    }

    async fn receive(&mut self) -> Result<Option<Bytes>, SendError> {
        let unreadable = |pool: &ConnectionPool, error| pool.log_failure(&error, UNREADABLE_COMPRESSION);
        loop {
            if self.decompressor.is_some() {
                // A little input can give much output, so other tasks get their turn in between.
                tokio::task::coop::consume_budget().await;
            }
            let decompressed = self.decompressor.as_mut().map_or(Ok(None), |it| it.pop());
            let data = match decompressed.map_err(|error| unreadable(&self.pool, error))? {
                Some(data) => data,
                None => match (self.next_data().await?, &mut self.decompressor) {
                    (Some(data), None) => data,
                    (Some(data), Some(decompressor)) => {
                        decompressor.push(data);
                        continue;
                    }
                    (None, _) => break,
                },
            };
            let data = if let Some(mask) = &mut self.mask { mask.push(&data) } else { data };
            if !data.is_empty() {
                return Ok(Some(data));
            }
        }
        if let Some(mut decompressor) = self.decompressor.take() {
            decompressor.finish().map_err(|error| unreadable(&self.pool, error))?;
        }
        Ok(self.mask.as_mut().and_then(|mask| mask.finish()))
    }

    /// Returns the next bytes of the body as the upstream sent them.
    async fn next_data(&mut self) -> Result<Option<Bytes>, SendError> {
        while self.connection.is_some()
            && !self.body.is_end_stream()
            && let Some(frame) = self.body.frame().await
        {
            if let Ok(data) =
                frame.map_err(|error| self.pool.log_failure(&error, CONNECTION_BROKE))?.into_data()
            {
                return Ok(Some(data));
            }
        }
        if let Some(connection) = self.connection.take() {
            self.pool.check_in(connection, self.idle_time);
        }
        Ok(None)
    }

    /// With a lease, a large body is read only as fast as its task's share of memory has room for it.
    pub(crate) async fn read_to_end(
        mut self,
        limit: usize,
        lease: Option<&Lease>,
    ) -> Result<UpstreamResponse, SendError> {
        let length = self.length.map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        if length.is_some_and(|length| length > limit) {
            return Err(TOO_LARGE);
        }
        let lease = if self.is_small().await? { None } else { lease };
        let mut _turn = None;
        match (lease, length) {
            (Some(lease), Some(length)) => lease.grow_to(length.saturating_mul(COPIES)).await,
            (Some(lease), None) => _turn = Some(lease.reading_turn().await),
            (None, _) => {}
        }
        // Most bodies arrive in one chunk, which is kept without copying.
        let (first, mut whole) = (self.chunk().await?.unwrap_or_default(), Vec::new());
        while first.len().max(whole.len()) <= limit {
            let Some(chunk) = self.chunk().await? else {
                let body = if whole.is_empty() { first } else { whole.into() };
                return Ok(UpstreamResponse { status: self.status, headers: self.headers, body });
            };
            if whole.is_empty() {
                whole.reserve_exact(length.unwrap_or(0));
                whole.extend_from_slice(&first);
            }
            if let Some(lease) = lease {
                lease.grow_to((whole.len() + chunk.len()).saturating_mul(COPIES)).await;
            }
            whole.extend_from_slice(&chunk);
        }
        Err(TOO_LARGE)
    }

    /// Discards the rest of the body, so that the connection can be reused.
    pub(crate) fn drain_in_background(mut self, max_wait: Duration) {
        self.decompressor = None;
        if !matches!(self.chunk().now_or_never(), Some(Ok(None) | Err(_))) {
            tokio::spawn(tokio::time::timeout(max_wait, async move {
                while let Ok(Some(_)) = self.chunk().await {}
            }));
        }
    }
}
