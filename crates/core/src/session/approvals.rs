//! What people do with a task's requests for approval: look them up, decide them, and take an approval back.

use jiff::Timestamp;

use super::{MAX_APPROVER_NAME, MAX_REASON, Session, SessionError};
use crate::event::{ApprovalDecision, ApprovalState, Event, Remember};
use crate::session_context::SessionContext;
use crate::state::{ApprovalStatus, PendingApproval};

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

/// Why a step cannot be taken. Nothing is recorded for it.
/// What may come with a person's answer.
#[derive(Clone, Copy, Default)]
pub struct DecisionDetails<'a> {
    pub by: Option<&'a str>,
    pub reason: Option<&'a str>,
    /// The [revision](Session::revision) that the person was shown.
    pub revision: Option<u64>,
}

impl Session {
    /// The calls that a person can decide now.
    pub fn pending_approvals(&self, now: Timestamp) -> impl Iterator<Item = &PendingApproval> {
        let can_run = self.takes_calls(now);
        self.approvals.pending(now).filter(move |_| can_run)
    }

    /// Every request that the task still knows of.
    pub fn approval_statuses(&self, now: Timestamp) -> impl Iterator<Item = ApprovalStatus<'_>> {
        let can_run = self.takes_calls(now);
        self.approvals.statuses(now).map(move |status| match status.state {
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
        self.prompts().count() as u64
    }

    /// Takes a person's decision on what call `n` asked. Returns no event if they have already said the same.
    pub fn decide_approval(
        &self,
        context: SessionContext,
        n: u64,
        answer: impl Into<ApprovalAnswer>,
        DecisionDetails { by, reason, revision }: DecisionDetails,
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
            return match self.approvals.decisions().find(|decision| decision.n == n) {
                Some(earlier) if earlier.approve == approve && earlier.remember == remember => Ok(None),
                Some(_) => Err(SessionError::AlreadyDecided),
                None => Err(SessionError::NoApproval),
            };
        };
        if revision.is_some_and(|shown| shown != self.revision()) {
            return Err(SessionError::StaleRevision);
        }
        if remember.is_some() && pending.hides_a_doubt() {
            return Err(SessionError::HiddenArguments);
        }
        Ok(Some(Event::Approval(ApprovalDecision {
            n,
            key: pending.request.key,
            approve,
            remember,
            by: by.map(str::to_owned),
            reason: reason.map(str::trim).filter(|reason| !reason.is_empty()).map(str::to_owned),
            withdrawn: false,
            expires_at: context.policy.approvals.expiry(context.now),
        })))
    }

    /// Takes back an unused approval, and whatever it remembered. Returns no event if that has been done already.
    pub fn withdraw_approval(&self, n: u64, now: Timestamp) -> Result<Option<Event>, SessionError> {
        let status = self.approval_status(n, now).ok_or(SessionError::NoApproval)?;
        // What an approval remembered outlasts its expiry, so an expired one can be taken back too.
        match self.approvals.decisions().find(|decision| decision.n == n && decision.approve) {
            Some(approval) => Ok(Some(Event::Approval(ApprovalDecision {
                approve: false,
                withdrawn: true,
                by: None,
                reason: None,
                remember: None,
                ..approval.clone()
            }))),
            None if status.decision.is_some_and(|decision| decision.withdrawn) => Ok(None),
            None => Err(SessionError::NotApproved),
        }
    }

    fn takes_calls(&self, now: Timestamp) -> bool {
        self.is_open(now) && !self.handed_off
    }
}
