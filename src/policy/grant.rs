//! What a task grants of one action: matchers, limits, approval and extraction.

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::{Expression, Named, Schema};
use crate::engine::index::Index;
use crate::engine::meaning::Meaning;
use crate::json::Selector;

pub(crate) struct Action {
    /// At least one; the first whose `args` match applies.
    pub(crate) grants: Vec<Grant>,
    /// The facts that any of the grants uses, but for those that depend on the call.
    pub(crate) facts: Vec<String>,
    /// What any of the grants counts, beside the calls themselves.
    pub(crate) meters: Vec<Meter>,
}

pub(crate) struct Grant {
    pub(crate) args: Fields,
    pub(crate) verify: Fields,
    /// `max_calls` and `max_total`.
    pub(crate) limits: Vec<Limit>,
    pub(crate) approve: Approve,
    /// Some matcher of it is `ask`.
    pub(crate) asks: bool,
    pub(crate) extract: Option<Extract>,
    /// The facts that it uses which depend on the call's arguments.
    pub(crate) call_facts: Vec<String>,
}

impl Grant {
    /// Whether it does more than permit the calls that its `args` match.
    pub(crate) fn restricts(&self) -> bool {
        !self.verify.named.is_empty()
            || !self.limits.is_empty()
            || self.asks
            || !matches!(self.approve, Approve::Never)
            || self.extract.is_some()
    }
}

pub(crate) struct Limit {
    pub(crate) meter: Meter,
    pub(crate) bound: Bound,
}

/// One way of counting an action's calls. The default counts them all, one each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Meter {
    /// The argument to add up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) of: Option<String>,
    /// The argument for each value of which there is a total.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) per: Option<String>,
}

pub(crate) enum Approve {
    Never,
    Always,
    OverTotal(Vec<Limit>),
}

pub(crate) struct Fields {
    pub(crate) named: Named<Matcher>,
    pub(crate) others: Others,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Others {
    Refused,
    Any,
}

pub(crate) struct Matcher {
    pub(crate) test: Test,
    /// Its own `as`, or that of the matcher around it.
    pub(crate) meaning: Option<Meaning>,
    /// It may be absent or null.
    pub(crate) optional: bool,
}

pub(crate) enum Test {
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
pub(crate) enum Root {
    Is(String),
    Param(String),
}

pub(crate) enum Bound {
    Is(Number),
    Param(String),
    Fact(String),
}

pub(crate) struct Extract {
    pub(crate) fields: Named<Field>,
    pub(crate) after_block: bool,
}

pub(crate) struct Field {
    pub(crate) path: Option<Selector>,
    pub(crate) pattern: Option<Regex>,
}
