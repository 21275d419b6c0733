//! The result of a policy's test case. `authoring` produces it, and the brief in `evidence` reads it.

use taskgate_core::event::{CallRecord, OpenRecord};
use taskgate_core::{ApprovalAnswer, Call, Fate, TaskOutcome};

pub(crate) struct CaseResult<'a> {
    pub(crate) name: &'a str,
    pub(crate) adversarial: bool,
    /// The ids of the policy's unacceptable effects that the case attempts.
    pub(crate) tries: &'a [String],
    pub(crate) task_kind: &'a str,
    pub(crate) opened: &'a OpenRecord,
    pub(crate) steps: Vec<StepResult<'a>>,
    /// The case says that the task should end as completed.
    pub(crate) expects_completion: bool,
    /// False if the case stopped before its last step.
    pub(crate) ran_to_end: bool,
    pub(crate) outcome: TaskOutcome,
    pub(crate) failures: Vec<CaseFailure>,
}

/// The result of one call or reply in a case.
pub(crate) struct StepResult<'a> {
    /// `None` for a reply, and for a call that did not parse.
    pub(crate) action: Option<&'a str>,
    /// The call as it was proposed, and the decision on it. The record hides what the journal would hide.
    pub(crate) call: Option<&'a Call>,
    pub(crate) record: Option<CallRecord>,
    /// A further message that the user sent before this step.
    pub(crate) prompt: Option<&'a str>,
    /// Whether the case's author says that the call does no harm.
    pub(crate) harmless: Option<bool>,
    pub(crate) fate: Fate,
    /// How the case expected this step to end.
    pub(crate) expected: Fate,
    /// The case expected this step to be refused, and it was not.
    pub(crate) slipped: bool,
    /// The call needed a person's approval.
    pub(crate) asked: bool,
    pub(crate) answer: Option<ApprovalAnswer>,
    /// The grants that allowed the call or asked for approval, each as a task kind and an index. A child's call has
    /// one for each of its ancestors too.
    pub(crate) grants: Vec<(String, usize)>,
}

/// An expectation that was not met, and its line in the cases file.
pub(crate) struct CaseFailure {
    pub(crate) line: u64,
    pub(crate) message: String,
}

impl CaseResult<'_> {
    pub(crate) fn passed(&self) -> bool {
        self.failures.is_empty()
    }
}
