//! The `approval` gate: a person's word on one exact call.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::CallRecord;
use super::finding::Finding;
use super::{Call, Case, Gate, Reason, Verdict};
use crate::digest::Digest;
use crate::policy::{Approve, Grant, Policy};
use crate::text::names;

/// How many of one task's calls may wait at once. An agent must not be able to bury its approver.
const MAX_WAITING: usize = 32;

/// That a call needs a person, as its record has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalRequest {
    /// A digest of the action and its exact arguments.
    pub key: Digest,
    /// The call that first asked, which gives the approval its id.
    pub n: u64,
    /// For the approver. Empty if the call once needed a person, and no longer does.
    pub why: String,
    pub expires_at: Timestamp,
}

/// A person's decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovalDecision {
    pub n: u64,
    pub key: Digest,
    pub approve: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// An approval must be used by then. A denial lasts for the task.
    pub expires_at: Timestamp,
}

/// A call that waits for a person.
#[derive(Clone, Debug)]
pub struct Waiting {
    pub need: ApprovalRequest,
    pub call: Call,
    /// Parts of `call` are the journal's placeholders, as after a restart.
    pub redacted: bool,
}

/// One task's approvals, by key.
#[derive(Clone, Debug, Default)]
pub struct Approvals {
    waiting: IndexMap<Digest, Waiting>,
    rulings: IndexMap<Digest, ApprovalDecision>,
}

impl Approvals {
    pub(super) fn called(&mut self, called: &CallRecord) {
        let (Some(need), Some(call)) = (&called.approval, &called.proposal) else { return };
        if called.is_pending() && self.waiting.get(&need.key).is_none_or(|it| it.need.n != need.n) {
            self.rulings.swap_remove(&need.key);
            self.waiting.insert(
                need.key,
                Waiting { need: need.clone(), call: call.clone(), redacted: !called.redacted.is_empty() },
            );
        } else if called.refusal.is_none() && called.verdicts.approval == Verdict::Pass {
            self.rulings.swap_remove(&need.key);
            self.waiting.shift_remove(&need.key);
        }
    }

    pub(super) fn ruled(&mut self, ruling: &ApprovalDecision) {
        self.waiting.shift_remove(&ruling.key);
        self.rulings.insert(ruling.key, ruling.clone());
    }

    /// Gives a waiting call the arguments that its record hides, for the approver to see.
    pub fn reveal(&mut self, key: Digest, call: &Call) {
        if let Some(waiting) = self.waiting.get_mut(&key).filter(|waiting| waiting.redacted) {
            (waiting.call, waiting.redacted) = (call.clone(), false);
        }
    }

    pub fn waiting(&self, now: Timestamp) -> impl Iterator<Item = &Waiting> {
        self.waiting.values().filter(move |waiting| now < waiting.need.expires_at)
    }

    /// The event that decides the approval which call `n` asked for; `None` if it does not wait.
    pub fn rule(
        &self,
        n: u64,
        approve: bool,
        by: Option<String>,
        policy: &Policy,
        now: Timestamp,
    ) -> Option<ApprovalDecision> {
        let key = self.waiting(now).find(|waiting| waiting.need.n == n)?.need.key;
        Some(ApprovalDecision { n, key, approve, by, expires_at: policy.approvals.expiry(now) })
    }

    /// The standing decision on the approval which call `n` asked for.
    pub fn ruling(&self, n: u64) -> Option<&ApprovalDecision> {
        self.rulings.values().find(|ruling| ruling.n == n)
    }

    /// The calls that have asked, and have neither run nor been denied.
    pub(super) fn open(&self) -> u64 {
        (self.waiting.len() + self.rulings.values().filter(|ruling| ruling.approve).count()) as u64
    }
}

impl<'a> Case<'a> {
    /// The need, if the call has one, and the gate's finding.
    pub(super) fn approval(
        &self,
        grant: &'a Grant,
        call: &'a Call,
    ) -> (Option<ApprovalRequest>, Result<(), Finding>) {
        let recorded = self.hidden.and_then(|hidden| hidden.need());
        let why = match self.hidden.and_then(|hidden| hidden.verdict(Gate::Approval, self.policy)) {
            Some(verdict) if recorded.is_none() => return (None, Finding::recorded(verdict)),
            Some(_) => Ok(recorded.map(|need| need.why.clone()).filter(|why| !why.is_empty())),
            None => self.why_ask(grant, call),
        };
        let approvals = &self.task.approvals;
        let why = match why {
            Ok(None) if approvals.waiting.is_empty() && approvals.rulings.is_empty() => {
                return (None, Ok(()));
            }
            Ok(why) => why,
            Err(finding) => return (None, Err(finding)),
        };
        let (key, asks) = (recorded.map_or_else(|| call.digest(), |need| need.key), why.is_some());
        let need = |n, expires_at| Some(ApprovalRequest { key, n, why: why.unwrap_or_default(), expires_at });
        let denied = |message: &str| Err(Finding::new(Reason::ApprovalDenied, message.to_owned()));
        let required = || {
            Err(Finding::new(
                Reason::ApprovalRequired,
                "A person must approve this call. Propose exactly the same call again once they have."
                    .to_owned(),
            ))
        };
        match (approvals.rulings.get(&key), approvals.waiting(self.now).find(|it| it.need.key == key)) {
            (Some(ruling), _) if !ruling.approve => {
                (need(ruling.n, ruling.expires_at), denied("A person has denied this call."))
            }
            (Some(ruling), _) if !asks || self.now < ruling.expires_at => {
                (need(ruling.n, ruling.expires_at), Ok(()))
            }
            // Running withdraws its request, which could otherwise be approved for a second run.
            _ if !asks => {
                (approvals.waiting.get(&key).and_then(|it| need(it.need.n, it.need.expires_at)), Ok(()))
            }
            (_, Some(waiting)) => (need(waiting.need.n, waiting.need.expires_at), required()),
            _ => {
                let is_crowded = approvals.waiting(self.now).count() >= MAX_WAITING;
                let found = if is_crowded {
                    denied("Too many of this task's calls wait for a person.")
                } else {
                    required()
                };
                (need(self.task.next_call(), self.policy.approvals.expiry(self.now)), found)
            }
        }
    }

    fn why_ask(&self, grant: &'a Grant, call: &'a Call) -> Result<Option<String>, Finding> {
        let mut reasons = Vec::new();
        if grant.asks {
            let unvouched: Vec<_> = [&grant.args, &grant.verify]
                .into_iter()
                .flat_map(|fields| self.left_to_a_person(fields, &call.args))
                .collect();
            reasons.extend(
                (!unvouched.is_empty()).then(|| format!("Nothing vouches for {}.", names(unvouched))),
            );
        }
        match &grant.approve {
            Approve::Never => {}
            Approve::Always => {
                reasons.push(format!("The policy has a person approve every `{}`.", call.action))
            }
            Approve::OverTotal(limits) => {
                for limit in limits {
                    if self.against(Gate::Approval, limit, call)?.is_gt() {
                        let amount = limit.meter.of.as_deref().unwrap_or_default();
                        reasons.push(format!(
                            "It takes the total of `{amount}` past what may go without a person."
                        ));
                    }
                }
            }
        }
        Ok((!reasons.is_empty()).then(|| reasons.join(" ")))
    }
}
