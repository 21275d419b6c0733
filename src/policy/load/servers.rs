//! The MCP upstreams of a policy.

use std::path::Path;

use super::Secrets;
use super::upstreams::{self, expand_noting};
use crate::policy::{Command, McpUpstream};
use crate::yaml::{Node, Problem, Section};

/// `None` when secrets are not to be had.
pub(super) fn server(
    section: &Section,
    folder: &Path,
    secrets: Secrets,
) -> Result<Option<McpUpstream>, Problem> {
    let Some(argv) = section.get("command") else {
        return Ok(upstreams::by_url(section, "mcp", folder, secrets)?
            .map(|upstream| McpUpstream::Url(Box::new(upstream))));
    };
    section.forbid(&["headers", "ca_file", "client_cert", "client_key"], "is for an upstream with a URL")?;
    let words =
        argv.list().map_err(|problem| problem.help("no shell is run: write `[program, argument, …]`"))?;
    if words.is_empty() {
        return Err(argv.at.problem("a command needs at least a program"));
    }
    let mut hidden = Vec::new();
    let mut text = |node: &Node| {
        let expanded = expand_noting(node, secrets, &mut hidden)?;
        expanded.map_or(Ok(String::new()), |node| node.text().map(str::to_owned))
    };
    let argv: Vec<_> = words.iter().map(&mut text).collect::<Result<_, _>>()?;
    let env = section.map("env")?.iter().map(|(key, node)| Ok((key.name.clone(), text(node)?)));
    let env: Vec<_> = env.collect::<Result<_, Problem>>()?;
    let cwd = folder.join(section.read("cwd", &mut text)?.unwrap_or_else(|| ".".to_owned()));
    hidden.extend(env.iter().map(|(_, value)| value.clone()));
    let command = Command { argv, env, cwd, timeout: upstreams::timeout(section, secrets)?, hidden };
    Ok((!matches!(secrets, Secrets::Unneeded)).then_some(McpUpstream::Command(command)))
}
