//! Reads a request's body, within its limit, its deadline and the memory that all bodies share.

use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::agent::{self, Label};
use super::http::Request;
use super::listener::visit::{self, TooHeavy};
use super::listener::weight;

#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    #[error("{0}")]
    TooLarge(Excess),
    #[error("the body did not arrive whole and in time")]
    Incomplete,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Excess {
    #[error("larger than the limit of {0} bytes")]
    Bytes(usize),
    #[error("made of so many values, or nested so deeply, that it would take over {0} bytes of memory")]
    Values(usize),
}

impl From<TooHeavy> for BodyError {
    fn from(TooHeavy(limit): TooHeavy) -> Self {
        Self::TooLarge(Excess::Values(limit))
    }
}

pub(super) async fn body(request: &mut Request, limit: usize) -> Result<Bytes, BodyError> {
    let incoming = request.body_mut();
    if incoming.size_hint().lower() > limit as u64 {
        return Err(BodyError::TooLarge(Excess::Bytes(limit)));
    }
    // Most bodies arrive with their head, and need no timer and no copy. A client that waits for
    // `100 Continue` is sent it by this look, so a large body has its memory set aside first.
    let announced = incoming.size_hint().exact().and_then(|length| usize::try_from(length).ok());
    visit::reserve(weight::of_bytes(announced.unwrap_or(0)), limit).await?;
    let mut body = match announced.and_then(|_| incoming.frame().now_or_never()?) {
        Some(frame) => frame.map_err(|_| BodyError::Incomplete)?.into_data().unwrap_or_default(),
        None => Bytes::new(),
    };
    if announced != Some(body.len()) {
        let rest = gather(body, incoming, announced.unwrap_or(0), limit);
        body = Box::pin(tokio::time::timeout(visit::patience(), rest))
            .await
            .map_err(|_| BodyError::Incomplete)??;
    }
    let mut weight = weight::at_most(&body);
    if weight > weight::FREE && matches!(agent::label(request.headers()), Ok(Some(Label::Json))) {
        weight = weight::of_json(&body);
    }
    visit::reserve(weight, limit).await?;
    Ok(body)
}

async fn gather(
    first: Bytes,
    incoming: &mut Incoming,
    announced: usize,
    limit: usize,
) -> Result<Bytes, BodyError> {
    let mut body = Vec::with_capacity(announced);
    body.extend_from_slice(&first);
    while let Some(frame) = incoming.frame().await {
        let piece = frame.map_err(|_| BodyError::Incomplete)?.into_data().unwrap_or_default();
        let length = body.len() + piece.len();
        if length > limit {
            return Err(BodyError::TooLarge(Excess::Bytes(limit)));
        }
        visit::reserve(weight::of_bytes(length), limit).await?;
        body.extend_from_slice(&piece);
    }
    Ok(body.into())
}
