//! `taskgate approvals`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::future::join_all;
use hyper::StatusCode;
use serde_json::json;
use taskgate_core::text::visible;

use super::locate::{Found, Location};
use super::{Exit, print_json};
use crate::server::api_client::{ApiClient, ApiError};
use crate::server::guard::{Approval, TaskError};

/// A guard that is suspended must not hide the others.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "With no --data or --control, this finds the guards of `taskgate serve` and \
    `taskgate mcp` in their default folders.")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    guard: Location,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print each waiting call: the user's request, the exact arguments, and why the guard asks
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Let a waiting call run, once
    Approve(Ruling),
    /// Refuse a waiting call for the rest of its task
    Deny(Ruling),
    /// Print the address of each guard's console, and where its token is
    Console,
}

#[derive(clap::Args)]
struct Ruling {
    /// The id that `list` printed
    id: String,
    /// Who decides, for the journal
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

pub(super) fn run(Args { command, guard }: Args) -> anyhow::Result<Exit> {
    let guards = guard.all()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match command {
            Command::List { json } => list(&guards, json).await,
            Command::Approve(ruling) => rule(&guards, &ruling, true).await,
            Command::Deny(ruling) => rule(&guards, &ruling, false).await,
            Command::Console => consoles(&guards),
        }
    })?;
    Ok(Exit::Fine)
}

async fn list(guards: &[Found], json: bool) -> anyhow::Result<()> {
    let (listed, faults) = ask(guards, async |api| api.approvals().await).await;
    if listed.is_empty() {
        return report(&faults);
    }
    let mut approvals: Vec<_> = listed.into_iter().flatten().collect();
    approvals.sort_by_key(|approval| approval.expires_at);
    if json {
        print_json(&json!({ "approvals": approvals }))?;
    } else if approvals.is_empty() && faults.is_empty() {
        writeln!(io::stdout(), "No call waits for a person.")?;
    } else {
        for line in approvals.iter().flat_map(describe) {
            writeln!(io::stdout(), "{}", visible(&line))?;
        }
    }
    report(&faults)
}

/// What an agent or a user wrote is JSON, so that it cannot pass for another line.
fn describe(approval: &Approval) -> Vec<String> {
    let row = |label: &str, text: &str| format!("  {label:<10} {text}");
    let mut lines = vec![approval.id.clone(), row("task", &format!("{} ({})", approval.task, approval.kind))];
    lines.extend(approval.prompts.iter().map(|prompt| row("request", &json!(prompt).to_string())));
    lines.push(row("action", &json!(approval.action).to_string()));
    let args = format!("{:#}", approval.args);
    lines
        .extend(args.split('\n').enumerate().map(|(at, it)| row(if at == 0 { "arguments" } else { "" }, it)));
    lines.extend(approval.redacted.then(|| row("warning", Approval::REDACTED)));
    lines.push(row("why", &approval.why));
    lines.extend([row("expires", &format!("{:.0}", approval.expires_at)), String::new()]);
    lines
}

/// An id names its task, so at most one guard knows it.
async fn rule(guards: &[Found], Ruling { id, by }: &Ruling, approve: bool) -> anyhow::Result<()> {
    let (ruled, mut faults) =
        ask(guards, async |api| api.decide_approval(id, approve, by.as_deref()).await).await;
    if !ruled.is_empty() {
        let word = if approve { "approved" } else { "denied" };
        return Ok(writeln!(io::stdout(), "{word} {}", visible(id.trim()))?);
    }
    faults
        .retain(|fault| fault.downcast_ref::<ApiError>().is_none_or(|it| it.status != StatusCode::NOT_FOUND));
    report(&faults)?;
    bail!(TaskError::NoApproval)
}

fn consoles(guards: &[Found]) -> anyhow::Result<()> {
    for guard in guards {
        let line = format!("{}  token in {}", guard.console(), guard.token_source);
        writeln!(io::stdout(), "{}", visible(&line))?;
    }
    Ok(())
}

/// Asks every guard at once. Gives the answers, and the faults of those that gave none.
async fn ask<T>(
    guards: &[Found],
    question: impl AsyncFn(&ApiClient) -> anyhow::Result<T>,
) -> (Vec<T>, Vec<anyhow::Error>) {
    let asked = guards.iter().map(async |guard| {
        let answer = tokio::time::timeout(PATIENCE, question(&guard.api()?)).await;
        answer.ok().with_context(|| format!("no answer came within {PATIENCE:?}"))?
    });
    let (mut answers, mut faults) = (Vec::new(), Vec::new());
    for (guard, answer) in guards.iter().zip(join_all(asked).await) {
        match answer {
            Ok(answer) => answers.push(answer),
            Err(fault) => faults.push(fault.context(guard.address.clone())),
        }
    }
    (answers, faults)
}

fn report(faults: &[anyhow::Error]) -> anyhow::Result<()> {
    let lines: Vec<_> = faults.iter().map(|fault| format!("{fault:#}")).collect();
    anyhow::ensure!(lines.is_empty(), lines.join("\n"));
    Ok(())
}
