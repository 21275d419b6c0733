//! Turns a tool's answer into the record of its result, and into what the agent gets.

use bytes::Bytes;
use serde_json::Value;
use taskgate_core::event::ResultRecord;
use taskgate_core::{AgentResult, AllowedCall, Digest, ToolOutcome};

use super::download::Download;
use crate::resources::{Lease, estimate};
use crate::upstream::mcp::McpResponse;
use crate::upstream::mcp::protocol as mcp;
use crate::upstream::{Payload, UpstreamResponse};

const NO_ROOM: &str =
    "the tool answered, but this task's share of the guard's memory has no room for the result";
/// About how much memory a result takes apart from its body.
const RESULT_OVERHEAD: usize = 1 << 10;

/// What the agent gets of an allowed call.
#[derive(Clone)]
pub(crate) enum ToolResult {
    Nothing,
    /// The extracted fields, or null for a tool with no upstream.
    Value(Value),
    Http(UpstreamResponse, Payload),
    /// A body that is passed on as it arrives. Only `/proxy` gets this.
    Download(Download),
    /// An MCP server's result, or its JSON-RPC error.
    Mcp(Result<Value, Value>),
}

pub(super) type Settled = (ResultRecord, ToolResult);

impl ToolResult {
    /// About how much memory it takes to keep this.
    pub(super) fn memory(&self) -> usize {
        RESULT_OVERHEAD
            + match self {
                Self::Nothing | Self::Download(_) => 0,
                Self::Http(UpstreamResponse { headers, body, .. }, payload) => {
                    let text = if let Payload::Value(Value::String(text)) = payload { text.len() } else { 0 };
                    body.len() + text + headers.values().map(|it| it.len() + 128).sum::<usize>()
                }
                Self::Value(value) | Self::Mcp(Ok(value) | Err(value)) => estimate::of_value(value),
            }
    }

    /// A copy that does not keep the buffer of the tool's connection alive.
    pub(super) fn detached(&self) -> Self {
        let Self::Http(response, _) = self else { return self.clone() };
        let mut copy = UpstreamResponse { body: Bytes::copy_from_slice(&response.body), ..response.clone() };
        for value in copy.headers.values_mut() {
            *value = value.as_bytes().try_into().unwrap_or_else(|_| value.clone());
        }
        let payload = Payload::of(&copy);
        Self::Http(copy, payload)
    }
}

pub(super) fn run_by_caller(allowed: &AllowedCall) -> Settled {
    (allowed.settle(ToolOutcome::RunByCaller).0, ToolResult::Value(Value::Null))
}

/// Settles results within the memory of the request that they belong to.
pub(super) struct Settler<'a> {
    pub(super) allowed: &'a AllowedCall<'a>,
    pub(super) lease: &'a Lease,
    /// The policy's `limits.result`.
    pub(super) limit: usize,
}

impl Settler<'_> {
    /// `is_verbatim` says that the agent gets the tool's own bytes, and not a copy inside JSON.
    pub(super) async fn http(&self, response: UpstreamResponse, is_verbatim: bool) -> Settled {
        let lease = self.lease;
        lease.offload(estimate::upper_bound_beyond(&response.body)).await;
        let payload = Payload::of(&response);
        let body = || {
            let (reserved, parsed) = (lease.memory(), payload.parsed_size());
            // Only a worker thread gets here with a large body, so their number bounds what this can add.
            lease.set_memory(reserved.saturating_add(parsed.min(estimate::max_parsed(self.limit))));
            let value = payload.to_value_within(self.limit);
            lease.set_memory(reserved);
            value
        };
        let (mut record, for_agent) =
            self.allowed.settle(ToolOutcome::Http { status: response.status.as_u16(), body: &body });
        record.digest = Some(Digest::of(&response.body));
        let memory = response.body.len() + if is_verbatim { 0 } else { payload.written_size() };
        self.select(record, for_agent, ToolResult::Http(response, payload), memory)
    }

    pub(super) async fn mcp(&self, response: McpResponse, is_method: bool) -> Settled {
        let (Ok(whole) | Err(whole)) = &response.answer;
        // A child process does not wait for its results to be taken, so they must not pile up unreserved.
        let parsed = estimate::of_value(whole);
        let has_room = parsed <= estimate::SMALL || self.lease.try_grow_to(parsed).is_ok();
        self.lease.offload(if has_room { parsed } else { 0 }).await;
        let body = || has_room.then(|| if is_method { whole.clone() } else { mcp::root(whole) });
        let is_error = whole.get("isError").is_some_and(|it| !it.is_null() && *it != false);
        let (mut record, for_agent) = self.allowed.settle(match response.answer {
            Ok(_) => ToolOutcome::Result { is_error, body: &body },
            Err(_) => ToolOutcome::McpError { status: response.status },
        });
        if !has_room {
            return (record.because(NO_ROOM), ToolResult::Nothing);
        }
        let text = whole.to_string();
        record.digest = Some(Digest::of(&text));
        let memory = parsed + text.len();
        self.select(record, for_agent, ToolResult::Mcp(response.answer), memory)
    }

    /// `memory` is what `whole` takes until it has been written to the agent.
    fn select(
        &self,
        record: ResultRecord,
        for_agent: AgentResult,
        whole: ToolResult,
        memory: usize,
    ) -> Settled {
        let (result, memory) = match for_agent {
            AgentResult::Nothing => (ToolResult::Nothing, 0),
            AgentResult::Whole => (whole, memory),
            AgentResult::Value(value) => {
                let memory = estimate::of_value(&value) * 2;
                (ToolResult::Value(value), memory)
            }
        };
        if memory > estimate::SMALL && self.lease.try_grow_to(memory).is_err() {
            return (record.because(NO_ROOM), ToolResult::Nothing);
        }
        (record, result)
    }
}
