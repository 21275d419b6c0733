//! What the front doors share of HTTP: bearer tokens, bounded bodies and JSON replies.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, Limited, StreamBody};
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use serde::Serialize;
use tokio::time::timeout;

pub(super) use super::body::{BodyError, body};

pub(super) type Request = hyper::Request<Incoming>;
pub(super) type Response = hyper::Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, Infallible>>>;

/// How much of an unwanted body is read and thrown away, and for how long.
const DISCARD: (usize, Duration) = (64 << 20, Duration::from_secs(5));

/// A header's value, unless it is absent or repeated: two could be read in two ways.
pub(super) fn single<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = single(headers, &header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// Reads off what is left of a request that was answered early. Most clients do not look for a reply
/// until they have sent everything, and would see only a reset connection.
pub(super) fn discard_rest(request: Request) {
    if request.body().is_end_stream() || request.headers().contains_key(header::EXPECT) {
        return;
    }
    let mut rest = Limited::new(request.into_body(), DISCARD.0);
    tokio::spawn(timeout(DISCARD.1, async move { while let Some(Ok(_)) = rest.frame().await {} }));
}

pub(super) fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    *response.status_mut() = status;
    with_header(response, header::CONTENT_TYPE, content_type)
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

/// Each item is sent as soon as it is there. The stream is dropped when the client leaves.
pub(super) fn event_stream(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let body = StreamBody::new(events.map(|bytes| Ok(Frame::data(bytes))));
    let response = with_header(
        Response::new(Either::Right(body.boxed_unsync())),
        header::CONTENT_TYPE,
        "text/event-stream",
    );
    let response = with_header(response, header::CACHE_CONTROL, "no-cache");
    with_header(response, HeaderName::from_static("x-accel-buffering"), "no")
}

pub(super) fn with_header(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

pub(super) fn json(status: StatusCode, value: &impl Serialize) -> Response {
    reply(status, "application/json", serde_json::to_vec(value).unwrap_or_default())
}

pub(super) fn error(status: StatusCode, code: &str, message: impl ToString) -> Response {
    json(status, &serde_json::json!({ "error": code, "message": message.to_string() }))
}

pub(super) fn unauthorized(message: &str) -> Response {
    with_header(error(StatusCode::UNAUTHORIZED, "unauthorized", message), header::WWW_AUTHENTICATE, "Bearer")
}

pub(super) fn wrong_method(allowed: &'static str) -> Response {
    let response =
        error(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("this route takes {allowed}"));
    with_header(response, header::ALLOW, allowed)
}
