//! Adds MCP servers to the policy as upstreams, together with the tools that they list.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use foldhash::HashSet;
use serde_json::{Map, Value, json};
use taskgate_core::policy::{Glob, Named, ToolList, ToolLists};

use super::guess::{ToolDefinition, ToolGuess, ToolName};
use super::setting::Setting;
use super::variables::{SecretVariables, literal};
use super::{PolicyDraft, SourceOptions, StarterTool, policy, text, unique_name, words};
use crate::authoring::lock;

/// The shortest `timeout` that is written. A launcher such as `npx` may first have to download the server.
const MIN_TIMEOUT_SECONDS: u32 = 60;

pub(super) struct Server {
    pub(super) launch: ServerLaunch,
    /// The longest that the client would wait for it.
    pub(super) timeout_seconds: Option<u32>,
    /// The tools that the client uses, if it does not use them all.
    pub(super) only_tools: Option<Vec<String>>,
    pub(super) disabled_tools: Vec<String>,
}

/// How to start or reach a server.
pub(super) enum ServerLaunch {
    Command { argv: Vec<Setting>, env: Named<Setting>, cwd: Option<PathBuf> },
    Url { url: Setting, headers: Named<Setting> },
}

impl Server {
    pub(super) fn new(launch: ServerLaunch) -> Self {
        Self { launch, timeout_seconds: None, only_tools: None, disabled_tools: Vec::new() }
    }

    fn settings(&self) -> impl Iterator<Item = &Setting> {
        match &self.launch {
            ServerLaunch::Command { argv, env, .. } => argv.iter().chain(env.values()),
            ServerLaunch::Url { url, headers } => std::slice::from_ref(url).iter().chain(headers.values()),
        }
    }

    fn is_enabled(&self, tool: &String) -> bool {
        self.only_tools.as_ref().is_none_or(|only| only.contains(tool)) && !self.disabled_tools.contains(tool)
    }
}

pub(super) fn read(
    servers: Named<Server>,
    options: &SourceOptions,
    draft: &mut PolicyDraft,
) -> anyhow::Result<()> {
    let hint = if servers.len() > 1 { "; `--server NAME` takes only the servers that you name" } else { "" };
    let policy_folder = std::path::absolute(&draft.path)?.parent().map(Path::to_owned).unwrap_or_default();
    servers.values().flat_map(Server::settings).for_each(|setting| draft.variables.reserve(setting));
    let mut by_upstream = Named::default();
    for (name, server) in servers {
        // Names contain no `_`, so one server's tool prefix can never start with another's.
        let name = words(&name).join("-");
        let name = if name.is_empty() { "server" } else { &name };
        let name = unique_name(name, |name| draft.upstreams.contains_key(name));
        let settings = upstream_settings(&name, &server, &policy_folder, &mut draft.variables);
        draft.upstreams.insert(name.clone(), settings);
        by_upstream.insert(name, server);
    }
    let upstreams_only = draft.load(&policy::upstreams(draft))?;
    let listings = lock::list_tools(upstreams_only).map_err(|error| anyhow!("{error}{hint}"))?;
    let prefixed = needing_prefix(&listings);
    for (upstream, listing) in &listings {
        let prefix = if prefixed.contains(upstream) { format!("{upstream}_") } else { String::new() };
        for tool in usable_tools(upstream, &prefix, listing, &mut draft.notes) {
            let remote = tool.name.strip_prefix(&prefix).unwrap_or_default().to_owned();
            if by_upstream.get(upstream).is_some_and(|server| !server.is_enabled(&remote)) {
                draft.notes.push(format!("the tool `{remote}` of `{upstream}`: it is disabled"));
            } else if options.selects(&[&tool.name, &remote]) {
                draft.tools.push(tool);
            }
        }
    }
    draft.listings = listings;
    Ok(())
}

fn upstream_settings(
    upstream: &str,
    server: &Server,
    policy_folder: &Path,
    variables: &mut SecretVariables,
) -> Value {
    let (mut settings, mut timeout) = (Map::new(), server.timeout_seconds.filter(|seconds| *seconds > 0));
    match &server.launch {
        ServerLaunch::Command { argv, env, cwd } => {
            settings.insert("command".into(), variables.command(upstream, argv).into());
            let env = env.iter().map(|(name, value)| (name, variables.env(upstream, name, value)));
            settings.insert("env".into(), env.collect());
            // By default the guard starts a command in the policy's folder.
            let cwd = cwd.as_ref().filter(|cwd| *cwd != policy_folder);
            settings.extend(cwd.map(|cwd| ("cwd".into(), literal(&cwd.display().to_string()).into())));
            timeout = timeout.max(Some(MIN_TIMEOUT_SECONDS));
        }
        ServerLaunch::Url { url, headers } => {
            settings.insert("mcp".into(), variables.url(upstream, url).into());
            let headers = headers.iter().map(|(name, value)| (name, variables.header(upstream, name, value)));
            settings.insert("headers".into(), headers.collect());
            timeout = timeout.map(|seconds| seconds.max(MIN_TIMEOUT_SECONDS));
        }
    }
    settings.extend(timeout.map(|seconds| ("timeout".into(), format!("{seconds}s").into())));
    settings.retain(|_, value| *value != json!({}));
    settings.into()
}

/// The servers whose tools need a prefix, because a name clashes with another server's. If a prefix would
/// cause a new clash, that is all of them.
fn needing_prefix(listings: &ToolLists) -> HashSet<&String> {
    let others = |own| listings.iter().filter(move |(name, _)| *name != own).map(|(_, listing)| listing);
    let clashing = listings.iter().filter(|(name, listing)| {
        listing.keys().any(|tool| others(*name).any(|other| other.contains_key(tool)))
    });
    let clashing: HashSet<_> = clashing.map(|(name, _)| name).collect();
    let plain = listings.iter().filter(|(name, _)| !clashing.contains(name));
    let mut plain_tools = plain.flat_map(|(_, listing)| listing.keys());
    if plain_tools.any(|tool| clashing.iter().any(|name| tool.starts_with(&format!("{name}_")))) {
        return listings.keys().collect();
    }
    clashing
}

fn usable_tools(
    upstream: &str,
    prefix: &str,
    listing: &ToolList,
    notes: &mut Vec<String>,
) -> Vec<StarterTool> {
    let first_words: HashSet<_> = listing.keys().map(|name| words(name).into_iter().next()).collect();
    let common_prefix =
        first_words.iter().flatten().next().filter(|_| first_words.len() == 1 && listing.len() > 2);
    let mut tools = Vec::new();
    for (remote, offered) in listing {
        let (name, definition) = (format!("{prefix}{remote}"), &offered.definition);
        if !Glob::of("*").is_some_and(|all| all.matches(remote) && all.matches(&name)) {
            notes.push(format!("the tool `{remote}` of `{upstream}`: its name is not plain"));
        } else if offered.schema().is_none() {
            notes.push(format!("the tool `{remote}` of `{upstream}`: its schema cannot be used"));
        } else {
            let description = text(definition, "description").unwrap_or_default();
            let schema = definition.get("inputSchema").unwrap_or(&Value::Null);
            let guess = ToolGuess::new(ToolDefinition {
                name: ToolName::of_mcp_tool(remote, common_prefix.map(String::as_str)),
                description,
                schema,
                method: None,
                annotations: definition.get("annotations"),
            });
            let mut entry = Map::from_iter([("upstream".to_owned(), upstream.into())]);
            entry.extend((!prefix.is_empty()).then(|| ("name".to_owned(), remote.as_str().into())));
            tools.push(StarterTool {
                name,
                description: description.to_owned(),
                schema: schema.clone(),
                entry,
                guess,
            });
        }
    }
    tools
}
