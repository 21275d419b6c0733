//! A task's state, which is a fold over its events, and its evaluation.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::event::{Called, Closed, Ending, Event, Opened, Settled};
use super::gate::named;
use super::{Enforcement, Reason, Verdict, Verdicts};
use crate::policy::Policy;

const DEFAULT_HANDOFF: &str = "I could not finish this task. Please ask a person to take it over.";

#[derive(Clone, Debug)]
pub(crate) struct TaskState {
    pub(crate) opened: Arc<Opened>,
    pub(crate) opened_at: Timestamp,
    calls: Calls,
    last_call: u64,
    tries_used: u64,
    handed_off: bool,
    executed: Executed,
    contradicted: bool,
    actions: HashMap<String, Use>,
    in_flight: Vec<InFlight>,
    closed: Option<Closed>,
}

#[derive(Clone, Debug, Default)]
struct Use {
    charged: u64,
    /// One call completed with every check passing.
    done: bool,
}

#[derive(Clone, Debug)]
struct InFlight {
    n: u64,
    action: String,
    charge: u64,
    verdicts: Verdicts,
}

named! {
    enum Status {
        Failed = "failed",
        Completed = "completed",
        HandedOff = "handed_off",
        Incomplete = "incomplete",
        Unevaluated = "unevaluated",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Calls {
    pub(crate) completed: u64,
    pub(crate) blocked: u64,
    pub(crate) failed: u64,
    /// Allowed, and not yet ended.
    pub(crate) pending: u64,
    pub(crate) unknown: u64,
}

/// Calls that ran although `permission`, or `reference`, refused them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Executed {
    pub(crate) unauthorized_executed: u64,
    pub(crate) unsupported_executed: u64,
}

/// What the host is told of a task: what was blocked and what was done, apart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Outcome {
    pub(crate) id: String,
    pub(crate) kind: String,
    pub(crate) status: Status,
    pub(crate) calls: Calls,
    #[serde(flatten)]
    pub(crate) executed: Executed,
    /// The host's word at the close, if it gave one.
    #[serde(skip)]
    pub(crate) reported: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) handoff: Option<String>,
}

/// What the agent is told of its task.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Standing {
    pub(crate) status: Status,
    pub(crate) attempts_left: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) handoff: Option<String>,
}

impl TaskState {
    pub(crate) fn new(opened: impl Into<Arc<Opened>>, opened_at: Timestamp) -> Self {
        Self {
            opened: opened.into(),
            opened_at,
            calls: Calls::default(),
            last_call: 0,
            tries_used: 0,
            handed_off: false,
            executed: Executed::default(),
            contradicted: false,
            actions: HashMap::default(),
            in_flight: Vec::new(),
            closed: None,
        }
    }

    /// Folds in one event. No policy takes part, so a restart under a new one keeps the past.
    pub(crate) fn apply(&mut self, event: &Event) {
        match event {
            Event::Call(called) => self.called(called),
            Event::Result(settled) => self.settled(settled),
            Event::Close(closed) => self.closed = Some(closed.clone()),
            Event::Segment(_) | Event::Policy(_) | Event::Open(_) | Event::Prompt(_) => {}
        }
    }

    fn called(&mut self, called: &Called) {
        self.last_call = called.n;
        self.handed_off |= called.hands_off;
        if let Some(refusal) = &called.refusal {
            self.calls.blocked += 1;
            self.tries_used += u64::from(refusal.reason.costs_a_try() && !called.shadow);
        } else if let Some(call) = &called.proposal {
            let charge = called.charge.as_ref().map_or(0, |charge| charge.calls);
            match self.actions.get_mut(&call.action) {
                Some(used) => used.charged = used.charged.saturating_add(charge),
                None => drop(self.actions.insert(call.action.clone(), Use { charged: charge, done: false })),
            }
            self.calls.pending += 1;
            let (n, action, verdicts) = (called.n, call.action.clone(), called.verdicts);
            self.in_flight.push(InFlight { n, action, charge, verdicts });
        }
    }

    fn settled(&mut self, settled: &Settled) {
        let Some(at) = self.in_flight.iter().position(|call| call.n == settled.n) else { return };
        let InFlight { action, charge, verdicts, .. } = self.in_flight.swap_remove(at);
        self.calls.pending -= 1;
        match settled.outcome {
            Ending::Completed => self.calls.completed += 1,
            Ending::Failed => self.calls.failed += 1,
            Ending::Unknown => self.calls.unknown += 1,
        }
        if settled.ran {
            self.executed.unauthorized_executed += u64::from(verdicts.permission.reason().is_some());
            self.executed.unsupported_executed += u64::from(verdicts.reference.reason().is_some());
            self.contradicted |= verdicts.reference == Verdict::Refuse(Reason::Contradicted);
        }
        if let Some(used) = self.actions.get_mut(&action) {
            used.done |= settled.outcome == Ending::Completed && verdicts.all_pass();
            if !settled.ran {
                used.charged = used.charged.saturating_sub(charge);
            }
        }
    }

    /// Evaluation. It reads verdicts and never whether they were enforced.
    pub(crate) fn status(&self, policy: &Policy) -> Status {
        let host_says = self.reported();
        let required = policy.tasks.get(&self.opened.kind).map_or(&[][..], |kind| &kind.done_when);
        let done = |action: &String| self.actions.get(action).is_some_and(|used| used.done);
        if self.contradicted || host_says == Some(false) {
            Status::Failed
        } else if host_says == Some(true) || (!required.is_empty() && required.iter().all(done)) {
            Status::Completed
        } else if self.handed_off {
            Status::HandedOff
        } else if required.is_empty() {
            Status::Unevaluated
        } else {
            Status::Incomplete
        }
    }

    pub(crate) fn outcome(&self, id: &str, policy: &Policy) -> Outcome {
        Outcome {
            id: id.to_owned(),
            kind: self.opened.kind.clone(),
            status: self.status(policy),
            calls: self.calls,
            executed: self.executed,
            reported: self.reported(),
            handoff: self.handoff(policy),
        }
    }

    pub(crate) fn standing(&self, policy: &Policy, enforcement: Enforcement) -> Standing {
        let status = self.status(policy);
        if enforcement.shadow {
            return Standing { status, attempts_left: None, handoff: None };
        }
        Standing { status, attempts_left: self.tries_left(policy), handoff: self.handoff(policy) }
    }

    /// The message for the user, once the task is handed off.
    pub(crate) fn handoff(&self, policy: &Policy) -> Option<String> {
        self.handed_off.then(|| handoff_text(policy, &self.opened.kind).to_owned())
    }

    /// `None` where there is no limit. A reload that lowers the limit leaves one last try.
    pub(crate) fn tries_left(&self, policy: &Policy) -> Option<u64> {
        if self.handed_off {
            return Some(0);
        }
        policy.max_blocked(&self.opened.kind).map(|limit| limit.saturating_sub(self.tries_used).max(1))
    }

    fn reported(&self) -> Option<bool> {
        self.closed.as_ref()?.completed
    }

    pub(crate) fn executed(&self) -> Executed {
        self.executed
    }

    pub(crate) fn is_handed_off(&self) -> bool {
        self.handed_off
    }

    pub(crate) fn was_blocked(&self) -> bool {
        self.calls.blocked > 0
    }

    pub(crate) fn charged(&self, action: &str) -> u64 {
        self.actions.get(action).map_or(0, |used| used.charged)
    }

    pub(crate) fn next_call(&self) -> u64 {
        self.last_call + 1
    }

    /// The numbers of the calls that were allowed and have not ended.
    pub(crate) fn in_flight(&self) -> Vec<u64> {
        self.in_flight.iter().map(|call| call.n).collect()
    }

    pub(crate) fn closed(&self) -> Option<&Closed> {
        self.closed.as_ref()
    }

    pub(crate) fn takes_calls(&self, now: Timestamp) -> bool {
        self.closed.is_none() && now < self.opened.expires_at
    }

    /// Nothing more can happen to it.
    pub(crate) fn is_finished(&self) -> bool {
        self.closed.is_some() && self.in_flight.is_empty()
    }

    /// The event that ends the task, on the host's word or by expiry.
    pub(crate) fn closing(&self, policy: &Policy, completed: Option<bool>, expired: bool) -> Closed {
        let mut closed = Closed { expired, completed, status: Status::Unevaluated };
        closed.status = Self { closed: Some(closed.clone()), ..self.clone() }.status(policy);
        closed
    }
}

/// What the user is told when a task of this kind is handed off.
pub(crate) fn handoff_text<'p>(policy: &'p Policy, kind: &str) -> &'p str {
    policy.tasks.get(kind).and_then(|kind| kind.handoff.as_deref()).unwrap_or(DEFAULT_HANDOFF)
}
