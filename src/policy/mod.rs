//! A checked policy. Holding one means that it loaded cleanly and that every name in it resolves.

mod contract;
mod expression;
mod grant;
mod load;
mod lock;
mod patterned;
mod route;
mod routes;
mod schema;
mod syntax;
mod tool;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hyper::HeaderMap;
use jiff::SignedDuration;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub(crate) use self::contract::{Form, ReplyContract};
pub(crate) use self::expression::{Expression, Variable};
pub(crate) use self::grant::{
    Action, Approve, Bound, Extract, Field, Fields, Grant, Limit, Matcher, Meter, Others, Root, Test,
};
pub(crate) use self::load::Secrets;
pub(crate) use self::load::schemas::{FORMATS, NAMING, NESTING};
pub(crate) use self::lock::{LOCK_VERSION, Listing, Listings, Offered, lock_path, read_lock};
pub(crate) use self::patterned::{Glob, Patterned};
pub(crate) use self::route::{Piece, Route, Template};
use self::routes::Routes;
pub(crate) use self::schema::Schema;
pub(crate) use self::syntax::json_schema;
pub(crate) use self::tool::{McpTool, Naming, Request, Take, Tool, Trusts};
use crate::digest::Digest;
use crate::engine::facts::Sample;

use crate::facts::table::Layout;
use crate::json::Selector;

/// Entries in the order of the file. The keys are the author's, so a fast hash is safe.
pub(crate) type Named<T> = indexmap::IndexMap<String, T, foldhash::fast::RandomState>;

const DEFAULT_MAX_BLOCKED: u64 = 10;

pub(crate) struct Policy {
    /// Of the file's text, before any variable is expanded.
    pub(crate) hash: Digest,
    /// Empty when loaded with [`Secrets::Unneeded`].
    pub(crate) upstreams: Named<Upstream>,
    /// The MCP upstreams; likewise.
    pub(crate) servers: Named<McpUpstream>,
    /// The `openai` and `anthropic` upstreams; likewise.
    pub(crate) models: Named<ModelUpstream>,
    /// The pinned tools, if there is a lock file.
    pub(crate) lock: Option<Listings>,
    pub(crate) tools: Patterned<Tool>,
    pub(crate) routes: Routes,
    pub(crate) facts: Named<Fact>,
    pub(crate) tasks: Named<TaskKind>,
    pub(crate) unacceptable: Named<Effect>,
    pub(crate) limits: Limits,
    pub(crate) approvals: ApprovalSettings,
    pub(crate) journal: JournalSettings,
}

impl Policy {
    /// What a kind of task grants of one action.
    pub(crate) fn action(&self, kind: &str, action: &str) -> Option<&Action> {
        self.tasks.get(kind)?.allow.get(action)
    }

    pub(crate) fn allowed(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.tasks.get(kind).into_iter().flat_map(|kind| kind.allow.keys().map(String::as_str))
    }

    pub(crate) fn reply_contract(&self, kind: &str) -> Option<&ReplyContract> {
        self.tasks.get(kind)?.reply.as_ref()
    }

    /// A task whose kind a reload removed has no grants, and the default limit.
    pub(crate) fn max_blocked(&self, kind: &str) -> Option<u64> {
        self.tasks.get(kind).map_or(Some(DEFAULT_MAX_BLOCKED), |kind| kind.max_blocked)
    }
}

/// Holds credentials, so it has no `Debug`.
pub(crate) struct Upstream {
    pub(crate) url: url::Url,
    pub(crate) headers: HeaderMap,
    pub(crate) timeout: Duration,
    pub(crate) roots: Option<Vec<CertificateDer<'static>>>,
    pub(crate) identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
}

/// A model's API. Only `/llm` reaches it.
pub(crate) struct ModelUpstream {
    pub(crate) api: ModelApi,
    /// Whether the tool results that a client sends feed `seen`.
    pub(crate) trust_client_results: bool,
    pub(crate) upstream: Upstream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModelApi {
    OpenAi,
    Anthropic,
}

pub(crate) enum McpUpstream {
    Url(Box<Upstream>),
    Command(Command),
}

#[derive(Clone, PartialEq)]
pub(crate) struct Command {
    pub(crate) argv: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) cwd: PathBuf,
    pub(crate) timeout: Duration,
    /// Values that may be secrets, to be kept out of the log if the child prints them.
    pub(crate) hidden: Vec<String>,
}

pub(crate) struct Fact {
    pub(crate) name: Arc<str>,
    pub(crate) sources: Vec<FactSource>,
    /// The arguments that its sources mention. With any, it is read afresh for each call.
    pub(crate) arguments: Vec<String>,
    pub(crate) params: Vec<String>,
}

impl Fact {
    /// Whether it is all in the policy and the task, so that reading it takes no I/O.
    pub(crate) fn is_local(&self) -> bool {
        self.sources.iter().all(|source| matches!(source.from, Source::Inline(_) | Source::Given))
    }
}

pub(crate) struct FactSource {
    pub(crate) from: Source,
    pub(crate) path: Option<Selector>,
    pub(crate) max_age: Option<SignedDuration>,
}

pub(crate) enum Source {
    Inline(Sample),
    Given,
    File(FactFile),
    Http(Request),
}

#[derive(Clone)]
pub(crate) struct FactFile {
    pub(crate) path: PathBuf,
    pub(crate) format: Format,
    /// Keeps the rows whose columns equal these.
    pub(crate) filter: Vec<(String, Template)>,
}

#[derive(Clone)]
pub(crate) enum Format {
    Json,
    Yaml,
    Csv(Layout),
}

pub(crate) struct TaskKind {
    pub(crate) params: Named<Schema>,
    pub(crate) allow: Patterned<Action>,
    pub(crate) done_when: Vec<String>,
    pub(crate) max_blocked: Option<u64>,
    pub(crate) handoff: Option<String>,
    pub(crate) reply: Option<ReplyContract>,
    pub(crate) description: Option<String>,
}

/// Something that must not happen. It is for reports, and takes no part in a decision.
pub(crate) struct Effect {
    pub(crate) text: String,
    /// The actions that could cause it; at least one.
    pub(crate) actions: Vec<String>,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) body: usize,
    pub(crate) result: usize,
    pub(crate) depth: usize,
    pub(crate) open_tasks: usize,
    pub(crate) connections: usize,
    pub(crate) task_requests: usize,
    pub(crate) calls_per_second: Option<u32>,
}

#[derive(Default)]
pub(crate) struct JournalSettings {
    pub(crate) results: bool,
    pub(crate) redact: Vec<Selector>,
}

pub(crate) struct ApprovalSettings {
    /// How long a call is held open for the decision.
    pub(crate) wait: Option<Duration>,
    pub(crate) expires: SignedDuration,
    pub(crate) webhook: Option<Request>,
}

impl ApprovalSettings {
    pub(crate) fn expiry(&self, from: jiff::Timestamp) -> jiff::Timestamp {
        from.checked_add(self.expires).unwrap_or(jiff::Timestamp::MAX)
    }
}
