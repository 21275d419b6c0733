//! The refusals of a listener that is at a limit. None is a decision, so none uses a try.

use hyper::StatusCode;
use hyper::header::RETRY_AFTER;

use crate::server::http::{self, Response};

#[derive(Clone, Copy)]
pub(super) enum Busy {
    Connections,
    TaskRequests,
    TaskBodies,
    Bodies,
}

impl Busy {
    pub(super) fn response(self) -> Response {
        let (status, code, message) = self.parts();
        http::with_header(http::error(status, code, message), RETRY_AFTER, "1")
    }

    /// The whole response, for a connection whose request is not read.
    pub(super) fn on_the_wire(self) -> String {
        let (status, code, message) = self.parts();
        let body = serde_json::json!({ "error": code, "message": message }).to_string();
        format!(
            "HTTP/1.1 {status}\r\ncontent-type: application/json\r\nretry-after: 1\r\n\
             connection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    }

    fn parts(self) -> (StatusCode, &'static str, &'static str) {
        let (task, guard) = (StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE);
        match self {
            Self::Connections => {
                (guard, "too_many_connections", "the guard is at its limit of connections; nothing was sent")
            }
            Self::TaskRequests => (
                task,
                "too_many_requests",
                "this task is at its limit of requests under way; nothing was sent",
            ),
            Self::TaskBodies => (
                task,
                "too_many_requests",
                "this task's requests under way take its share of the guard's memory; nothing was sent",
            ),
            Self::Bodies => (
                guard,
                "overloaded",
                "the guard has no memory free for a body of this size; nothing was sent",
            ),
        }
    }
}
