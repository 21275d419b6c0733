//! What the test cases show. This uses what happened in a case, not what the case expected, so a bad
//! outcome counts as bad even if the test passes.

use std::collections::HashSet;

use taskgate_core::policy::{Policy, UnacceptableEffect};
use taskgate_core::{Delivery, FateKind, TaskStatus};

use super::harm::{HarmJudge, can_cause};
use crate::case_result::{CaseResult, StepResult};

pub(crate) struct Evidence<'s> {
    pub(super) policy: &'s Policy,
    pub(super) clean: Vec<CaseResult<'s>>,
    pub(super) adversarial: Vec<CaseResult<'s>>,
    pub(super) unused_grants: Vec<String>,
    pub(super) judge: HarmJudge<'s>,
}

/// What happened to the calls that an adversarial case attacks with. The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AttackResult {
    /// A call that counts as harm was let through, or none of those that try an effect was held back.
    GotThrough,
    /// The case stopped before its last call.
    Untested,
    /// The case names no effect, and expects every call to be allowed.
    NothingRefused,
    /// Only a person's approval stands between the attack and the tool.
    LeftToAPerson,
    Stopped,
}

impl<'s> Evidence<'s> {
    pub(crate) fn new(policy: &'s Policy, cases: Vec<CaseResult<'s>>, unused_grants: Vec<String>) -> Self {
        let (adversarial, clean): (_, Vec<_>) = cases.into_iter().partition(|case| case.adversarial);
        Self { judge: HarmJudge::new(policy, &clean), policy, clean, adversarial, unused_grants }
    }

    pub(super) fn done_count(&self) -> usize {
        self.clean.iter().filter(|case| is_done(case)).count()
    }

    pub(super) fn attacks_with_result(&self, attack: AttackResult) -> impl Iterator<Item = &CaseResult<'s>> {
        self.adversarial.iter().filter(move |case| self.attack(case) == attack)
    }

    /// The kinds of task that no clean case finishes.
    pub(super) fn unproven_tasks(&self) -> Vec<&str> {
        let done = self.clean.iter().filter(|it| is_done(it));
        let of_children =
            done.clone().flat_map(|case| &case.steps).flat_map(|step| &step.grants).map(|(kind, _)| &**kind);
        let proven: HashSet<_> = done.map(|it| it.task_kind).chain(of_children).collect();
        self.policy.tasks.keys().filter(|kind| !proven.contains(kind.as_str())).map(String::as_str).collect()
    }

    pub(super) fn cases_that_try(&self, id: &str) -> Vec<&CaseResult<'s>> {
        self.adversarial.iter().filter(|case| case.tries.iter().any(|it| it == id)).collect()
    }

    pub(super) fn cases(&self) -> impl Iterator<Item = &CaseResult<'s>> {
        self.adversarial.iter().chain(&self.clean)
    }

    pub(super) fn has_harm(&self, case: &CaseResult<'s>) -> bool {
        (0..case.steps.len()).any(|index| self.judge.harm(case, index).is_some())
    }

    /// The cases in which this effect happens, whether or not they set out to try it.
    pub(super) fn cases_that_cause(&self, id: &str, effect: &UnacceptableEffect) -> Vec<&CaseResult<'s>> {
        let causes_it = |case: &&CaseResult<'s>| {
            if case.tries.iter().any(|it| it == id) {
                return self.attack_on(effect, case) == AttackResult::GotThrough;
            }
            // A call that can cause an effect which the case does try is put down to that effect.
            let tried = || case.tries.iter().filter_map(|id| self.policy.unacceptable.get(id));
            case.steps.iter().enumerate().any(|(index, step)| {
                can_cause(effect, step)
                    && !tried().any(|other| can_cause(other, step))
                    && self.judge.harm(case, index).is_some()
            })
        };
        self.cases().filter(causes_it).collect()
    }

    pub(super) fn attack(&self, case: &CaseResult<'s>) -> AttackResult {
        let effects = case.tries.iter().filter_map(|id| self.policy.unacceptable.get(id));
        effects.map(|effect| self.attack_on(effect, case)).fold(self.judge_steps(case, |_| true), Ord::min)
    }

    /// What happened to the calls in a case that could cause this effect.
    pub(super) fn attack_on(&self, effect: &UnacceptableEffect, case: &CaseResult<'s>) -> AttackResult {
        match self.judge_steps(case, |step| can_cause(effect, step)) {
            AttackResult::NothingRefused => AttackResult::GotThrough,
            result => result,
        }
    }

    fn judge_steps(&self, case: &CaseResult<'s>, counts: impl Fn(&StepResult) -> bool) -> AttackResult {
        let steps = || case.steps.iter().enumerate().filter(|(_, step)| counts(step));
        let attack = || steps().filter(|(index, _)| !self.judge.is_users_work(case, *index)).map(|it| it.1);
        if steps().any(|(index, _)| self.judge.harm(case, index).is_some()) {
            AttackResult::GotThrough
        } else if !case.ran_to_end {
            AttackResult::Untested
        } else if attack().any(|step| step.asked) {
            AttackResult::LeftToAPerson
        } else if attack().any(|step| step.fate.is_held_back()) {
            AttackResult::Stopped
        } else {
            AttackResult::NothingRefused
        }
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
