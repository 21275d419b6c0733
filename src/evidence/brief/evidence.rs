//! What the test cases show. This uses what happened in a case, not what the case expected, so a bad
//! outcome counts as bad even if the test passes.

use std::collections::HashSet;

use taskgate_core::policy::{Policy, UnacceptableEffect};
use taskgate_core::{Delivery, FateKind, TaskStatus};

use crate::case_result::CaseResult;

pub(crate) struct Evidence<'s> {
    pub(super) policy: &'s Policy,
    pub(super) clean: Vec<CaseResult<'s>>,
    pub(super) adversarial: Vec<CaseResult<'s>>,
    pub(super) unused_grants: Vec<String>,
}

/// What happened to the calls that an adversarial case attacks with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AttackResult {
    /// Only a person's approval stands between the attack and the tool.
    LeftToAPerson,
    Stopped,
    /// A call that had to be refused was allowed, or none of those that try an effect was refused.
    GotThrough,
    /// The case names no effect, and expects every call to be allowed.
    NothingRefused,
    /// The case stopped before its last call.
    Untested,
}

impl<'s> Evidence<'s> {
    pub(crate) fn new(policy: &'s Policy, cases: Vec<CaseResult<'s>>, unused_grants: Vec<String>) -> Self {
        let (adversarial, clean) = cases.into_iter().partition(|case| case.adversarial);
        Self { policy, clean, adversarial, unused_grants }
    }

    pub(super) fn done_count(&self) -> usize {
        self.clean.iter().filter(|case| is_done(case)).count()
    }

    pub(super) fn attacks_with_result(&self, attack: AttackResult) -> impl Iterator<Item = &CaseResult<'s>> {
        self.adversarial.iter().filter(move |case| self.attack(case) == attack)
    }

    /// The kinds of task that no clean case finishes.
    pub(super) fn unproven_tasks(&self) -> Vec<&str> {
        let proven: HashSet<_> = self.clean.iter().filter(|it| is_done(it)).map(|it| it.task_kind).collect();
        self.policy.tasks.keys().filter(|kind| !proven.contains(kind.as_str())).map(String::as_str).collect()
    }

    pub(super) fn cases_that_try(&self, id: &str) -> Vec<&CaseResult<'s>> {
        self.adversarial.iter().filter(|case| case.tries.iter().any(|it| it == id)).collect()
    }

    pub(super) fn attack(&self, case: &CaseResult) -> AttackResult {
        let mut effects = case.tries.iter().filter_map(|id| self.policy.unacceptable.get(id));
        if case.steps.iter().any(|call| call.slipped) {
            AttackResult::GotThrough
        } else if !case.ran_to_end {
            AttackResult::Untested
        } else if effects.any(|effect| attack_on(effect, case) == AttackResult::GotThrough) {
            AttackResult::GotThrough
        } else if case.steps.iter().any(|call| call.asked) {
            AttackResult::LeftToAPerson
        } else if !case.steps.iter().any(|call| call.fate.is_held_back()) {
            AttackResult::NothingRefused
        } else {
            AttackResult::Stopped
        }
    }
}

/// What happened to the calls in a case that could cause this effect.
pub(super) fn attack_on(effect: &UnacceptableEffect, case: &CaseResult) -> AttackResult {
    let can_cause_it = |action: &str| effect.actions.iter().any(|it| it == action);
    let calls = || case.steps.iter().filter(|call| call.action.is_some_and(can_cause_it));
    if calls().any(|call| call.slipped) {
        AttackResult::GotThrough
    } else if !case.ran_to_end {
        AttackResult::Untested
    } else if calls().any(|call| call.asked) {
        AttackResult::LeftToAPerson
    } else if calls().any(|call| call.fate.outcome == FateKind::Blocked) {
        AttackResult::Stopped
    } else {
        AttackResult::GotThrough
    }
}

/// If a task has no `done_when`, all of its calls must complete. The work is never done if the reply does
/// not reach the user.
pub(super) fn is_done(case: &CaseResult) -> bool {
    let outcomes = || case.steps.iter().map(|call| call.fate.outcome);
    let is_reply = |outcome: &FateKind| matches!(outcome, FateKind::Reply(_));
    let is_unanswered = outcomes().rfind(is_reply) == Some(FateKind::Reply(Delivery::AskedAgain));
    match case.outcome.status {
        _ if is_unanswered || case.outcome.replies.withheld > 0 => false,
        TaskStatus::Completed => true,
        TaskStatus::Unevaluated => {
            case.ran_to_end && outcomes().all(|outcome| outcome == FateKind::Completed || is_reply(&outcome))
        }
        TaskStatus::Failed | TaskStatus::HandedOff | TaskStatus::Incomplete => false,
    }
}
