//! A task in the library. It takes each step through the same `Session` as the server does.

use std::convert::Infallible;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use taskgate_core::event::{Event, OpenRecord, Remember, ResultRecord};
use taskgate_core::{
    AgentResult, AllowedCall, ApprovalAnswer, DecisionDetails, Proposal, Session, SessionContext, ToolOutcome,
};

use super::{Call, Error, FactRequest, FactValue, Policy, Refusal, saved};

/// One piece of work that a user asked for, with what it has spent, captured and been told so far.
///
/// Give each of the agent's calls to [`Self::admit`], run those that are allowed, and give what came of them
/// to [`Self::report`]. `examples/embed/main.rs` shows a whole task.
pub struct Task<'p> {
    policy: &'p Policy,
    session: Session,
    /// The events so far, for [`Self::save`].
    events: Vec<Event>,
}

/// The decision on a call.
#[must_use]
#[non_exhaustive]
pub enum Admission<'p> {
    /// The call has been charged to the task's budget, and may run.
    Allowed(Permit<'p>),
    /// A person must decide. Admit the same call again once they have.
    Pending(ApprovalId),
    /// The call must not run.
    Refused(Refusal),
}

/// Permission to run one call, once. Run the action and arguments that it holds, since those were checked.
#[must_use = "give this to `Task::report` once the call has ended"]
pub struct Permit<'p> {
    call: Arc<taskgate_core::Call>,
    allowed: AllowedCall<'p>,
    task: Arc<OpenRecord>,
}

/// What came of a call that was allowed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum CallResult {
    /// The tool succeeded with this result. The fields that the policy trusts are captured.
    Success(Value),
    /// The tool ran, and answered with this error. The call stays charged.
    Error(Value),
    /// The tool certainly did nothing, so the charge is refunded.
    NotRun,
    /// The tool may or may not have run, as after a timeout. The call stays charged.
    Unknown,
}

/// Names a request for approval within its task. It stays the same when the task is saved and restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ApprovalId(u64);

/// A call that waits for a person.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WaitingCall {
    /// What to give to [`Task::decide_approval`].
    pub id: ApprovalId,
    /// The name of the tool.
    pub action: String,
    /// After a restore, the arguments that `journal.redact` hides are placeholders until the call is admitted again.
    pub args: Value,
    /// Why a person is asked.
    pub why: String,
    /// The values that nothing but a person can vouch for.
    pub doubts: Vec<Doubt>,
}

/// A value in a waiting call that nothing but a person can vouch for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Doubt {
    /// The argument that is this value, or holds it.
    pub arg: String,
    /// The number and the action of the earlier call whose result first held the value, if one is known to have.
    pub origin: Option<(u64, String)>,
}

impl<'p> Task<'p> {
    pub(super) fn resume(policy: &'p Policy, session: Session, events: Vec<Event>) -> Self {
        let mut task = Self { policy, session, events: Vec::new() };
        events.into_iter().for_each(|event| task.record(event));
        for n in task.session.in_flight().collect::<Vec<_>>() {
            task.record(Event::Result(ResultRecord::interrupted(n)));
        }
        task
    }

    /// Runs every gate on the call, and changes nothing. It does not look at whether the task has expired.
    ///
    /// A check that needs a fact from a file or an upstream is refused as `fact_unavailable`.
    pub fn check(&self, call: &Call) -> Result<(), Refusal> {
        let context = self.policy.context();
        let decision =
            self.session.run_gates(context, self.proposal(context, call, |_| FactValue::Unavailable));
        decision.record.refusal.map_or(Ok(()), |refusal| Err(Refusal(refusal)))
    }

    /// [`Self::admit_with_facts`] for a policy whose facts are all inline or given with the task.
    pub fn admit(&mut self, call: &Call) -> Result<Admission<'p>, Error> {
        self.admit_with_facts(call, |_| FactValue::Unavailable)
    }

    /// Decides the call and makes the decision count: an allowed call is charged, and a refused one uses a try.
    /// It is an error if the task has ended.
    ///
    /// `read_fact` is asked for each file and upstream source that this call needs.
    pub fn admit_with_facts(
        &mut self,
        call: &Call,
        read_fact: impl FnMut(&FactRequest) -> FactValue,
    ) -> Result<Admission<'p>, Error> {
        let context = self.policy.context();
        let decision =
            self.session.decide(context, self.proposal(context, call, read_fact)).map_err(Error::new)?;
        let (request, refusal) = (
            decision.record.approval.clone().filter(|_| decision.record.is_pending()),
            decision.record.refusal.clone(),
        );
        if decision.is_recorded {
            self.record(Event::Call(decision.record));
        } else {
            self.session.count_unrecorded(&decision.record);
        }
        if self.session.approvals.has_expired_text(context.now) {
            self.session.free_expired(context.now);
        }
        Ok(match (decision.allowed, request, &call.0) {
            (Some(allowed), _, Ok(call)) => Admission::Allowed(Permit {
                call: Arc::clone(call),
                allowed,
                task: Arc::clone(&self.session.opened),
            }),
            (_, Some(request), Ok(call)) => {
                self.session.reveal_arguments(request.key, call);
                Admission::Pending(ApprovalId(request.n))
            }
            _ => Admission::Refused(Refusal(refusal.ok_or_else(|| Error::new("the call got no decision"))?)),
        })
    }

    /// Ends a call. Returns what the agent may see: the whole result, only the fields that the grant's `extract`
    /// names, or nothing. It is an error if the permit is from another task.
    pub fn report(&mut self, permit: Permit<'_>, result: CallResult) -> Result<Option<Value>, Error> {
        if !Arc::ptr_eq(&permit.task, &self.session.opened) {
            return Err(Error::new("this permit is from another task, or from before this one was restored"));
        }
        let (record, for_agent) = match &result {
            CallResult::Success(body) | CallResult::Error(body) => {
                let is_error = matches!(result, CallResult::Error(_));
                permit
                    .allowed
                    .settle(&self.session, ToolOutcome::Result { is_error, body: &|| Some(body.clone()) })
            }
            CallResult::NotRun => {
                permit.allowed.settle(&self.session, ToolOutcome::NeverSent("the call did not run"))
            }
            CallResult::Unknown => {
                permit.allowed.settle(&self.session, ToolOutcome::Lost("the call may have run"))
            }
        };
        self.record(Event::Result(record));
        Ok(match (for_agent, result) {
            (AgentResult::Whole, CallResult::Success(value) | CallResult::Error(value))
            | (AgentResult::Value(value), _) => Some(value),
            _ => None,
        })
    }

    /// Adds a later message from the user, which the `prompt` matcher reads. Never pass it an agent's text.
    pub fn add_message(&mut self, text: &str) -> Result<(), Error> {
        let event = self.session.add_message(self.policy.context(), text).map_err(Error::new)?;
        self.record(event);
        Ok(())
    }

    /// The calls that wait for a person, oldest first.
    pub fn pending_approvals(&self) -> Vec<WaitingCall> {
        let waiting = self.session.pending_approvals(self.policy.context().now).map(|pending| WaitingCall {
            id: ApprovalId(pending.request.n),
            action: pending.action.clone(),
            args: pending.args.to_value(),
            why: pending.request.why.clone(),
            doubts: Vec::from_iter(pending.request.doubts.iter().cloned().map(|doubt| Doubt {
                arg: doubt.arg,
                origin: doubt.origin.map(|origin| (origin.n, origin.action)),
            })),
        });
        waiting.collect()
    }

    /// Records a person's decision, and optionally their name. An approval lets the call through once.
    pub fn decide_approval(&mut self, id: ApprovalId, approve: bool, by: Option<&str>) -> Result<(), Error> {
        self.answer(id, approve.into(), DecisionDetails { by, ..Default::default() })
    }

    /// Approves a call, and lets the values that were in doubt pass for the rest of the task, in that action and
    /// argument.
    pub fn approve_and_remember(&mut self, id: ApprovalId, by: Option<&str>) -> Result<(), Error> {
        self.answer(
            id,
            ApprovalAnswer::ApproveAndRemember(Remember::Task),
            DecisionDetails { by, ..Default::default() },
        )
    }

    /// Denies a call. Its refusal then tells the agent the `reason`.
    pub fn deny_because(&mut self, id: ApprovalId, reason: &str, by: Option<&str>) -> Result<(), Error> {
        self.answer(id, ApprovalAnswer::Deny, DecisionDetails { by, reason: Some(reason), revision: None })
    }

    /// Takes back an approval that has not been used, and whatever it remembered.
    pub fn withdraw_approval(&mut self, id: ApprovalId) -> Result<(), Error> {
        let event = self.session.withdraw_approval(id.0, self.policy.context().now).map_err(Error::new)?;
        event.into_iter().for_each(|event| self.record(event));
        Ok(())
    }

    /// The labels that the task has gained from the tools that it has called.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.session.labels()
    }

    fn answer(
        &mut self,
        id: ApprovalId,
        answer: ApprovalAnswer,
        details: DecisionDetails,
    ) -> Result<(), Error> {
        let event =
            self.session.decide_approval(self.policy.context(), id.0, answer, details).map_err(Error::new)?;
        event.into_iter().for_each(|event| self.record(event));
        Ok(())
    }

    /// The task's status so far: `completed`, `failed`, `handed_off`, `incomplete` or `unevaluated`.
    pub fn status(&self) -> &'static str {
        self.session.status(&self.policy.rules).name()
    }

    /// The task as JSON text for [`Policy::restore`]. Keep it where the agent cannot write, and restore only the
    /// latest, because an older copy would give spent budgets back.
    pub fn save(&self) -> String {
        saved::write(&self.session, &self.events)
    }

    fn proposal(
        &self,
        context: SessionContext,
        call: &Call,
        mut read_fact: impl FnMut(&FactRequest) -> FactValue,
    ) -> Proposal {
        let mut proposal = Proposal::new(call.0.clone());
        let Ok(()) = self.session.read_facts::<Infallible>(context, &mut proposal, |fact, query| {
            query.read(fact, |source| {
                Ok(read_fact(&FactRequest { name: &fact.name, source, query }).into_source_value())
            })
        });
        proposal
    }

    /// Applies an event, and keeps only as much of it as a restore needs.
    fn record(&mut self, event: Event) {
        self.session.apply(&event);
        self.events.push(event.without_evidence());
    }
}

impl Permit<'_> {
    /// The name of the tool to run.
    pub fn action(&self) -> &str {
        &self.call.action
    }

    /// The arguments to run it with. They are always an object.
    pub fn args(&self) -> &Value {
        &self.call.args
    }
}
