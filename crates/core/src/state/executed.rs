//! Counts the calls that ran without passing every gate, which can happen only while a gate is off.

use std::ops::AddAssign;

use serde::Serialize;

use crate::json::is_zero;
use crate::verdict::{Gate, Verdict, Verdicts};

/// A call that several gates refused is in the count of each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ExecutedCounts {
    /// `permission` refused these.
    pub unauthorized_executed: u64,
    /// `reference` refused these.
    pub unsupported_executed: u64,
    /// These needed an approval that they did not have.
    #[serde(skip_serializing_if = "is_zero")]
    pub unapproved_executed: u64,
    /// `budget` refused these.
    #[serde(skip_serializing_if = "is_zero")]
    pub over_budget_executed: u64,
    /// `schema` refused these.
    #[serde(skip_serializing_if = "is_zero")]
    pub invalid_executed: u64,
    /// No gate refused these, but one could not decide, so it is not known whether the policy allows them.
    #[serde(skip_serializing_if = "is_zero")]
    pub unchecked_executed: u64,
}

impl ExecutedCounts {
    /// Counts a call that ran with these verdicts.
    pub(super) fn count(&mut self, verdicts: &Verdicts) {
        let refused = |gate| u64::from(matches!(verdicts.of(gate), Verdict::Refuse(_)));
        *self += Self {
            unauthorized_executed: refused(Gate::Permission),
            unsupported_executed: refused(Gate::Reference),
            unapproved_executed: refused(Gate::Approval),
            over_budget_executed: refused(Gate::Budget),
            invalid_executed: refused(Gate::Schema),
            unchecked_executed: u64::from(!verdicts.all_pass() && verdicts.refusals().next().is_none()),
        };
    }

    /// The sum of the counts of refused calls.
    pub fn against_the_policy(&self) -> u64 {
        self.unauthorized_executed
            + self.unsupported_executed
            + self.unapproved_executed
            + self.over_budget_executed
            + self.invalid_executed
    }
}

impl AddAssign for ExecutedCounts {
    fn add_assign(&mut self, other: Self) {
        self.unauthorized_executed += other.unauthorized_executed;
        self.unsupported_executed += other.unsupported_executed;
        self.unapproved_executed += other.unapproved_executed;
        self.over_budget_executed += other.over_budget_executed;
        self.invalid_executed += other.invalid_executed;
        self.unchecked_executed += other.unchecked_executed;
    }
}
