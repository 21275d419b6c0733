//! `taskgate hook`.

mod answer;
mod client;
mod event;
mod install;
mod message;
mod settings;
mod status;
mod switches;

use std::io::Write;
use std::path::{Component, Path, PathBuf, absolute};
use std::time::Duration;

use anyhow::{Context, Result};
use taskgate_core::policy::{CODING_AGENT, built_in};

pub(super) use self::answer::CallRefused;
use crate::server::hook::{self, Agent, GuardSetup, HookFolder};

#[derive(clap::Subcommand)]
pub(super) enum HookCommand {
    /// Add the hook to an agent's settings
    Install {
        agent: Agent,
        #[command(flatten)]
        flags: HookFlags,
        /// Show the change, and do not make it
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove the hook from an agent's settings
    Uninstall {
        agent: Agent,
        /// Show the change, and do not make it
        #[arg(long)]
        dry_run: bool,
    },
    /// Say whether the guard is in force in this folder, and what could turn it off
    Status { agent: Option<Agent> },
    /// Stop the guard that runs in the background; the next event starts it again
    Stop {
        /// The hook's data folder
        #[arg(long, value_name = "DIR")]
        data: Option<PathBuf>,
    },
    /// Answer one of Claude Code's hook events, which is read from standard input
    ClaudeCode(HookFlags),
    /// Answer one of Codex's hook events
    Codex(HookFlags),
    /// Answer one of Gemini CLI's hook events
    Gemini(HookFlags),
    /// Run the guard that the first event starts
    #[command(hide = true)]
    Guard {
        #[command(flatten)]
        flags: HookFlags,
        #[arg(long, default_value_t = 300)]
        idle_seconds: u64,
    },
}

/// A project can set a hook's environment, so no variable stands in for these.
#[derive(Clone, clap::Args)]
pub(super) struct HookFlags {
    /// The policy file [default: the built-in `coding-agent`]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The kind of task that a conversation is [default: the policy's only kind, or else `coding`]
    #[arg(long, value_name = "KIND")]
    task: Option<String>,
    /// The folder for the journal [default: taskgate/hook in $XDG_STATE_HOME, or else in ~/.local/state]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The file that says who may approve a call that needs a role
    #[arg(long, value_name = "FILE")]
    approvers: Option<PathBuf>,
}

impl HookFlags {
    fn folder(&self) -> Result<HookFolder> {
        folder_at(self.data.clone())
    }

    fn setup(&self) -> Result<GuardSetup> {
        let policy = self.policy.as_deref().unwrap_or(Path::new(CODING_AGENT));
        Ok(GuardSetup {
            policy: if built_in(policy).is_some() { policy.to_owned() } else { full_path(policy)? },
            approvers: self.approvers.as_deref().map(full_path).transpose()?,
        })
    }
}

/// The hook's data folder, unless `--data` names another.
pub(super) fn default_data() -> Option<PathBuf> {
    Some(super::state_folder()?.join("hook"))
}

/// What a command that reads journals takes if it is given none.
pub(super) fn journal_or_default(given: Option<&Path>) -> Result<PathBuf> {
    let default = || default_data().filter(|folder| folder.is_dir());
    let missing = "name a data folder or a trace; only the default folder of `taskgate hook` may be left out";
    given.map(Path::to_owned).or_else(default).context(missing)
}

/// Starts the guard of a hook's data folder, if it has left. Any other folder is left as it is.
pub(super) fn wake(data: &Path) -> Result<()> {
    let folder = HookFolder::new(full_path(data)?);
    folder.setup().map_or(Ok(()), |setup| client::ask(&folder, &setup, None).map(drop))
}

fn folder_at(data: Option<PathBuf>) -> Result<HookFolder> {
    let data = data.or_else(default_data).context("there is no home folder; give --data")?;
    Ok(HookFolder::new(full_path(&data)?))
}

/// An absolute path that does not lead through the current folder with `..`, since that folder may go away.
fn full_path(path: &Path) -> std::io::Result<PathBuf> {
    let path = absolute(path)?;
    let Some(start) = path.ancestors().find(|it| it.components().next_back() == Some(Component::ParentDir))
    else {
        return Ok(path);
    };
    Ok(start.canonicalize()?.join(path.strip_prefix(start).unwrap_or(&path)))
}

pub(super) fn run(command: HookCommand) -> Result<()> {
    match command {
        HookCommand::Install { agent, flags, dry_run } => install::install(agent, &flags, dry_run),
        HookCommand::Uninstall { agent, dry_run } => install::uninstall(agent, dry_run),
        HookCommand::Status { agent } => status::run(agent),
        HookCommand::Stop { data } => {
            let was_running = client::stop(&folder_at(data)?)?;
            Ok(outln!("{}", if was_running { "The guard has stopped." } else { "No guard was running." })?)
        }
        HookCommand::ClaudeCode(flags) => answer::run(Agent::ClaudeCode, flags),
        HookCommand::Codex(flags) => answer::run(Agent::Codex, flags),
        HookCommand::Gemini(flags) => answer::run(Agent::Gemini, flags),
        HookCommand::Guard { flags, idle_seconds } => run_guard(&flags, Duration::from_secs(idle_seconds)),
    }
}

fn run_guard(flags: &HookFlags, idle_timeout: Duration) -> Result<()> {
    // An agent may signal its whole process group, and so may its terminal.
    let _ = rustix::process::setsid();
    super::terminal::show_log(true);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(hook::serve(flags.folder()?, flags.setup()?, idle_timeout));
    runtime.shutdown_background();
    served.inspect_err(|error| drop(writeln!(std::io::stdout(), "{error:#}")))
}
