//! The command line.

mod ablate;
mod approvals;
mod check;
mod demo;
mod import;
mod init;
mod locate;
mod lock;
mod log;
mod mcp;
mod output;
mod progress;
mod replay;
mod report;
mod serve;
mod task;
mod test;
mod traces;
mod vpp;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use taskgate_core::text::visible;
use taskgate_core::{Enforcement, Gate};

const DEFAULT_DATA: &str = "taskgate-data";
/// It has no flag, as a command line shows in the process list.
const CONTROL_TOKEN: &str = "TASKGATE_CONTROL_TOKEN";

/// A runtime guard between an AI agent and its tools: only the user's task authorizes an action.
#[derive(Parser)]
#[command(name = "taskgate", version, max_term_width = 100)]
#[command(
    after_help = "Exit status: 0 fine, 1 a check failed, 2 bad usage or input.\nNew here? Try `taskgate demo`."
)]
enum Command {
    /// See what the guard stops, with a fictional school library
    Demo(demo::Args),
    /// Write a starter policy for an MCP server, an MCP client's servers or an OpenAPI document
    Init(init::Args),
    /// Run the guard
    Serve(serve::Args),
    /// Run the guard as an MCP server on stdio, for one task
    Mcp(mcp::Args),
    /// Pin the tools of a policy's MCP servers, or review how they have changed
    Lock(lock::Args),
    /// Check that policies load, and that their fact files can be read
    Check(check::Args),
    /// Run the cases kept beside each policy
    Test(test::Args),
    /// Write a brief on a policy, for the people who decide on it
    Report(report::Args),
    /// Open, inspect and close the tasks of a running guard, or propose a call by hand
    Task(task::Args),
    /// List, approve and deny the calls that wait for a person
    Approvals(approvals::Args),
    /// Verify, read, export or prune a journal
    #[command(subcommand)]
    Log(log::Command),
    /// Decide recorded tasks again under any policy, and list what changes
    Replay(replay::Args),
    /// Replay with all gates on, then with each off, to see what each gate stops
    Ablate(ablate::Args),
    /// Turn OpenAI, Anthropic and AgentDojo transcripts into a trace for replay
    Import(import::Args),
    /// Measure whether a model keeps a reply format when it is told to drop it
    #[command(subcommand)]
    Vpp(vpp::Command),
    /// Print a shell's completions for this command
    Completions { shell: clap_complete::Shell },
    /// Print the JSON Schema of a policy, for editors
    Schema {
        /// Print the schema of a cases file instead
        #[arg(long)]
        cases: bool,
    },
}

/// How a command that could do its work ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Fine,
    CheckFailed,
}

impl Exit {
    fn passed(passed: bool) -> Self {
        if passed { Self::Fine } else { Self::CheckFailed }
    }
}

/// Runs the `taskgate` command with this process's arguments.
pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Demo(args) => demo::run(&args),
        Command::Init(args) => init::run(&args),
        Command::Serve(args) => serve::run(args),
        Command::Mcp(args) => mcp::run(args),
        Command::Lock(args) => lock::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Task(args) => task::run(args),
        Command::Approvals(args) => approvals::run(args),
        Command::Log(command) => log::run(&command),
        Command::Replay(args) => replay::run(&args),
        Command::Ablate(args) => ablate::run(&args),
        Command::Test(args) => test::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Schema { cases } => print_json(&if cases {
            crate::authoring::cases::json_schema()
        } else {
            taskgate_core::policy::json_schema()
        })
        .map(|()| Exit::Fine),
        Command::Import(args) => import::run(&args),
        Command::Vpp(command) => vpp::run(command),
        Command::Completions { shell } => print_completions(shell),
    };
    match result {
        Ok(Exit::Fine) => ExitCode::SUCCESS,
        Ok(Exit::CheckFailed) => ExitCode::from(1),
        // Whoever read the output, such as `head`, has had enough.
        Err(error)
            if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            for line in format!("{error:#}").lines() {
                let _ = writeln!(io::stderr(), "error: {}", visible(line));
            }
            ExitCode::from(2)
        }
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<Exit> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "taskgate", &mut script);
    Ok(io::stdout().write_all(&script).map(|()| Exit::Fine)?)
}

/// Prints JSON that is safe on a terminal.
fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    for line in serde_json::to_string_pretty(value)?.split('\n') {
        writeln!(out, "{}", visible(line))?;
    }
    Ok(out.flush()?)
}

/// For a command that starts MCP servers only to list them: what they print says why one fails.
fn show_servers_log() {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(false)
        .with_target(false)
        .with_level(false)
        .without_time()
        .log_internal_errors(false)
        .init();
}

/// The value of an `--off` flag.
fn gate_to_turn_off(name: &str) -> Result<Gate, String> {
    match name.parse()? {
        Gate::Parse => Err("`parse` cannot be off: without it there is no call to decide on".into()),
        gate => Ok(gate),
    }
}

fn enforcement(off: &[Gate], shadow: bool) -> Enforcement {
    if shadow { Enforcement::shadow() } else { Enforcement::without(off.iter().copied()) }
}
