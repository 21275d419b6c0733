//! MCP servers as upstreams, and the tools that they list.

use std::path::Path;

use anyhow::anyhow;
use foldhash::HashSet;
use serde_json::{Map, Value, json};
use taskgate_core::policy::{Glob, ToolList, ToolLists};

use super::variables::{Variables, literal};
use super::{Draft, Tool, caution, policy, text, unique, words};

pub(super) struct Server {
    pub(super) name: String,
    pub(super) reach: Reach,
}

/// Text, and whether it is known to hold a secret.
type Word = (String, bool);

pub(super) enum Reach {
    Command { argv: Vec<Word>, env: Vec<(String, String)>, cwd: Option<String> },
    Url { url: Word, headers: Vec<(String, String)> },
}

pub(super) fn read(servers: Vec<Server>, path: &Path, draft: &mut Draft) -> anyhow::Result<()> {
    let hint = if servers.len() > 1 { "; `--server NAME` takes only the servers that you name" } else { "" };
    for Server { name, reach } in servers {
        // With no `_` in a name, no server's prefix starts with another's.
        let name = Some(words(&name).join("-")).filter(|name| !name.is_empty());
        let name = unique(name.as_deref().unwrap_or("server"), |name| draft.upstreams.contains_key(name));
        let settings = settings(&name, reach, &mut draft.variables);
        draft.upstreams.insert(name, settings);
    }
    let bare = draft.load(&policy::upstreams(draft), path)?;
    let listings = crate::authoring::lock::survey(bare).map_err(|error| anyhow!("{error}{hint}"))?;
    let prefixed = prefixed(&listings);
    for (upstream, listing) in &listings {
        let prefix = if prefixed.contains(upstream) { format!("{upstream}_") } else { String::new() };
        let tools = tools(upstream, &prefix, listing, &mut draft.notes);
        if !prefix.is_empty() {
            draft.entries.insert(format!("{prefix}*"), json!({ "upstream": upstream, "name": "*" }));
        } else if listings.len() == 1 {
            draft.entries.insert("*".to_owned(), json!({ "upstream": upstream }));
        } else {
            draft
                .entries
                .extend(tools.iter().map(|tool| (tool.name.clone(), json!({ "upstream": upstream }))));
        }
        draft.tools.extend(tools);
    }
    draft.listings = listings;
    Ok(())
}

fn settings(upstream: &str, reach: Reach, variables: &mut Variables) -> Value {
    let mut settings = Map::new();
    match reach {
        Reach::Command { argv, env, cwd } => {
            settings.insert("command".into(), variables.command(upstream, &argv).into());
            let env = env.iter().map(|(name, value)| {
                (name, variables.hide(name, Some(value), format!("the value of `{name}` for `{upstream}`")))
            });
            settings.insert("env".into(), env.collect());
            settings.extend(cwd.map(|cwd| ("cwd".into(), literal(&cwd).into())));
            // A launcher such as `npx` may first have to download the server.
            settings.insert("timeout".into(), "60s".into());
        }
        Reach::Url { url: (url, is_secret), headers } => {
            settings.insert("mcp".into(), variables.url(upstream, &url, is_secret).into());
            let headers = headers.iter().map(|(name, value)| (name, variables.header(upstream, name, value)));
            settings.insert("headers".into(), headers.collect());
        }
    }
    settings.retain(|_, value| *value != json!({}));
    settings.into()
}

/// The servers that share a tool's name with another, or all if a prefix would make a new clash.
fn prefixed(listings: &ToolLists) -> HashSet<&String> {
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

fn tools(upstream: &str, prefix: &str, listing: &ToolList, notes: &mut Vec<String>) -> Vec<Tool> {
    let firsts: HashSet<_> = listing.keys().map(|name| words(name).into_iter().next()).collect();
    let shared = firsts.iter().flatten().next().filter(|_| firsts.len() == 1 && listing.len() > 2);
    let mut tools = Vec::new();
    for (remote, offered) in listing {
        let (name, definition) = (format!("{prefix}{remote}"), &offered.definition);
        if !Glob::of("*").is_some_and(|all| all.matches(remote) && all.matches(&name)) {
            notes.push(format!("the tool `{remote}` of `{upstream}`: its name is not plain"));
        } else if offered.schema().is_none() {
            notes.push(format!("the tool `{remote}` of `{upstream}`: its schema cannot be used"));
        } else {
            tools.push(Tool {
                name,
                description: text(definition, "description").unwrap_or_default().to_owned(),
                schema: definition.get("inputSchema").cloned().unwrap_or_default(),
                withheld: caution::mcp_tool(remote, shared.map(String::as_str), definition),
            });
        }
    }
    tools
}
