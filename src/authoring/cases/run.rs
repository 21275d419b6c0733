//! Takes one case along the guard's path: read facts, decide, settle. Every gate is enforced.

use serde_json::Value;
use taskgate_core::event::{Event, PromptRecord, ResultRecord};
use taskgate_core::facts::FactReadings;
use taskgate_core::policy::{Extract, Policy};
use taskgate_core::{
    AgentResult, ApprovalRequest, Call, Case, Enforcement, Fate, FateKind, TaskState, ToolOutcome, decide,
    reported, settle,
};

use super::facts::FactFiles;
use super::load::NOW;
use super::{CannedTool, Step, TestCase, Turn};
use crate::case_result::{CaseFailure, CaseResult, StepResult};
use crate::upstream::facts::Asker;

pub(super) fn run<'s>(policy: &Policy, case: &'s TestCase, files: &mut FactFiles) -> CaseResult<'s> {
    let mut runner = Runner { policy, case, files, task: TaskState::new(case.task.clone(), NOW) };
    let (mut calls, mut failures) = (Vec::new(), Vec::new());
    let (mut n, mut attempt) = (0, 0);
    for turn in &case.steps {
        let step = match turn {
            Turn::Call(step) => step,
            Turn::Reply(reply) => {
                let (fate, failure) = reply.run(policy, &mut runner.task, &mut attempt);
                let slipped = reply.is_refusal() && !fate.is_held_back();
                calls.push(StepResult { action: None, fate, slipped, asked: false, grant: None });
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
            Ok(Ended { fate, grant, why, result }) => {
                failures.extend(step.expected.mismatch(fate, why.as_deref(), &result).map(failure));
                let slipped = step.expected.is_refusal() && !fate.is_held_back();
                calls.push(StepResult {
                    action,
                    fate,
                    slipped,
                    asked: step.approver.is_some() || fate.outcome == FateKind::Pending,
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
        steps: calls,
        ran_to_end,
        outcome,
        failures,
    }
}

struct Runner<'a> {
    policy: &'a Policy,
    case: &'a TestCase,
    files: &'a mut FactFiles,
    task: TaskState,
}

/// What the agent is told of a call.
struct Ended {
    fate: Fate,
    grant: Option<usize>,
    why: Option<String>,
    result: Value,
}

impl Runner<'_> {
    fn step(&mut self, step: &Step) -> Result<Ended, String> {
        if let Some(text) = step.prompt.clone() {
            self.task.apply(&Event::Prompt(PromptRecord { text }));
        }
        let (first, need) = self.propose(step)?;
        let Some(approve) = step.approver else { return Ok(first) };
        let ruling = need.and_then(|need| self.task.approvals.rule(need.n, approve, None, self.policy, NOW));
        let ruling =
            ruling.ok_or_else(|| format!("expected it to ask a person, but it is {}", first.fate))?;
        self.task.apply(&Event::Approval(ruling));
        self.propose(step).map(|(ended, _)| ended)
    }

    /// Also gives the approval that the call needs, if it does.
    fn propose(&mut self, step: &Step) -> Result<(Ended, Option<ApprovalRequest>), String> {
        let proposal = step.proposal.as_ref();
        let facts = proposal.map_or(Ok(FactReadings::default()), |call| self.facts(step, call))?;
        let decision = decide(self.policy, &self.task, proposal, &facts, NOW, Enforcement::default());
        let called = decision.record(proposal.ok().cloned(), facts);
        let (n, fate) = (called.n, Fate::of(&called));
        self.task.apply(&Event::Call(called));
        let (Ok(call), None) = (proposal, &decision.refusal) else {
            let why = decision.refusal.map(|refusal| refusal.message);
            let grant = decision.grant.filter(|_| fate.outcome == FateKind::Pending);
            return Ok((Ended { fate, grant, why, result: Value::Null }, decision.approval));
        };
        let (settled, result) = self.answer(n, call, &step.tool, decision.extract);
        let (fate, why) = (Fate::ended(settled.outcome), settled.error.clone());
        self.task.apply(&Event::Result(settled));
        if let (true, CannedTool::Answers { status, result }) = (step.reported, &step.tool) {
            self.task.apply(&Event::Report(reported(
                n,
                status / 100 == 2,
                result,
                &call.action,
                self.policy,
            )));
        }
        Ok((Ended { fate, grant: decision.grant, why, result }, None))
    }

    /// Reads just the facts that the guard would read for this call.
    fn facts(&mut self, step: &Step, call: &Call) -> Result<FactReadings, String> {
        let (policy, task, mut facts) = (self.policy, &self.task, FactReadings::default());
        let Some(action) = policy.action(&task.opened.kind, &call.action) else { return Ok(facts) };
        let asker = Asker { task: &task.opened, opened_at: NOW, args: &call.args };
        let mut read = |names: &[String], facts: &mut FactReadings| {
            for (name, fact) in names.iter().filter_map(|name| policy.facts.get_key_value(name)) {
                let canned = step.facts.get(name).or_else(|| self.case.facts.get(name));
                facts.0.push(self.files.read(fact, canned, asker)?);
            }
            Ok::<_, String>(())
        };
        read(&action.facts, &mut facts)?;
        let so_far = Case::new(policy, task, &facts, NOW);
        read(so_far.facts_for_call(action, call, Enforcement::default()), &mut facts)?;
        Ok(facts)
    }

    /// The end of an allowed call, and what the agent gets.
    fn answer(
        &self,
        n: u64,
        call: &Call,
        tool: &CannedTool,
        extract: Option<&Extract>,
    ) -> (ResultRecord, Value) {
        let whole =
            || if let CannedTool::Answers { result, .. } = tool { Some(result.clone()) } else { None };
        let heard = match tool {
            _ if self.policy.tools.get(&call.action).is_none_or(|it| it.upstream().is_none()) => {
                ToolOutcome::NoUpstream
            }
            CannedTool::Answers { status, .. } => ToolOutcome::Http { status: *status, body: &whole },
            CannedTool::Timeout => ToolOutcome::Lost("the tool did not answer in time"),
            CannedTool::Unreachable => ToolOutcome::NeverSent("the tool could not be reached"),
        };
        match settle(n, heard, extract, self.policy.tools.get(&call.action), &self.policy.journal) {
            (settled, AgentResult::Nothing) => (settled, Value::Null),
            (settled, AgentResult::Whole) => (settled, whole().unwrap_or_default()),
            (settled, AgentResult::Value(value)) => (settled, value),
        }
    }
}
