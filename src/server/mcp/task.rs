//! What the MCP front door asks the guard about one task.

use std::sync::Arc;

use futures_util::TryFutureExt;
use serde_json::Value;
use taskgate_core::{Call, ParseError};
use tokio_util::sync::CancellationToken;

use super::request::{InvalidMessage, McpRequest, RequestEnvelope};
use super::response;
use crate::server::guard::{
    CallReply, CallSource, Caller, FrontDoor, Guard, Rejection, Task, allowed_actions,
};
use crate::server::listener::ClientPresence;
use crate::upstream::mcp::protocol::{self as mcp, ProtocolEra, RpcMessage, error};

#[derive(Clone)]
pub(super) struct TaskContext {
    pub(super) guard: Arc<Guard>,
    pub(super) task: Arc<Task>,
    /// Cancelled when the task ends or the guard stops.
    pub(super) closing: CancellationToken,
}

impl TaskContext {
    /// `request` is the client's request that brought the call, if one did.
    pub(super) fn propose(
        &self,
        request: Option<&McpRequest>,
        proposal: Result<Call, ParseError>,
        via: CallSource,
    ) -> impl Future<Output = Result<CallReply, Rejection>> + use<> {
        let with_lease = |lease| Caller { task: Arc::clone(&self.task), lease, origin: None };
        let lease = request.and_then(|request| request.lease.clone());
        let mut origin = self.guard.telemetry.origin(FrontDoor::Mcp, || request?.remote_parent());
        if let Some(request) = request {
            origin = origin.map(|origin| request.add_span_attributes(origin));
        }
        let caller = lease.map_or_else(|| self.guard.caller(&self.task), with_lease).with_origin(origin);
        let metrics = Arc::clone(&self.guard.metrics);
        let guard = Arc::clone(&self.guard);
        let reply = async move {
            match via {
                // A client's own request is held by the relay, which keeps it alive meanwhile.
                CallSource::Mcp { .. } => guard.propose_without_holding(caller, proposal, via).await,
                _ => Box::pin(guard.propose(caller, proposal, via, None, &ClientPresence::default())).await,
            }
        };
        reply.inspect_err(move |cause| metrics.rejected(*cause))
    }

    /// Records an invalid message as a refused call, and returns the response for it.
    pub(super) async fn refuse(&self, invalid: InvalidMessage) -> RpcMessage {
        let rpc_error = error(invalid.code, invalid.error.message.clone());
        let reply = self.propose(None, Err(invalid.error), CallSource::Propose).await;
        let unknown = RequestEnvelope { id: Value::Null, era: ProtocolEra::Legacy, as_tool: false };
        let RequestEnvelope { id, era, as_tool } = invalid.envelope.unwrap_or(unknown);
        let mut answer = if as_tool {
            response::from_reply(reply, true, || self.allowed_actions())
        } else {
            Err(rpc_error.into())
        };
        response::adapt_to_era(&mut answer, era, mcp::CALL, &id);
        RpcMessage::Response { id, answer }
    }

    pub(super) fn allowed_actions(&self) -> Vec<String> {
        allowed_actions(&self.guard.active(), &self.task)
    }

    /// A notification carries a server's text, so the task must be granted the method that asks for it.
    pub(super) fn may_receive(&self, notification: &str) -> bool {
        let methods: &[&str] = match notification {
            mcp::TOOLS_CHANGED => return true,
            mcp::LOG => &[mcp::SET_LEVEL],
            "notifications/resources/list_changed" => &["resources/list"],
            "notifications/prompts/list_changed" => &["prompts/list"],
            mcp::RESOURCE_UPDATED => &["resources/subscribe", mcp::LISTEN],
            "notifications/subscriptions/acknowledged" => &[mcp::LISTEN],
            "notifications/elicitation/complete" => &["elicitation/create"],
            _ => &[],
        };
        methods.iter().any(|method| self.guard.tools(&self.guard.active(), &self.task).may_use(method))
    }
}
