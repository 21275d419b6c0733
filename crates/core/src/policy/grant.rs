//! The grants that a kind of task has for one action.

use super::Extract;
use crate::event::Meter;
use crate::matchers::{Bound, Fields, Matcher};
use crate::text::named;
use crate::yaml::Position;

pub struct ActionGrants {
    /// There is at least one grant. The first whose `if` holds and whose `args` match applies.
    pub grants: Vec<Grant>,
    /// The facts that the grants, the flows and the tool's `trusts` use, except those that depend on the call's arguments.
    pub facts: Vec<String>,
    /// What any of the grants counts, besides the calls themselves.
    pub meters: Vec<Meter>,
    /// What any of the grants counts in a ledger.
    pub ledgers: Vec<(Meter, Across)>,
}

impl ActionGrants {
    /// The labels that any of the grants gives a call.
    pub fn labels(&self) -> impl Iterator<Item = &String> + Clone {
        self.grants.iter().flat_map(|grant| &grant.labels)
    }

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
    /// A call under this grant has these labels, besides its tool's.
    pub labels: Vec<String>,
    /// These come from `max_calls` and `max_total`.
    pub limits: Vec<BudgetLimit>,
    pub approve: ApprovalRule,
    /// The role that an approver of its calls must have.
    pub role: Option<String>,
    /// Whether what it allows may depend on the user's messages, or on what the task has captured.
    pub reads_messages: bool,
    /// Whether one of its matchers is `ask`.
    pub asks: bool,
    pub extract: Option<Extract>,
    /// The facts that it uses which depend on the call's arguments.
    pub call_facts: Vec<String>,
}

impl Grant {
    /// Its limits, and then those past which it asks a person.
    pub fn all_limits(&self) -> impl Iterator<Item = &BudgetLimit> {
        let asking =
            if let ApprovalRule::OverTotal(limits) = &self.approve { limits.as_slice() } else { &[] };
        self.limits.iter().chain(asking)
    }

    /// Whether it does more than permit the calls that its `args` match.
    pub fn restricts(&self) -> bool {
        !self.verify.named.is_empty()
            || !self.limits.is_empty()
            || self.asks
            || !self.labels.is_empty()
            || !matches!(self.approve, ApprovalRule::Never)
            || self.extract.is_some()
    }
}

pub struct BudgetLimit {
    pub meter: Meter,
    pub bound: Bound,
    pub across: Across,
    /// In milliseconds.
    pub window: Option<i64>,
}

impl BudgetLimit {
    pub fn uses_a_ledger(&self) -> bool {
        self.across != Across::Task || self.window.is_some()
    }
}

named! {
    /// Whose calls count towards a limit.
    enum Across {
        Task = "task",
        Subject = "subject",
        All = "all",
    }
}

pub enum ApprovalRule {
    Never,
    Always,
    OverTotal(Vec<BudgetLimit>),
}
