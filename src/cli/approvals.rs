//! `taskgate approvals`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::join_all;
use hyper::StatusCode;
use serde_json::json;
use taskgate_core::SessionError;
use taskgate_core::event::{ApprovalState, Remember};
use taskgate_core::text::shorten;

use super::approvers;
use super::locate::{GuardLocator, RunningGuard};
use super::terminal::print_json;
use crate::server::api_client::{ApiClient, ApiError, Decision};
use crate::server::guard::Approval;
use crate::upstream::block_on;

/// A suspended guard must not keep the other guards' approvals from being listed.
const GUARD_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(after_help = "With no --data or --control, this finds the guards of `taskgate serve`, \
    `taskgate mcp` and `taskgate hook` in their default folders. An approver sets TASKGATE_APPROVER_TOKEN to their own token.")]
pub(super) struct Args {
    #[command(subcommand)]
    command: ApprovalsCommand,
    #[command(flatten)]
    guard: GuardLocator,
}

#[derive(clap::Subcommand)]
enum ApprovalsCommand {
    /// Print each waiting call: the user's request, the exact arguments, and why the guard asks
    List(ListArgs),
    /// Let a waiting call run, once
    Approve {
        /// The id that `list` printed
        #[arg(required_unless_present = "remember")]
        id: Option<String>,
        #[command(flatten)]
        details: DecisionArgs,
        /// Let the values in doubt pass again in the same action and argument: for the rest of the `task`,
        /// which is the default, or in all the tasks of its `subject`
        #[arg(long, value_name = "FOR", num_args = 0..=1, default_missing_value = "task")]
        remember: Option<String>,
    },
    /// Refuse a waiting call for the rest of its task
    Deny {
        /// The id that `list` printed
        id: String,
        #[command(flatten)]
        details: DecisionArgs,
    },
    /// Take back an unused approval, and whatever it remembered
    Withdraw {
        /// The id that `list --state approved` printed
        id: String,
    },
    /// Print the address of each guard's console, and where its token is
    Console,
    /// Make a token for an approver, and print its entry for the approvers file
    NewToken {
        /// The name under which their decisions are recorded
        name: String,
        /// A role that they have; may be repeated
        #[arg(long = "role", value_name = "ROLE")]
        roles: Vec<String>,
    },
    /// Check an approvers file, and print who it lets in
    Check {
        /// The approvers file
        file: PathBuf,
    },
}

#[derive(clap::Args)]
struct ListArgs {
    /// List the requests in this state: pending, approved, denied, used, expired or withdrawn [default: pending]
    #[arg(long)]
    state: Option<ApprovalState>,
    /// Only those of this subject
    #[arg(long, value_name = "ID")]
    subject: Option<String>,
    /// Only those of this task
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// Only those of this kind of task
    #[arg(long)]
    kind: Option<String>,
    /// Print at most this many, up to 1000 [default: all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Go on from where an earlier page ended
    #[arg(long, value_name = "NEXT")]
    after: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct DecisionArgs {
    /// The revision that `list` printed. The decision is refused if the user has written again since
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
    /// A name for the journal. With an approver's token, their own name is recorded instead
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, which is recorded in the journal. After a denial, the agent is told it too
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl DecisionArgs {
    fn decision(&self, approve: bool, remember: Option<Remember>) -> Decision<'_> {
        Decision {
            approve,
            remember,
            by: self.by.as_deref(),
            reason: self.reason.as_deref(),
            revision: self.revision,
        }
    }
}

pub(super) fn run(Args { command, guard }: Args) -> anyhow::Result<()> {
    block_on(async {
        match command {
            ApprovalsCommand::List(args) => list(&guard.all()?, args).await,
            ApprovalsCommand::Approve { id, details, remember } => {
                let (id, remember) = id_and_scope(id, remember)?;
                decide(&guard.all()?, &id, details.decision(true, remember)).await
            }
            ApprovalsCommand::Deny { id, details } => {
                decide(&guard.all()?, &id, details.decision(false, None)).await
            }
            ApprovalsCommand::Withdraw { id } => {
                let withdrawn = ask_owner(&guard.all()?, async |api| api.withdraw(&id).await).await?;
                Ok(outln!("withdrawn {}", withdrawn.id)?)
            }
            ApprovalsCommand::Console => guard.all()?.iter().try_for_each(print_console),
            ApprovalsCommand::NewToken { name, roles } => approvers::new_token(&name, &roles),
            ApprovalsCommand::Check { file } => approvers::check(&file),
        }
    })
}

/// In `approve --remember ID`, the parser takes the id for the flag's optional value.
fn id_and_scope(id: Option<String>, remember: Option<String>) -> anyhow::Result<(String, Option<Remember>)> {
    match (id, remember.as_deref().map(str::parse).transpose(), remember) {
        (Some(id), scope, _) => Ok((id, scope.map_err(|help| anyhow::anyhow!("--remember: {help}"))?)),
        (None, Err(_), Some(id)) => Ok((id, Some(Remember::Task))),
        (None, ..) => anyhow::bail!("give the id that `list` printed"),
    }
}

async fn list(guards: &[RunningGuard], args: ListArgs) -> anyhow::Result<()> {
    let ListArgs { state, subject, task, kind, limit, after, json } = args;
    let query = [
        ("state", state.map(|it| it.to_string())),
        ("subject", subject),
        ("task", task),
        ("kind", kind),
        ("limit", limit.map(|it| it.to_string())),
        ("after", after),
    ];
    let query: Vec<_> = query.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
    let (pages, errors) = ask_all(guards, async |api| api.approvals(&query).await).await;
    if pages.is_empty() {
        return fail_on(&errors);
    }
    // Every guard orders its list in the same way, so one position serves as the cursor for all of them.
    let has_more = pages.iter().any(|page| page.next.is_some());
    let mut approvals: Vec<_> = pages.into_iter().flat_map(|page| page.approvals).collect();
    approvals.sort_by_cached_key(Approval::position);
    let has_more = has_more || limit.is_some_and(|limit| approvals.len() > limit);
    approvals.truncate(limit.unwrap_or(usize::MAX));
    let next = approvals.last().filter(|_| has_more).map(Approval::position);
    if json {
        print_json(&json!({ "approvals": approvals, "next": next }))?;
    } else if approvals.is_empty() && errors.is_empty() {
        outln!("{}", if query.is_empty() { "No call waits for a person." } else { "No request matches." })?;
    } else {
        approvals.iter().flat_map(describe).try_for_each(|line| outln!("{line}"))?;
        next.iter().try_for_each(|next| outln!("There are more. Add --after {next}"))?;
    }
    fail_on(&errors)
}

/// Text from an agent or a user is printed as JSON, so that it cannot imitate another line.
fn describe(approval: &Approval) -> Vec<String> {
    let row = |label: &str, text: &str| format!("  {label:<10} {text}");
    let mut lines = vec![approval.id.clone(), row("task", &format!("{} ({})", approval.task, approval.kind))];
    lines.extend(approval.parent.iter().map(|parent| row("child of", parent)));
    lines.extend(approval.subject.iter().map(|subject| row("subject", &json!(subject).to_string())));
    lines.extend(
        (!approval.params.is_empty()).then(|| row("parameters", &json!(approval.params).to_string())),
    );
    lines.extend(approval.prompts.iter().map(|prompt| row("request", &json!(prompt).to_string())));
    lines.push(row("action", &json!(approval.action).to_string()));
    for (index, line) in format!("{:#}", approval.args.to_value()).split('\n').enumerate() {
        lines.push(row(if index == 0 { "arguments" } else { "" }, line));
    }
    lines.extend(approval.redacted.then(|| row("warning", Approval::REDACTED)));
    lines.push(row("why", &approval.why));
    let traced = approval.doubts.iter().filter(|doubt| doubt.origin.is_some());
    lines.extend(traced.map(|doubt| row("origin", &doubt.describe())));
    lines.extend(values_in_doubt(approval).iter().map(|value| row("in doubt", value)));
    lines.extend(approval.roles.iter().map(|role| row("needs role", role)));
    lines.push(row("expires", &format!("{:.0}", approval.expires_at)));
    if approval.state == ApprovalState::Pending {
        let command = format!("taskgate approvals approve {} --revision {}", approval.id, approval.revision);
        lines.push(row("to approve", &command));
    } else {
        lines.push(row("state", approval.state.name()));
        let note = if approval.verified { "" } else { " (a name that was not checked)" };
        lines.extend(approval.by.iter().map(|by| row("decided by", &format!("{}{note}", json!(by)))));
        lines.extend(approval.reason.iter().map(|reason| row("reason", &json!(reason).to_string())));
    }
    lines.push(String::new());
    lines
}

/// What `--remember` covers. A value in doubt may be only a part of its argument, such as a link in a text.
fn values_in_doubt(approval: &Approval) -> Vec<String> {
    let args = approval.args.to_value();
    let mut names: Vec<_> = approval.doubts.iter().map(|doubt| &doubt.arg).collect();
    names.sort();
    names.dedup();
    let describe = |name| Some(format!("{}: {}", json!(name), shorten(&args.get(name)?.to_string(), 200)));
    names.into_iter().filter_map(describe).collect()
}

async fn decide(guards: &[RunningGuard], id: &str, decision: Decision<'_>) -> anyhow::Result<()> {
    let (reply, approval) = ask_owner(guards, async |api| {
        // This is read first, because the call may run and lose its arguments as soon as it is approved.
        let approval = if decision.remember.is_some() { Some(api.approval(id).await?) } else { None };
        Ok((api.decide(id, &decision).await?, approval))
    })
    .await?;
    let word = if decision.approve { "approved" } else { "denied" };
    match (reply.already_decided, reply.by) {
        (false, _) => outln!("{word} {}", id.trim())?,
        (true, None) => outln!("{word} {} already", id.trim())?,
        (true, Some(by)) => outln!("{word} {} already, by {}", id.trim(), json!(by))?,
    }
    let Some((approval, scope)) = approval.zip(decision.remember) else { return Ok(()) };
    let values = values_in_doubt(&approval);
    if values.is_empty() {
        outln!("Nothing is remembered, because no value was in doubt.")?;
    }
    let action = json!(approval.action);
    Ok(values
        .iter()
        .try_for_each(|it| outln!("remembered for the {scope}, in {action}: what was in doubt in {it}"))?)
}

/// An approval's id contains its task's id, so at most one guard knows it.
async fn ask_owner<T>(
    guards: &[RunningGuard],
    question: impl AsyncFn(&ApiClient) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let (mut answers, mut errors) = ask_all(guards, question).await;
    if let Some(answer) = answers.pop() {
        return Ok(answer);
    }
    // A guard that has never heard of the id has nothing to add.
    let unknown = SessionError::NoApproval;
    let is_stranger = |it: &ApiError| it.status == StatusCode::NOT_FOUND && it.message == unknown.to_string();
    errors.retain(|error| !error.downcast_ref().is_some_and(is_stranger));
    fail_on(&errors)?;
    Err(unknown.into())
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
        answer
            .ok()
            .with_context(|| format!("no answer came within {GUARD_TIMEOUT:?}; the request may have run"))?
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
