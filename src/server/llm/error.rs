//! The errors that `/llm` returns, in a shape that both providers' SDKs can show.

use bytes::Bytes;
use hyper::header::{CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::{HeaderMap, StatusCode};
use serde_json::{Value, json};
use taskgate_core::text::shorten;

use super::wire::{RequestError, to_text};
use crate::resources::Overload;
use crate::server::guard::{Guard, Rejection};
use crate::server::http::{self, Response};

pub(super) type LlmResult<T> = Result<T, Box<LlmError>>;

/// Why a request gets no reply from the model.
pub(super) struct LlmError {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
}

impl LlmError {
    /// The SDKs retry after 408, 409, 429 and 5xx, so a refusal must not use any of those statuses.
    pub(super) fn new(status: StatusCode, code: &str, message: impl std::fmt::Display) -> Box<Self> {
        let kind = match status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let message = format!("taskgate: {message}");
        Self::from_object(status, &json!({ "type": kind, "code": code, "message": message, "param": null }))
    }

    fn from_object(status: StatusCode, error: &Value) -> Box<Self> {
        let headers = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))].into_iter().collect();
        let body = to_text(&json!({ "type": "error", "error": error })).into();
        Box::new(Self { status, headers, body })
    }

    /// Converts an error that the provider sent with a status of success. It gets the status that it names, so that
    /// clients retry only what is worth retrying.
    pub(super) fn from_provider(error: &Value) -> Box<Self> {
        let status_of = |key| match error.get(key)? {
            Value::String(name) => match name.as_str() {
                "invalid_request_error" | "context_length_exceeded" | "invalid_prompt" => Some(400),
                "permission_error" => Some(403),
                "not_found_error" => Some(404),
                "request_too_large" => Some(413),
                "rate_limit_error" | "rate_limit_exceeded" | "insufficient_quota" => Some(429),
                digits => digits.parse().ok(),
            },
            other => u16::try_from(other.as_u64()?).ok(),
        };
        let mut statuses = ["status", "code", "type"].into_iter().filter_map(status_of);
        // A 401 would tell the client that its own token is wrong.
        let status = statuses.find(|status| (400..600).contains(status) && *status != 401);
        Self::from_object(status.and_then(|it| it.try_into().ok()).unwrap_or(StatusCode::BAD_GATEWAY), error)
    }

    pub(super) fn is_retried_by_clients(&self) -> bool {
        matches!(self.status.as_u16(), 408 | 409 | 429 | 500..)
    }

    pub(super) fn rejected(guard: &Guard, cause: Rejection) -> Box<Self> {
        guard.metrics.rejected(cause);
        let (status, message, header, value) = match cause {
            Rejection::Unauthorized => {
                let message =
                    "the API key must be an open task's token; this one is unknown, expired or closed";
                (StatusCode::UNAUTHORIZED, message, WWW_AUTHENTICATE, "Bearer")
            }
            Rejection::RateLimited | Rejection::OverStoreShare | Rejection::NoMemory => {
                (StatusCode::TOO_MANY_REQUESTS, cause.message(), RETRY_AFTER, "1")
            }
            _ => (StatusCode::SERVICE_UNAVAILABLE, cause.message(), RETRY_AFTER, "1"),
        };
        let mut failure = Self::new(status, cause.name(), message);
        failure.headers.insert(header, HeaderValue::from_static(value));
        failure
    }

    /// A listener's limit is reported in the same form at every front door.
    pub(super) fn overloaded(guard: &Guard, overload: Overload) -> Box<Self> {
        guard.metrics.rejected(overload.into());
        let (status, body) = overload.status_and_body();
        Box::new(Self { status, headers: overload.response().into_parts().0.headers, body: body.into() })
    }

    pub(super) fn into_response(self) -> Response {
        let mut response = http::reply(self.status, "text/plain", self.body);
        response.headers_mut().extend(self.headers);
        response
    }

    /// Returns the error as an event, for a stream whose status can no longer change.
    pub(super) fn to_event(&self) -> Value {
        let text = String::from_utf8_lossy(&self.body);
        match taskgate_core::json::document(&text) {
            Ok(body) if body.get("error").is_some_and(Value::is_object) => body,
            _ => {
                let message = format!("the provider answered {}: {}", self.status, shorten(&text, 1000));
                json!({ "type": "error", "error": { "type": "api_error", "message": message } })
            }
        }
    }
}

impl From<RequestError> for Box<LlmError> {
    fn from(error: RequestError) -> Self {
        match error {
            RequestError::Malformed(why) => LlmError::new(
                StatusCode::BAD_REQUEST,
                "malformed",
                format!("the request is malformed: {why}"),
            ),
            RequestError::Unguarded(why) => LlmError::new(StatusCode::FORBIDDEN, "not_guarded", why),
        }
    }
}
