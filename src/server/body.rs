//! Reads a request's body within three limits: its size, the client timeout, and its task's share of memory.

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::Body;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use taskgate_core::ParseError;
use tokio::time::timeout;

use super::http;
use super::listener::{Request, RequestBody};
use crate::resources::{Lease, Overload, estimate};

#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    /// The text says which limit was exceeded, and completes the sentence "the body is …".
    #[error("{0}")]
    TooLarge(String),
    #[error("the body did not arrive whole and in time")]
    Incomplete,
    #[error(transparent)]
    Overloaded(#[from] Overload),
}

/// If the body is large, the code that follows this runs on a worker thread.
pub(super) async fn read_body(request: &mut Request, limit: usize) -> Result<Bytes, BodyError> {
    let source = request.body_mut();
    let lease = &*source.permit.lease().ok_or(Overload::Connections)?;
    let announced = source.incoming.size_hint().exact();
    let length = usize::try_from(announced.unwrap_or(0)).unwrap_or(usize::MAX);
    // Polling the body sends `100 Continue` to a client that waits for it, so memory is reserved first.
    reserve_for_length(lease, length, limit)?;
    // Most bodies arrive together with their headers, and then need no timer and no copy.
    let mut body = match announced.and_then(|_| source.incoming.frame().now_or_never()?) {
        Some(frame) => frame.map_err(|_| BodyError::Incomplete)?.into_data().unwrap_or_default(),
        None => Bytes::new(),
    };
    if announced != Some(body.len() as u64) {
        let mut buffer = Vec::with_capacity(length);
        buffer.extend_from_slice(&body);
        let rest = timeout(source.permit.limits().client_timeout, read_rest(source, lease, buffer, limit));
        body = Box::pin(rest).await.map_err(|_| BodyError::Incomplete)??;
    }
    lease.offload(estimate::upper_bound_beyond(&body)).await;
    let mut memory = estimate::upper_bound(&body);
    if memory > estimate::SMALL && is_json(request.headers()) {
        memory = estimate::parsed_size(&body);
    }
    reserve(lease, memory)?;
    Ok(body)
}

async fn read_rest(
    source: &mut RequestBody,
    lease: &Lease,
    mut buffer: Vec<u8>,
    limit: usize,
) -> Result<Bytes, BodyError> {
    while let Some(frame) = source.incoming.frame().await {
        let chunk = frame.map_err(|_| BodyError::Incomplete)?.into_data().unwrap_or_default();
        reserve_for_length(lease, buffer.len() + chunk.len(), limit)?;
        buffer.extend_from_slice(&chunk);
    }
    Ok(buffer.into())
}

fn reserve_for_length(lease: &Lease, length: usize, limit: usize) -> Result<(), BodyError> {
    if length > limit {
        return Err(BodyError::TooLarge(format!("larger than the limit of {limit} bytes")));
    }
    reserve(lease, estimate::for_length(length))
}

fn reserve(lease: &Lease, memory: usize) -> Result<(), BodyError> {
    let most = lease.largest_share();
    if memory > most {
        return Err(BodyError::TooLarge(format!(
            "made of so many values, or nested so deeply, that it would take over {most} bytes of memory"
        )));
    }
    Ok(lease.try_grow_to(memory)?)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BodyFormat {
    Json,
    Text,
    Other,
}

impl BodyFormat {
    /// Accepts only plain UTF-8, because the same bytes mean something else in another charset or encoding.
    pub(super) fn of(headers: &HeaderMap) -> Result<Self, ParseError> {
        if headers.get_all(CONTENT_ENCODING).iter().any(|it| !it.as_bytes().eq_ignore_ascii_case(b"identity"))
        {
            return Err(ParseError::malformed("it must not be compressed or otherwise encoded"));
        }
        let content_type = http::single_header(headers, &CONTENT_TYPE).unwrap_or_default();
        if content_type == "application/json" {
            return Ok(Self::Json);
        }
        let Ok(media_type) = content_type.parse::<mime::Mime>() else { return Ok(Self::Other) };
        let mut charsets = media_type.params().filter(|(name, _)| *name == mime::CHARSET);
        if charsets.any(|(_, charset)| !charset.as_str().eq_ignore_ascii_case("utf-8")) {
            return Err(ParseError::malformed("its charset must be UTF-8"));
        }
        Ok(match media_type.essence_str() {
            "application/json" => Self::Json,
            "text/plain" => Self::Text,
            _ => Self::Other,
        })
    }
}

pub(super) fn is_json(headers: &HeaderMap) -> bool {
    BodyFormat::of(headers) == Ok(BodyFormat::Json)
}
