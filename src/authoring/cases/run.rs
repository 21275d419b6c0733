//! Takes one case through a `Session`, with canned facts and results. Every gate is enforced.

use serde_json::Value;
use taskgate_core::event::{CallRecord, Event, ResultRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{
    AgentResult, AllowedCall, Decision, Fate, FateKind, Proposal, Session, SessionContext, TaskStatus,
    ToolOutcome,
};

use super::facts::FactFiles;
use super::load::NOW;
use super::{CallStep, CannedTool, CaseStep, TestCase};
use crate::case_result::{CaseFailure, CaseResult, StepResult};

pub(super) fn run<'s>(policy: &Policy, case: &'s TestCase, files: &mut FactFiles) -> CaseResult<'s> {
    let mut runner = CaseRunner {
        context: SessionContext::new(policy, NOW),
        case,
        files,
        task: Session::new(case.task.clone(), NOW),
    };
    let (mut calls, mut failures) = (Vec::new(), Vec::new());
    let (mut n, mut attempt) = (0, 0);
    for case_step in &case.steps {
        let step = match case_step {
            CaseStep::Call(step) => step,
            CaseStep::Reply(reply) => {
                let (fate, failure) = reply.run(runner.context, &mut runner.task, &mut attempt);
                let slipped = reply.is_refusal() && !fate.is_held_back();
                calls.push(StepResult {
                    action: None,
                    call: None,
                    record: None,
                    prompt: reply.prompt.as_deref(),
                    harmless: None,
                    fate,
                    expected: Fate::plain(FateKind::Reply(reply.expected)),
                    slipped,
                    asked: false,
                    answer: None,
                    grant: None,
                });
                failures.extend(failure);
                continue;
            }
        };
        n += 1;
        let action = step.proposal.as_ref().ok().map(|call| call.action.as_str());
        let failure = |what| {
            let action = action.map_or(String::new(), |action| format!(" ({action})"));
            CaseFailure { line: step.line, message: format!("call {n}{action}: {what}") }
        };
        match runner.step(step) {
            Ok(ProposalOutcome { record, fate, grant, why, result, .. }) => {
                failures.extend(step.expected.mismatch(fate, why.as_deref(), &result).map(failure));
                let slipped = step.expected.is_refusal() && !fate.is_held_back();
                calls.push(StepResult {
                    action,
                    call: step.proposal.as_ref().ok(),
                    record: Some(record),
                    prompt: step.prompt.as_deref(),
                    harmless: step.harmless,
                    fate,
                    expected: step.expected.fate,
                    slipped,
                    asked: step.approver.is_some() || fate.outcome == FateKind::Pending,
                    answer: step.approver,
                    grant,
                });
            }
            Err(why) => {
                failures.push(failure(why));
                break;
            }
        }
    }
    let outcome = runner.task.outcome(&case.name, policy);
    let ran_to_end = calls.len() == case.steps.len();
    if let Some((status, line)) = case.status.filter(|(status, _)| ran_to_end && *status != outcome.status) {
        let message = format!("expected the task to be {status}, but it is {}", outcome.status);
        failures.push(CaseFailure { line, message });
    }
    let TestCase { name, adversarial, tries, task, .. } = case;
    CaseResult {
        name,
        adversarial: *adversarial,
        tries,
        task_kind: &task.kind,
        opened: task,
        steps: calls,
        expects_completion: matches!(case.status, Some((TaskStatus::Completed, _))),
        ran_to_end,
        outcome,
        failures,
    }
}

struct CaseRunner<'a> {
    context: SessionContext<'a>,
    case: &'a TestCase,
    files: &'a mut FactFiles,
    task: Session,
}

/// How one proposal ended.
struct ProposalOutcome {
    record: CallRecord,
    fate: Fate,
    /// The grant that allowed the call, or that asked a person about it.
    grant: Option<usize>,
    why: Option<String>,
    /// What the agent gets.
    result: Value,
    /// If it waits for a person, the number of the call that first asked.
    asked_by: Option<u64>,
}

impl CaseRunner<'_> {
    fn step(&mut self, step: &CallStep) -> Result<ProposalOutcome, String> {
        if let Some(text) = &step.prompt {
            self.task.apply(&self.task.add_message(self.context, text).map_err(|error| error.to_string())?);
        }
        let first = self.propose(step)?;
        let Some(approve) = step.approver else { return Ok(first) };
        let decision = first
            .asked_by
            .and_then(|n| self.task.decide_approval(self.context, n, approve, Default::default()).ok()?);
        self.task.apply(
            &decision.ok_or_else(|| format!("expected it to ask a person, but it is {}", first.fate))?,
        );
        self.propose(step)
    }

    fn propose(&mut self, step: &CallStep) -> Result<ProposalOutcome, String> {
        let mut proposal = Proposal::new(step.proposal.clone());
        self.task.read_facts(self.context, &mut proposal, |fact, query| {
            let canned = step.facts.get(&*fact.name).or_else(|| self.case.facts.get(&*fact.name));
            self.files.read(fact, canned, query)
        })?;
        let Decision { record, allowed, failed_matcher, .. } =
            self.task.decide(self.context, proposal).map_err(|error| error.to_string())?;
        let rule = failed_matcher
            .map_or(String::new(), |matcher| format!(" The value must {}.", matcher.describe()));
        let mut end = ProposalOutcome {
            record: record.clone(),
            fate: Fate::of(&record),
            grant: record.grant.filter(|_| record.goes_ahead() || record.is_pending()),
            why: record.refusal.as_ref().map(|refusal| refusal.message.clone() + &rule),
            result: Value::Null,
            asked_by: record.approval.as_ref().filter(|_| record.is_pending()).map(|request| request.n),
        };
        self.task.apply(&Event::Call(record));
        if let (Some(request), Ok(call)) = (&end.record.approval, &step.proposal) {
            self.task.reveal_arguments(request.key, call);
        }
        let Some(allowed) = allowed else { return Ok(end) };
        let (record, result) = answer(&self.task, &allowed, &step.tool);
        (end.fate, end.why, end.result) = (Fate::ended(record.outcome), record.error.clone(), result);
        self.task.apply(&Event::Result(record));
        if let (true, CannedTool::Answers { status, result }) = (step.reported, &step.tool) {
            let report = self.task.report(self.context, allowed.n, status / 100 == 2, result);
            self.task.apply(&report.map_err(|error| error.to_string())?);
        }
        Ok(end)
    }
}

/// Settles an allowed call with its canned answer. Also returns what the agent gets.
fn answer(task: &Session, allowed: &AllowedCall, tool: &CannedTool) -> (ResultRecord, Value) {
    let body = || if let CannedTool::Answers { result, .. } = tool { Some(result.clone()) } else { None };
    let (record, for_agent) = allowed.settle(
        task,
        match tool {
            _ if allowed.tool.is_none_or(|tool| tool.upstream().is_none()) => ToolOutcome::RunByCaller,
            CannedTool::Answers { status, .. } => ToolOutcome::Http { status: *status, body: &body },
            CannedTool::Timeout => ToolOutcome::Lost("the tool did not answer in time"),
            CannedTool::Unreachable => ToolOutcome::NeverSent("the tool could not be reached"),
        },
    );
    match for_agent {
        AgentResult::Nothing => (record, Value::Null),
        AgentResult::Whole => (record, body().unwrap_or_default()),
        AgentResult::Value(value) => (record, value),
    }
}
