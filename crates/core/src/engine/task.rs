//! A task's state, which is a fold over its events, and its evaluation.

use std::collections::VecDeque;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use super::approval::Approvals;
use super::budget::Spent;
use super::capture::Seen;
use super::event::{CallOutcome, CallRecord, CloseRecord, Event, OpenRecord, ResultRecord};
use super::gate::named;
use super::ties::Ties;
use super::{Charge, Enforcement, Reason, ReplyCounts, Verdict, Verdicts};
use crate::policy::Policy;

/// How many calls of tools with no upstream stay open to the host's report.
const MAX_REPORTABLE: usize = 256;
const DEFAULT_HANDOFF: &str = "I could not finish this task. Please ask a person to take it over.";

#[derive(Clone, Debug)]
pub struct TaskState {
    pub opened: Arc<OpenRecord>,
    pub opened_at: Timestamp,
    calls: CallCounts,
    replies: ReplyCounts,
    last_call: u64,
    tries_used: u64,
    handed_off: bool,
    executed: ExecutedCounts,
    contradicted: bool,
    actions: IndexMap<String, Use, foldhash::fast::RandomState>,
    in_flight: Vec<InFlight>,
    /// Completed calls that the host may yet report on, oldest first.
    reportable: VecDeque<InFlight>,
    later_prompts: Vec<String>,
    pub seen: Seen,
    pub approvals: Approvals,
    pub ties: Ties,
    closed: Option<CloseRecord>,
}

#[derive(Clone, Debug, Default)]
struct Use {
    spent: Spent,
    /// The calls that completed with every check passing.
    done: u64,
}

#[derive(Clone, Debug)]
struct InFlight {
    n: u64,
    action: String,
    charge: Option<Charge>,
    verdicts: Verdicts,
}

named! {
    enum TaskStatus {
        Failed = "failed",
        Completed = "completed",
        HandedOff = "handed_off",
        Incomplete = "incomplete",
        Unevaluated = "unevaluated",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CallCounts {
    pub completed: u64,
    pub blocked: u64,
    pub failed: u64,
    /// Under way, or waiting for a person or for the use of their approval.
    pub pending: u64,
    pub unknown: u64,
}

/// Calls that ran although `permission`, or `reference`, refused them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ExecutedCounts {
    pub unauthorized_executed: u64,
    pub unsupported_executed: u64,
}

/// What the host is told of a task: what was blocked and what was done, apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TaskOutcome {
    pub id: String,
    pub kind: String,
    pub status: TaskStatus,
    pub calls: CallCounts,
    #[serde(skip_serializing_if = "ReplyCounts::is_empty")]
    pub replies: ReplyCounts,
    #[serde(flatten)]
    pub executed: ExecutedCounts,
    /// The host's word at the close, if it gave one.
    #[serde(skip)]
    pub reported: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff: Option<String>,
}

/// What the agent is told of its task.
#[derive(Clone, Debug, Serialize)]
pub struct TaskProgress {
    pub status: TaskStatus,
    pub attempts_left: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handoff: Option<String>,
}

impl TaskState {
    pub fn new(opened: impl Into<Arc<OpenRecord>>, opened_at: Timestamp) -> Self {
        Self {
            opened: opened.into(),
            opened_at,
            calls: CallCounts::default(),
            replies: ReplyCounts::default(),
            last_call: 0,
            tries_used: 0,
            handed_off: false,
            executed: ExecutedCounts::default(),
            contradicted: false,
            actions: IndexMap::default(),
            in_flight: Vec::new(),
            reportable: VecDeque::new(),
            later_prompts: Vec::new(),
            seen: Seen::default(),
            approvals: Approvals::default(),
            ties: Ties::default(),
            closed: None,
        }
    }

    /// Folds in one event. No policy takes part, so a restart under a new one keeps the past.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Call(called) => self.called(called),
            Event::Result(settled) => self.settled(settled),
            Event::Close(closed) => self.closed = Some(closed.clone()),
            Event::Report(report) => self.report(report),
            Event::Approval(ruling) => self.approvals.ruled(ruling),
            Event::Prompt(prompt) => self.later_prompts.push(prompt.text.clone()),
            Event::Reply(replied) => self.replies.count(replied.outcome, 1),
            Event::History(history) => self.ties.heard(history),
            Event::Segment(_) | Event::Policy(_) | Event::Open(_) => {}
        }
    }

    fn called(&mut self, called: &CallRecord) {
        self.last_call = called.n;
        self.handed_off |= called.hands_off;
        if let Some(id) = called.model.and_then(|model| model.id).filter(|_| called.refusal.is_none()) {
            self.ties.released(id, called.n);
        }
        if called.is_only_checked() {
            return;
        }
        self.approvals.called(called);
        if let Some(refusal) = &called.refusal {
            self.calls.blocked += u64::from(!called.is_pending());
            self.tries_used += u64::from(refusal.reason.costs_a_try() && !called.shadow);
        } else if let Some(call) = &called.proposal {
            if !self.actions.contains_key(&call.action) {
                // Most tasks use few actions, one at a time, and many tasks are open.
                if self.actions.is_empty() {
                    self.actions.reserve_exact(1);
                    self.in_flight.reserve_exact(1);
                }
                self.actions.insert(call.action.clone(), Use::default());
            }
            if let (Some(used), Some(charge)) = (self.actions.get_mut(&call.action), &called.charge) {
                used.spent.charge(charge);
            }
            self.calls.pending += 1;
            let (n, action, verdicts) = (called.n, call.action.clone(), called.verdicts);
            self.in_flight.push(InFlight { n, action, charge: called.charge.clone(), verdicts });
        }
    }

    fn settled(&mut self, settled: &ResultRecord) {
        let Some(at) = self.in_flight.iter().position(|call| call.n == settled.n) else { return };
        let call = self.in_flight.swap_remove(at);
        let verdicts = call.verdicts;
        self.calls.pending -= 1;
        match settled.outcome {
            CallOutcome::Completed => self.calls.completed += 1,
            CallOutcome::Failed => self.calls.failed += 1,
            CallOutcome::Unknown => self.calls.unknown += 1,
        }
        if settled.ran {
            self.executed.unauthorized_executed += u64::from(verdicts.permission.reason().is_some());
            self.executed.unsupported_executed += u64::from(verdicts.reference.reason().is_some());
            self.contradicted |= verdicts.reference == Verdict::Refuse(Reason::Contradicted);
        }
        if let Some(used) = self.actions.get_mut(&call.action) {
            used.done += u64::from(settled.outcome == CallOutcome::Completed && verdicts.all_pass());
            call.charge.iter().filter(|_| !settled.ran).for_each(|charge| used.spent.refund(charge));
        }
        self.seen.add(&settled.captured);
        if settled.local {
            self.reportable.drain(..self.reportable.len().saturating_sub(MAX_REPORTABLE - 1));
            self.reportable.push_back(call);
        }
    }

    /// A call that the host says has failed is no longer completed. It stays charged.
    fn report(&mut self, report: &ResultRecord) {
        let at = self.reportable.iter().position(|call| call.n == report.n);
        let Some(call) = at.and_then(|at| self.reportable.remove(at)) else { return };
        self.seen.add(&report.captured);
        if report.outcome != CallOutcome::Completed {
            (self.calls.completed, self.calls.failed) =
                (self.calls.completed.saturating_sub(1), self.calls.failed + 1);
            if let Some(used) = self.actions.get_mut(&call.action).filter(|_| call.verdicts.all_pass()) {
                used.done = used.done.saturating_sub(1);
            }
        }
    }

    /// The action of call `n`, if the host may report its result.
    pub fn reportable(&self, n: u64) -> Option<&str> {
        self.reportable.iter().find(|call| call.n == n).map(|call| call.action.as_str())
    }

    /// The user's messages, in order.
    pub fn prompts(&self) -> impl Iterator<Item = &str> {
        self.opened.prompt.iter().chain(&self.later_prompts).map(String::as_str)
    }

    /// Evaluation. It reads verdicts and never whether they were enforced.
    pub fn status(&self, policy: &Policy) -> TaskStatus {
        self.status_if(policy, self.reported())
    }

    fn status_if(&self, policy: &Policy, host_says: Option<bool>) -> TaskStatus {
        let required = policy.tasks.get(&self.opened.kind).map_or(&[][..], |kind| &kind.done_when);
        let done = |action: &String| self.actions.get(action).is_some_and(|used| used.done > 0);
        if self.contradicted || host_says == Some(false) {
            TaskStatus::Failed
        } else if host_says == Some(true) || (!required.is_empty() && required.iter().all(done)) {
            TaskStatus::Completed
        } else if self.handed_off {
            TaskStatus::HandedOff
        } else if required.is_empty() {
            TaskStatus::Unevaluated
        } else {
            TaskStatus::Incomplete
        }
    }

    pub fn outcome(&self, id: &str, policy: &Policy) -> TaskOutcome {
        TaskOutcome {
            id: id.to_owned(),
            kind: self.opened.kind.clone(),
            status: self.status(policy),
            calls: CallCounts { pending: self.calls.pending + self.approvals.open(), ..self.calls },
            replies: self.replies,
            executed: self.executed,
            reported: self.reported(),
            handoff: self.handoff(policy),
        }
    }

    pub fn standing(&self, policy: &Policy, enforcement: Enforcement) -> TaskProgress {
        let status = self.status(policy);
        if enforcement.shadow {
            return TaskProgress { status, attempts_left: None, handoff: None };
        }
        TaskProgress { status, attempts_left: self.tries_left(policy), handoff: self.handoff(policy) }
    }

    /// The message for the user, once the task is handed off.
    pub fn handoff(&self, policy: &Policy) -> Option<String> {
        self.handed_off.then(|| handoff_text(policy, &self.opened.kind).to_owned())
    }

    /// `None` where there is no limit. A reload that lowers the limit leaves one last try.
    pub fn tries_left(&self, policy: &Policy) -> Option<u64> {
        if self.handed_off {
            return Some(0);
        }
        policy.max_blocked(&self.opened.kind).map(|limit| limit.saturating_sub(self.tries_used).max(1))
    }

    fn reported(&self) -> Option<bool> {
        self.closed.as_ref()?.completed
    }

    pub fn executed(&self) -> ExecutedCounts {
        self.executed
    }

    pub fn replies(&self) -> ReplyCounts {
        self.replies
    }

    pub fn is_handed_off(&self) -> bool {
        self.handed_off
    }

    pub fn was_blocked(&self) -> bool {
        self.calls.blocked > 0
    }

    pub(super) fn spent(&self, action: &str) -> Option<&Spent> {
        self.actions.get(action).map(|used| &used.spent)
    }

    pub fn next_call(&self) -> u64 {
        self.last_call + 1
    }

    /// The numbers of the calls that were allowed and have not ended.
    pub fn in_flight(&self) -> Vec<u64> {
        self.in_flight.iter().map(|call| call.n).collect()
    }

    pub fn closed(&self) -> Option<&CloseRecord> {
        self.closed.as_ref()
    }

    pub fn takes_calls(&self, now: Timestamp) -> bool {
        self.closed.is_none() && now < self.opened.expires_at
    }

    /// Nothing more can happen to it.
    pub fn is_finished(&self) -> bool {
        self.closed.is_some() && self.in_flight.is_empty()
    }

    /// The event that ends the task, on the host's word or by expiry.
    pub fn closing(&self, policy: &Policy, completed: Option<bool>, expired: bool) -> CloseRecord {
        CloseRecord { expired, completed, status: self.status_if(policy, completed) }
    }
}

/// What the user is told when a task of this kind is handed off.
pub fn handoff_text<'p>(policy: &'p Policy, kind: &str) -> &'p str {
    policy.tasks.get(kind).and_then(|kind| kind.handoff.as_deref()).unwrap_or(DEFAULT_HANDOFF)
}
