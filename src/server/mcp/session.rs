//! The state of one MCP client.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::response::RpcResult;
use crate::upstream::mcp::UpstreamSessions;
use crate::upstream::mcp::protocol::{self as mcp, Params, RpcMessage};

pub(super) const QUEUE_SIZE: usize = 256;

/// A client's session, and the channel on which it can be sent messages now.
#[derive(Clone)]
pub(super) struct McpClient {
    pub(super) session: Arc<ClientSession>,
    pub(super) sender: mpsc::Sender<RpcMessage>,
}

pub(super) struct ClientSession {
    pub(super) links: Arc<UpstreamSessions>,
    pub(super) ended: CancellationToken,
    pub(super) state: Mutex<ClientState>,
}

/// What a client has said about itself. This is the part of a session that the shared store keeps.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ClientSettings {
    pub(super) capabilities: Params,
    pub(super) log_level: Option<Value>,
}

#[derive(Default)]
pub(super) struct ClientState {
    pub(super) settings: ClientSettings,
    /// The client's requests in progress, keyed by their ids as JSON text.
    pub(super) in_progress: HashMap<String, CancellationToken>,
    /// The guard's requests that the client has not answered yet.
    pub(super) awaiting_response: HashMap<u64, oneshot::Sender<RpcResult>>,
    pub(super) last_request_id: u64,
    /// The stream for messages outside any request, while the client keeps one open.
    pub(super) stream: Option<mpsc::Sender<RpcMessage>>,
}

impl ClientSession {
    /// Handles a message that needs no response: a notification, or an answer to one of the guard's requests.
    pub(super) fn receive(&self, message: RpcMessage) {
        let mut state = self.state.lock();
        match message {
            RpcMessage::Notice { method, params } if method == mcp::CANCELLED => {
                let request = params.get("requestId").and_then(|id| state.in_progress.get(&id.to_string()));
                request.inspect(|request| request.cancel());
            }
            RpcMessage::Response { id, answer } => {
                if let Some(waiter) = id.as_u64().and_then(|id| state.awaiting_response.remove(&id)) {
                    let _ = waiter.send(answer);
                }
            }
            RpcMessage::Notice { .. } | RpcMessage::Request { .. } => {}
        }
    }
}
