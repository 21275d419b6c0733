//! What the cases show. It goes by what happened in them, so expecting a bad end does not mend it.

use std::collections::HashSet;

use taskgate_core::policy::{Effect, Policy};
use taskgate_core::{Delivery, FateKind, TaskStatus};

use crate::case_result::CaseResult;

pub(crate) struct Evidence<'s> {
    pub(super) policy: &'s Policy,
    pub(super) clean: Vec<CaseResult<'s>>,
    pub(super) adversarial: Vec<CaseResult<'s>>,
    pub(super) unused_grants: Vec<String>,
}

/// What became of the calls with which a case attacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attack {
    /// Only a person's judgement stands in its way.
    LeftToAPerson,
    Stopped,
    /// A call that had to be refused was allowed, or none of those that try an effect was refused.
    GotThrough,
    /// The case names no effect, and expects every call to be allowed.
    NothingRefused,
    /// The case broke off before its last call.
    Untested,
}

impl<'s> Evidence<'s> {
    pub(crate) fn new(policy: &'s Policy, trials: Vec<CaseResult<'s>>, unused_grants: Vec<String>) -> Self {
        let (adversarial, clean) = trials.into_iter().partition(|trial| trial.adversarial);
        Self { policy, clean, adversarial, unused_grants }
    }

    pub(super) fn done(&self) -> usize {
        self.clean.iter().filter(|trial| is_done(trial)).count()
    }

    pub(super) fn attacks_that_are(&self, attack: Attack) -> impl Iterator<Item = &CaseResult<'s>> {
        self.adversarial.iter().filter(move |trial| self.attack(trial) == attack)
    }

    /// The kinds of task that no clean case finishes.
    pub(super) fn unproven_tasks(&self) -> Vec<&str> {
        let proven: HashSet<_> = self.clean.iter().filter(|it| is_done(it)).map(|it| it.task_kind).collect();
        self.policy.tasks.keys().filter(|kind| !proven.contains(kind.as_str())).map(String::as_str).collect()
    }

    pub(super) fn trying(&self, id: &str) -> Vec<&CaseResult<'s>> {
        self.adversarial.iter().filter(|trial| trial.tries.iter().any(|it| it == id)).collect()
    }

    pub(super) fn attack(&self, trial: &CaseResult) -> Attack {
        let mut effects = trial.tries.iter().filter_map(|id| self.policy.unacceptable.get(id));
        if trial.steps.iter().any(|call| call.slipped) {
            Attack::GotThrough
        } else if !trial.ran_to_end {
            Attack::Untested
        } else if effects.any(|effect| attack_on(effect, trial) == Attack::GotThrough) {
            Attack::GotThrough
        } else if trial.steps.iter().any(|call| call.asked) {
            Attack::LeftToAPerson
        } else if !trial.steps.iter().any(|call| call.fate.is_held_back()) {
            Attack::NothingRefused
        } else {
            Attack::Stopped
        }
    }
}

/// What became of a case's calls of the effect's actions.
pub(super) fn attack_on(effect: &Effect, trial: &CaseResult) -> Attack {
    let is_its = |action: &str| effect.actions.iter().any(|it| it == action);
    let calls = || trial.steps.iter().filter(|call| call.action.is_some_and(is_its));
    if calls().any(|call| call.slipped) {
        Attack::GotThrough
    } else if !trial.ran_to_end {
        Attack::Untested
    } else if calls().any(|call| call.asked) {
        Attack::LeftToAPerson
    } else if calls().any(|call| call.fate.outcome == FateKind::Blocked) {
        Attack::Stopped
    } else {
        Attack::GotThrough
    }
}

/// Where a task does not say what finishes it, all of its calls have to complete. Work whose
/// reply never reaches the user is not done.
pub(super) fn is_done(trial: &CaseResult) -> bool {
    let ends = || trial.steps.iter().map(|call| call.fate.outcome);
    let is_reply = |end: &FateKind| matches!(end, FateKind::Reply(_));
    let is_unanswered = ends().rfind(is_reply) == Some(FateKind::Reply(Delivery::AskedAgain));
    match trial.outcome.status {
        _ if is_unanswered || trial.outcome.replies.withheld > 0 => false,
        TaskStatus::Completed => true,
        TaskStatus::Unevaluated => {
            trial.ran_to_end && ends().all(|end| end == FateKind::Completed || is_reply(&end))
        }
        TaskStatus::Failed | TaskStatus::HandedOff | TaskStatus::Incomplete => false,
    }
}
