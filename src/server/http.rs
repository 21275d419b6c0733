//! Helpers that read HTTP headers and build responses.

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::Frame;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use serde::Serialize;
use serde_json::Value;

/// A response whose body is either complete or streamed.
pub(super) type Response = hyper::Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, std::io::Error>>>;

/// Returns a header's value if it appears exactly once. A repeated header could be read in two ways.
pub(super) fn single_header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    let mut values = headers.get_all(name).into_iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

pub(super) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = single_header(headers, &header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// Copies the headers whose names pass the test.
pub(super) fn select_headers(headers: &HeaderMap, passes: impl Fn(&str) -> bool) -> HeaderMap {
    let passed = headers.iter().filter(|(name, _)| passes(name.as_str()));
    passed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

pub(super) fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let response = empty(status).map(|_| Either::Left(Full::new(body.into())));
    with_header(response, header::CONTENT_TYPE, content_type)
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

/// Sends each chunk as soon as it is ready. An error closes the connection, so the client sees that the body is cut.
pub(super) fn stream(chunks: impl Stream<Item = std::io::Result<Bytes>> + Send + 'static) -> Response {
    Response::new(Either::Right(StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data))).boxed_unsync()))
}

/// Sends each event as soon as it is ready. The stream is dropped when the client disconnects.
pub(super) fn event_stream(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let response = with_header(stream(events.map(Ok)), header::CONTENT_TYPE, "text/event-stream");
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

/// Adds the members of one JSON object to another.
pub(super) fn joined(mut object: Value, more: Value) -> Value {
    if let (Some(members), Value::Object(more)) = (object.as_object_mut(), more) {
        members.extend(more);
    }
    object
}

pub(super) fn unauthorized(message: &str) -> Response {
    with_header(error(StatusCode::UNAUTHORIZED, "unauthorized", message), header::WWW_AUTHENTICATE, "Bearer")
}

pub(super) fn wrong_method(allowed: &'static str) -> Response {
    let response =
        error(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("this route takes {allowed}"));
    with_header(response, header::ALLOW, allowed)
}
