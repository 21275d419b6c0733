//! Calls that wait for a person: how they are shown, announced and held open.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use taskgate_core::ApprovalRequest;

use super::{ActivePolicy, Guard, Task};

const WEBHOOK_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(10)];
const MAX_WEBHOOK_REPLY: usize = 64 << 10;
/// How often a held call looks for a decision that was made at another replica.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A waiting call, as its approver sees it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) id: String,
    pub(crate) task: Arc<str>,
    pub(crate) kind: String,
    /// The user's messages, in order.
    pub(crate) prompts: Vec<String>,
    pub(crate) action: String,
    #[serde(deserialize_with = "taskgate_core::json::verbatim")]
    pub(crate) args: Value,
    /// Whether a restart has left only the journal's placeholders for some arguments.
    pub(crate) redacted: bool,
    pub(crate) why: String,
    pub(crate) expires_at: Timestamp,
}

impl Approval {
    pub(crate) const REDACTED: &str = "The guard has restarted, or is another replica, so redacted arguments show \
        as placeholders until the agent proposes the call to it again.";
}

/// An approval's id names its task and the call that first asked.
pub(super) fn id(task: &Task, n: u64) -> String {
    format!("{}-a{n}", task.id)
}

pub(super) fn parse_id(id: &str) -> Option<(&str, u64)> {
    id.rsplit_once("-a").and_then(|(task, n)| Some((task, n.parse().ok()?)))
}

/// The waiting calls of these tasks, with those that expire first at the top.
pub(crate) fn pending_in(tasks: &[Arc<Task>]) -> Vec<Approval> {
    let mut approvals = Vec::new();
    for task in tasks {
        task.read(|session| {
            approvals.extend(session.pending_approvals(Timestamp::now()).map(|pending| Approval {
                id: id(task, pending.request.n),
                task: Arc::clone(&task.id),
                kind: task.opened.kind.clone(),
                prompts: session.prompts().map(str::to_owned).collect(),
                action: pending.call.action.clone(),
                args: pending.call.args.clone(),
                redacted: pending.redacted,
                why: pending.request.why.clone(),
                expires_at: pending.request.expires_at,
            }));
        });
    }
    approvals.sort_by_key(|approval| approval.expires_at);
    approvals
}

/// Waits for the decision on what call `n` asked. Returns `false` if none comes in time.
pub(super) async fn wait(guard: &Guard, task: &Task, n: u64, limit: Duration) -> bool {
    let (mut changes, ended) = (guard.approval_decided.subscribe(), task.ended());
    let request = task.read(|session| {
        session.approvals.pending(Timestamp::now()).map(|it| &it.request).find(|it| it.n == n).cloned()
    });
    let Some(ApprovalRequest { key, expires_at, .. }) = request else { return true };
    let decided = async {
        while task.read(|session| session.approvals.request(key).is_some_and(|request| request.n == n)) {
            if tokio::time::timeout(POLL_INTERVAL, changes.changed()).await.is_err() {
                // A store that is down for a moment does not end the wait.
                let _ = guard.store.refresh(task).await;
            }
        }
    };
    let limit = limit.min(expires_at.duration_since(Timestamp::now()).unsigned_abs());
    let waiting =
        guard.stopping.run_until_cancelled(ended.run_until_cancelled(tokio::time::timeout(limit, decided)));
    matches!(waiting.await, Some(Some(Ok(()))))
}

/// Tells the webhook about a new approval. The call's arguments stay behind the control token.
pub(super) fn announce(active: &Arc<ActivePolicy>, task: &Task, action: &str, request: &ApprovalRequest) {
    let (id, ApprovalRequest { why, expires_at, .. }) = (id(task, request.n), request);
    tracing::info!(approval = id, ?action, "a call waits for a person");
    if active.policy.approvals.webhook.is_none() {
        return;
    }
    let text = format!("taskgate: `{action}` waits for approval {id}. {why}");
    let body = json!({
        "id": id, "task": task.id, "kind": task.opened.kind, "action": action, "why": why,
        "expires_at": expires_at, "text": text,
    });
    let active = Arc::clone(active);
    tokio::spawn(async move {
        let hook = active.policy.approvals.webhook.as_ref()?;
        let (client, target) = (active.clients.get(&hook.upstream)?, hook.route.fill(|_| None).ok()?);
        for pause in WEBHOOK_PAUSES {
            tokio::time::sleep(pause).await;
            let (method, body) = (hook.route.method.clone(), Some(body.to_string().into_bytes()));
            let reply = client.send(method, target.clone(), body, MAX_WEBHOOK_REPLY).await;
            if reply.is_ok_and(|it| it.status.is_success()) {
                return Some(());
            }
        }
        tracing::warn!(approval = id, "the webhook did not take the announcement; the approval still waits");
        None
    });
}
