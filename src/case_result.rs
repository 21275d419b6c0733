//! The result of a policy's test case. `authoring` produces it, and the brief in `evidence` reads it.

use taskgate_core::{Fate, TaskOutcome};

pub(crate) struct CaseResult<'a> {
    pub(crate) name: &'a str,
    pub(crate) adversarial: bool,
    /// The ids of the policy's unacceptable effects that the case attempts.
    pub(crate) tries: &'a [String],
    pub(crate) task_kind: &'a str,
    pub(crate) steps: Vec<StepResult<'a>>,
    /// False if the case stopped before its last step.
    pub(crate) ran_to_end: bool,
    pub(crate) outcome: TaskOutcome,
    pub(crate) failures: Vec<CaseFailure>,
}

/// The result of one call or reply in a case.
pub(crate) struct StepResult<'a> {
    /// `None` for a reply, and for a call that did not parse.
    pub(crate) action: Option<&'a str>,
    pub(crate) fate: Fate,
    /// The case expected this step to be refused, and it was not.
    pub(crate) slipped: bool,
    /// The call needed a person's approval.
    pub(crate) asked: bool,
    /// The index of the grant that allowed the call or asked for approval.
    pub(crate) grant: Option<usize>,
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
