//! `taskgate lock`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use taskgate_core::policy::ToolLists;
use taskgate_core::text::{suggest, visible};

use super::CheckFailed;
use super::output::OutputFile;
use crate::authoring::lock::{self, ToolChange};
use crate::upstream::config::{PolicyFile, Secrets, lock_path, read_lock};

#[derive(clap::Args)]
#[command(
    after_help = "The lock of NAME.yaml is NAME.lock.json. A running guard reads it at its next reload."
)]
pub(super) struct Args {
    /// The policy file
    policy: PathBuf,
    /// Write nothing, and fail if a tool differs from the lock file
    #[arg(long, conflicts_with_all = ["yes", "tools"])]
    check: bool,
    /// Accept the differences without asking
    #[arg(long, short)]
    yes: bool,
    /// Accept only this tool, as NAME or UPSTREAM/NAME with the server's own name for it; may be repeated
    #[arg(long = "tool", value_name = "NAME")]
    tools: Vec<String>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    super::terminal::show_log(false);
    // The lock file is ignored here, so that a policy which no longer loads with it can get a new one.
    let policy = PolicyFile::load_against(&args.policy, Secrets::Environment, &ToolLists::default())?;
    let file = lock_path(&args.policy);
    let pinned = read_lock(&file).or_else(|why| {
        errln!("{}: {why}; every tool counts as added", file.display()).map(|()| Some(ToolLists::default()))
    })?;
    if !policy.has_mcp_servers() && pinned.is_none() {
        outln!("{}: there is no MCP upstream, so nothing to pin", args.policy.display())?;
        return Ok(());
    }
    let offered = lock::list_tools(policy)?;
    let (is_first, mut lock) = (pinned.is_none(), pinned.unwrap_or_default());
    let mut changes = ToolChange::between(&lock, &offered);
    if args.check {
        for change in changes.extract_if(.., |change| change.only_adds_fields()) {
            let name = visible(&change.full_name()).into_owned();
            errln!(
                "{name} has fields that are not pinned; clients get them once `taskgate lock` accepts them"
            )?;
        }
    }
    let found = changes.len();
    keep_named(&mut changes, &args.tools)?;

    if is_first && args.check {
        outln!("{}: there is no lock file; `taskgate lock` writes one", file.display())?;
        bail!(CheckFailed);
    }
    if !is_first && changes.is_empty() {
        outln!("{}: up to date (tools: {})", file.display(), count(&lock))?;
        return check_policy_loads(&args.policy, &lock);
    }
    if !is_first {
        // A closed pipe would otherwise end the command with status 0, as if the check had passed.
        let is_shown = changes.iter().try_for_each(|change| writeln!(io::stdout(), "{change}")).is_ok();
        if args.check || !is_shown || !(args.yes || confirm(changes.len())?) {
            let how = "to accept, run `taskgate lock` on a terminal or with --yes";
            errln!("{}: not written (tools that differ: {found}); {how}", file.display())?;
            bail!(CheckFailed);
        }
    }
    changes.iter().for_each(|change| change.accept(&mut lock));
    let lock = if changes.len() == found { offered } else { lock };
    OutputFile::replacing(Some(&file))?.write(&lock::to_text(&lock))?;
    outln!("{}: written (tools: {})", file.display(), count(&lock))?;
    if changes.len() < found {
        outln!("tools that still differ: {}", found - changes.len())?;
    }
    check_policy_loads(&args.policy, &lock)
}

fn count(lock: &ToolLists) -> usize {
    lock.values().map(|tools| tools.len()).sum()
}

/// Keeps the changes that `--tool` names, if it is given.
fn keep_named(changes: &mut Vec<ToolChange>, names: &[String]) -> anyhow::Result<()> {
    for name in names {
        let matching: Vec<_> =
            changes.iter().filter(|it| it.is_named(name)).map(|it| it.full_name()).collect();
        let tools = changes.iter().map(|change| &*change.tool);
        let hint = if changes.is_empty() { "none does".to_owned() } else { suggest(name, tools) };
        ensure!(!matching.is_empty(), "no tool named `{name}` differs from the lock file; {hint}");
        ensure!(matching.len() == 1, "`{name}` is ambiguous; write {}", matching.join(" or "));
    }
    changes.retain(|change| names.is_empty() || names.iter().any(|name| change.is_named(name)));
    Ok(())
}

/// Asks for confirmation, but only on a terminal, where a person has seen the differences.
fn confirm(count: usize) -> io::Result<bool> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Ok(false);
    }
    write!(io::stdout(), "Accept what is shown (tools: {count})? [y/N] ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

fn check_policy_loads(policy: &Path, lock: &ToolLists) -> anyhow::Result<()> {
    let Err(problems) = PolicyFile::load_against(policy, Secrets::Environment, lock) else {
        return Ok(());
    };
    write!(io::stderr(), "the policy does not load against this lock file:\n{}", problems.illustrated())?;
    bail!(CheckFailed)
}
