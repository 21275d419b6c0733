//! `taskgate approvals`.

use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::future::join_all;
use hyper::StatusCode;
use serde_json::json;
use taskgate_core::event::Remember;
use taskgate_core::{ApprovalAnswer, SessionError};

use super::locate::{GuardLocator, RunningGuard};
use super::terminal::print_json;
use crate::server::api_client::{ApiClient, ApiError};
use crate::server::guard::Approval;
use crate::upstream::block_on;

/// A suspended guard must not keep the other guards' approvals from being listed.
const GUARD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "With no --data or --control, this finds the guards of `taskgate serve` and \
    `taskgate mcp` in their default folders.")]
pub(super) struct Args {
    #[command(subcommand)]
    command: ApprovalsCommand,
    #[command(flatten)]
    guard: GuardLocator,
}

#[derive(clap::Subcommand)]
enum ApprovalsCommand {
    /// Print each waiting call: the user's request, the exact arguments, and why the guard asks
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Let a waiting call run, once
    Approve {
        #[command(flatten)]
        decision: DecisionArgs,
        /// Let the values in doubt pass for the rest of the task, in the same action and argument
        #[arg(long)]
        remember: bool,
    },
    /// Refuse a waiting call for the rest of its task
    Deny(DecisionArgs),
    /// Print the address of each guard's console, and where its token is
    Console,
}

#[derive(clap::Args)]
struct DecisionArgs {
    /// The id that `list` printed
    id: String,
    /// The approver's name, which is recorded in the journal
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, which is recorded in the journal. After a denial, the agent is told it too
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub(super) fn run(Args { command, guard }: Args) -> anyhow::Result<()> {
    let guards = guard.all()?;
    block_on(async {
        match command {
            ApprovalsCommand::List { json } => list(&guards, json).await,
            ApprovalsCommand::Approve { decision, remember } => {
                let answer = if remember {
                    ApprovalAnswer::ApproveAndRemember(Remember::Task)
                } else {
                    ApprovalAnswer::Approve
                };
                decide(&guards, &decision, answer).await
            }
            ApprovalsCommand::Deny(args) => decide(&guards, &args, ApprovalAnswer::Deny).await,
            ApprovalsCommand::Console => guards.iter().try_for_each(print_console),
        }
    })
}

async fn list(guards: &[RunningGuard], json: bool) -> anyhow::Result<()> {
    let (listed, errors) = ask_all(guards, async |api| api.approvals().await).await;
    if listed.is_empty() {
        return fail_on(&errors);
    }
    let mut approvals: Vec<_> = listed.into_iter().flatten().collect();
    approvals.sort_by_key(|approval| approval.expires_at);
    if json {
        print_json(&json!({ "approvals": approvals }))?;
    } else if approvals.is_empty() && errors.is_empty() {
        outln!("No call waits for a person.")?;
    } else {
        approvals.iter().flat_map(describe).try_for_each(|line| outln!("{line}"))?;
    }
    fail_on(&errors)
}

/// Text from an agent or a user is printed as JSON, so that it cannot imitate another line.
fn describe(approval: &Approval) -> Vec<String> {
    let row = |label: &str, text: &str| format!("  {label:<10} {text}");
    let mut lines = vec![approval.id.clone(), row("task", &format!("{} ({})", approval.task, approval.kind))];
    lines.extend(approval.prompts.iter().map(|prompt| row("request", &json!(prompt).to_string())));
    lines.push(row("action", &json!(approval.action).to_string()));
    for (index, line) in format!("{:#}", approval.args.to_value()).split('\n').enumerate() {
        lines.push(row(if index == 0 { "arguments" } else { "" }, line));
    }
    lines.extend(approval.redacted.then(|| row("warning", Approval::REDACTED)));
    lines.push(row("why", &approval.why));
    let traced = approval.doubts.iter().filter(|doubt| doubt.origin.is_some());
    lines.extend(traced.map(|doubt| row("origin", &doubt.describe())));
    lines.extend([row("expires", &format!("{:.0}", approval.expires_at)), String::new()]);
    lines
}

/// An approval's id contains its task's id, so at most one guard knows it.
async fn decide(guards: &[RunningGuard], args: &DecisionArgs, answer: ApprovalAnswer) -> anyhow::Result<()> {
    let (decided, mut errors) = ask_all(guards, async |api| {
        api.decide(&args.id, answer, args.by.as_deref(), args.reason.as_deref()).await
    })
    .await;
    if !decided.is_empty() {
        let word = if answer == ApprovalAnswer::Deny { "denied" } else { "approved" };
        return Ok(outln!("{word} {}", args.id.trim())?);
    }
    errors
        .retain(|error| error.downcast_ref::<ApiError>().is_none_or(|it| it.status != StatusCode::NOT_FOUND));
    fail_on(&errors)?;
    bail!(SessionError::NoApproval)
}

fn print_console(guard: &RunningGuard) -> anyhow::Result<()> {
    Ok(outln!("{}/console  token in {}", guard.address, guard.token_source)?)
}

/// Asks every guard at once. Returns the answers, and the errors of the guards that gave none.
async fn ask_all<T>(
    guards: &[RunningGuard],
    question: impl AsyncFn(&ApiClient) -> anyhow::Result<T>,
) -> (Vec<T>, Vec<anyhow::Error>) {
    let asked = guards.iter().map(async |guard| {
        let answer = tokio::time::timeout(GUARD_TIMEOUT, question(&guard.api()?)).await;
        answer.ok().with_context(|| format!("no answer came within {GUARD_TIMEOUT:?}"))?
    });
    let (mut answers, mut errors) = (Vec::new(), Vec::new());
    for (guard, answer) in guards.iter().zip(join_all(asked).await) {
        match answer {
            Ok(answer) => answers.push(answer),
            Err(error) => errors.push(error.context(guard.address.clone())),
        }
    }
    (answers, errors)
}

fn fail_on(errors: &[anyhow::Error]) -> anyhow::Result<()> {
    let lines: Vec<_> = errors.iter().map(|error| format!("{error:#}")).collect();
    anyhow::ensure!(lines.is_empty(), lines.join("\n"));
    Ok(())
}
