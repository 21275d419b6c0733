//! Finds out whether a server has forgotten a session.
//!
//! A server may lose a session after it has run a call, so its answer to that call never proves that the call
//! did not run. The guard therefore asks with a `ping` before it sends a call, and never sends the call again.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{McpConnection, McpTransport};
use crate::upstream::mcp::protocol::{Params, ProtocolEra, code};
use crate::upstream::mcp::request::{McpResponse, OutgoingRequest, RequestOrigin};

/// A session in which the server has answered this recently is used without a `ping`.
const RECENT: Duration = Duration::from_millis(100);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
/// The specification's status for an unknown session is 404, but many servers answer 400 or 401.
const UNKNOWN_SESSION: [u16; 3] = [400, 401, 404];

impl McpConnection {
    /// Returns true, and closes the connection, if the server has forgotten the session while it was idle.
    pub(in crate::upstream::mcp) async fn has_expired(self: &Arc<Self>) -> bool {
        let is_idle = self.has_session() && self.last_success.lock().is_none_or(|at| at.elapsed() > RECENT);
        self.close_if(is_idle && self.is_known().await == Some(false))
    }

    /// Returns true, and closes the connection, if this response may mean that the session is gone.
    pub(in crate::upstream::mcp) async fn was_lost_with(self: &Arc<Self>, response: &McpResponse) -> bool {
        let status = response.status.filter(|status| self.has_session() && UNKNOWN_SESSION.contains(status));
        let (Some(status), Err(error)) = (status, &response.answer) else { return false };
        // Servers also give these statuses to ordinary errors, after which the session goes on.
        let is_ordinary = matches!(
            error.get("code").and_then(|code| code.as_i64()),
            Some(code::NO_METHOD | code::INVALID_PARAMS | code::LEGACY_NO_RESOURCE)
        );
        self.close_if((status == 404 && !is_ordinary) || self.is_known().await != Some(true))
    }

    fn has_session(&self) -> bool {
        matches!(&self.transport, McpTransport::Http(http) if http.has_session())
    }

    /// Returns `None` if the server does not answer.
    async fn is_known(self: &Arc<Self>) -> Option<bool> {
        let (era, origin) = (ProtocolEra::Legacy, RequestOrigin::default());
        let ping = OutgoingRequest { era, method: "ping", params: Params::new(), schema: None, origin };
        let response = tokio::time::timeout(PING_TIMEOUT, Box::pin(self.request(ping))).await.ok()?.ok()?;
        // A server that has no `ping` says so only once it has found the session.
        let lacks_ping =
            response.answer.is_err_and(|error| error.get("code") == Some(code::NO_METHOD.into()));
        Some(lacks_ping || response.status.is_none_or(|status| !UNKNOWN_SESSION.contains(&status)))
    }

    fn close_if(&self, is_lost: bool) -> bool {
        if is_lost {
            // The server may have been replaced by one with other tools.
            self.server.tools_version.fetch_add(1, Ordering::Relaxed);
            self.closed.cancel();
        }
        is_lost
    }
}
