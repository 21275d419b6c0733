//! Loads a [`Policy`] from YAML, and reports a problem for each entry that is wrong.

mod approvals;
mod budgets;
mod captures;
mod facts;
mod flows;
mod replies;
mod tasks;
mod tools;

use std::path::Path;

use indexmap::IndexMap;

use self::tools::ToolNames;
use super::{
    Fact, GlobMap, Includes, JournalSettings, Limits, Named, Policy, Retention, Route, RouteTree, Tool,
    ToolLists, UnacceptableEffect, UpstreamRoute, syntax,
};
use crate::digest::Digest;
use crate::json::MAX_DEPTH;
use crate::matchers::{Declarations, NamedRules, Scope};
use crate::shell::Commands;
use crate::yaml::{MapKey, Node, NodeKind, Problem, Section};

impl Policy {
    /// As [`Self::parse_with`], for a text that includes only built-in files.
    pub fn parse(text: &str, root: &Node, folder: &Path, listings: &ToolLists) -> Result<Self, Vec<Problem>> {
        let mut includes = Includes::default();
        let no_files = &mut |_: &Path| Err("no file can be read here".to_owned());
        includes.read(root, folder, no_files).map_err(|problem| vec![problem])?;
        Self::parse_with(text, root, &includes, folder, listings)
    }

    /// Checks a policy's text. Relative paths start at `folder`, and the names of MCP tools are checked
    /// against `listings`. The addresses and credentials under `upstreams` are left to the caller.
    pub fn parse_with(
        text: &str,
        root: &Node,
        includes: &Includes,
        folder: &Path,
        listings: &ToolLists,
    ) -> Result<Self, Vec<Problem>> {
        let mut problems = Vec::new();
        match policy(
            &includes.laid_over_base(root),
            includes.hash(text),
            includes,
            folder,
            listings,
            &mut problems,
        ) {
            Ok(policy) if problems.is_empty() => Ok(policy),
            policy => Err(problems.into_iter().chain(policy.err()).collect()),
        }
    }
}

/// The entries of one section, whether or not they load. Names are looked up here, so that a wrong entry is
/// not reported again wherever it is used.
#[derive(Clone, Copy)]
struct DeclaredEntries<'a>(&'a [(MapKey, Node)]);

impl<'a> DeclaredEntries<'a> {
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
        mut load: impl FnMut(&'a MapKey, &'a Node) -> Result<T, Problem>,
    ) -> Named<T> {
        let loaded = self.0.iter().map(|(key, node)| Ok((key.name.clone(), load(key, node)?)));
        loaded.filter_map(|entry| entry.map_err(|problem| problems.push(problem)).ok()).collect()
    }
}

fn policy(
    root: &Node,
    hash: Digest,
    includes: &Includes,
    folder: &Path,
    listings: &ToolLists,
    problems: &mut Vec<Problem>,
) -> Result<Policy, Problem> {
    let top = syntax::POLICY.read(root)?;
    syntax::check_version(top.require("version")?)?;
    let declared = |name| top.map(name).map(DeclaredEntries);
    let (upstream_names, tool_names, fact_names) =
        (declared("upstreams")?, declared("tools")?, declared("facts")?);

    let facts = fact_names.load(problems, |key, node| facts::fact(key, node, upstream_names, folder));
    let task_names = declared("tasks")?;
    let declarations =
        declarations(tool_names, fact_names, &facts, includes.rules(root)?, includes.commands(root)?);
    problems.extend(Scope::check_rules(&declarations));
    // A tool and a flow at the top serve every kind of task, so they may name a parameter of any.
    let params = task_names.0.iter().filter_map(|(_, task)| task.get("params")?.entries().ok()).flatten();
    let params: Vec<_> = params.map(|(key, _)| key.name.as_str()).collect();
    let shared_scope = || Scope::new(&declarations, &params);

    let tools = GlobMap::new(tool_names.load(problems, |key, node| {
        let tool = tools::tool(key, node, upstream_names, listings)?;
        let Some(trusts) = node.get("trusts") else { return Ok(tool) };
        let schema = tools::schema_of(&key.name, &tool, listings);
        Ok(Tool { trusts: captures::trusts(trusts, &tool, schema, shared_scope())?, ..tool })
    }));
    let tool_index = ToolNames { declared: tool_names, tools: &tools, listings, tasks: task_names };
    problems.append(&mut tool_index.clashes());
    let flows = top.list("flows")?.iter().map(|node| flows::flow(node, &tool_index, shared_scope()));
    let flows: Vec<_> =
        flows.filter_map(|flow| flow.map_err(|problem| problems.push(problem)).ok()).collect();
    let mut in_grants = Vec::new();
    let tasks = task_names.load(problems, |_, node| {
        tasks::task(node, &tool_index, &declarations, task_names, &flows, &mut in_grants)
    });
    problems.append(&mut in_grants);
    let unacceptable = declared("unacceptable")?.load(problems, |_, node| effect(node, &tool_index));

    let nothing = Node { at: root.at, kind: NodeKind::Null };
    let limits = limits(top.get("limits").unwrap_or(&nothing))?;
    let approvals = approvals::settings(top.get("approvals").unwrap_or(&nothing), upstream_names)?;
    let journal = top.read("journal", journal)?.unwrap_or_default();
    Ok(Policy {
        routes: RouteTree::of(&tools),
        hash,
        included: includes.files.iter().map(|file| file.path.clone()).collect(),
        lock: None,
        flows,
        tools,
        facts,
        tasks,
        unacceptable,
        limits,
        approvals,
        journal,
    })
}

fn declarations<'a>(
    tools: DeclaredEntries<'a>,
    fact_names: DeclaredEntries<'a>,
    facts: &'a Named<Fact>,
    rules: NamedRules<'a>,
    commands: Commands,
) -> Declarations<'a> {
    let mut has_keys = IndexMap::<&str, bool>::new();
    for (key, rules) in tools.0.iter().filter_map(|(_, tool)| tool.get("trusts")?.entries().ok()).flatten() {
        *has_keys.entry(&key.name).or_default() |= rules.items().iter().any(captures::has_keys);
    }
    Declarations {
        fact_names: fact_names.names().collect(),
        facts,
        unkeyed_captures: has_keys
            .iter()
            .filter(|(_, has_keys)| !**has_keys)
            .map(|(name, _)| *name)
            .collect(),
        captures: has_keys.into_keys().collect(),
        rules,
        commands: commands.into(),
        loaded_from_rules: Default::default(),
    }
}

/// Loads the `upstream` and `request` of a tool or a fact. Each of the two needs the other.
fn request(section: &Section, upstreams: DeclaredEntries) -> Result<Option<UpstreamRoute>, Problem> {
    if section.get("upstream").is_none() && section.get("request").is_none() {
        return Ok(None);
    }
    let name = section.require("upstream")?;
    let upstream = name.name_in("upstream", upstreams.names())?.to_owned();
    if upstreams.is_model(&upstream) {
        let problem = name.at.problem("this upstream is a model, which only /llm reaches");
        return Err(problem.help("declare an `http` upstream for requests of the guard's own"));
    }
    if upstreams.is_mcp(&upstream) {
        return Err(name.at.problem("a `request` needs an `http` upstream, and this is an MCP server"));
    }
    let line = section.require("request")?;
    let route = Route::parse(line.text()?).map_err(|why| {
        line.at.problem(format!("not a request: {why}")).help("write it like \"GET /pages/{id}\"")
    })?;
    Ok(Some(UpstreamRoute { upstream, route }))
}

fn effect(node: &Node, tools: &ToolNames) -> Result<UnacceptableEffect, Problem> {
    let section = syntax::EFFECT.read(node)?;
    let (text, actions) = (section.require("effect")?, section.require("actions")?);
    if text.text()?.trim().is_empty() {
        return Err(text.at.problem("say what must not happen"));
    }
    if actions.list()?.is_empty() {
        return Err(actions.at.problem("name at least one action that could cause this effect"));
    }
    let actions = actions.list()?.iter().map(|name| tools.one(name));
    Ok(UnacceptableEffect { text: text.text()?.to_owned(), actions: actions.collect::<Result<_, _>>()? })
}

fn limits(node: &Node) -> Result<Limits, Problem> {
    let section = syntax::LIMITS.read(node)?;
    let count = |name, most: u64, default: usize| {
        let given = section.read(name, |node| node.whole(1..=most))?;
        Ok::<_, Problem>(given.and_then(|count| usize::try_from(count).ok()).unwrap_or(default))
    };
    let rate = section.read("calls_per_second", |node| node.whole(1..=1_000_000))?;
    let body = section.read("body", size)?;
    Ok(Limits {
        body: body.unwrap_or(4 << 20),
        model_body: section.read("model_body", size)?.or(body).unwrap_or(50 << 20),
        result: section.read("result", size)?.unwrap_or(16 << 20),
        depth: count("depth", MAX_DEPTH as u64, 64)?,
        open_tasks: count("open_tasks", u32::MAX.into(), 1_000_000)?,
        connections: count("connections", 1_000_000, 8_000)?,
        task_requests: count("task_requests", 1_000_000, 512)?,
        calls_per_second: rate.and_then(|rate| rate.try_into().ok()),
    })
}

fn byte_count(node: &Node) -> Option<u64> {
    match &node.kind {
        NodeKind::Text(text) => text.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.0),
        _ => node.whole(0..=u64::MAX).ok(),
    }
}

fn size(node: &Node) -> Result<usize, Problem> {
    let bytes = byte_count(node);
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
        retention: section.read("retention", retention)?.unwrap_or_default(),
        omits_origins: section.read("origins", Node::flag)? == Some(false),
    })
}

fn retention(node: &Node) -> Result<Retention, Problem> {
    let section = syntax::RETENTION.read(node)?;
    // A smaller size is most likely a number whose unit was forgotten, and it would delete the whole journal.
    let max_size = |node: &Node| {
        byte_count(node).filter(|bytes| *bytes >= 16 << 10).ok_or_else(|| {
            node.at.problem("expected a size of at least 16KiB").help("write it like `500MiB` or `10GiB`")
        })
    };
    Ok(Retention {
        max_age: section.read("max_age", Node::duration)?,
        max_size: section.read("max_size", max_size)?,
    })
}
