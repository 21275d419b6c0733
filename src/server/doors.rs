//! Which door a request belongs to, on each listener.

use std::sync::Arc;

use hyper::StatusCode;
use taskgate_core::Digest;

use super::control::Control;
use super::http::{self, Request, Response};
use super::listener::{Routes, visit};
use super::{llm, mcp, propose, proxy};
use crate::server::guard::Guard;

pub(super) struct Agents {
    guard: Arc<Guard>,
    mcp: mcp::http::Endpoint,
}

impl Agents {
    pub(super) fn new(guard: &Arc<Guard>) -> Self {
        Self {
            guard: Arc::clone(guard),
            mcp: mcp::http::Endpoint::new(Arc::clone(guard), guard.stopping.clone()),
        }
    }
}

impl Routes for Agents {
    async fn serve(&self, request: &mut Request) -> Response {
        match request.uri().path() {
            "/v1/propose" => propose::serve(&self.guard, request).await,
            path if path.trim_end_matches('/') == "/mcp" => Box::pin(self.mcp.serve(request)).await,
            path if path.starts_with(proxy::PREFIX) => Box::pin(proxy::serve(&self.guard, request)).await,
            path if path.starts_with(llm::PREFIX) => Box::pin(llm::serve(&self.guard, request)).await,
            _ => {
                let message = "agents have /v1/propose, /proxy/{upstream}/…, /llm/{upstream}/… and /mcp; tasks, metrics and health are on the control listener";
                http::error(StatusCode::NOT_FOUND, "not_found", message)
            }
        }
    }

    fn connections(&self) -> usize {
        self.guard.active().policy.limits.connections
    }
}

impl Routes for Control {
    async fn serve(&self, request: &mut Request) -> Response {
        // Health checks need no token, so anyone could keep a connection in use with them.
        if http::bearer(request.headers()).map(Digest::of) == Some(self.token) {
            visit::enter_as_host().await;
        }
        Box::pin(Control::serve(self, request)).await
    }
}
