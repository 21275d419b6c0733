//! The grants that a kind of task has for one action.

use super::Extract;
use crate::event::Meter;
use crate::matchers::{Bound, Fields, Matcher};
use crate::yaml::Position;

pub struct ActionGrants {
    /// There is at least one grant. The first whose `if` holds and whose `args` match applies.
    pub grants: Vec<Grant>,
    /// The facts that the grants, the flows and the tool's `trusts` use, except those that depend on the call's arguments.
    pub facts: Vec<String>,
    /// What any of the grants counts, besides the calls themselves.
    pub meters: Vec<Meter>,
}

impl ActionGrants {
    /// Whether any of the grants uses a fact that depends on the call's arguments.
    pub fn has_call_facts(&self) -> bool {
        self.grants.iter().any(|grant| !grant.call_facts.is_empty())
    }
}

pub struct Grant {
    /// Where the policy has this grant.
    pub at: Position,
    /// Its `if`.
    pub condition: Option<Matcher>,
    pub args: Fields,
    pub verify: Fields,
    /// These come from `max_calls` and `max_total`.
    pub limits: Vec<BudgetLimit>,
    pub approve: ApprovalRule,
    /// Whether one of its matchers is `ask`.
    pub asks: bool,
    pub extract: Option<Extract>,
    /// The facts that it uses which depend on the call's arguments.
    pub call_facts: Vec<String>,
}

impl Grant {
    /// Whether it does more than permit the calls that its `args` match.
    pub fn restricts(&self) -> bool {
        !self.verify.named.is_empty()
            || !self.limits.is_empty()
            || self.asks
            || !matches!(self.approve, ApprovalRule::Never)
            || self.extract.is_some()
    }
}

pub struct BudgetLimit {
    pub meter: Meter,
    pub bound: Bound,
}

pub enum ApprovalRule {
    Never,
    Always,
    OverTotal(Vec<BudgetLimit>),
}
