//! The settings of an upstream that has a `command`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use taskgate_core::yaml::{Node, Problem, Section};

use super::variables::{Secrets, expand_and_collect, timeout};

/// An MCP server that the guard runs as a child process.
#[derive(Clone, PartialEq)]
pub(crate) struct ChildCommand {
    pub(crate) argv: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) cwd: PathBuf,
    pub(crate) timeout: Duration,
    /// Whether each task gets a process of its own.
    pub(crate) isolates_tasks: bool,
    /// Values that may be secrets. They are kept out of the log if the child prints them.
    pub(crate) hidden: Vec<String>,
}

pub(super) fn read(
    section: &Section,
    folder: &Path,
    secrets: Secrets,
) -> Result<Option<ChildCommand>, Problem> {
    let argv = section.require("command")?;
    section.forbid(&["headers", "ca_file", "client_cert", "client_key"], "is for an upstream with a URL")?;
    let words =
        argv.list().map_err(|problem| problem.help("no shell is run: write `[program, argument, …]`"))?;
    if words.is_empty() {
        return Err(argv.at.problem("a command needs at least a program"));
    }
    let mut hidden = Vec::new();
    let mut text = |node: &Node| {
        let expanded = expand_and_collect(node, secrets, &mut hidden)?;
        expanded.map_or(Ok(String::new()), |node| node.text().map(str::to_owned))
    };
    let argv: Vec<_> = words.iter().map(&mut text).collect::<Result<_, _>>()?;
    let env = section.map("env")?.iter().map(|(key, node)| Ok((key.name.clone(), text(node)?)));
    let env: Vec<_> = env.collect::<Result<_, Problem>>()?;
    let cwd = folder.join(section.read("cwd", &mut text)?.unwrap_or_else(|| ".".to_owned()));
    hidden.extend(env.iter().map(|(_, value)| value.clone()));
    let isolates_tasks = section.read("isolate", |node| node.choice(&[("task", true)]))?.unwrap_or(false);
    let command =
        ChildCommand { argv, env, cwd, timeout: timeout(section, secrets)?, isolates_tasks, hidden };
    Ok((!matches!(secrets, Secrets::Unneeded)).then_some(command))
}
