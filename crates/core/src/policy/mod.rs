//! A checked policy. Holding one means that it loaded cleanly and that every name in it resolves.

mod contract;
mod expression;
mod grant;
mod load;
mod lock;
mod methods;
mod patterned;
mod route;
mod routes;
mod schema;
mod syntax;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;

pub use self::contract::{Form, ReplyContract};
pub use self::expression::{Expression, Variable};
pub use self::grant::{
    Action, Approve, Bound, Extract, Field, Fields, Grant, Limit, Matcher, Meter, Others, Root, Test,
};
pub use self::load::schemas::{FORMATS, NAMING, NESTING};
pub use self::lock::{LOCK_VERSION, ToolDefinition, ToolList, ToolLists, parse_lock};
pub use self::methods::{is_grantable, is_method};
pub use self::patterned::{Glob, GlobMap};
pub use self::route::{Route, Template, TemplatePart};
use self::routes::Routes;
pub use self::schema::Schema;
pub use self::syntax::{UPSTREAM as UPSTREAM_SYNTAX, json_schema};
pub use self::tool::{McpTool, Naming, Request, Take, Tool, Trusts};
use crate::digest::Digest;
use crate::engine::facts::SourceValue;
use crate::json::JsonSelector;

/// Entries in the order of the file. The keys are the author's, so a fast hash is safe.
pub type Named<T> = indexmap::IndexMap<String, T, foldhash::fast::RandomState>;

const DEFAULT_MAX_BLOCKED: u64 = 10;

pub struct Policy {
    /// Of the file's text, before any variable is expanded.
    pub hash: Digest,
    /// The pinned tools, if there is a lock file.
    pub lock: Option<ToolLists>,
    pub tools: GlobMap<Tool>,
    pub routes: Routes,
    pub facts: Named<Fact>,
    pub tasks: Named<TaskKind>,
    pub unacceptable: Named<Effect>,
    pub limits: Limits,
    pub approvals: ApprovalSettings,
    pub journal: JournalSettings,
}

impl Policy {
    /// What a kind of task grants of one action.
    pub fn action(&self, kind: &str, action: &str) -> Option<&Action> {
        self.tasks.get(kind)?.allow.get(action)
    }

    pub fn allowed(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.tasks.get(kind).into_iter().flat_map(|kind| kind.allow.keys().map(String::as_str))
    }

    pub fn reply_contract(&self, kind: &str) -> Option<&ReplyContract> {
        self.tasks.get(kind)?.reply.as_ref()
    }

    /// A task whose kind a reload removed has no grants, and the default limit.
    pub fn max_blocked(&self, kind: &str) -> Option<u64> {
        self.tasks.get(kind).map_or(Some(DEFAULT_MAX_BLOCKED), |kind| kind.max_blocked)
    }
}

pub struct Fact {
    pub name: Arc<str>,
    pub sources: Vec<FactSource>,
    /// The arguments that its sources mention. With any, it is read afresh for each call.
    pub arguments: Vec<String>,
    pub params: Vec<String>,
}

impl Fact {
    /// Whether it is all in the policy and the task, so that reading it takes no I/O.
    pub fn is_local(&self) -> bool {
        self.sources.iter().all(|source| matches!(source.from, Source::Inline(_) | Source::Given))
    }
}

pub struct FactSource {
    pub from: Source,
    pub path: Option<JsonSelector>,
    pub max_age: Option<SignedDuration>,
}

pub enum Source {
    Inline(SourceValue),
    Given,
    File(FactFile),
    Http(Request),
}

#[derive(Clone)]
pub struct FactFile {
    pub path: PathBuf,
    pub format: Format,
    /// Keeps the rows whose columns equal these.
    pub filter: Vec<(String, Template)>,
}

#[derive(Clone)]
pub enum Format {
    Json,
    Yaml,
    Csv(CsvLayout),
}

pub struct TaskKind {
    pub params: Named<Schema>,
    pub allow: GlobMap<Action>,
    pub done_when: Vec<String>,
    pub max_blocked: Option<u64>,
    pub handoff: Option<String>,
    pub reply: Option<ReplyContract>,
    pub description: Option<String>,
}

/// Something that must not happen. It is for reports, and takes no part in a decision.
pub struct Effect {
    pub text: String,
    /// The actions that could cause it; at least one.
    pub actions: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub body: usize,
    pub result: usize,
    pub depth: usize,
    pub open_tasks: usize,
    pub connections: usize,
    pub task_requests: usize,
    pub calls_per_second: Option<u32>,
}

#[derive(Default)]
pub struct JournalSettings {
    pub results: bool,
    pub redact: Vec<JsonSelector>,
}

pub struct ApprovalSettings {
    /// How long a call is held open for the decision.
    pub wait: Option<Duration>,
    pub expires: SignedDuration,
    pub webhook: Option<Request>,
}

impl ApprovalSettings {
    pub fn expiry(&self, from: jiff::Timestamp) -> jiff::Timestamp {
        from.checked_add(self.expires).unwrap_or(jiff::Timestamp::MAX)
    }
}

/// What the policy says about a table.
#[derive(Clone, Debug, Default)]
pub struct CsvLayout {
    /// The columns that the policy mentions, as it spells them. If there are none, all columns are used.
    pub names: Vec<String>,
    /// Declared types; the other columns' are inferred.
    pub columns: Vec<(String, Column)>,
    pub decimal: Option<Decimal>,
    pub dates: Option<DateOrder>,
}

/// The type of a column's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Text,
    Number,
    Date,
    Boolean,
}

/// The mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

/// How to read a date such as 01/02/2026.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}
