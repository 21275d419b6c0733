//! Asks the client's own user to decide a request for approval, through an elicitation.
//!
//! INVARIANT: an answer counts only if it comes with a value that the guard gave the client for this very
//! question. Neither a model's arguments nor a server's messages can hold that value.

use jiff::Timestamp;
use serde_json::{Value, json};
use taskgate_core::event::ApprovalState;
use taskgate_core::text::{pretty, visible};
use taskgate_core::{DecisionDetails, Digest};

use super::request::McpRequest;
use super::session::McpClient;
use super::task::TaskContext;
use crate::server::guard;
use crate::upstream::mcp::protocol::{self as mcp, Params, RpcMessage};

/// What the journal has in place of an approver's name.
const APPROVER: &str = "the MCP client's user";
/// Nobody is asked to approve a call that they see only a part of, so a larger one is left to the console.
const MAX_ARGUMENT_BYTES: usize = 16 << 10;
/// A `requestState` that belongs to a question starts with this, and so does the key of its input request.
const PREFIX: &str = "taskgate-approval";

#[derive(Clone, Copy)]
pub(super) struct Question {
    /// The number of the call that first asked.
    n: u64,
    /// The revision of the user's messages when the question was put.
    revision: u64,
}

impl Question {
    /// Returns the question about request `n` with its elicitation's params, if this client's user may decide it.
    pub(super) fn about(context: &TaskContext, n: u64, capabilities: &Params) -> Option<(Self, Params)> {
        // A client that names no mode of elicitation has the one with a form.
        let modes = capabilities.get("elicitation")?.as_object()?;
        if !is_allowed(context) || modes.contains_key("url") && !modes.contains_key("form") {
            return None;
        }
        let (asked, revision) = context.task.read(|session| {
            let status = session.approval_status(n, Timestamp::now())?;
            let can_ask = status.state == ApprovalState::Pending
                && status.asked.request.roles.is_empty()
                && status.asked.args.as_str().len() <= MAX_ARGUMENT_BYTES;
            can_ask.then(|| (status.asked.clone(), session.revision()))
        })?;
        let call = asked.call()?;
        // The agent wrote the arguments. They come last, and as JSON they cannot pose as the lines above them.
        let message = format!(
            "taskgate: the agent needs your approval. Accept to let this call run once, or decline to refuse it.\n\n\
             Action: {}\nReason: {}\nArguments: {}",
            visible(&call.action),
            visible(&asked.request.why),
            pretty(&call.args).trim_end(),
        );
        let schema = json!({ "type": "object", "properties": {} });
        let params = [("message".to_owned(), message.into()), ("requestedSchema".to_owned(), schema)];
        Some((Self { n, revision }, params.into_iter().collect()))
    }

    /// Puts the question to a stateless client, which sends its request again with the answer. The state is
    /// signed, so any replica can take that answer.
    pub(super) fn as_result(
        self,
        context: &TaskContext,
        request: &McpRequest,
        params: &Params,
    ) -> Option<Value> {
        let inputs = json!({ PREFIX: { "method": mcp::ELICIT, "params": params } });
        let state = self.state(context, request)?;
        Some(json!({ "resultType": "input_required", "inputRequests": inputs, "requestState": state }))
    }

    /// Returns the question and its answer, if `state` is one that [`Self::as_result`] made for this call.
    pub(super) fn answered(
        context: &TaskContext,
        state: &Value,
        request: &mut McpRequest,
    ) -> Option<(Self, Value)> {
        let state = state.as_str()?;
        let mut numbers = state.strip_prefix(PREFIX)?.split('.').skip(1).map(|it| it.parse().ok());
        let question = Self { n: numbers.next()??, revision: numbers.next()?? };
        // Comparing digests takes a time that says nothing about the signature.
        if Digest::of(question.state(context, request)?) != Digest::of(state) {
            return None;
        }
        // The answer is for the guard, so the tool's server does not get it.
        let answers = request.input_responses.take().unwrap_or_default();
        Some((question, answers.get(PREFIX).cloned().unwrap_or_default()))
    }

    fn state(self, context: &TaskContext, request: &McpRequest) -> Option<String> {
        let (Self { n, revision }, call) = (self, request.to_call().ok()?.digest());
        let signature = context.guard.sign(&format!("{PREFIX} {} {n} {revision} {call}", context.task.id))?;
        Some(format!("{PREFIX}.{n}.{revision}.{signature}"))
    }

    /// Records the user's answer. Anything but `accept` and `decline` leaves the request pending. Returns
    /// `false` if the user declined and that could not be recorded, since the call must not run even then.
    pub(super) async fn record(self, context: &TaskContext, answer: &Value) -> bool {
        let approve = match answer.get("action").and_then(Value::as_str) {
            Some("accept") => true,
            Some("decline") => false,
            _ => return true,
        };
        let details = DecisionDetails {
            by: Some(APPROVER),
            revision: Some(self.revision),
            ..DecisionDetails::default()
        };
        // A reload may have taken the right to decide away since the question was put.
        let is_recorded = is_allowed(context)
            && context.guard.decide_approval(&context.task, self.n, approve.into(), details).await.is_ok();
        approve || is_recorded
    }
}

fn is_allowed(context: &TaskContext) -> bool {
    context.guard.active().policy.approvals.trust_mcp_client_to_approve
}

/// Puts a question to a legacy client, and returns its answer. Dropping this withdraws the question.
pub(super) async fn ask(client: &McpClient, params: Params) -> Option<Value> {
    // Replicas number their other requests separately, so the answer to one of those could fit a number.
    let id = Value::from(format!("{PREFIX}.{}", guard::new_secret().ok()?));
    let answer = client.session.expect_response(&id);
    client
        .sender
        .send(RpcMessage::Request { id: id.clone(), method: mcp::ELICIT.to_owned(), params })
        .await
        .ok()?;
    let _open = OpenQuestion { client, id };
    answer.await.ok()?.ok()
}

struct OpenQuestion<'a> {
    client: &'a McpClient,
    id: Value,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if self.client.session.state.lock().awaiting_response.remove(&self.id.to_string()).is_some() {
            let _ = self
                .client
                .sender
                .try_send(RpcMessage::notice(mcp::CANCELLED, json!({ "requestId": self.id })));
        }
    }
}
