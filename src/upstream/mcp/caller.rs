//! The client on whose behalf the guard calls an MCP server.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::connection::ConnectionSlot;
use super::protocol::{Params, ProtocolEra};
use super::request::{CallerTask, RequestOrigin, ServerEvent};
use crate::resources::Lease;

/// The default caller wants nothing but the result.
#[derive(Clone, Default)]
pub(crate) struct McpCaller {
    pub(crate) era: ProtocolEra,
    /// This is `None` when the guard itself is the caller.
    pub(crate) task: Option<CallerTask>,
    /// A large reply over HTTP is read within this lease.
    pub(crate) lease: Option<Arc<Lease>>,
    /// The client's capabilities, reduced to those that the task lets the server use.
    pub(crate) capabilities: Params,
    pub(crate) sessions: Arc<UpstreamSessions>,
    /// Receives what the server sends while the request is in progress.
    pub(crate) events: Option<mpsc::Sender<ServerEvent>>,
    pub(crate) cancel: CancellationToken,
    pub(crate) wants_progress: bool,
    pub(crate) log_level: Option<Value>,
    /// The trace context of the call's span.
    pub(crate) traceparent: Option<String>,
    /// Input responses that the client sent before it was asked for them.
    pub(crate) answers: Option<Value>,
}

/// One client's sessions with the servers that keep sessions. Two tasks never share one.
#[derive(Default)]
pub(crate) struct UpstreamSessions {
    /// Receives what a server sends outside any request.
    pub(super) unsolicited: Option<mpsc::Sender<ServerEvent>>,
    by_upstream: parking_lot::Mutex<HashMap<String, Arc<ConnectionSlot>>>,
}

impl McpCaller {
    pub(super) fn origin(&self) -> RequestOrigin<'_> {
        RequestOrigin {
            task: self.task.as_ref().map(|task| &task.id),
            lease: self.lease.as_deref(),
            client_id: Arc::as_ptr(&self.sessions).addr(),
            capabilities: Some(&self.capabilities),
            events: self.events.as_ref(),
            cancel: Some(&self.cancel),
            wants_progress: self.wants_progress,
            log_level: self.log_level.as_ref(),
            traceparent: self.traceparent.as_deref(),
        }
    }
}

impl UpstreamSessions {
    pub(crate) fn reporting_to(unsolicited: mpsc::Sender<ServerEvent>) -> Self {
        Self { unsolicited: Some(unsolicited), ..Self::default() }
    }

    pub(super) fn slot(&self, upstream: &str) -> Arc<ConnectionSlot> {
        Arc::clone(self.by_upstream.lock().entry(upstream.to_owned()).or_default())
    }
}
