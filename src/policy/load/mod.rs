//! From YAML to a [`Policy`], with a problem for each entry that is wrong.

mod budgets;
mod facts;
mod matchers;
mod provenance;
mod replies;
pub(super) mod schemas;
mod servers;
mod tasks;
mod tools;
mod upstreams;

use std::path::Path;

use self::tools::Offer;
use self::upstreams::Loaded;
use super::{
    Effect, JournalSettings, Limits, Listings, Named, Patterned, Policy, Request, Route, Routes, lock_path,
    read_lock, syntax,
};
use crate::digest::Digest;
use crate::json::MAX_DEPTH;
use crate::yaml::{At, Key, Kind, Node, Problem, Problems, Section};

const MAX_FILE: u64 = 16 << 20;

/// Where `${VAR}` and the upstreams' key files come from.
#[derive(Clone, Copy)]
pub(crate) enum Secrets<'a> {
    /// This process's environment.
    Environment,
    Given(&'a [(String, String)]),
    /// Nothing will be contacted, so upstreams are checked only as far as no secret is needed.
    Unneeded,
}

impl Policy {
    /// Reads a policy, and the lock file beside it if there is one.
    pub(crate) fn load(path: &Path, secrets: Secrets) -> Result<Self, Problems> {
        let file = lock_path(path);
        let lock =
            read_lock(&file).map_err(|why| Problems::new(&file, "", vec![At::default().problem(why)]))?;
        let policy = Self::load_against(path, secrets, lock.as_ref().unwrap_or(&Listings::default()))?;
        Ok(Self { lock, ..policy })
    }

    /// Checks the names of MCP tools and their arguments against `listings`, and reads no lock file.
    pub(crate) fn load_against(path: &Path, secrets: Secrets, listings: &Listings) -> Result<Self, Problems> {
        match crate::text::read(path, MAX_FILE) {
            Ok(text) => Self::parse(&text, path, secrets, listings),
            Err(error) => {
                Err(Problems::new(path, "", vec![At::default().problem(format!("cannot be read: {error}"))]))
            }
        }
    }

    /// `path` names the text in messages, and its folder is where relative paths start.
    pub(crate) fn parse(
        text: &str,
        path: &Path,
        secrets: Secrets,
        listings: &Listings,
    ) -> Result<Self, Problems> {
        let mut problems = Vec::new();
        let folder = path.parent().unwrap_or(Path::new(""));
        let policy = Node::parse(text)
            .and_then(|root| policy(&root, Digest::of(text), folder, secrets, listings, &mut problems));
        match policy {
            Ok(policy) if problems.is_empty() => Ok(policy),
            policy => {
                problems.extend(policy.err());
                Err(Problems::new(path, text, problems))
            }
        }
    }
}

/// The names that the file declares, whether or not their entries load: one fault is one problem.
#[derive(Clone, Copy)]
struct Declared<'a>(&'a [(Key, Node)]);

impl<'a> Declared<'a> {
    fn names(self) -> impl Iterator<Item = &'a str> + Clone {
        self.0.iter().map(|(key, _)| key.name.as_str())
    }

    /// Whether the upstream of this name is an MCP server.
    fn is_mcp(self, name: &str) -> bool {
        self.0.iter().any(|(key, node)| key.name == name && node.get("mcp").or(node.get("command")).is_some())
    }

    fn is_model(self, name: &str) -> bool {
        let is_model = |node: &Node| node.get("openai").or(node.get("anthropic")).is_some();
        self.0.iter().any(|(key, node)| key.name == name && is_model(node))
    }

    /// Loads each entry, and keeps going past those that fail.
    fn load<T>(
        self,
        problems: &mut Vec<Problem>,
        mut load: impl FnMut(&'a Key, &'a Node) -> Result<T, Problem>,
    ) -> Named<T> {
        let loaded = self.0.iter().map(|(key, node)| Ok((key.name.clone(), load(key, node)?)));
        loaded.filter_map(|entry| entry.map_err(|problem| problems.push(problem)).ok()).collect()
    }
}

fn policy(
    root: &Node,
    hash: Digest,
    folder: &Path,
    secrets: Secrets,
    listings: &Listings,
    problems: &mut Vec<Problem>,
) -> Result<Policy, Problem> {
    let top = syntax::POLICY.read(root)?;
    let version = top.require("version")?;
    if version.whole(1..=1).is_err() {
        return Err(version.at.problem("this taskgate reads only `version: 1`"));
    }
    let declared = |name| top.map(name).map(Declared);
    let (upstream_names, tool_names, fact_names) =
        (declared("upstreams")?, declared("tools")?, declared("facts")?);

    let (mut upstreams, mut servers, mut models) = (Named::default(), Named::default(), Named::default());
    for (name, loaded) in upstream_names.load(problems, |_, node| upstreams::upstream(node, folder, secrets))
    {
        match loaded {
            Some(Loaded::Http(upstream)) => drop(upstreams.insert(name, *upstream)),
            Some(Loaded::Mcp(server)) => drop(servers.insert(name, server)),
            Some(Loaded::Model(model)) => drop(models.insert(name, *model)),
            None => {}
        }
    }
    let tools = Patterned::new(
        tool_names.load(problems, |key, node| tools::tool(key, node, upstream_names, listings)),
    );
    let offer = Offer { declared: tool_names, tools: &tools, listings };
    problems.append(&mut offer.clashes());
    let facts = fact_names.load(problems, |key, node| facts::fact(key, node, upstream_names, folder));
    let known = tasks::Known { tools: &offer, fact_names, facts: &facts };
    let mut in_grants = Vec::new();
    let tasks = declared("tasks")?.load(problems, |_, node| tasks::task(node, &known, &mut in_grants));
    problems.append(&mut in_grants);
    let unacceptable = declared("unacceptable")?.load(problems, |_, node| effect(node, &offer));

    let nothing = Node { at: root.at, kind: Kind::Null };
    let limits = limits(top.get("limits").unwrap_or(&nothing))?;
    let approvals = budgets::settings(top.get("approvals").unwrap_or(&nothing), upstream_names)?;
    let journal = top.read("journal", journal)?.unwrap_or_default();
    Ok(Policy {
        routes: Routes::of(&tools),
        hash,
        upstreams,
        servers,
        models,
        lock: None,
        tools,
        facts,
        tasks,
        unacceptable,
        limits,
        approvals,
        journal,
    })
}

/// The `upstream` and `request` of a tool or a fact, which come together or not at all.
fn request(section: &Section, upstreams: Declared) -> Result<Option<Request>, Problem> {
    if section.get("upstream").is_none() && section.get("request").is_none() {
        return Ok(None);
    }
    let upstream = section.require("upstream")?.name_in("upstream", upstreams.names())?.to_owned();
    if upstreams.is_model(&upstream) {
        let problem =
            section.require("upstream")?.at.problem("this upstream is a model, which only /llm reaches");
        return Err(problem.help("declare an `http` upstream for requests of the guard's own"));
    }
    if upstreams.is_mcp(&upstream) {
        return Err(section
            .require("upstream")?
            .at
            .problem("a `request` needs an `http` upstream, and this is an MCP server"));
    }
    let line = section.require("request")?;
    let route = Route::parse(line.text()?).map_err(|why| {
        line.at.problem(format!("not a request: {why}")).help("write it like \"GET /pages/{id}\"")
    })?;
    Ok(Some(Request { upstream, route }))
}

fn effect(node: &Node, tools: &Offer) -> Result<Effect, Problem> {
    let section = syntax::EFFECT.read(node)?;
    let (text, actions) = (section.require("effect")?, section.require("actions")?);
    if text.text()?.trim().is_empty() {
        return Err(text.at.problem("say what must not happen"));
    }
    if actions.list()?.is_empty() {
        return Err(actions.at.problem("name at least one action that could cause this effect"));
    }
    let actions = actions.list()?.iter().map(|name| tools.one(name));
    Ok(Effect { text: text.text()?.to_owned(), actions: actions.collect::<Result<_, _>>()? })
}

fn limits(node: &Node) -> Result<Limits, Problem> {
    let section = syntax::LIMITS.read(node)?;
    let count = |name, most: u64, default: usize| {
        let given = section.read(name, |node| node.whole(1..=most))?;
        Ok::<_, Problem>(given.and_then(|count| usize::try_from(count).ok()).unwrap_or(default))
    };
    let rate = section.read("calls_per_second", |node| node.whole(1..=1_000_000))?;
    Ok(Limits {
        body: section.read("body", size)?.unwrap_or(4 << 20),
        result: section.read("result", size)?.unwrap_or(16 << 20),
        depth: count("depth", MAX_DEPTH as u64, 64)?,
        open_tasks: count("open_tasks", u32::MAX.into(), 1_000_000)?,
        connections: count("connections", 1_000_000, 8_000)?,
        task_requests: count("task_requests", 1_000_000, 512)?,
        calls_per_second: rate.and_then(|rate| rate.try_into().ok()),
    })
}

fn size(node: &Node) -> Result<usize, Problem> {
    let bytes = match &node.kind {
        Kind::Text(text) => text.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.0),
        _ => node.whole(0..=u64::MAX).ok(),
    };
    let bytes = bytes.filter(|bytes| (1..=128 << 20).contains(bytes)).and_then(|bytes| bytes.try_into().ok());
    bytes.ok_or_else(|| {
        node.at.problem("expected a size of at most 128MiB").help("write it like `64KiB` or `4MiB`")
    })
}

fn journal(node: &Node) -> Result<JournalSettings, Problem> {
    let section = syntax::JOURNAL.read(node)?;
    Ok(JournalSettings {
        results: section.read("results", Node::flag)?.unwrap_or(false),
        redact: section.list("redact")?.iter().map(Node::selector).collect::<Result<_, _>>()?,
    })
}
