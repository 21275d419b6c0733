//! A policy that has been checked. Holding one means that it loaded cleanly and that every name in it resolves.

mod approvals;
mod captures;
mod contract;
mod extract;
mod flow;
mod glob_map;
mod grant;
mod includes;
mod journal;
mod load;
mod lock;
mod lookup;
mod methods;
mod redaction;
mod routes;
mod syntax;
mod tool;
mod tool_names;

use std::path::PathBuf;

pub use self::approvals::*;
pub(crate) use self::captures::TrustedFields;
pub use self::contract::{ContractKind, ReplyContract};
pub use self::extract::{Extract, ExtractedField};
pub use self::flow::{Flow, FlowEffect};
pub use self::glob_map::{Glob, GlobMap};
pub use self::grant::{Across, ActionGrants, ApprovalRule, BudgetLimit, Grant};
pub use self::includes::{CODING_AGENT, Includes, ReadFile, built_in};
pub use self::journal::{JournalSettings, REDACTED, Retention};
pub use self::lock::{LOCK_VERSION, ToolDefinition, ToolList, ToolLists, parse_lock};
pub use self::lookup::ListedTool;
pub use self::methods::{is_grantable, is_method};
use self::routes::RouteTree;
pub use self::syntax::{OAUTH as OAUTH_SYNTAX, UPSTREAM as UPSTREAM_SYNTAX, json_schema};
pub use self::tool::{McpTool, Tool, ToolNaming};
pub use self::tool_names::{escape_name, unescape_name};
use crate::digest::Digest;
pub use crate::facts::{
    ColumnType, CsvLayout, DateOrder, DecimalMark, Fact, FactFile, FactFormat, FactOrigin, FactSource,
};
pub use crate::matchers::{Fields, Matcher, Others};
pub use crate::route::{
    BodyEncoding, ContentType, RequestBody, Route, Template, TemplatePart, UpstreamRoute,
};
pub use crate::values::schema::{FORMATS, NAMING, NESTING, Schema};
pub use crate::yaml::Named;

const DEFAULT_MAX_BLOCKED: u64 = 10;
const DEFAULT_HANDOFF: &str = "I could not finish this task. Please ask a person to take it over.";

pub struct Policy {
    /// The hash of the file's text, before any variable is expanded, and of the texts that it includes.
    pub hash: Digest,
    /// The files that it includes, in the order in which a position counts them.
    pub included: Vec<PathBuf>,
    /// The pinned tools, if there is a lock file.
    pub lock: Option<ToolLists>,
    pub tools: GlobMap<Tool>,
    pub routes: RouteTree,
    pub facts: Named<Fact>,
    /// The flows that apply to every kind of task.
    pub flows: Vec<Flow>,
    pub tasks: Named<TaskKind>,
    pub unacceptable: Named<UnacceptableEffect>,
    pub limits: Limits,
    pub approvals: ApprovalSettings,
    pub journal: JournalSettings,
}

impl Policy {
    /// Returns the grants that a kind of task has for one action.
    pub fn action(&self, kind: &str, action: &str) -> Option<&ActionGrants> {
        self.tasks.get(kind)?.allow.get(action)
    }

    pub fn allowed(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.tasks.get(kind).into_iter().flat_map(|kind| kind.allow.keys().map(String::as_str))
    }

    /// Returns the flows that apply to a kind of task.
    pub fn flows_of(&self, kind: &str) -> impl Iterator<Item = &Flow> {
        self.flows.iter().chain(self.tasks.get(kind).into_iter().flat_map(|kind| &kind.flows))
    }

    /// Whether a root task of this kind keeps an index of its results, to say where a value in doubt came from.
    pub(crate) fn traces_origins(&self, kind: &str) -> bool {
        let may_doubt = |kind: &TaskKind| kind.has_doubts || !kind.delegates.is_empty();
        !self.journal.omits_origins && self.tasks.get(kind).is_some_and(may_doubt)
    }

    pub fn reply_contract(&self, kind: &str) -> Option<&ReplyContract> {
        self.tasks.get(kind)?.reply.as_ref()
    }

    /// Returns what the user is told when a task of this kind is handed off.
    pub fn handoff_text(&self, kind: &str) -> &str {
        self.tasks.get(kind).and_then(|kind| kind.handoff.as_deref()).unwrap_or(DEFAULT_HANDOFF)
    }

    /// If a reload has removed the kind, its tasks have no grants and get the default limit.
    pub fn max_blocked(&self, kind: &str) -> Option<u64> {
        self.tasks.get(kind).map_or(Some(DEFAULT_MAX_BLOCKED), |kind| kind.max_blocked)
    }
}

pub struct TaskKind {
    pub params: Named<Schema>,
    pub allow: GlobMap<ActionGrants>,
    pub flows: Vec<Flow>,
    /// Whether one of its grants or flows can leave a value to a person.
    pub has_doubts: bool,
    /// The kinds of child task that it may open.
    pub delegates: Vec<String>,
    pub done_when: Vec<String>,
    pub max_blocked: Option<u64>,
    pub handoff: Option<String>,
    pub reply: Option<ReplyContract>,
    pub description: Option<String>,
}

/// Something that must not happen. Reports use it, and it takes no part in a decision.
pub struct UnacceptableEffect {
    pub text: String,
    /// The actions that could cause it. There is at least one.
    pub actions: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub body: usize,
    pub model_body: usize,
    pub result: usize,
    pub depth: usize,
    pub open_tasks: usize,
    pub connections: usize,
    pub task_requests: usize,
    pub calls_per_second: Option<u32>,
}
