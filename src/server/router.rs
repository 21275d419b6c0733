//! Sends each request to its front door.
//!
//! To add a front door, write a module with a `serve` function like [`propose::serve`], and give it an
//! arm in [`AgentRouter::handle`].

use std::sync::Arc;

use hyper::StatusCode;

use super::control::ControlApi;
use super::guard::Guard;
use super::http::{self, Response};
use super::listener::{Request, RequestHandler};
use super::mcp::McpDoor;
use super::{delegate, llm, propose, proxy, resume};

pub(super) struct AgentRouter {
    guard: Arc<Guard>,
    mcp: McpDoor,
}

impl AgentRouter {
    pub(super) fn new(guard: &Arc<Guard>) -> Self {
        Self { guard: Arc::clone(guard), mcp: McpDoor::default() }
    }
}

impl RequestHandler for AgentRouter {
    async fn handle(&self, request: &mut Request) -> Response {
        let guard = &self.guard;
        // The larger futures are boxed, or every connection would be as large as the largest of them.
        let result = match request.uri().path() {
            "/v1/propose" => propose::serve(guard, request).await,
            "/v1/delegate" => Box::pin(delegate::serve(guard, request)).await,
            path if path.trim_end_matches('/') == "/mcp" => Box::pin(self.mcp.serve(guard, request)).await,
            path if path.starts_with(resume::PREFIX) => Box::pin(resume::serve(guard, request)).await,
            path if path.starts_with(proxy::PREFIX) => Box::pin(proxy::serve(guard, request)).await,
            path if path.starts_with(llm::PREFIX) => Ok(Box::pin(llm::serve(guard, request)).await),
            _ => {
                let message = "agents have /v1/propose, /v1/approvals/{id}, /v1/delegate, /proxy/{upstream}/…, /llm/{upstream}/… and /mcp; tasks, metrics and health are on the control listener";
                Ok(http::error(StatusCode::NOT_FOUND, "not_found", message))
            }
        };
        result.unwrap_or_else(|error| error.response(guard))
    }

    fn max_connections(&self) -> usize {
        self.guard.active().policy.limits.connections
    }
}

impl RequestHandler for ControlApi {
    async fn handle(&self, request: &mut Request) -> Response {
        Box::pin(self.serve(request)).await
    }
}
