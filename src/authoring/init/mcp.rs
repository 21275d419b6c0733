//! Adds MCP servers to the policy as upstreams, together with the tools that they list.

use anyhow::anyhow;
use foldhash::HashSet;
use serde_json::{Map, Value, json};
use taskgate_core::policy::{Glob, Named, ToolList, ToolLists};

use super::guess::{ToolDefinition, ToolGuess, ToolName};
use super::variables::{SecretVariables, literal};
use super::{PolicyDraft, StarterTool, policy, text, unique_name, words};
use crate::authoring::lock;

/// Text from a client's configuration, and whether it is known to contain a secret.
type ExpandedText = (String, bool);

/// How to start or reach a server.
pub(super) enum ServerLaunch {
    Command { argv: Vec<ExpandedText>, env: Vec<(String, String)>, cwd: Option<String> },
    Url { url: ExpandedText, headers: Vec<(String, String)> },
}

pub(super) fn read(servers: Named<ServerLaunch>, draft: &mut PolicyDraft) -> anyhow::Result<()> {
    let hint = if servers.len() > 1 { "; `--server NAME` takes only the servers that you name" } else { "" };
    for (name, launch) in servers {
        // Names contain no `_`, so one server's tool prefix can never start with another's.
        let name = words(&name).join("-");
        let name = if name.is_empty() { "server" } else { &name };
        let name = unique_name(name, |name| draft.upstreams.contains_key(name));
        let settings = upstream_settings(&name, launch, &mut draft.variables);
        draft.upstreams.insert(name, settings);
    }
    let upstreams_only = draft.load(&policy::upstreams(draft))?;
    let listings = lock::list_tools(upstreams_only).map_err(|error| anyhow!("{error}{hint}"))?;
    let prefixed = needing_prefix(&listings);
    for (upstream, listing) in &listings {
        let prefix = if prefixed.contains(upstream) { format!("{upstream}_") } else { String::new() };
        draft.tools.extend(usable_tools(upstream, &prefix, listing, &mut draft.notes));
    }
    draft.listings = listings;
    Ok(())
}

fn upstream_settings(upstream: &str, launch: ServerLaunch, variables: &mut SecretVariables) -> Value {
    let mut settings = Map::new();
    match launch {
        ServerLaunch::Command { argv, env, cwd } => {
            settings.insert("command".into(), variables.command(upstream, &argv).into());
            let env = env.iter().map(|(name, value)| {
                (name, variables.hide(name, Some(value), format!("the value of `{name}` for `{upstream}`")))
            });
            settings.insert("env".into(), env.collect());
            settings.extend(cwd.map(|cwd| ("cwd".into(), literal(&cwd).into())));
            // A launcher such as `npx` may first have to download the server.
            settings.insert("timeout".into(), "60s".into());
        }
        ServerLaunch::Url { url: (url, is_secret), headers } => {
            settings.insert("mcp".into(), variables.url(upstream, &url, is_secret).into());
            let headers = headers.iter().map(|(name, value)| (name, variables.header(upstream, name, value)));
            settings.insert("headers".into(), headers.collect());
        }
    }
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
