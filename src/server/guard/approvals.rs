//! Calls that wait for a person: how they are shown, held open and freed.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::ApprovalRequest;
use taskgate_core::json::JsonText;

use super::{Guard, Task};

/// How often a held call looks for a decision that was made at another replica.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// A waiting call, as its approver sees it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) id: String,
    pub(crate) task: Arc<str>,
    pub(crate) kind: String,
    /// The user's messages, in order.
    pub(crate) prompts: Arc<[String]>,
    pub(crate) action: String,
    pub(crate) args: JsonText,
    /// Whether a restart has left only the journal's placeholders for some arguments.
    pub(crate) redacted: bool,
    pub(crate) why: String,
    #[serde(default)]
    pub(crate) doubts: Vec<Doubt>,
    pub(crate) expires_at: Timestamp,
}

/// An argument with a value that nothing vouches for, and where the agent may have got that value.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Doubt {
    pub(crate) arg: String,
    pub(crate) origin: Option<Origin>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The id that the agent was given for that call.
    pub(crate) call: String,
    pub(crate) action: String,
}

impl Doubt {
    /// Lists each pair of an argument and an origin once.
    fn list(task: &Task, request: &ApprovalRequest) -> Vec<Self> {
        let mut doubts = Vec::new();
        for doubt in request.doubts.iter().cloned() {
            let origin =
                doubt.origin.map(|it| Origin { call: format!("{}-{}", task.id, it.n), action: it.action });
            let doubt = Self { arg: doubt.arg, origin };
            if !doubts.contains(&doubt) {
                doubts.push(doubt);
            }
        }
        doubts
    }

    /// A sentence for the approver.
    pub(crate) fn describe(&self) -> String {
        match &self.origin {
            Some(Origin { call, action }) => {
                format!("A value of `{}` first appeared in the result of `{action}` (call {call}).", self.arg)
            }
            None => format!("No earlier result is known to hold this value of `{}`.", self.arg),
        }
    }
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
            let prompts = LazyCell::new(|| session.prompts().map(str::to_owned).collect::<Arc<[_]>>());
            approvals.extend(session.pending_approvals(Timestamp::now()).map(|pending| Approval {
                id: id(task, pending.request.n),
                task: Arc::clone(&task.id),
                kind: task.opened.kind.clone(),
                prompts: Arc::clone(&prompts),
                action: pending.action.clone(),
                args: pending.args.clone(),
                redacted: pending.redacted,
                why: pending.request.why.clone(),
                doubts: Doubt::list(task, &pending.request),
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

impl Guard {
    /// Frees the arguments of the requests that have expired.
    pub(crate) fn free_expired_approvals(&self) {
        let now = Timestamp::now();
        for task in self.store.asking() {
            if task.read(|session| session.approvals.has_expired_text(now)) {
                // One task that is busy must not hold up the others.
                tokio::spawn(async move { task.change(|session| session.free_expired(now)).await });
            }
        }
    }
}
