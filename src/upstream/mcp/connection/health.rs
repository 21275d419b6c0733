//! Finds out whether a child process that left a request unanswered has hung, and stops it if it has.
//!
//! The guard asks the child for its tools, which a server of either era has to answer. New calls wait
//! meanwhile, so that none is sent to a process that is about to be stopped.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{McpConnection, McpTransport, Registration};
use crate::upstream::error::SendError;
use crate::upstream::mcp::protocol::Params;
use crate::upstream::mcp::request::{OutgoingRequest, RequestOrigin};

/// How often a check that has run out of time looks whether the child's last call has ended.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// This covers the time that it takes to stop a child that ignores SIGTERM.
const STOP_TIME: Duration = Duration::from_secs(3);

impl McpConnection {
    /// Starts a check, unless one is under way or this is not a running child.
    pub(super) fn check_health(self: &Arc<Self>) {
        let is_running = self.negotiated.get().is_some() && !self.closed.is_cancelled();
        if is_running
            && matches!(self.transport, McpTransport::Stdio(_))
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
            && !self.server.is_being_checked.send_replace(true)
        {
            runtime.spawn(Arc::clone(self).stop_if_hung());
        }
    }

    async fn stop_if_hung(self: Arc<Self>) {
        let out_of_time = async {
            sleep(self.server.timeout).await;
            // A server with one thread cannot answer while it works on a call that still has time left.
            while self.router.lock().has_calls() {
                sleep(POLL_INTERVAL).await;
            }
        };
        tokio::select! {
            biased;
            () = self.probe() => {}
            () = out_of_time => {
                tracing::warn!(upstream = self.server.name, "the MCP server has hung, so it is stopped; the next call starts it again");
                self.closed.cancel();
                // The next process may need the files and ports that this one holds.
                self.exited.cancelled().await;
            }
        }
        self.server.is_being_checked.send_replace(false);
    }

    /// Returns when the child gives any response, even an error, or when it has stopped.
    async fn probe(self: &Arc<Self>) {
        let (era, origin) = (self.era(), RequestOrigin::default());
        let (id, response) = self.router.lock().register(origin, false, &Arc::default());
        let _registration = Registration { connection: self, id, expects_response: false };
        let mut request =
            OutgoingRequest { era, method: "tools/list", params: Params::new(), schema: None, origin };
        request.write_meta(id);
        let _ = self.exchange(id, request, response, &AtomicBool::default()).await;
    }
}

impl super::ServerInfo {
    /// Waits until no check is under way. This time does not count against the request that follows.
    pub(in crate::upstream::mcp) async fn wait_for_health_check(&self) -> Result<(), SendError> {
        if !*self.is_being_checked.borrow() {
            return Ok(());
        }
        let mut check = self.is_being_checked.subscribe();
        let waited = timeout(self.timeout.saturating_add(STOP_TIME), check.wait_for(|is_on| !is_on)).await;
        waited.map(drop).or(Err(SendError::NeverSent("the tool's server is not responding")))
    }
}
