//! Explains the decision on one recorded call, from the log that the gates keep while they decide it again.

mod checks;
mod text;

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use anyhow::Context;
use serde::Serialize;
use serde_json::Value;
use taskgate_core::event::{CallRecord, Subject};
use taskgate_core::policy::Policy;
use taskgate_core::text::names;
use taskgate_core::{Enforcement, Fate, GateSet, KnownFindings, SessionContext, Verdict, Verdicts};

use self::checks::ShownCheck;
use super::recording::{RecordedTask, Replay, ReplayMode, ShownOrigin, fate_if_enforced};
use crate::store::ReplayedCall;

#[derive(Clone)]
pub(crate) struct CallId {
    pub(crate) task: String,
    n: u64,
}

impl FromStr for CallId {
    type Err = &'static str;

    /// Reads a call's id, an approval's id, or a task and a number as `log show` prints them.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let start = text.trim().trim_end_matches(|c: char| c.is_ascii_digit());
        let task = ["-a", "-", "#"].iter().find_map(|separator| start.strip_suffix(separator));
        let n = text.trim().strip_prefix(start).and_then(|digits| digits.parse().ok());
        let (task, n) =
            task.zip(n).ok_or("write the task's id and the call's number, as in TASK-3 or TASK#3")?;
        Ok(Self { task: task.trim_end().to_owned(), n })
    }
}

#[derive(Serialize)]
pub(crate) struct Explanation {
    call: String,
    /// This is `None` if the proposal did not parse.
    action: Option<String>,
    args: Option<Value>,
    /// The gates that were off at the time. They are off in the replay too.
    off: GateSet,
    recorded: Fate,
    answer: Option<Answer>,
    replayed: Fate,
    /// What becomes of the call if every gate is on when it comes.
    enforced: Fate,
    /// What the approver or the agent is then told.
    message: Option<String>,
    verdicts: Verdicts,
    task: TaskSoFar,
    checks: Vec<ShownCheck>,
    doubts: Vec<ShownDoubt>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Answer {
    approve: bool,
    by: Option<String>,
}

/// The task just before the call.
#[derive(Serialize)]
struct TaskSoFar {
    kind: String,
    params: serde_json::Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<Subject>,
    prompts: Vec<String>,
    labels: Vec<String>,
    /// Only the number of values under each name, since a capture may be a secret.
    captures: BTreeMap<String, usize>,
}

#[derive(Serialize)]
struct ShownDoubt {
    arg: String,
    origin: Option<ShownOrigin>,
}

pub(crate) fn explain(
    task: &RecordedTask,
    id: &CallId,
    policy: &Policy,
    policy_path: &Path,
    replay: Replay,
) -> anyhow::Result<Explanation> {
    let missing = || match task.calls().last() {
        Some(last) => format!("task `{}` has no call {}; its last call is {}", task.id, id.n, last.n),
        None => format!("task `{}` has no calls", task.id),
    };
    let recorded = task.calls().find(|call| call.n == id.n).with_context(missing)?;
    let mode = ReplayMode::Whole(Enforcement { off: recorded.off, shadow: recorded.shadow });
    let mut explanation = None;
    replay(task, policy, mode, &mut |call| {
        if call.recorded.n == id.n {
            explanation = Some(Explanation::of(task, call, policy_path));
        }
    })?;
    explanation.with_context(missing)
}

impl Explanation {
    fn of(task: &RecordedTask, call: &ReplayedCall, policy_path: &Path) -> Self {
        let ReplayedCall { recorded, session, context, decided, .. } = *call;
        // A recorded verdict that stands in for hidden arguments would leave nothing to show, so those gates run too.
        let mut proposal = (call.proposal)();
        if let Some(known) = proposal.known.as_deref_mut() {
            let (permission, flows, reference, question) = Default::default();
            *known = KnownFindings { permission, flows, reference, question, ..known.clone() };
        }
        let logging = SessionContext { logs_checks: true, ..context };
        let checks = session.run_gates(logging, proposal).checks;
        let all_on = SessionContext { enforcement: Enforcement::default(), ..context };
        let enforced = session.run_gates(all_on, (call.proposal)()).record;
        let request = decided.approval.as_ref().filter(|_| decided.verdicts.permission == Verdict::Pass);
        let message = match &enforced.refusal {
            Some(refusal) if !enforced.is_pending() => Some(refusal.message.clone()),
            _ => request.map(|request| request.why.clone()),
        };
        // Only the call that first asked lists the doubts.
        let first_asked =
            request.and_then(|request| task.calls().find(|it| it.n == request.n)?.approval.as_ref());
        let doubts = request.filter(|it| !it.doubts.is_empty() || it.why.is_empty()).or(first_asked);
        let doubts = doubts.iter().flat_map(|request| &request.doubts);
        let files: Vec<_> =
            [policy_path].into_iter().chain(context.policy.included.iter().map(|it| &**it)).collect();
        let params = session.opened.params.iter().map(|(name, value)| (name.clone(), Value::clone(value)));
        Self {
            call: task.call_id(recorded.n),
            action: recorded.proposal.as_ref().map(|call| call.action.clone()),
            args: recorded.proposal.as_ref().map(|call| call.args.clone()),
            off: recorded.off,
            recorded: Fate::of(recorded),
            answer: task.answer_to(recorded).map(|it| Answer { approve: it.approve, by: it.by.clone() }),
            replayed: call.fate,
            enforced: if recorded.off.is_empty() { call.fate } else { fate_if_enforced(&enforced) },
            message: message.filter(|message| !message.is_empty()),
            verdicts: decided.verdicts,
            task: TaskSoFar {
                kind: session.opened.kind.clone(),
                params: params.collect(),
                subject: session.subject().cloned(),
                prompts: session.prompts().map(str::to_owned).collect(),
                labels: session.labels().map(str::to_owned).collect(),
                captures: session
                    .capture_counts()
                    .into_iter()
                    .map(|(name, n)| (name.to_owned(), n))
                    .collect(),
            },
            checks: checks::show(&checks, call, &files),
            doubts: doubts.map(|it| ShownDoubt { arg: it.arg.clone(), origin: task.origin_of(it) }).collect(),
            notes: notes(call),
        }
    }
}

fn notes(ReplayedCall { recorded, session, context, decided, .. }: &ReplayedCall) -> Vec<String> {
    let (mut notes, same_policy) = (Vec::new(), recorded.policy == context.policy.hash);
    if recorded.policy == Default::default() {
        notes.push("This call comes from a transcript, so no policy decided it at the time.".to_owned());
    } else if !same_policy {
        notes.push(
            "This is not the policy that decided the call at the time. The whole task was replayed under it."
                .to_owned(),
        );
    }
    if !context.policy.tasks.contains_key(&session.opened.kind) {
        notes.push(format!("The policy has no task kind `{}`, so it grants nothing.", session.opened.kind));
    }
    if !recorded.redacted.is_empty() {
        let verdicts = if same_policy { " The gates' verdicts are the recorded ones." } else { "" };
        notes.push(format!(
            "{} Any check that needs what is hidden is undecided.{verdicts}",
            hidden(recorded)
        ));
    } else if fate_if_enforced(decided).outcome == taskgate_core::FateKind::Undecided {
        notes.push(
            "A check is undecided because a fact or an earlier result that it needs was not recorded. \
             `journal.results` records results."
                .to_owned(),
        );
    }
    if recorded.proposal.is_none() {
        notes.push("The proposal could not be read as a call, so no grant was tried.".to_owned());
    } else if !session.checks_calls(context.enforcement) {
        notes.push("The task had been handed off after too many refusals, so no grant was tried.".to_owned());
    } else if decided.grant.is_none() && decided.verdicts.permission != Verdict::Pass {
        let has_grant = |action| context.policy.action(&session.opened.kind, action).is_some();
        let stands_in = recorded.proposal.as_ref().is_some_and(|call| has_grant(&call.action));
        notes.extend(
            stands_in.then(|| "No grant matched, so the later gates judged by the first grant.".to_owned()),
        );
    }
    notes
}

fn hidden(recorded: &CallRecord) -> String {
    let parts = match recorded.redacted.iter().any(String::is_empty) {
        true => "all the arguments".to_owned(),
        false => names(recorded.redacted.iter().map(|pointer| pointer.strip_prefix('/').unwrap_or(pointer))),
    };
    match recorded.digest {
        Some(_) => format!("The call was too large to record whole, so the journal leaves out {parts}."),
        None => format!("`journal.redact` hides {parts}."),
    }
}
