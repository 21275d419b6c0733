//! Turns a tool's answer into the record of its result, and into what the agent gets.

use bytes::Bytes;
use serde_json::Value;
use taskgate_core::event::ResultRecord;
use taskgate_core::{AgentResult, AllowedCall, Digest, Session, ToolOutcome};

use super::Task;
use super::download::Download;
use crate::resources::{Lease, estimate};
use crate::upstream::mcp::McpResponse;
use crate::upstream::mcp::protocol as mcp;
use crate::upstream::{Payload, UpstreamResponse, read_result};

const NO_ROOM: &str =
    "the tool answered, but this task's share of the guard's memory has no room for the result";
/// About how much memory a result takes apart from its body.
const RESULT_OVERHEAD: usize = 1 << 10;
/// A result that would take more memory than this is not parsed for the index of origins alone.
const MAX_INDEXED: usize = 8 << 20;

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
                    let text =
                        if let Payload::Value(value) = payload { estimate::of_value(value) } else { 0 };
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
        let payload = read_result(&copy);
        Self::Http(copy, payload)
    }
}

/// Settles results within the memory of the request that they belong to.
pub(super) struct Settler<'a> {
    pub(super) task: &'a Task,
    pub(super) allowed: &'a AllowedCall<'a>,
    pub(super) lease: &'a Lease,
    /// The policy's `limits.result`.
    pub(super) limit: usize,
}

impl Settler<'_> {
    pub(super) fn run_by_caller(&self) -> Settled {
        (self.unread(ToolOutcome::RunByCaller), ToolResult::Value(Value::Null))
    }

    /// Settles an outcome that has no body to read.
    pub(super) fn unread(&self, outcome: ToolOutcome) -> ResultRecord {
        self.task.read(|session| self.allowed.settle(session, outcome).0)
    }

    /// Runs `settle`, which may work on so much memory, on the task's state.
    async fn with_task<T>(&self, memory: usize, settle: impl FnOnce(&Session) -> T) -> T {
        if !self.allowed.reads_result() && !self.allowed.indexes_result() {
            self.lease.offload(memory).await;
            return self.task.read(settle);
        }
        let is_long = self.allowed.may_take_long() || memory > estimate::SMALL;
        let _on_worker = if is_long { Some(self.lease.stay_on_worker().await) } else { None };
        self.task.read_in_turn(settle).await
    }

    fn is_worth_parsing(&self, parsed_size: usize) -> bool {
        self.allowed.reads_result() || parsed_size <= MAX_INDEXED
    }

    /// `is_verbatim` says that the agent gets the tool's own bytes, and not a copy inside JSON.
    pub(super) async fn http(&self, response: UpstreamResponse, is_verbatim: bool) -> Settled {
        let lease = self.lease;
        let memory = estimate::upper_bound_beyond(&response.body);
        lease.offload(memory).await;
        let payload = read_result(&response);
        let body = || {
            let (reserved, parsed) = (lease.memory(), payload.parsed_size());
            // Only a worker thread gets here with a large body, so their number bounds what this can add.
            lease.set_memory(reserved.saturating_add(parsed.min(estimate::max_parsed(self.limit))));
            let value = self.is_worth_parsing(parsed).then(|| payload.to_value_within(self.limit)).flatten();
            lease.set_memory(reserved);
            value
        };
        let status = response.status.as_u16();
        let settle =
            |session: &Session| self.allowed.settle(session, ToolOutcome::Http { status, body: &body });
        let (mut record, for_agent) = self.with_task(memory, settle).await;
        record.digest = Some(Digest::of(&response.body));
        let memory = response.body.len() + if is_verbatim { 0 } else { payload.written_size() };
        self.select(record, for_agent, ToolResult::Http(response, payload), memory)
    }

    pub(super) async fn mcp(&self, response: McpResponse, is_method: bool) -> Settled {
        let (Ok(whole) | Err(whole)) = &response.answer;
        // A child process does not wait for its results to be taken, so they must not pile up unreserved.
        let parsed = estimate::of_value(whole);
        let has_room = parsed <= estimate::SMALL || self.lease.try_grow_to(parsed).is_ok();
        let is_read = has_room && self.is_worth_parsing(parsed);
        let body = || is_read.then(|| if is_method { whole.clone() } else { mcp::root(whole) });
        let is_error = whole.get("isError").is_some_and(|it| !it.is_null() && *it != false);
        let settle = |session: &Session| match response.answer {
            Ok(_) => self.allowed.settle(session, ToolOutcome::Result { is_error, body: &body }),
            Err(_) => self.allowed.settle(session, ToolOutcome::McpError { status: response.status }),
        };
        let (mut record, for_agent) = self.with_task(if has_room { parsed } else { 0 }, settle).await;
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
