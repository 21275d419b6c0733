//! Keeps a client's request open and alive while a person decides its call.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::question::{self, Question};
use super::request::McpRequest;
use super::session::{ClientSettings, McpClient};
use super::task::TaskContext;
use crate::upstream::mcp::protocol::{self as mcp, Params, RpcMessage, meta};

/// This is shorter than any timeout that a client is likely to have.
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// How long a legacy client's user has to answer, unless `approvals.wait` is longer.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) struct HeldRequest<'a> {
    pub(super) context: &'a TaskContext,
    pub(super) client: &'a McpClient,
    pub(super) request: &'a McpRequest,
    /// The number of the call that first asked.
    pub(super) n: u64,
}

/// MCP requires a request's progress to increase, so a tool's own reports are counted on from the guard's.
#[derive(Default)]
pub(super) struct Progress {
    reports_while_held: u32,
    last: f64,
}

impl HeldRequest<'_> {
    /// Returns true if a person has decided, and the client is still waiting for the result.
    pub(super) async fn wait(
        &self,
        question: Option<(Question, Params)>,
        cancel: &CancellationToken,
        progress: &mut Progress,
    ) -> bool {
        let Self { client: McpClient { session, sender }, request, .. } = self;
        let until = self.context.guard.end_of_hold(&request.presence);
        if until.is_none() && question.is_none() {
            return false;
        }
        let decided = async {
            self.decision(question, until.unwrap_or_else(Instant::now)).await
                && !self.has_left_elsewhere().await
        };
        let keep_alive = async {
            loop {
                match request.meta.get(meta::PROGRESS) {
                    Some(token) => drop(sender.try_send(progress.report_waiting(token))),
                    None => request.keep_alive.notify_one(),
                }
                tokio::time::sleep(REPORT_INTERVAL).await;
            }
        };
        // A legacy client's call outlives its connection once it has been sent, but a held one does not.
        tokio::select! {
            biased;
            () = cancel.cancelled() => false,
            () = session.ended.cancelled() => false,
            () = sender.closed() => false,
            is_decided = decided => is_decided,
            () = keep_alive => false,
        }
    }

    /// Whoever decides first counts: the client's user, or an approver elsewhere.
    async fn decision(&self, question: Option<(Question, Params)>, until: Instant) -> bool {
        let (TaskContext { guard, task, .. }, presence) = (self.context, &self.request.presence);
        let hold = async |until| guard.hold_one(task, self.n, until, presence).await;
        if let Some((question, params)) = question {
            let answer = tokio::select! {
                biased;
                answer = question::ask(self.client, params) => answer.unwrap_or_default(),
                is_decided = hold(until.max(presence.end_of_wait(QUESTION_TIMEOUT))) => return is_decided,
            };
            if !question.record(self.context, &answer).await {
                return false;
            }
        }
        hold(until).await
    }

    /// Whether the client has cancelled the request, or ended its session, at another replica.
    async fn has_left_elsewhere(&self) -> bool {
        let store = self.context.guard.store.mcp_sessions(&self.context.task);
        let (Some(store), Some(session)) = (store, &self.request.session_id) else { return false };
        let stored = store.get(session).await.ok().flatten();
        let settings = stored.and_then(|json| serde_json::from_str::<ClientSettings>(&json).ok());
        settings.is_none_or(|settings| settings.has_cancelled(&self.request.id))
    }
}

impl Progress {
    fn report_waiting(&mut self, token: &Value) -> RpcMessage {
        let (progress, message) = (self.reports_while_held, "The call is waiting for a person's approval.");
        (self.reports_while_held, self.last) = (progress.saturating_add(1), progress.into());
        RpcMessage::notice(
            mcp::PROGRESS,
            json!({ meta::PROGRESS: token, "progress": progress, "message": message }),
        )
    }

    /// Moves a tool's report past the guard's own. Returns `false` if it would still be no increase.
    pub(super) fn continue_with(&mut self, report: &mut Params) -> bool {
        let offset = self.reports_while_held;
        if offset == 0 {
            return true;
        }
        for key in ["progress", "total"] {
            let Some(value) = report.get_mut(key) else { continue };
            let whole = value.as_i64().and_then(|it| it.checked_add(offset.into()));
            *value =
                whole.map_or_else(|| value.as_f64().map(|it| it + f64::from(offset)).into(), Value::from);
        }
        let progress = report.get("progress").and_then(Value::as_f64).filter(|it| *it > self.last);
        progress.inspect(|progress| self.last = *progress).is_some()
    }
}
