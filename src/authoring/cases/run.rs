//! Takes one case through a `Session`, with canned facts and results. Every gate is enforced.

use std::sync::Arc;

use serde_json::Value;
use taskgate_core::event::{CallRecord, Event, ResultRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{
    AgentResult, AllowedCall, Decision, Fate, FateKind, Proposal, Session, SessionContext, SessionError,
    TaskStatus, ToolOutcome,
};

use super::facts::FactFiles;
use super::tasks::{CaseTasks, ROOT, START};
use super::{CallStep, CannedTool, CaseStep, TestCase};
use crate::case_result::{CaseFailure, CaseResult, StepResult};

pub(super) fn run<'s>(policy: &Policy, case: &'s TestCase, files: &mut FactFiles) -> CaseResult<'s> {
    let mut runner = CaseRunner {
        context: SessionContext::new(policy, START),
        case,
        files,
        tasks: CaseTasks::new(&case.task),
    };
    let (mut calls, mut failures) = (Vec::new(), Vec::new());
    let (mut n, mut attempt) = (0, 0);
    for case_step in &case.steps {
        let step = match case_step {
            CaseStep::Call(step) => step,
            CaseStep::Reply(reply) => {
                let (fate, failure) = reply.run(runner.context, &mut runner.tasks, &mut attempt);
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
                    grants: Vec::new(),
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
            Ok(ProposalOutcome { record, fate, grants, why, result, .. }) => {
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
                    answer: step.approver.as_ref().map(|approver| approver.answer),
                    grants,
                });
            }
            Err(why) => {
                failures.push(failure(why));
                break;
            }
        }
    }
    let outcome = runner.tasks.family.root().outcome(&case.name, policy, runner.context.now);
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
    tasks: CaseTasks,
}

/// How one proposal ended.
struct ProposalOutcome {
    record: CallRecord,
    fate: Fate,
    /// See [`StepResult::grants`].
    grants: Vec<(String, usize)>,
    why: Option<String>,
    /// What the agent gets.
    result: Value,
}

impl CaseRunner<'_> {
    fn step(&mut self, step: &CallStep) -> Result<ProposalOutcome, String> {
        self.context.now = self.context.now.checked_add(step.after).map_err(|_| "`after` is too long")?;
        let context @ SessionContext { policy, now, .. } = self.context;
        step.task.iter().for_each(|another| self.tasks.open_another(another, now));
        if let Some(text) = &step.prompt {
            self.record(ROOT, |root| root.add_message(context, text, step.replaces).map(Some))?;
        }
        let id = &self.tasks.descendant(&step.child, policy, now)?;
        let first = self.propose(id, step)?;
        let Some(approver) = &step.approver else { return Ok(first) };
        let request = first.record.approval.as_ref().filter(|_| first.record.is_pending());
        let request =
            request.ok_or_else(|| format!("expected it to ask a person, but it is {}", first.fate))?;
        let details = approver.details(&request.roles);
        self.record(id, |task| match task.decide_approval(context, request.n, approver.answer, details) {
            // The call goes on waiting for somebody who may decide it.
            Err(SessionError::RoleRequired) => Ok(None),
            decided => decided,
        })?;
        if approver.withdraws {
            self.record(id, |task| task.withdraw_approval(request.n, now, details))?;
        }
        self.propose(id, step)
    }

    fn record(
        &mut self,
        id: &str,
        event: impl FnOnce(&Session) -> Result<Option<Event>, SessionError>,
    ) -> Result<(), String> {
        let event = event(self.tasks.session(id)).map_err(|error| error.to_string())?;
        event.iter().for_each(|event| self.tasks.apply(id, self.context.now, event));
        Ok(())
    }

    fn propose(&mut self, id: &str, step: &CallStep) -> Result<ProposalOutcome, String> {
        let (context, task) = (self.context, self.tasks.session(id));
        let mut proposal = Proposal::new(step.proposal.clone());
        proposal.ledgers = Some(Arc::clone(&self.tasks.ledgers) as _);
        proposal.disk.clone_from(&self.case.disk);
        task.read_facts(context, &mut proposal, |fact, query| {
            let canned = step.facts.get(&*fact.name).or_else(|| self.case.facts.get(&*fact.name));
            self.files.read(fact, canned, query)
        })?;
        let Decision { record, allowed, failed_matcher, .. } =
            task.decide(context, proposal).map_err(|error| error.to_string())?;
        let rule = failed_matcher
            .map_or(String::new(), |matcher| format!(" The value must {}.", matcher.describe()));
        let indexes = [record.grant].into_iter().chain(record.ancestors.iter().map(|it| it.grant));
        let grants =
            task.lineage().zip(indexes).filter_map(|(task, index)| Some((task.opened.kind.clone(), index?)));
        let mut end = ProposalOutcome {
            record: record.clone(),
            fate: Fate::of(&record),
            grants: grants.filter(|_| record.goes_ahead() || record.is_pending()).collect(),
            why: record.refusal.as_ref().map(|refusal| refusal.message.clone() + &rule),
            result: Value::Null,
        };
        self.tasks.apply(id, context.now, &Event::Call(record));
        if let (Some(request), Ok(call)) = (&end.record.approval, &step.proposal) {
            self.tasks.family.change(0, |root| root.reveal_arguments(request.key, call));
        }
        let Some(allowed) = allowed else { return Ok(end) };
        let (record, result) = answer(self.tasks.session(id), &allowed, &step.tool);
        (end.fate, end.why, end.result) = (Fate::ended(record.outcome), record.error.clone(), result);
        self.record(id, |task| Ok(Some(task.end_call(record))))?;
        if let (true, CannedTool::Answers { status, result }) = (step.reported, &step.tool) {
            self.record(id, |task| task.report(context, allowed.n, status / 100 == 2, result).map(Some))?;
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
