//! A number to compare with, as `at_most`, `at_least` and a grant's limits take it.

use std::fmt;

use serde_json::{Number, Value};

use super::{MatchContext, NoMatch, Scope};
use crate::verdict::{Reason, Verdict};
use crate::yaml::{NUMBER, Node, NodeKind, Problem, Syntax, TEXT, entry};

pub(super) static SYNTAX: Syntax = Syntax::new(
    "bound",
    &[
        entry("is", NUMBER, "a constant"),
        entry("param", TEXT, "a parameter of the task"),
        entry("fact", TEXT, "a fact"),
    ],
);

pub enum Bound {
    Is(Number),
    Param(String),
    Fact(String),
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
            [(_, inner)] => number(inner),
            _ => Err(node.at.problem("a bound has exactly one of `is`, `param` and `fact`")),
        }
    }

    pub fn number<'v>(&'v self, context: &'v MatchContext) -> Result<&'v Number, NoMatch> {
        // A fact that holds no number neither supports the value nor contradicts it.
        let no_number = NoMatch::Unchecked(Verdict::Refuse(Reason::FactUnavailable));
        match self {
            Self::Is(constant) => Ok(constant),
            Self::Param(name) => context.param(name).and_then(Value::as_number).ok_or(NoMatch::Differs),
            Self::Fact(name) => context.fact(name, None)?.as_number().ok_or(no_number),
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Is(constant) => constant.fmt(f),
            Self::Param(name) => write!(f, "the parameter `{name}`"),
            Self::Fact(name) => write!(f, "the fact `{name}`"),
        }
    }
}
