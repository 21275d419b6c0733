//! `taskgate task`.

use std::io::{self, Write};

use anyhow::Context;
use indexmap::IndexMap;
use jiff::SignedDuration;
use serde_json::{Value, json};
use taskgate_core::TaskRequest;
use taskgate_core::event::SharedJson;
use taskgate_core::json::{MAX_DEPTH, StrictParser};
use taskgate_core::text::visible;

use super::locate::Location;
use super::{Exit, print_json};
use crate::server::api_client::ApiClient;

const VALUES: &str =
    "A value is JSON if it parses, and text if not: 7 is a number, '\"7\"' and 'Room A' are text.";

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    guard: Location,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Open a task, and print its id and its agent's token
    #[command(after_help = VALUES)]
    Open(Open),
    /// Print a task's outcome so far
    Show {
        /// The task's id
        id: String,
    },
    /// Print the outcome so far of every open task
    List,
    /// End a task, and print its outcome
    Close {
        /// The task's id
        id: String,
        /// Say that the task was done
        #[arg(long, conflicts_with = "failed")]
        completed: bool,
        /// Say that it was not
        #[arg(long)]
        failed: bool,
    },
    /// Propose a call as the task's agent. An allowed call runs; any other outcome exits with 1
    #[command(after_help = VALUES)]
    Propose(Propose),
}

#[derive(clap::Args)]
struct Open {
    /// One of the policy's `tasks`
    kind: String,
    #[command(flatten)]
    opening: Opening,
    /// How long the task lasts: seconds, or a time such as 15m [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    ttl: Option<u64>,
    /// Print only the token, for scripts
    #[arg(long)]
    token_only: bool,
}

/// What the host says of a task.
#[derive(clap::Args)]
pub(super) struct Opening {
    /// A parameter of the task; may be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    params: Vec<(String, Value)>,
    /// A fact that the policy has as `given`; may be repeated
    #[arg(long = "fact", value_name = "NAME=VALUE", value_parser = pair)]
    facts: Vec<(String, Value)>,
    /// What the user asked for
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
}

impl Opening {
    pub(super) fn request(self, kind: String) -> anyhow::Result<TaskRequest> {
        let (params, facts) = (Some(named(self.params, "--param")?), Some(named(self.facts, "--fact")?));
        Ok(TaskRequest { kind, params, prompt: self.prompt, facts, ttl_seconds: None })
    }
}

#[derive(clap::Args)]
struct Propose {
    /// The token that `task open` printed
    #[arg(long, env = "TASKGATE_TOKEN", hide_env_values = true)]
    token: String,
    /// The tool to call
    action: String,
    /// Its arguments as an object; any other value is short for {"value": …}
    #[arg(value_parser = value, allow_negative_numbers = true)]
    value: Option<Value>,
}

pub(super) fn run(Args { command, guard }: Args) -> anyhow::Result<Exit> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let reply = match command {
            Command::Open(args) => return open(&guard.control()?, args).await,
            Command::Propose(args) => return propose(&guard.agent(&args.token)?, args).await,
            Command::Show { id } => guard.control()?.outcome(&id).await?,
            Command::List => json!({ "tasks": guard.control()?.list().await? }),
            Command::Close { id, completed, failed } => {
                guard.control()?.close(&id, (completed || failed).then_some(completed)).await?
            }
        };
        print_json(&reply).map(|()| Exit::Fine)
    })
}

async fn open(control: &ApiClient, args: Open) -> anyhow::Result<Exit> {
    let request = TaskRequest { ttl_seconds: args.ttl, ..args.opening.request(args.kind)? };
    let issued = control.open(&request).await?;
    if args.token_only {
        let token = issued.get("token").and_then(Value::as_str).context("the reply holds no token")?;
        writeln!(io::stdout(), "{}", visible(token))?;
    } else {
        print_json(&issued)?;
    }
    Ok(Exit::Fine)
}

async fn propose(agent: &ApiClient, args: Propose) -> anyhow::Result<Exit> {
    let proposal = json!({ "action": args.action, "value": args.value.unwrap_or_else(|| json!({})) });
    let decision = agent.propose(&proposal).await?;
    // In JSON these can stand only between values, where a space means the same.
    let line = String::from_utf8_lossy(&decision.bytes).replace(['\n', '\r', '\t'], " ");
    writeln!(io::stdout(), "{}", visible(&line))?;
    Ok(Exit::passed(decision.reply.get("outcome").is_some_and(|outcome| outcome == "completed")))
}

fn named(pairs: Vec<(String, Value)>, flag: &str) -> anyhow::Result<IndexMap<String, SharedJson>> {
    let mut named = IndexMap::new();
    for (name, value) in pairs {
        anyhow::ensure!(!named.contains_key(&name), "{flag} `{name}` is given twice");
        named.insert(name, value.into());
    }
    Ok(named)
}

fn pair(text: &str) -> Result<(String, Value), String> {
    let (name, text) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), value(text)?))
}

/// JSON that could be read in two ways is refused: it was not meant as text.
fn value(text: &str) -> Result<Value, String> {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => StrictParser { depth: MAX_DEPTH }.parse(text).map_err(|fault| fault.to_string()),
        Err(_) => Ok(text.into()),
    }
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    let spelt = || u64::try_from(text.parse::<SignedDuration>().ok()?.as_secs()).ok();
    text.parse().ok().or_else(spelt).ok_or("write seconds, or a time such as 15m or 2h")
}
