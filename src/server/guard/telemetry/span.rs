//! What a call's span says, in the terms of OpenTelemetry's conventions for GenAI and MCP.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;
use taskgate_core::event::{CallOutcome, CallRecord, ResultRecord};
use taskgate_core::policy::Policy;
use taskgate_core::text::{shorten, visible};
use taskgate_core::{Availability, Proposal};

use super::context::SpanContext;
use super::otlp::{self, Attribute, AttributeValue, SpanKind};
use super::{CallOrigin, FrontDoor};
use crate::server::guard::{CallAnswer, CallSource, Caller, Forward, Rejection, ToolResult, approvals};
use crate::upstream::mcp::protocol as mcp;

/// How many characters are kept of a text that an agent chose.
const MAX_TEXT: usize = 128;
/// Larger arguments are left out.
const MAX_ARGUMENT_BYTES: usize = 4 << 10;
const EXECUTE_TOOL: &str = "execute_tool";

/// The span of one call. While telemetry is off it is empty, and its methods do nothing.
pub(in crate::server::guard) struct CallSpan(Option<Box<OpenSpan>>);

struct OpenSpan {
    origin: Arc<CallOrigin>,
    context: SpanContext,
    started: Instant,
    since_epoch: Duration,
    task_id: Arc<str>,
    /// The first word of the span's name.
    operation: &'static str,
    action: Option<String>,
    /// The name of an unknown action stays out of the span's name, of which there must be few.
    is_known_action: bool,
    is_only_checked: bool,
    attributes: Vec<Attribute>,
}

impl CallSpan {
    pub(in crate::server::guard) fn start(caller: &Caller, proposal: &Proposal, source: &CallSource) -> Self {
        Self(caller.origin.as_ref().and_then(|origin| OpenSpan::start(origin, caller, proposal, source)))
    }

    /// What a tool is sent, so that its own spans are children of this one.
    pub(in crate::server::guard) fn traceparent(&self) -> Option<String> {
        let span = self.0.as_ref().filter(|span| span.origin.tracer.settings.propagates)?;
        Some(span.context.to_traceparent())
    }

    pub(in crate::server::guard) fn decided(&mut self, policy: &Policy, record: &CallRecord) {
        if let Some(span) = self.0.as_mut().filter(|span| span.context.is_sampled()) {
            span.add_decision(policy, record);
        }
    }

    /// The call is answered from an earlier one with the same idempotency key.
    pub(in crate::server::guard) fn repeated(&mut self) {
        if let Some(span) = &mut self.0 {
            span.is_known_action = true;
            span.attributes.push(("taskgate.repeat", AttributeValue::Flag(true)));
        }
    }

    /// Ends the span of a call that got no decision, and gives the cause back.
    pub(in crate::server::guard) fn rejected(&mut self, cause: impl Into<Rejection>) -> Rejection {
        let cause = cause.into();
        if let Some(span) = self.take_if_sampled() {
            span.end("rejected", Some(cause.name().to_owned()));
        }
        cause
    }

    /// Ends the span. A refusal is the guard doing its job, so it is no error.
    pub(in crate::server::guard) fn answered(&mut self, n: u64, answer: &CallAnswer) {
        let Some(mut span) = self.take_if_sampled() else { return };
        if n > 0 {
            span.add("taskgate.call.id", format!("{}-{n}", span.task_id));
        }
        if let CallAnswer::Blocked(refusal) | CallAnswer::Pending { refusal, .. } = answer {
            refusal.gate.into_iter().for_each(|gate| span.add("taskgate.gate", gate.name()));
            span.add("taskgate.reason", refusal.reason.name());
        }
        match answer {
            CallAnswer::Blocked(_) => span.end("blocked", None),
            CallAnswer::Pending { .. } => span.end("pending", None),
            CallAnswer::Ended { .. } if span.is_only_checked => span.end("checked", None),
            CallAnswer::Ended { record, result } => {
                let status = record.status.map(|status| AttributeValue::Number(status.into()));
                span.attributes.extend(status.map(|status| ("taskgate.upstream.status", status)));
                span.end(record.outcome.name(), error_type(record, result));
            }
        }
    }

    fn take_if_sampled(&mut self) -> Option<Box<OpenSpan>> {
        self.0.take().filter(|span| span.context.is_sampled())
    }
}

impl OpenSpan {
    fn start(
        origin: &Arc<CallOrigin>,
        Caller { task, .. }: &Caller,
        proposal: &Proposal,
        source: &CallSource,
    ) -> Option<Box<Self>> {
        let parent = origin.parent.as_ref().map(|parent| parent.context);
        let (operation, has_name) = match source {
            CallSource::Mcp { as_tool: true, .. } => (mcp::CALL, true),
            _ if origin.door == FrontDoor::Mcp => ("mcp", true),
            // The action of a route that no tool has is its path, which may hold arguments.
            CallSource::Proxy(request) => (EXECUTE_TOOL, matches!(request.forward, Forward::Tool(_))),
            _ => (EXECUTE_TOOL, true),
        };
        let mut span = Box::new(Self {
            origin: Arc::clone(origin),
            context: SpanContext::new(parent, origin.tracer.settings.sampler).ok()?,
            started: Instant::now(),
            since_epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            task_id: Arc::clone(&task.id),
            operation,
            action: proposal.call.as_ref().ok().filter(|_| has_name).map(|call| bounded(&call.action)),
            is_known_action: false,
            is_only_checked: false,
            attributes: Vec::new(),
        });
        if span.context.is_sampled() {
            span.add("taskgate.front_door", origin.door.name());
            span.add("taskgate.task.id", &*task.id);
            span.add("taskgate.task.kind", &task.opened.kind);
            task.opened.parent.iter().for_each(|parent| span.add("taskgate.task.parent_id", &**parent));
            origin.attributes.iter().for_each(|(key, value)| span.add(key, value));
        }
        Some(span)
    }

    fn add_decision(&mut self, policy: &Policy, record: &CallRecord) {
        let tool = record.proposal.as_ref().and_then(|call| policy.tools.get(&call.action));
        let lookup = record.lookup.as_ref();
        self.is_known_action =
            tool.is_some() && lookup.is_none_or(|it| it.availability != Availability::Absent);
        self.is_only_checked = record.is_only_checked();
        self.attributes.push(("taskgate.shadow", AttributeValue::Flag(record.shadow)));
        if let Some(upstream) = lookup.map_or_else(|| tool?.upstream(), |it| it.upstream.as_deref()) {
            self.add("taskgate.upstream.name", upstream);
        }
        if let Some(request) = &record.approval {
            self.add("taskgate.approval.id", approvals::id(&self.task_id, request.n));
        }
        if let Some((gate, reason)) = record.verdicts.refusals().find(|(gate, _)| record.off.contains(*gate))
        {
            self.add("taskgate.unenforced.gate", gate.name());
            self.add("taskgate.unenforced.reason", reason.name());
        }
        // INVARIANT: the arguments come from the record, in which the policy's redaction has been applied.
        let call = record.proposal.as_ref().filter(|_| self.origin.tracer.settings.includes_arguments);
        if let Some(arguments) = call.and_then(|call| short_json(&call.args)) {
            self.add("gen_ai.tool.call.arguments", arguments);
        }
    }

    fn add(&mut self, key: &'static str, value: impl Into<String>) {
        self.attributes.push((key, AttributeValue::Text(value.into())));
    }

    fn end(mut self, outcome: &'static str, error_type: Option<String>) {
        let (action, is_error) = (self.action.take(), error_type.is_some());
        let is_tool = matches!(self.operation, EXECUTE_TOOL | mcp::CALL);
        let name = match action.as_ref().filter(|_| self.is_known_action) {
            Some(tool) if is_tool => format!("{} {tool}", self.operation),
            Some(method) => method.clone(),
            None => self.operation.to_owned(),
        };
        if is_tool {
            self.add("gen_ai.operation.name", EXECUTE_TOOL);
        }
        if self.operation == mcp::CALL {
            self.add("mcp.method.name", mcp::CALL);
        }
        if let Some(action) = action {
            self.add(if is_tool { "gen_ai.tool.name" } else { "mcp.method.name" }, action);
        }
        self.add("taskgate.outcome", outcome);
        error_type.into_iter().for_each(|error_type| self.add("error.type", error_type));
        // A call in a model's reply, or at a hook, is not a request that the guard serves.
        let is_served = !matches!(self.origin.door, FrontDoor::Model | FrontDoor::Hook);
        let span = otlp::Span {
            context: self.context,
            parent: self.origin.parent.as_ref(),
            name: &name,
            kind: if is_served { SpanKind::Server } else { SpanKind::Internal },
            start: self.since_epoch,
            end: self.since_epoch + self.started.elapsed(),
            attributes: &self.attributes,
            is_error,
        };
        self.origin.tracer.queue.push(span.encode());
    }
}

/// Names the kind of failure, and repeats none of the tool's text.
fn error_type(record: &ResultRecord, result: &ToolResult) -> Option<String> {
    if record.outcome == CallOutcome::Completed {
        return None;
    }
    let rpc_code = if let ToolResult::Mcp(Err(error)) = result { error.get("code") } else { None };
    let code = rpc_code.and_then(|it| it.as_i64()).or(record.status.filter(|it| *it >= 300).map(i64::from));
    Some(match (code, record.digest, record.outcome) {
        (Some(code), ..) => code.to_string(),
        (None, Some(_), _) => "tool_error".into(),
        (None, None, CallOutcome::Unknown) => "no_answer".into(),
        (None, None, _) => "not_sent".into(),
    })
}

pub(super) fn bounded(text: &str) -> String {
    visible(&shorten(text, MAX_TEXT)).into_owned()
}

fn short_json(value: &Value) -> Option<String> {
    let mut buffer = std::io::Cursor::new([0; MAX_ARGUMENT_BYTES]);
    serde_json::to_writer(&mut buffer, value).ok()?;
    let written = buffer.get_ref().get(..usize::try_from(buffer.position()).ok()?)?;
    Some(visible(str::from_utf8(written).ok()?).into_owned())
}
