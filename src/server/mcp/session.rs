//! The state of one MCP client.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use taskgate_core::Digest;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::response::RpcResult;
use crate::upstream::mcp::UpstreamSessions;
use crate::upstream::mcp::protocol::{self as mcp, Params, RawObject, RpcMessage};

pub(super) const QUEUE_SIZE: usize = 256;
const MAX_CANCELLED: usize = 32;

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
    /// Digests of the ids of the latest requests that the client cancelled at a replica which did not have them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cancelled: Vec<Digest>,
}

#[derive(Default)]
pub(super) struct ClientState {
    pub(super) settings: ClientSettings,
    /// The client's requests in progress, keyed by their ids as JSON text.
    pub(super) in_progress: HashMap<String, CancellationToken>,
    /// The guard's requests that the client has not answered yet, keyed in the same way.
    pub(super) awaiting_response: HashMap<String, oneshot::Sender<RpcResult>>,
    pub(super) last_request_id: u64,
    /// The stream for messages outside any request, while the client keeps one open.
    pub(super) stream: Option<mpsc::Sender<RpcMessage>>,
}

impl ClientSettings {
    pub(super) fn has_cancelled(&self, id: &Value) -> bool {
        self.cancelled.contains(&Digest::of(id.to_string()))
    }
}

impl ClientSession {
    /// Handles a message that needs no response: a notification, or an answer to one of the guard's requests.
    /// Returns true if the session's settings have changed.
    pub(super) fn receive(&self, message: RpcMessage) -> bool {
        let mut state = self.state.lock();
        match message {
            RpcMessage::Notice { method, params } if method == mcp::CANCELLED => {
                let Some(id) = params.get("requestId").map(Value::to_string) else { return false };
                let Some(request) = state.in_progress.get(&id) else {
                    state.settings.cancelled.insert(0, Digest::of(id));
                    state.settings.cancelled.truncate(MAX_CANCELLED);
                    return true;
                };
                request.cancel();
            }
            RpcMessage::Response { id, answer } => {
                if let Some(waiter) = state.awaiting_response.remove(&id.to_string()) {
                    let to_value = |object: RawObject| object.to_value().unwrap_or_default();
                    let _ = waiter.send(answer.map(to_value).map_err(to_value));
                }
            }
            RpcMessage::Notice { .. } | RpcMessage::Request { .. } => {}
        }
        false
    }

    /// Returns what receives the client's response to the guard's request with this id.
    pub(super) fn expect_response(&self, id: &Value) -> oneshot::Receiver<RpcResult> {
        let ((waiter, receiver), state) = (oneshot::channel(), &mut *self.state.lock());
        state.awaiting_response.retain(|_, waiter| !waiter.is_closed());
        state.awaiting_response.insert(id.to_string(), waiter);
        receiver
    }
}
