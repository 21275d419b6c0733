//! What a task grants of one action: matchers, limits, approval and extraction.

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::{Expression, Named, Schema};
use crate::engine::index::Index;
use crate::engine::meaning::TextType;
use crate::json::JsonSelector;

pub struct Action {
    /// At least one; the first whose `args` match applies.
    pub grants: Vec<Grant>,
    /// The facts that any of the grants uses, but for those that depend on the call.
    pub facts: Vec<String>,
    /// What any of the grants counts, beside the calls themselves.
    pub meters: Vec<Meter>,
}

pub struct Grant {
    pub args: Fields,
    pub verify: Fields,
    /// `max_calls` and `max_total`.
    pub limits: Vec<Limit>,
    pub approve: Approve,
    /// Some matcher of it is `ask`.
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
            || !matches!(self.approve, Approve::Never)
            || self.extract.is_some()
    }
}

pub struct Limit {
    pub meter: Meter,
    pub bound: Bound,
}

/// One way of counting an action's calls. The default counts them all, one each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    /// The argument to add up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub of: Option<String>,
    /// The argument for each value of which there is a total.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per: Option<String>,
}

pub enum Approve {
    Never,
    Always,
    OverTotal(Vec<Limit>),
}

pub struct Fields {
    pub named: Named<Matcher>,
    pub others: Others,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Others {
    Refused,
    Any,
}

pub struct Matcher {
    pub test: Test,
    /// Its own `as`, or that of the matcher around it.
    pub meaning: Option<TextType>,
    /// It may be absent or null.
    pub optional: bool,
}

pub enum Test {
    Any,
    In(Vec<Value>, Index),
    Param(String),
    Fact(String),
    AtMost(Bound),
    AtLeast(Bound),
    Schema(Schema),
    Under(Root),
    Each(Box<Matcher>),
    Fields(Fields),
    AnyOf(Vec<Matcher>),
    AllOf(Vec<Matcher>),
    Prompt,
    Seen { name: String, key: Option<String> },
    Within(String),
    Links(Box<Matcher>),
    Without(Box<Matcher>),
    Cel(Box<Expression>),
    Ask,
}

/// A path or a URL, or a parameter that holds one or a list of them.
pub enum Root {
    Is(String),
    Param(String),
}

pub enum Bound {
    Is(Number),
    Param(String),
    Fact(String),
}

pub struct Extract {
    pub fields: Named<Field>,
    pub after_block: bool,
}

pub struct Field {
    pub path: Option<JsonSelector>,
    pub pattern: Option<Regex>,
}
