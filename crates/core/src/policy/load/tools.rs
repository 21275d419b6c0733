//! Loads a policy's `tools`, and checks them against what their MCP servers offer, if that is known.

use indexmap::IndexSet;

use super::{DeclaredEntries, flows, request};
use crate::policy::{
    ContentType, Glob, GlobMap, McpTool, Schema, Tool, ToolDefinition, ToolLists, ToolNaming, UpstreamRoute,
    is_grantable, is_method, syntax,
};
use crate::text::suggest;
use crate::yaml::{MapKey, Node, Position, Problem, Section};

/// Leaves `trusts` empty, because its conditions can be loaded only once every tool and fact is known.
pub(super) fn tool(
    key: &MapKey,
    node: &Node,
    upstreams: DeclaredEntries,
    listings: &ToolLists,
) -> Result<Tool, Problem> {
    let section = syntax::TOOL.read(node)?;
    let upstream = section.read("upstream", |node| node.name_in("upstream", upstreams.names()))?;
    let mcp = upstream
        .filter(|name| upstreams.is_mcp(name))
        .map(|name| on_server(key, &section, name, listings))
        .transpose()?;
    if mcp.is_none() {
        section.forbid(&["name"], "is for a tool of an `mcp` or `command` upstream")?;
        if Glob::of(&key.name).is_some() {
            section.forbid(&["request"], "is one route, so its tool's name cannot be a glob")?;
        }
    }
    let mut tool = Tool {
        request: if mcp.is_some() { None } else { request(&section, upstreams)? },
        mcp,
        schema: section.read("schema", Schema::load)?,
        trusts: Default::default(),
        labels: section.read("labels", flows::labels)?.unwrap_or_default(),
        approval_ignores: Vec::new(),
        description: section.read("description", Node::text)?.map(str::to_owned),
    };
    match &mut tool.request {
        Some(request) => declare_body(&section, request)?,
        None => section.forbid(&["content_type", "body"], "is for a tool with a `request`")?,
    }
    if let (Some(request), Some(names)) =
        (&tool.request, tool.schema.as_ref().and_then(Schema::property_names))
    {
        for placeholder in request.route.placeholders() {
            let line = section.require("request")?;
            line.at.resolve(placeholder, "property in the tool's schema", names.iter().copied())?;
        }
        section.read("body", |node| node.name_in("property in the tool's schema", names.iter().copied()))?;
    }
    let known = schema_of(&key.name, &tool, listings).and_then(Schema::property_names);
    let ignored =
        section.get("approval_ignores").into_iter().flat_map(Node::items).map(|node| match &known {
            Some(names) => {
                node.name_in("argument in the tool's schema", names.iter().copied()).map(str::to_owned)
            }
            None => node.text().map(str::to_owned),
        });
    tool.approval_ignores = ignored.collect::<Result<_, _>>()?;
    Ok(tool)
}

fn declare_body(section: &Section, request: &mut UpstreamRoute) -> Result<(), Problem> {
    let Some(declared) = section.get("body").or(section.get("content_type")) else { return Ok(()) };
    let content_types = section.get("content_type").into_iter().flat_map(Node::items).map(|node| {
        ContentType::parse(node.text()?)
            .map_err(|why| node.at.problem(format!("not a usable media type: {why}")))
    });
    let (content_types, argument) =
        (content_types.collect::<Result<_, _>>()?, section.read("body", Node::text)?);
    request.route.declare_body(content_types, argument).map_err(|why| declared.at.problem(why))
}

fn on_server(
    key: &MapKey,
    section: &Section,
    upstream: &str,
    listings: &ToolLists,
) -> Result<McpTool, Problem> {
    section.forbid(&["request"], "is for an `http` upstream; an MCP tool needs only `upstream`")?;
    let is_glob = Glob::of(&key.name).is_some();
    if is_method(&key.name) {
        section.forbid(&["name"], "cannot rename an MCP method")?;
        if !is_grantable(&key.name) {
            return Err(key
                .at
                .problem("the guard answers `tools/…`, `tasks/…`, `server/…` and `notifications/…` itself"));
        }
    }
    let prefix = key.name.strip_suffix('*').filter(|prefix| Glob::of(prefix).is_none());
    let naming = match (section.read("name", Node::text)?, prefix) {
        (None, _) => ToolNaming::Same,
        (Some("*"), Some(prefix)) => ToolNaming::Prefixed(prefix.to_owned()),
        (Some(name), _) if !is_glob && name != "*" => ToolNaming::Is(name.to_owned()),
        _ => {
            let help = "rename one tool with `new: { name: old }`, or prefix them all with `\"new_*\": { name: \"*\" }`";
            return Err(section.require("name")?.at.problem("this `name` does not fit its key").help(help));
        }
    };
    let tool = McpTool { upstream: upstream.to_owned(), naming };
    let remote = tool.remote(&key.name);
    match listings.get(upstream) {
        Some(listing) if !is_glob && !is_method(&key.name) && !listing.contains_key(&*remote) => {
            let help = format!(
                "{}; a tool that is new to a lock file needs `taskgate lock`",
                suggest(&remote, listing.keys().map(String::as_str))
            );
            Err(key.at.problem(format!("the upstream `{upstream}` has no tool named `{remote}`")).help(help))
        }
        _ => Ok(tool),
    }
}

/// The tools that the rest of the policy may name.
pub(super) struct ToolNames<'a> {
    pub(super) declared: DeclaredEntries<'a>,
    pub(super) tools: &'a GlobMap<Tool>,
    pub(super) listings: &'a ToolLists,
    /// Their grants can have labels too.
    pub(super) tasks: DeclaredEntries<'a>,
}

impl<'a> ToolNames<'a> {
    /// Two servers' tools must not end up under one name, because the agent would not know which it calls.
    pub(super) fn clashes(&self) -> Vec<Problem> {
        let mut names = self.tools.offered_names(self.listings);
        names.sort();
        names.dedup();
        let clashes = names.iter().filter_map(|name| {
            let mut offers = self.tools.entries_for(name).filter(|(_, tool)| self.pin(name, tool).is_some());
            let first = offers.next()?.1.upstream()?;
            let (key, second) = offers.find(|(_, tool)| tool.upstream() != Some(first))?;
            let second = second.upstream()?;
            let at = self.declared.0.iter().find(|(it, _)| it.name == *key)?.0.at;
            let help = format!("pick one with `{name}: {{ upstream: {first} }}`, or prefix a server's tools with `\"{second}_*\": {{ upstream: {second}, name: \"*\" }}`");
            Some(at.problem(format!("both `{first}` and `{second}` have a tool named `{name}`")).help(help))
        });
        clashes.collect()
    }

    /// The labels of all the tools and grants, whether or not those load.
    pub(super) fn labels(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        let actions = self.tasks.0.iter().filter_map(|(_, task)| task.get("allow")?.entries().ok()).flatten();
        let grants = actions.flat_map(|(_, grants)| grants.items());
        let lists =
            self.declared.0.iter().map(|(_, tool)| tool).chain(grants).filter_map(|it| it.get("labels"));
        let labels: IndexSet<_> = lists.flat_map(Node::items).filter_map(|label| label.text().ok()).collect();
        labels.into_iter()
    }

    fn pin(&self, name: &str, tool: &Tool) -> Option<&'a ToolDefinition> {
        pin(name, tool, self.listings)
    }

    /// Whether the entry may stand for `name`. It may unless its server is known to lack the tool.
    fn may_be(&self, name: &str, tool: &Tool) -> bool {
        is_method(name)
            || tool.mcp.as_ref().is_none_or(|mcp| !self.listings.contains_key(&mcp.upstream))
            || self.pin(name, tool).is_some()
    }

    /// Returns the tool that `name` means. It returns `None` for a glob, and for a tool that failed to load.
    pub(super) fn resolve(&self, at: Position, name: &str) -> Result<Option<&'a Tool>, Problem> {
        if let Some(tool) = self.tools.candidates(name).find(|tool| self.may_be(name, tool)) {
            return Ok(Some(tool));
        }
        let offered = self.tools.offered_names(self.listings);
        let (globs, exact): (Vec<_>, Vec<_>) = self.declared.names().partition(|key| Glob::of(key).is_some());
        let known = exact.into_iter().chain(offered.iter().map(String::as_str));
        let unloaded = |key: &&str| !(**self.tools).contains_key(*key);
        match Glob::of(name) {
            None if globs.iter().any(unloaded) => Ok(None),
            None => at.resolve(name, "tool", known).map(|_| None),
            Some(glob) => {
                let is_open = |key: &&str| {
                    is_method(key) == is_method(name)
                        && (**self.tools).get(*key).is_none_or(|tool| self.may_be(key, tool))
                };
                if known.clone().any(|known| glob.matches(known)) || globs.iter().any(is_open) {
                    return Ok(None);
                }
                Err(at.problem(format!("`{name}` matches no tool")).help(suggest(name, known)))
            }
        }
    }

    /// Reads the name of one tool, in a place where a glob is not allowed.
    pub(super) fn one(&self, node: &Node) -> Result<String, Problem> {
        let name = node.text()?;
        if Glob::of(name).is_some() {
            return Err(node.at.problem("name one tool here, not a glob"));
        }
        self.resolve(node.at, name).map(|_| name.to_owned())
    }
}

fn pin<'a>(name: &str, tool: &Tool, listings: &'a ToolLists) -> Option<&'a ToolDefinition> {
    let mcp = tool.mcp.as_ref()?;
    listings.get(&mcp.upstream)?.get(&*mcp.remote(name)).map(|offered| &**offered)
}

/// Returns the schema that names the tool's arguments. The server's is preferred to the policy's.
pub(super) fn schema_of<'a>(name: &str, tool: &'a Tool, listings: &'a ToolLists) -> Option<&'a Schema> {
    pin(name, tool, listings).and_then(ToolDefinition::schema).or(tool.schema.as_ref())
}
