//! The command line.

#[macro_use]
mod terminal;

mod ablate;
mod approvals;
mod approvers;
mod check;
mod demo;
mod explain;
mod hook;
mod import;
mod init;
mod locate;
mod lock;
mod log;
mod login;
mod mcp;
mod output;
mod progress;
mod replay;
mod report;
mod serve;
mod suggest;
mod task;
mod test;
mod traces;
mod vpp;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use taskgate_core::{Enforcement, Gate};

use crate::upstream::mcp::watchdog;

const DEFAULT_DATA: &str = "taskgate-data";
/// The two tokens have no flag, because a command line is visible in the process list.
const CONTROL_TOKEN: &str = "TASKGATE_CONTROL_TOKEN";
const APPROVER_TOKEN: &str = "TASKGATE_APPROVER_TOKEN";

/// A runtime guard between an AI agent and its tools: only the user's task authorizes an action.
#[derive(Parser)]
#[command(name = "taskgate", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 success, 1 a check failed, 2 bad usage or input.\nNew here? Try `taskgate demo`."
)]
enum Cli {
    /// See what the guard stops, with a fictional school library
    Demo(demo::Args),
    /// Write a starter policy for an MCP server, an MCP client's servers or an OpenAPI document
    Init(init::Args),
    /// Run the guard
    Serve(serve::Args),
    /// Run the guard as an MCP server on stdio, for one task
    Mcp(mcp::Args),
    /// Guard Claude Code, Codex or Gemini CLI through its hooks
    #[command(subcommand)]
    Hook(hook::HookCommand),
    /// Pin the tools of a policy's MCP servers, or review how they have changed
    Lock(lock::Args),
    /// Log in to an MCP server that uses OAuth, so that the guard can call it
    Login(login::Args),
    /// Check that policies load, and that their fact files can be read
    Check(check::Args),
    /// Run the test cases next to each policy
    Test(test::Args),
    /// Write a report on a policy for the people who approve it
    Report(report::Args),
    /// Open, inspect and close the tasks of a running guard, or propose a call by hand
    Task(task::Args),
    /// List, approve and deny the calls that wait for a person, and make approvers' tokens
    Approvals(approvals::Args),
    /// Verify, read, export or prune a journal
    #[command(subcommand)]
    Log(log::LogCommand),
    /// Replay recorded tasks under any policy, and list what changes
    Replay(replay::Args),
    /// Replay with all gates on, then with each off, to see what each gate stops
    Ablate(ablate::Args),
    /// Show each grant and matcher that was tried for one recorded call, with its line in the policy
    Explain(explain::Args),
    /// Print the narrowest policy changes that would have spared the questions that people approved
    Suggest(suggest::Args),
    /// Turn OpenAI, Anthropic and AgentDojo transcripts into a trace for replay
    Import(import::Args),
    /// Measure whether a model keeps a reply format when it is told to drop it
    #[command(subcommand)]
    Vpp(vpp::VppCommand),
    /// Print a shell's completions for this command
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of a policy, for editors
    Schema {
        /// Print the schema of a cases file instead
        #[arg(long)]
        cases: bool,
    },
    /// Stop a child process of the guard when the guard has gone
    #[command(name = watchdog::SUBCOMMAND, hide = true)]
    Watchdog,
}

/// The command did its work and has printed why a check failed. The exit status is 1.
#[derive(Debug, thiserror::Error)]
#[error("a check failed")]
struct CheckFailed;

/// Runs the `taskgate` command with this process's arguments.
pub fn main() -> ExitCode {
    let result = match Cli::parse() {
        Cli::Demo(args) => demo::run(&args),
        Cli::Init(args) => init::run(&args),
        Cli::Serve(args) => serve::run(args),
        Cli::Mcp(args) => mcp::run(args),
        Cli::Hook(command) => hook::run(command),
        Cli::Lock(args) => lock::run(&args),
        Cli::Login(args) => login::run(&args),
        Cli::Check(args) => check::run(&args),
        Cli::Task(args) => task::run(args),
        Cli::Approvals(args) => approvals::run(args),
        Cli::Log(command) => log::run(&command),
        Cli::Replay(args) => replay::run(&args),
        Cli::Ablate(args) => ablate::run(&args),
        Cli::Explain(args) => explain::run(&args),
        Cli::Suggest(args) => suggest::run(&args),
        Cli::Test(args) => test::run(&args),
        Cli::Report(args) => report::run(&args),
        Cli::Schema { cases: true } => terminal::print_json(&crate::authoring::cases::json_schema()),
        Cli::Schema { cases: false } => terminal::print_json(&taskgate_core::policy::json_schema()),
        Cli::Import(args) => import::run(&args),
        Cli::Vpp(command) => vpp::run(command),
        Cli::Completions { shell } => print_completions(shell),
        Cli::Watchdog => watchdog::run(),
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.is::<CheckFailed>() {
        return ExitCode::from(1);
    }
    if error.is::<hook::CallRefused>() {
        return ExitCode::from(2);
    }
    // The program that reads the output, such as `head`, wants no more of it.
    if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = format!("{error:#}").lines().try_for_each(|line| errln!("error: {line}"));
    ExitCode::from(2)
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics on a closed pipe, so it writes to memory first.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "taskgate", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// Where `taskgate mcp` and `taskgate hook` keep their data, since their clients may start them in any folder.
fn state_folder() -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    Some(state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("taskgate"))
}

/// Parses the value of an `--off` flag.
fn parse_optional_gate(name: &str) -> Result<Gate, String> {
    match name.parse()? {
        Gate::Parse => Err("`parse` cannot be off: without it there is no call to decide on".into()),
        gate => Ok(gate),
    }
}

fn enforcement(off: &[Gate], shadow: bool) -> Enforcement {
    if shadow { Enforcement::shadow() } else { Enforcement::without(off.iter().copied()) }
}
