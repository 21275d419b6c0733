//! Calls that wait for a person: how they are shown and freed.

use std::cell::LazyCell;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::event::{ApprovalState, Subject};
use taskgate_core::json::{JsonText, NamedValues};
use taskgate_core::{ApprovalRequest, ApprovalStatus, Family};

use super::{Guard, Task};

/// A request for approval, as its approver sees it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Approval {
    pub(crate) id: String,
    pub(crate) task: Arc<str>,
    pub(crate) kind: String,
    /// The task that delegated this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<Box<str>>,
    #[serde(default)]
    pub(crate) subject: Option<Arc<Subject>>,
    /// Those of a child task were chosen by an agent.
    #[serde(default)]
    pub(crate) params: NamedValues,
    /// The approver must have all of these.
    #[serde(default)]
    pub(crate) roles: Vec<String>,
    /// The user's messages that have not been replaced, in order.
    pub(crate) prompts: Arc<[String]>,
    pub(crate) action: String,
    pub(crate) args: JsonText,
    /// Whether a restart has left only the journal's placeholders for some arguments.
    pub(crate) redacted: bool,
    pub(crate) why: String,
    #[serde(default)]
    pub(crate) doubts: Vec<Doubt>,
    /// When it stops waiting for a decision, or once it is approved, when the approval must have been used.
    pub(crate) expires_at: Timestamp,
    /// A guard of an earlier version lists only pending calls, and sends no state.
    #[serde(default = "pending")]
    pub(crate) state: ApprovalState,
    #[serde(default)]
    pub(crate) revision: u64,
    pub(crate) by: Option<String>,
    /// Whether the guard checked that name.
    #[serde(default)]
    pub(crate) verified: bool,
    pub(crate) reason: Option<String>,
}

fn pending() -> ApprovalState {
    ApprovalState::Pending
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
            let origin = doubt.origin.map(|it| Origin {
                call: format!("{}-{}", Family::id_of(&task.id, it.child), it.n),
                action: it.action,
            });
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
    /// Orders a listing by expiry. It also serves as the cursor, so a page follows on even if its last entry has gone.
    pub(crate) fn position(&self) -> String {
        format!("{:020}.{}", self.expires_at.as_nanosecond(), self.id)
    }

    pub(crate) const REDACTED: &str = "The guard has restarted, or is another replica, so redacted arguments show \
        as placeholders until the agent proposes the call to it again.";
}

/// An approval's id names its task and the call that first asked.
pub(crate) fn id(task: &str, n: u64) -> String {
    format!("{task}-a{n}")
}

pub(crate) fn parse_id(id: &str) -> Option<(&str, u64)> {
    id.rsplit_once("-a").and_then(|(task, n)| Some((task, n.parse().ok()?)))
}

/// The chosen requests of these tasks, in the order of their [`Approval::position`].
pub(super) fn list(tasks: &[Arc<Task>], is_chosen: impl Fn(&ApprovalStatus) -> bool) -> Vec<Approval> {
    let mut approvals = Vec::new();
    for task in tasks {
        task.read(|session| {
            let prompts = LazyCell::new(|| session.prompts().map(str::to_owned).collect::<Arc<[_]>>());
            let chosen = session.approval_statuses(Timestamp::now()).filter(&is_chosen);
            approvals.extend(chosen.map(|ApprovalStatus { asked, state, decision }| Approval {
                id: id(&task.id, asked.request.n),
                task: Arc::clone(&task.id),
                kind: task.opened.kind.clone(),
                parent: task.opened.parent.clone(),
                subject: task.root().opened.subject.clone(),
                params: task.opened.params.clone(),
                roles: asked.request.roles.clone(),
                prompts: Arc::clone(&prompts),
                action: asked.action.clone(),
                args: asked.args.clone(),
                redacted: asked.redacted,
                why: asked.request.why.clone(),
                doubts: Doubt::list(task, &asked.request),
                expires_at: decision.map_or(asked.request.expires_at, |it| it.expires_at),
                state,
                revision: session.revision(),
                by: decision.and_then(|it| it.by.clone()),
                verified: decision.is_some_and(|it| it.verified),
                reason: decision.and_then(|it| it.reason.clone()),
            }));
        });
    }
    approvals.sort_by_cached_key(Approval::position);
    approvals
}

impl Guard {
    /// Frees the arguments of the requests that have expired.
    pub(crate) fn free_expired_approvals(&self) {
        let now = Timestamp::now();
        for task in self.store.asking() {
            if task.read(|session| session.approvals().has_expired_text(now)) {
                // One task that is busy must not hold up the others.
                tokio::spawn(async move { task.change(|session| session.free_expired(now)).await });
            }
        }
    }
}
