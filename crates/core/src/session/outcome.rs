//! Evaluates a task. This reads what each gate found, and never whether the gate was enforced.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::Session;
use crate::event::{ReplyCounts, Subject, TaskStatus};
use crate::policy::Policy;
use crate::state::{CallCounts, ExecutedCounts, TaskState};
use crate::text::names;
use crate::verdict::{Enforcement, Refusal};

/// What the host is told about a task. What was blocked and what was done are counted apart. Its counts
/// include the calls of its children.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TaskOutcome {
    pub id: String,
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<Arc<Subject>>,
    pub status: TaskStatus,
    pub calls: CallCounts,
    #[serde(skip_serializing_if = "ReplyCounts::is_empty")]
    pub replies: ReplyCounts,
    #[serde(flatten)]
    pub executed: ExecutedCounts,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// Whether the host said at the close that the task was done.
    #[serde(skip)]
    pub reported: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Self>,
}

impl TaskOutcome {
    /// The outcome of this task or of the descendant that has this id.
    pub fn find(&self, id: &str) -> Option<&Self> {
        if self.id == id { Some(self) } else { self.children.iter().find_map(|child| child.find(id)) }
    }
}

/// What the agent is told about its task.
#[derive(Clone, Debug, Serialize)]
pub struct TaskProgress {
    pub status: TaskStatus,
    pub attempts_left: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff: Option<String>,
}

impl Session {
    /// [`Family::outcome`](super::Family::outcome) adds the children.
    pub fn outcome(&self, id: &str, policy: &Policy, now: Timestamp) -> TaskOutcome {
        TaskOutcome {
            id: id.to_owned(),
            kind: self.opened.kind.clone(),
            status: self.status(policy),
            parent: self.opened.parent.clone(),
            subject: self.root().opened.subject.clone(),
            children: Vec::new(),
            calls: self.call_counts(now),
            replies: self.extras().replies,
            executed: self.executed(),
            labels: self.labels().map(str::to_owned).collect(),
            reported: self.closed.as_ref().and_then(|closed| closed.completed),
            handoff: self.handoff(policy),
        }
    }

    pub fn progress(&self, policy: &Policy, enforcement: Enforcement) -> TaskProgress {
        let status = self.status(policy);
        if enforcement.shadow {
            return TaskProgress { status, attempts_left: None, handoff: None };
        }
        TaskProgress { status, attempts_left: self.tries_left(policy), handoff: self.handoff(policy) }
    }

    pub fn status(&self, policy: &Policy) -> TaskStatus {
        self.status_given(policy, self.closed.as_ref().and_then(|closed| closed.completed))
    }

    pub(super) fn status_given(&self, policy: &Policy, host_says_done: Option<bool>) -> TaskStatus {
        let required = policy.tasks.get(&self.opened.kind).map_or(&[][..], |kind| &kind.done_when);
        let did_required = || !required.is_empty() && required.iter().all(|action| self.has_done(action));
        if self.contradicted || host_says_done == Some(false) {
            TaskStatus::Failed
        } else if host_says_done == Some(true) || did_required() {
            TaskStatus::Completed
        } else if self.handed_off {
            TaskStatus::HandedOff
        } else if required.is_empty() {
            TaskStatus::Unevaluated
        } else {
            TaskStatus::Incomplete
        }
    }

    /// Returns `None` if neither the task nor any of its ancestors has a limit.
    pub(super) fn tries_left(&self, policy: &Policy) -> Option<u64> {
        self.lineage().filter_map(|task| own_tries_left(task, policy)).min()
    }

    fn handoff(&self, policy: &Policy) -> Option<String> {
        self.handed_off.then(|| policy.handoff_text(&self.opened.kind).to_owned())
    }
}

/// A reload that lowers the limit leaves one last try.
pub(super) fn own_tries_left(task: &TaskState, policy: &Policy) -> Option<u64> {
    if task.handed_off {
        return Some(0);
    }
    policy.max_blocked(&task.opened.kind).map(|limit| limit.saturating_sub(task.tries_used).max(1))
}

impl TaskProgress {
    /// All that a model needs in order to go on after a refusal, for a front door that can give it only text.
    pub fn explain(&self, refusal: &Refusal, allowed: &[String]) -> String {
        let mut text = format!("Blocked ({}): {}", refusal.reason, refusal.message);
        if let Some(handoff) = &self.handoff {
            return format!("{text} Make no more calls, and tell the user: {handoff}");
        }
        if !allowed.is_empty() {
            text += &format!(" This task allows {}.", names(allowed.iter().map(String::as_str)));
        }
        text + &self.attempts_left.map_or(String::new(), |left| format!(" Attempts left: {left}."))
    }
}
