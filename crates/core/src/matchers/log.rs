//! A log of the checks that one decision made, for the policy's author. No verdict depends on it.

use std::cell::{Cell, RefCell};

use serde_json::Value;

use super::{MatchResult, NoMatch};
use crate::text::named;
use crate::values::TextType;
use crate::verdict::{Reason, Verdict};
use crate::yaml::Position;

/// Past this many checks, the log leaves out the matchers that pass. Past twice as many, it leaves out all.
const MAX_CHECKS: usize = 10_000;

/// One thing that was tried, with the checks that it was made of.
#[derive(Clone, Debug)]
pub struct Check {
    pub subject: CheckSubject,
    pub at: Position,
    pub outcome: CheckOutcome,
    pub parts: Vec<Check>,
}

#[derive(Clone, Debug)]
pub enum CheckSubject {
    /// One of the action's grants, counted from 0.
    Grant(usize),
    /// A grant's `if`.
    Condition,
    /// A grant's `verify`. Its position is the grant's.
    Verify,
    /// A flow that leads to the call's tool. It passes if its `unless` exempts the call, and fails if it refuses the call.
    Flow {
        after: Vec<String>,
    },
    /// All the checks of one of a child task's ancestors. This has no position.
    Ancestor {
        kind: String,
    },
    /// An argument, or a field of one.
    Field(String),
    /// The policy requires this field, and the call lacks it.
    MissingField(String),
    /// The call has this field, and the policy does not name it. This has no position.
    UnnamedField(String),
    Matcher(CheckedMatcher),
}

#[derive(Clone, Debug)]
pub struct CheckedMatcher {
    /// The key or the word with which the policy writes it. Several keys together are `all_of`.
    pub key: &'static str,
    /// The name after `rule`.
    pub rule: Option<String>,
    pub text_type: Option<TextType>,
    pub optional: bool,
    /// Completes the sentence "The value must …". A matcher with parts has this only from its `description`.
    pub must: Option<String>,
    /// This is `None` if the value is large, or not wholly known.
    pub value: Option<Value>,
}

named! {
    enum CheckOutcome {
        Passed = "passed",
        Failed = "failed",
        /// It passes if a person agrees.
        Asks = "asks",
        /// A grant's `if` is false, or the task lacks a label of a flow's `after`.
        Skipped = "skipped",
        /// An input that it needs is unknown.
        Undecided = "undecided",
        /// A fact is missing, stale, disputed or cannot be read.
        NoFact = "no_fact",
        TooLarge = "too_large",
        /// The rule itself failed, as an expression can.
        Broken = "broken",
    }
}

impl From<MatchResult> for CheckOutcome {
    fn from(result: MatchResult) -> Self {
        match result {
            Ok(()) => Self::Passed,
            Err(NoMatch::Differs) => Self::Failed,
            Err(NoMatch::Ask) => Self::Asks,
            Err(NoMatch::Broken) => Self::Broken,
            Err(NoMatch::Unchecked(Verdict::Undecided)) => Self::Undecided,
            Err(NoMatch::Unchecked(Verdict::Refuse(Reason::TooLarge))) => Self::TooLarge,
            Err(NoMatch::Unchecked(_)) => Self::NoFact,
        }
    }
}

impl Check {
    pub(crate) fn new(subject: CheckSubject, at: Position, outcome: impl Into<CheckOutcome>) -> Self {
        Self { subject, at, outcome: outcome.into(), parts: Vec::new() }
    }

    pub fn matcher(&self) -> Option<&CheckedMatcher> {
        if let CheckSubject::Matcher(matcher) = &self.subject { Some(matcher) } else { None }
    }
}

#[derive(Default)]
pub(super) struct CheckLog {
    /// The checks that have ended, and that are not yet part of another.
    ended: RefCell<Vec<Check>>,
    /// How many checks that holds, with all their parts.
    count: Cell<usize>,
}

impl CheckLog {
    pub(super) fn record<T>(&self, run: impl FnOnce() -> T, entry: impl FnOnce(&T, &[Check]) -> Check) -> T {
        let (start, count_before) = (self.ended.borrow().len(), self.count.get());
        let output = run();
        let mut ended = self.ended.borrow_mut();
        let parts = ended.split_off(start);
        let check = entry(&output, &parts);
        let limit = if check.outcome == CheckOutcome::Passed { MAX_CHECKS } else { 2 * MAX_CHECKS };
        if count_before >= limit && check.matcher().is_some() {
            self.count.set(count_before);
        } else {
            self.count.set(self.count.get() + 1);
            ended.push(Check { parts, ..check });
        }
        output
    }

    /// A matcher that is part of nothing ran only for a grant that stands in when none matches, so it is left out.
    pub(super) fn take(&self) -> Vec<Check> {
        self.ended.take().into_iter().filter(|check| check.matcher().is_none()).collect()
    }
}
