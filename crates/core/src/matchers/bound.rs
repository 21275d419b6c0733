//! A number to compare with, as `at_most`, `at_least` and a grant's limits take it.

use std::fmt;

use serde_json::Number;

use super::{MatchContext, NoMatch, Scope};
use crate::state::TaskState;
use crate::verdict::{Reason, Verdict};
use crate::yaml::{NUMBER, Node, NodeKind, Problem, Syntax, TEXT, entry};

pub(super) static SYNTAX: Syntax = Syntax::new(
    "bound",
    &[
        entry("is", NUMBER, "a constant"),
        entry("param", TEXT, "a parameter of the task"),
        entry("fact", TEXT, "a fact"),
        entry("subject", TEXT, "an attribute of the task's subject"),
    ],
);

pub enum Bound {
    Is(Number),
    Param(String),
    Fact(String),
    Subject(String),
}

impl Bound {
    pub fn load(scope: &mut Scope, node: &Node) -> Result<Self, Problem> {
        let number = |node: &Node| match &node.kind {
            NodeKind::Number(number) => Ok(Self::Is(number.clone())),
            _ => Err(node.expected("a number, `{ param: … }` or `{ fact: … }`")),
        };
        if !matches!(node.kind, NodeKind::Map(_)) {
            return number(node);
        }
        match SYNTAX.read(node)?.entries() {
            [(key, inner)] if key.name == "param" => scope.param(inner.at, inner.text()?).map(Self::Param),
            [(key, inner)] if key.name == "fact" => scope.fact(inner).map(Self::Fact),
            [(key, inner)] if key.name == "subject" => Ok(Self::Subject(inner.text()?.to_owned())),
            [(_, inner)] => number(inner),
            _ => Err(node.at.problem("a bound has exactly one of `is`, `param`, `fact` and `subject`")),
        }
    }

    pub fn number<'v>(&'v self, context: &'v MatchContext) -> Result<&'v Number, NoMatch> {
        // A fact that holds no number neither supports the value nor contradicts it.
        let no_number = NoMatch::Unchecked(Verdict::Refuse(Reason::FactUnavailable));
        match self {
            Self::Fact(name) => context.fact(name, None)?.as_number().ok_or(no_number),
            _ => self.number_in(context.task).ok_or(NoMatch::Differs),
        }
    }

    /// The number, unless it is a fact's or the task lacks it.
    pub fn number_in<'v>(&'v self, task: &'v TaskState) -> Option<&'v Number> {
        match self {
            Self::Is(constant) => Some(constant),
            Self::Param(name) => task.opened.params.get(name)?.as_number(),
            Self::Subject(name) => task.attribute(name)?.as_number(),
            Self::Fact(_) => None,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Is(constant) => constant.fmt(f),
            Self::Param(name) => write!(f, "the parameter `{name}`"),
            Self::Fact(name) => write!(f, "the fact `{name}`"),
            Self::Subject(name) => write!(f, "the subject's `{name}`"),
        }
    }
}
