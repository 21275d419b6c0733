//! A listener's limits, and what a client is told when it reaches one.

use std::time::Duration;

use hyper::StatusCode;
use hyper::header::RETRY_AFTER;

use crate::resources::{DEFAULT_MEMORY, Overload};
use crate::server::http::{self, Response};

/// The limits that come from the command line. The policy sets the others.
#[derive(Clone, Copy)]
pub(crate) struct ListenerLimits {
    /// How long a client may take to finish a handshake, send a body or read more of a response.
    pub(crate) client_timeout: Duration,
    /// How much memory all agents and their tools may make the guard use. The host may use as much again.
    pub(crate) body_memory: usize,
}

impl Default for ListenerLimits {
    fn default() -> Self {
        Self { client_timeout: Duration::from_secs(30), body_memory: DEFAULT_MEMORY }
    }
}

impl Overload {
    pub(in crate::server) fn response(self) -> Response {
        let (status, body) = self.status_and_body();
        http::with_header(http::reply(status, "application/json", body), RETRY_AFTER, "1")
    }

    pub(in crate::server) fn status_and_body(self) -> (StatusCode, String) {
        let (status, code) = match self {
            Self::Connections => (StatusCode::SERVICE_UNAVAILABLE, "too_many_connections"),
            Self::TaskRequests | Self::TaskMemory => (StatusCode::TOO_MANY_REQUESTS, "too_many_requests"),
            Self::GuardMemory => (StatusCode::SERVICE_UNAVAILABLE, "overloaded"),
        };
        (status, serde_json::json!({ "error": code, "message": self.to_string() }).to_string())
    }
}
