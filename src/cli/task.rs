//! `taskgate task`.

use anyhow::Context;
use indexmap::IndexMap;
use jiff::SignedDuration;
use serde_json::{Map, Value, json};
use taskgate_core::TaskRequest;
use taskgate_core::event::Subject;
use taskgate_core::json::{MAX_DEPTH, SharedJson, StrictParser};

use super::CheckFailed;
use super::locate::GuardLocator;
use super::terminal::print_json;
use crate::server::api_client::ApiClient;
use crate::upstream::block_on;

const VALUES_HELP: &str =
    "A value is JSON if it parses, and text if not: 7 is a number, '\"7\"' and 'Room A' are text.";

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    command: TaskCommand,
    #[command(flatten)]
    guard: GuardLocator,
}

#[derive(clap::Subcommand)]
enum TaskCommand {
    /// Open a task, and print its id and its agent's token
    #[command(after_help = VALUES_HELP)]
    Open(OpenArgs),
    /// Print a task's outcome so far, with those of its children
    Show {
        /// The task's id
        id: String,
    },
    /// Print the outcome so far of every open task
    List,
    /// Add a message from the task's user, and print the task's outcome
    Prompt {
        /// The task's id
        id: String,
        /// What the user wrote
        text: String,
        /// The user has changed their mind, so their earlier messages stop vouching
        #[arg(long)]
        replace: bool,
    },
    /// End a task, and print its outcome
    Close {
        /// The task's id
        id: String,
        /// Record that the task was completed
        #[arg(long, conflicts_with = "failed")]
        completed: bool,
        /// Record that the task failed
        #[arg(long)]
        failed: bool,
    },
    /// Propose a call as the task's agent. An allowed call runs; any other outcome exits with 1
    #[command(after_help = VALUES_HELP)]
    Propose(ProposeArgs),
}

#[derive(clap::Args)]
struct OpenArgs {
    /// The kind of task: one of the policy's `tasks`
    kind: String,
    #[command(flatten)]
    opening: TaskDetails,
    /// How long the task lasts: seconds, or a time such as 15m [default: 1h]
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    ttl: Option<u64>,
    /// Print only the token, for scripts
    #[arg(long)]
    token_only: bool,
}

/// The details that the host gives when it opens a task.
#[derive(clap::Args)]
pub(super) struct TaskDetails {
    /// A parameter of the task; may be repeated
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = parse_pair)]
    params: Vec<(String, Value)>,
    /// The value of a fact that the policy declares as `given`; may be repeated
    #[arg(long = "fact", value_name = "NAME=VALUE", value_parser = parse_pair)]
    facts: Vec<(String, Value)>,
    /// What the user asked for
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// The id of the user for whom the task runs
    #[arg(long, value_name = "ID")]
    subject: Option<String>,
    /// Another attribute of that user; may be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = parse_pair, requires = "subject")]
    attributes: Vec<(String, Value)>,
    /// A secret of that user, which is read from TASKGATE_SECRET_ and the NAME in capitals; may be repeated
    #[arg(long = "secret", value_name = "NAME")]
    secrets: Vec<String>,
}

impl TaskDetails {
    pub(super) fn request(self, kind: String) -> anyhow::Result<TaskRequest> {
        let (params, facts) = (Some(by_name(self.params, "--param")?), Some(by_name(self.facts, "--fact")?));
        let subject = self.subject.map(|id| {
            let id = ("id".to_owned(), id.into());
            by_name(std::iter::once(id).chain(self.attributes).collect(), "--attribute").map(Subject)
        });
        let (prompt, subject) = (self.prompt, subject.transpose()?);
        Ok(TaskRequest { kind, params, prompt, facts, subject, ttl_seconds: None })
    }

    pub(super) fn secrets(&self) -> anyhow::Result<Map<String, Value>> {
        self.secrets.iter().map(|name| Ok((name.clone(), read_secret(name)?.into()))).collect()
    }
}

#[derive(clap::Args)]
struct ProposeArgs {
    /// The token that `task open` printed
    #[arg(long, env = "TASKGATE_TOKEN", hide_env_values = true)]
    token: String,
    /// The tool to call
    action: String,
    /// The arguments as a JSON object; any other value is short for {"value": …}
    #[arg(value_parser = parse_value, allow_negative_numbers = true)]
    value: Option<Value>,
}

pub(super) fn run(Args { command, guard }: Args) -> anyhow::Result<()> {
    block_on(async {
        let reply = match command {
            TaskCommand::Open(args) => return open(&guard.control()?, args).await,
            TaskCommand::Propose(args) => return propose(&guard.agent(&args.token)?, args).await,
            TaskCommand::Show { id } => guard.control()?.outcome(&id).await?,
            TaskCommand::Prompt { id, text, replace } => {
                guard.control()?.add_message(&id, &text, replace).await?
            }
            TaskCommand::List => json!({ "tasks": guard.control()?.list().await? }),
            TaskCommand::Close { id, completed, failed } => {
                guard.control()?.close(&id, (completed || failed).then_some(completed)).await?
            }
        };
        print_json(&reply)
    })
}

async fn open(control: &ApiClient, args: OpenArgs) -> anyhow::Result<()> {
    let secrets = args.opening.secrets()?;
    let request = TaskRequest { ttl_seconds: args.ttl, ..args.opening.request(args.kind)? };
    let issued = control.open_with_secrets(&request, secrets).await?;
    if !args.token_only {
        return print_json(&issued);
    }
    Ok(outln!("{}", issued.get("token").and_then(Value::as_str).context("the reply holds no token")?)?)
}

async fn propose(agent: &ApiClient, args: ProposeArgs) -> anyhow::Result<()> {
    let proposal = json!({ "action": args.action, "value": args.value.unwrap_or_else(|| json!({})) });
    let decision = agent.propose(&proposal).await?;
    // JSON allows these characters only between values, where a space means the same.
    outln!("{}", String::from_utf8_lossy(&decision.bytes).replace(['\n', '\r', '\t'], " "))?;
    anyhow::ensure!(decision.reply.get("outcome").is_some_and(|it| it == "completed"), CheckFailed);
    Ok(())
}

/// A command line is visible in the process list, so it has only a secret's name.
fn read_secret(name: &str) -> anyhow::Result<String> {
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    anyhow::ensure!(is_name, "--secret takes only a name; put the value in TASKGATE_SECRET_NAME");
    let variable = format!("TASKGATE_SECRET_{}", name.to_ascii_uppercase().replace('-', "_"));
    let value = std::env::var(&variable).ok().filter(|value| !value.is_empty());
    value.with_context(|| format!("--secret needs the variable {variable}"))
}

fn by_name(pairs: Vec<(String, Value)>, flag: &str) -> anyhow::Result<IndexMap<String, SharedJson>> {
    let mut by_name = IndexMap::new();
    for (name, value) in pairs {
        anyhow::ensure!(!by_name.contains_key(&name), "{flag} `{name}` is given twice");
        by_name.insert(name, value.into());
    }
    Ok(by_name)
}

fn parse_pair(text: &str) -> Result<(String, Value), String> {
    let (name, text) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim().to_owned(), parse_value(text)?))
}

/// Ambiguous JSON, such as an object with a repeated key, is an error: it was not meant as text.
fn parse_value(text: &str) -> Result<Value, String> {
    match serde_json::from_str::<serde::de::IgnoredAny>(text) {
        Ok(_) => StrictParser { depth: MAX_DEPTH }.parse(text).map_err(|fault| fault.to_string()),
        Err(_) => Ok(text.into()),
    }
}

fn parse_seconds(text: &str) -> Result<u64, &'static str> {
    let with_unit = || u64::try_from(text.parse::<SignedDuration>().ok()?.as_secs()).ok();
    text.parse().ok().or_else(with_unit).ok_or("write seconds, or a time such as 15m or 2h")
}
