//! What people do with a task's requests for approval: look them up, decide them, and take an approval back.

use jiff::Timestamp;

use super::{MAX_APPROVER_NAME, MAX_REASON, Session, SessionError};
use crate::event::{ApprovalDecision, ApprovalState, Event, Remember, RememberedValues};
use crate::ledger;
use crate::policy::{ApprovalRule, Policy};
use crate::session_context::SessionContext;
use crate::state::{ApprovalStatus, PendingApproval};
use crate::text::shorten;

/// What a person says to a request for approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApprovalAnswer {
    Approve,
    /// The values that were in doubt also pass in later calls.
    ApproveAndRemember(Remember),
    Deny,
}

impl From<bool> for ApprovalAnswer {
    fn from(approve: bool) -> Self {
        if approve { Self::Approve } else { Self::Deny }
    }
}

/// What may come with a person's answer.
#[derive(Clone, Copy, Default)]
pub struct DecisionDetails<'a> {
    pub by: Option<&'a str>,
    /// The roles of an approver whose identity has been checked. Without this, `by` is only what the sender claims.
    pub roles: Option<&'a [String]>,
    pub reason: Option<&'a str>,
    /// The [revision](Session::revision) that the person was shown.
    pub revision: Option<u64>,
}

impl Session {
    /// The calls that a person can decide now.
    pub fn pending_approvals(&self, now: Timestamp) -> impl Iterator<Item = &PendingApproval> {
        let can_run = self.takes_calls(now);
        self.approvals().pending(now).filter(move |pending| can_run && pending.child == self.number)
    }

    /// Every request that the task still knows of.
    pub fn approval_statuses(&self, now: Timestamp) -> impl Iterator<Item = ApprovalStatus<'_>> {
        let can_run = self.takes_calls(now);
        let own = self.approvals().statuses(now).filter(|status| status.asked.child == self.number);
        own.map(move |status| match status.state {
            ApprovalState::Pending | ApprovalState::Approved if !can_run => {
                ApprovalStatus { state: ApprovalState::Withdrawn, ..status }
            }
            _ => status,
        })
    }

    /// The request that call `n` opened.
    pub fn approval_status(&self, n: u64, now: Timestamp) -> Option<ApprovalStatus<'_>> {
        self.approval_statuses(now).find(|status| status.asked.request.n == n)
    }

    /// A number that changes whenever the user's messages do.
    pub fn revision(&self) -> u64 {
        self.all_prompts().count() as u64
    }

    /// Takes a person's decision on what call `n` asked. Returns no event if they have already said the same.
    pub fn decide_approval(
        &self,
        context: SessionContext,
        n: u64,
        answer: impl Into<ApprovalAnswer>,
        DecisionDetails { by, roles, reason, revision }: DecisionDetails,
    ) -> Result<Option<Event>, SessionError> {
        let (approve, remember) = match answer.into() {
            ApprovalAnswer::Approve => (true, None),
            ApprovalAnswer::ApproveAndRemember(remember) => (true, Some(remember)),
            ApprovalAnswer::Deny => (false, None),
        };
        if by.is_some_and(|name| name.len() > MAX_APPROVER_NAME) {
            return Err(SessionError::NameTooLong);
        }
        if reason.is_some_and(|reason| reason.len() > MAX_REASON) {
            return Err(SessionError::ReasonTooLong);
        }
        let Some(pending) = self.pending_approvals(context.now).find(|pending| pending.request.n == n) else {
            let is_others = |it: ApprovalStatus| it.asked.request.n == n && it.asked.child != self.number;
            let is_own = !self.approvals().statuses(context.now).any(is_others);
            return match self.approvals().decisions().find(|decision| is_own && decision.n == n) {
                Some(earlier) if earlier.approve == approve && earlier.remember == remember => Ok(None),
                Some(_) => Err(SessionError::AlreadyDecided),
                None => Err(SessionError::NoApproval),
            };
        };
        let has_role = |role: &String| roles.unwrap_or_default().contains(role);
        if !pending.request.roles.iter().all(has_role) {
            return Err(SessionError::RoleRequired);
        }
        if revision.is_some_and(|shown| shown != self.revision()) {
            return Err(SessionError::StaleRevision);
        }
        if remember.is_some() && pending.hides_a_doubt() {
            return Err(SessionError::HiddenArguments);
        }
        if let Some(scope) = remember.filter(|_| !pending.request.doubts.is_empty())
            && !self.roles_to_remember(context.policy, &pending.action, scope).all(has_role)
        {
            return Err(SessionError::RoleRequiredToRemember);
        }
        let for_subject = match remember {
            Some(Remember::Subject) => Some(RememberedValues {
                ledger: ledger::remembered_for(self.subject().ok_or(SessionError::NoSubject)?),
                keys: pending.request.doubts.iter().filter_map(|doubt| doubt.key).collect(),
                until: context
                    .now
                    .checked_add(context.policy.approvals.remembers_for)
                    .unwrap_or(Timestamp::MAX),
            }),
            _ => None,
        };
        Ok(Some(Event::Approval(ApprovalDecision {
            n,
            key: pending.request.key,
            approve,
            remember,
            for_subject: for_subject.filter(|values| !values.keys.is_empty()),
            by: by.map(str::to_owned),
            verified: roles.is_some(),
            reason: reason.map(str::trim).filter(|reason| !reason.is_empty()).map(str::to_owned),
            withdrawn: false,
            expires_at: self.within_lifetime(context.policy.approvals.expiry(context.now)),
        })))
    }

    /// A remembered value passes under every grant of its action. These are the roles of the grants that would
    /// otherwise have asked about it. One that asks about every call is not affected.
    fn roles_to_remember<'p>(
        &self,
        policy: &'p Policy,
        action: &str,
        scope: Remember,
    ) -> impl Iterator<Item = &'p String> {
        let is_reached = move |kind: &&String| {
            scope == Remember::Subject || self.lineage().any(|task| task.opened.kind == **kind)
        };
        let granted =
            policy.tasks.keys().filter(is_reached).filter_map(move |kind| policy.action(kind, action));
        let grants = granted.flat_map(|granted| &granted.grants);
        grants.filter(|grant| !matches!(grant.approve, ApprovalRule::Always)).flat_map(|grant| &grant.role)
    }

    /// Takes back an unused approval, and whatever it remembered. Returns no event if that has been done already.
    pub fn withdraw_approval(
        &self,
        n: u64,
        now: Timestamp,
        DecisionDetails { by, roles, .. }: DecisionDetails,
    ) -> Result<Option<Event>, SessionError> {
        let status = self.approval_status(n, now).ok_or(SessionError::NoApproval)?;
        match status.unused_approval() {
            Some(approval) => Ok(Some(Event::Approval(ApprovalDecision {
                approve: false,
                withdrawn: true,
                by: by.map(|name| shorten(name, MAX_APPROVER_NAME).into_owned()),
                verified: roles.is_some(),
                reason: None,
                remember: None,
                ..approval.clone()
            }))),
            None if status.decision.is_some_and(|decision| decision.withdrawn) => Ok(None),
            None => Err(SessionError::NotApproved),
        }
    }

    /// Takes back the request of call `n`, so that it makes room for others. Returns no event if it has been decided.
    pub fn withdraw_request(&self, n: u64, now: Timestamp) -> Option<Event> {
        let asked = self.approvals().undecided().find(|it| (it.request.n, it.child) == (n, self.number))?;
        Some(Event::Approval(ApprovalDecision {
            n,
            key: asked.request.key,
            approve: false,
            by: None,
            verified: false,
            remember: None,
            for_subject: None,
            reason: None,
            withdrawn: true,
            expires_at: now,
        }))
    }

    /// No event marks the expiry of a child that ends before its root. So its requests and approvals expire with it,
    /// or else they would go on taking room from the family, and nobody could decide them.
    pub(super) fn within_lifetime(&self, expiry: Timestamp) -> Timestamp {
        let own = self.opened.expires_at;
        if own < self.root().opened.expires_at { expiry.min(own) } else { expiry }
    }

    fn takes_calls(&self, now: Timestamp) -> bool {
        self.is_open(now) && !self.handed_off
    }
}
