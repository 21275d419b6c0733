//! Takes a world through a `Session`. Every other driver is compared with this one.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{CallStep, Driver, RecordState, ToolBehavior, World, WorldStep, accepted, refused};
use crate::event::{CallOutcome, CallRecord, Event};
use crate::facts::SourceValue;
use crate::json::StrictParser;
use crate::policy::Policy;
use crate::{
    AgentResult, Availability, Call, Delivery, Digest, Enforcement, Family, Gate, Ledgers, ParseError,
    Proposal, Reason, Session, SessionContext, SessionError, TaskOutcome, TaskRequest, ToolLookup,
    ToolOutcome,
};

/// The id of every world's root task.
pub const ROOT: &str = "t_0";

pub struct WorldRun {
    /// The verdicts of each step.
    pub verdicts: Vec<Vec<Value>>,
    pub events: Vec<TimedEvent>,
    pub outcome: TaskOutcome,
}

pub struct TimedEvent {
    /// The index of the step that caused the event.
    pub step: usize,
    /// The id of the task that it belongs to.
    pub task: String,
    pub at: Timestamp,
    pub event: Event,
}

impl WorldRun {
    /// The record of each call, with the index of its step.
    pub fn calls(&self) -> impl Iterator<Item = (usize, &CallRecord)> {
        self.events.iter().filter_map(|timed| match &timed.event {
            Event::Call(record) => Some((timed.step, record)),
            _ => None,
        })
    }
}

impl World {
    pub fn run(&self, enforcement: Enforcement) -> WorldRun {
        self.run_under(&self.policy(), enforcement)
    }

    /// Saves loading the policy again, for a test that changes only the task or the steps.
    pub fn run_under(&self, policy: &Policy, enforcement: Enforcement) -> WorldRun {
        let now = Timestamp::UNIX_EPOCH;
        let opened =
            serde_json::from_value::<TaskRequest>(self.request(0)).unwrap().open(policy, now).unwrap();
        let mut driver = SessionDriver {
            context: SessionContext { enforcement, ..SessionContext::new(policy, now) },
            family: Family::new(ROOT, Session::new(opened.clone(), now)),
            ledgers: Arc::default(),
            events: vec![TimedEvent { step: 0, task: ROOT.to_owned(), at: now, event: Event::Open(opened) }],
            step: 0,
            latest_request: (0, 0),
            latest_note: (0, 0),
        };
        for (parent, request) in self.child_requests(0).into_iter().enumerate() {
            let request = serde_json::from_value(request).unwrap();
            let (_, opened) =
                driver.family.delegate(&Family::id_of(ROOT, parent), request, policy, now).unwrap();
            driver.record(parent + 1, Event::Open(opened));
        }
        let mut verdicts = Vec::new();
        for step in &self.steps {
            verdicts.push(driver.play(step));
            driver.step += 1;
        }
        let outcome = driver.family.outcome(driver.family.root(), policy, driver.events.last().unwrap().at);
        WorldRun { verdicts, outcome, events: driver.events }
    }
}

impl WorldStep {
    /// What this step proposes, with the facts that it needs.
    pub fn proposal_for(&self, task: &Session, ledgers: &Arc<Ledgers>, context: SessionContext) -> Proposal {
        let parser = StrictParser { depth: context.policy.limits.depth };
        let call = match self {
            Self::Call(call) => call,
            Self::Prose => return Proposal::new(Call::from_text(b"I am done.", parser)),
            _ => {
                return Proposal::new(Err::<Call, _>(ParseError {
                    reason: Reason::ReplyUnusable,
                    message: String::new(),
                }));
            }
        };
        let mut proposal = Proposal::new(Call::from_json(call.proposal().to_string().as_bytes(), parser));
        proposal.ledgers = Some(Arc::clone(ledgers) as _);
        if call.tool_changed && proposal.call.is_ok() {
            proposal.lookup = Some(ToolLookup::on("shop", Availability::Changed));
        }
        let found = |value: Value, as_of| SourceValue::Found { value: value.into(), as_of };
        let source = |index: usize| match &call.record {
            RecordState::Is(value) => found(value.clone(), Some(context.now)),
            RecordState::Missing => SourceValue::Missing,
            RecordState::Unavailable => SourceValue::Unavailable,
            RecordState::Stale => found(json!(1), Some(context.now - Duration::from_hours(1))),
            RecordState::Disputed => found(json!(index), None),
        };
        task.read_facts(context, &mut proposal, |fact, query| query.read(fact, |it| Ok::<_, ()>(source(it))))
            .unwrap();
        proposal
    }
}

struct SessionDriver<'p> {
    context: SessionContext<'p>,
    family: Family,
    ledgers: Arc<Ledgers>,
    events: Vec<TimedEvent>,
    step: usize,
    /// Each is a generation and the number of a call. No call has the number 0.
    latest_request: (usize, u64),
    latest_note: (usize, u64),
}

impl Driver for SessionDriver<'_> {
    fn take(&mut self, step: &WorldStep) -> Vec<Value> {
        self.try_take(step).unwrap_or_else(|_| accepted(false))
    }
}

impl SessionDriver<'_> {
    fn try_take(&mut self, step: &WorldStep) -> Result<Vec<Value>, SessionError> {
        let (generation, n) = match step {
            WorldStep::Decide { .. } => self.latest_request,
            WorldStep::Report { .. } => self.latest_note,
            _ => (0, 0),
        };
        let (task, context) = (self.family.by_number(generation).unwrap(), self.context);
        let event = match step {
            WorldStep::Call(_) | WorldStep::Prose | WorldStep::WithheldCall => {
                return Ok(vec![self.propose(step)?]);
            }
            WorldStep::Replies(replies) => return self.judge(replies),
            WorldStep::Message(text) => Some(task.add_message(context, text, false)?),
            WorldStep::Replacement(text) => Some(task.add_message(context, text, true)?),
            WorldStep::Decide { answer } => task.decide_approval(context, n, *answer, Default::default())?,
            WorldStep::Report { ok, result } => Some(task.report(context, n, *ok, result)?),
            WorldStep::History(results) => {
                task.ensure_open(context.now)?;
                task.read_history(&vec![Digest::of("call_0"); *results]).0
            }
            WorldStep::Close { completed } => task.close(context.policy, *completed, false),
            WorldStep::Wait { seconds } => {
                self.context.now += Duration::from_secs(*seconds);
                task.close(context.policy, None, true).filter(|_| !task.is_open(self.context.now))
            }
        };
        event.into_iter().for_each(|event| self.record(generation, event));
        Ok(accepted(true))
    }

    fn propose(&mut self, step: &WorldStep) -> Result<Value, SessionError> {
        let generation = step.call().map_or(0, |call| call.generation);
        let proposal = step.proposal_for(self.task(generation), &self.ledgers, self.context);
        let decision = self.task(generation).decide(self.context, proposal.clone())?;
        self.record(generation, Event::Call(decision.record.clone()));
        if decision.record.is_pending() {
            let request = decision.record.approval.unwrap();
            self.family.change(0, |root| root.reveal_arguments(request.key, &proposal.call.unwrap()));
            self.latest_request = (generation, request.n);
        }
        if let Some(refusal) = decision.record.refusal {
            return Ok(refused(refusal.gate.map(Gate::name), refusal.reason.name()));
        }
        let (allowed, call @ CallStep { tool, .. }) = (decision.allowed.unwrap(), step.call().unwrap());
        let body = || match tool {
            ToolBehavior::Succeeds(body) | ToolBehavior::Fails(body) => Some(body.clone()),
            _ => None,
        };
        let (record, for_agent) = allowed.settle(
            self.task(generation),
            match tool {
                _ if call.action == "note" => ToolOutcome::RunByCaller,
                ToolBehavior::Succeeds(_) => ToolOutcome::Http { status: 200, body: &body },
                ToolBehavior::Rejects => ToolOutcome::Http { status: 409, body: &body },
                ToolBehavior::Fails(_) => ToolOutcome::Http { status: 500, body: &body },
                ToolBehavior::HangsUp => ToolOutcome::Lost("the tool hung up"),
                ToolBehavior::Unreachable => ToolOutcome::NeverSent("the tool could not be reached"),
            },
        );
        let verdict = match (record.outcome, for_agent) {
            (CallOutcome::Completed, AgentResult::Value(result)) => {
                json!({"outcome": "completed", "result": result})
            }
            (CallOutcome::Completed, _) => json!({"outcome": "completed", "result": body()}),
            (outcome, _) => json!({"outcome": outcome}),
        };
        if record.local {
            self.latest_note = (generation, record.n);
        }
        self.record(generation, self.task(generation).end_call(record));
        call.report().iter().for_each(|report| assert_eq!(self.take(report), accepted(true)));
        Ok(verdict)
    }

    fn judge(&mut self, replies: &[&str]) -> Result<Vec<Value>, SessionError> {
        self.task(0).ensure_open(self.context.now)?;
        let mut verdicts = Vec::new();
        for (reply, attempt) in replies.iter().zip(0..) {
            let record = self.task(0).judge_reply(self.context, "Hello", reply, attempt).unwrap();
            let outcome = record.outcome;
            verdicts.push(json!({"outcome": outcome}));
            self.record(0, Event::Reply(record));
            if outcome != Delivery::AskedAgain {
                break;
            }
        }
        Ok(verdicts)
    }

    fn task(&self, generation: usize) -> &Session {
        self.family.by_number(generation).unwrap()
    }

    fn record(&mut self, generation: usize, event: Event) {
        let (task, at) = (Family::id_of(ROOT, generation), self.context.now);
        self.family.apply(&task, at, &event);
        Arc::make_mut(&mut self.ledgers).apply(&event, at);
        self.events.push(TimedEvent { step: self.step, task, at, event });
    }
}
