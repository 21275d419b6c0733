//! Calls that wait for a person: listing them, deciding them, holding them open and announcing them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use taskgate_core::ApprovalRequest;
use taskgate_core::event::Event;

use super::{ActivePolicy, Guard, Task, TaskError};

const WEBHOOK_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(10)];
/// How often a held call looks for a decision that was made at another replica.
const LOOK_EVERY: Duration = Duration::from_millis(200);
const MAX_NAME: usize = 256;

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
    /// A restart has left only the journal's placeholders for some arguments.
    pub(crate) redacted: bool,
    pub(crate) why: String,
    pub(crate) expires_at: Timestamp,
}

impl Approval {
    pub(crate) const REDACTED: &str = "The guard has restarted, or is another replica, so redacted arguments show \
        as placeholders until the agent proposes the call to it again.";
}

/// An id names its task and the call that first asked.
pub(super) fn id(task: &Task, n: u64) -> String {
    format!("{}-a{n}", task.id)
}

impl Guard {
    /// Those that expire first, first.
    pub(crate) fn approvals(&self) -> Vec<Approval> {
        let (now, mut approvals) = (Timestamp::now(), Vec::new());
        let asking: Vec<_> = self.tasks.asking.iter().map(|id| Arc::clone(&id)).collect();
        for task in asking.iter().filter_map(|id| self.tasks.get(id)) {
            let state = &task.inner.lock().state;
            let waiting =
                state.approvals.waiting(now).filter(|_| state.takes_calls(now) && !state.is_handed_off());
            approvals.extend(waiting.map(|waiting| Approval {
                id: id(&task, waiting.need.n),
                task: Arc::clone(&task.id),
                kind: task.opened.kind.clone(),
                prompts: state.prompts().map(str::to_owned).collect(),
                action: waiting.call.action.clone(),
                args: waiting.call.args.clone(),
                redacted: waiting.redacted,
                why: waiting.need.why.clone(),
                expires_at: waiting.need.expires_at,
            }));
        }
        approvals.sort_by_key(|approval| approval.expires_at);
        approvals
    }

    /// Records a person's word. Saying the same again, before it is used, changes nothing.
    pub(crate) async fn rule(
        &self,
        approval: &str,
        approve: bool,
        by: Option<String>,
    ) -> Result<(), TaskError> {
        if by.as_ref().is_some_and(|by| by.len() > MAX_NAME) {
            return Err(TaskError::Invalid(format!("`by` is longer than {MAX_NAME} bytes")));
        }
        let named = approval.rsplit_once("-a").and_then(|(task, n)| Some((task, n.parse().ok()?)));
        let (task, n) = named.ok_or(TaskError::NoApproval)?;
        let task = self.find(task, None).await?.ok_or(TaskError::NoApproval)?;
        let ruling = self.add(&task, |state, policy, now| {
            match (state.approvals.rule(n, approve, by.clone(), policy, now), state.approvals.ruling(n)) {
                (Some(ruling), _) if state.takes_calls(now) && !state.is_handed_off() => {
                    Ok(Some(Event::Approval(ruling)))
                }
                (_, Some(earlier)) if earlier.approve == approve => Ok(None),
                (_, Some(_)) => Err(TaskError::Conflict("this approval has already been decided otherwise")),
                _ => Err(TaskError::NoApproval),
            }
        });
        ruling.await?;
        self.ruled.send_replace(());
        Ok(())
    }

    /// Waits for the decision on what call `n` asked. `false` if none came.
    pub(super) async fn hold(&self, task: &Task, n: u64, wait: Duration) -> bool {
        let (mut ruled, ended) = (self.ruled.subscribe(), task.ended());
        let expiry = || {
            let approvals = &task.inner.lock().state.approvals;
            let waiting = approvals.waiting(Timestamp::now()).find(|waiting| waiting.need.n == n);
            waiting.map(|waiting| waiting.need.expires_at)
        };
        let wait = expiry().map_or(wait, |at| wait.min(at.duration_since(Timestamp::now()).unsigned_abs()));
        let decided = async {
            while expiry().is_some() {
                if !self.shares(task) {
                    ruled.changed().await.ok()?;
                } else if tokio::time::timeout(LOOK_EVERY, ruled.changed()).await.is_err() {
                    // A store that is down for a moment does not end the wait.
                    let _ = self.refresh(task).await;
                }
            }
            Some(())
        };
        let decided =
            self.stopping.run_until_cancelled(ended.run_until_cancelled(tokio::time::timeout(wait, decided)));
        matches!(decided.await, Some(Some(Ok(Some(())))))
    }

    /// Tells the webhook of a new approval. The arguments stay behind the control token.
    pub(super) fn announce_approval(
        &self,
        active: &Arc<ActivePolicy>,
        task: &Task,
        action: &str,
        need: &ApprovalRequest,
    ) {
        let id = id(task, need.n);
        tracing::info!(approval = id, ?action, "a call waits for a person");
        if active.policy.approvals.webhook.is_none() {
            return;
        }
        let text = format!("taskgate: `{action}` waits for approval {id}. {}", need.why);
        let body = json!({ "id": id, "task": task.id, "kind": task.opened.kind, "action": action, "why": need.why, "expires_at": need.expires_at, "text": text });
        let active = Arc::clone(active);
        tokio::spawn(async move {
            let hook = active.policy.approvals.webhook.as_ref()?;
            let (client, target) = (active.clients.get(&hook.upstream)?, hook.route.fill(|_| None).ok()?);
            for pause in WEBHOOK_PAUSES {
                tokio::time::sleep(pause).await;
                let sent = client
                    .send(
                        hook.route.method.clone(),
                        target.clone(),
                        Some(body.to_string().into_bytes()),
                        64 << 10,
                    )
                    .await;
                if sent.is_ok_and(|reply| reply.status.is_success()) {
                    return Some(());
                }
            }
            tracing::warn!(
                approval = id,
                "the webhook did not take the announcement; the approval still waits"
            );
            None
        });
    }
}
