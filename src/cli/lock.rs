//! `taskgate lock`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use taskgate_core::policy::ToolLists;
use taskgate_core::text::{suggest, visible};

use super::Exit;
use super::output::Output;
use crate::authoring::lock::{self, Change};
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
    /// Accept only this tool: its server's name for it, or UPSTREAM/NAME; repeat it for more
    #[arg(long = "tool", value_name = "NAME")]
    tools: Vec<String>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Exit> {
    super::show_servers_log();
    // Against no listing, so that a policy which has outgrown its lock can have a new one.
    let policy = PolicyFile::load_against(&args.policy, Secrets::Environment, &ToolLists::default())?;
    let (file, mut out) = (lock_path(&args.policy), io::stdout());
    let pinned = read_lock(&file).or_else(|why| {
        let note = format!("{}: {why}; every tool counts as added", file.display());
        writeln!(io::stderr(), "{}", visible(&note)).map(|()| Some(ToolLists::default()))
    })?;
    if !policy.has_mcp_servers() && pinned.is_none() {
        writeln!(out, "{}: there is no MCP upstream, so nothing to pin", args.policy.display())?;
        return Ok(Exit::Fine);
    }
    let offered = lock::survey(policy)?;
    let (is_first, mut lock) = (pinned.is_none(), pinned.unwrap_or_default());
    let mut changes = Change::between(&lock, &offered);
    let found = changes.len();
    select(&mut changes, &args.tools)?;

    if is_first && args.check {
        writeln!(out, "{}: there is no lock file; `taskgate lock` writes one", file.display())?;
        return Ok(Exit::CheckFailed);
    }
    if !is_first && changes.is_empty() {
        writeln!(out, "{}: up to date (tools: {})", file.display(), count(&lock))?;
        return fits(&args.policy, &lock);
    }
    if !is_first {
        // An output that has gone away must not pass for a check that passed.
        let is_shown = changes.iter().try_for_each(|change| writeln!(out, "{change}")).is_ok();
        if args.check || !is_shown || !(args.yes || ask(changes.len())?) {
            let how = "to accept, run `taskgate lock` on a terminal or with --yes";
            writeln!(io::stderr(), "{}: not written (tools that differ: {found}); {how}", file.display())?;
            return Ok(Exit::CheckFailed);
        }
    }
    changes.iter().for_each(|change| change.accept(&mut lock));
    let lock = if changes.len() == found { offered } else { lock };
    Output::shared(Some(&file))?.write(&lock::text(&lock))?;
    writeln!(out, "{}: written (tools: {})", file.display(), count(&lock))?;
    if changes.len() < found {
        writeln!(out, "tools that still differ: {}", found - changes.len())?;
    }
    fits(&args.policy, &lock)
}

fn count(lock: &ToolLists) -> usize {
    lock.values().map(|tools| tools.len()).sum()
}

/// Keeps the changes that `--tool` names, if it is given.
fn select(changes: &mut Vec<Change>, names: &[String]) -> anyhow::Result<()> {
    for name in names {
        let meant: Vec<_> = changes.iter().filter(|it| it.is_named(name)).map(Change::full_name).collect();
        ensure!(
            !meant.is_empty(),
            "no tool named `{name}` differs from the lock file; {}",
            match changes.is_empty() {
                true => "none does".to_owned(),
                false => suggest(name, changes.iter().map(|change| &*change.tool)),
            }
        );
        ensure!(meant.len() == 1, "`{name}` is ambiguous; write {}", meant.join(" or "));
    }
    changes.retain(|change| names.is_empty() || names.iter().any(|name| change.is_named(name)));
    Ok(())
}

/// Only a person who was shown the differences can accept them.
fn ask(count: usize) -> io::Result<bool> {
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        return Ok(false);
    }
    write!(io::stdout(), "Accept what is shown (tools: {count})? [y/N] ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

fn fits(policy: &Path, lock: &ToolLists) -> anyhow::Result<Exit> {
    let Err(problems) = PolicyFile::load_against(policy, Secrets::Environment, lock) else {
        return Ok(Exit::Fine);
    };
    write!(io::stderr(), "the policy does not load against this lock file:\n{}", problems.illustrated())?;
    Ok(Exit::CheckFailed)
}
