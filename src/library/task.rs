//! A task in the library. It takes each step through the same `Session` as the server does.

use std::convert::Infallible;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use taskgate_core::event::{Event, OpenRecord, ResultRecord};
use taskgate_core::{AgentResult, AllowedCall, Family, Proposal, Session, SessionContext, ToolOutcome};

use super::saved::{self, SavedEvent};
use super::{Call, Error, FactRequest, FactValue, Policy, Refusal, parse_request};

/// The library gives its tasks no ids, so every root has this one.
const ROOT: &str = "t_0";

/// One piece of work that a user asked for, with what it has spent, captured and been told so far.
///
/// Give each of the agent's calls to [`Self::admit`], run those that are allowed, and give what came of them
/// to [`Self::report`]. `examples/embed/main.rs` shows a whole task.
pub struct Task<'p> {
    pub(super) policy: &'p Policy,
    pub(super) family: Family,
    /// The number of the member that this stands for. It is 0 except inside [`Self::as_child`].
    pub(super) current: usize,
    /// The events so far, for [`Self::save`].
    events: Vec<SavedEvent>,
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
    root: Arc<OpenRecord>,
    member: usize,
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
pub struct ApprovalId(pub(super) u64);

/// Names a child task within its root. It stays the same when the task is saved and restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChildId(usize);

impl<'p> Task<'p> {
    pub(super) fn resume(policy: &'p Policy, root: Session, events: Vec<SavedEvent>) -> Self {
        let mut task = Self { policy, family: Family::new(ROOT, root), current: 0, events: Vec::new() };
        for saved in events {
            match saved {
                SavedEvent::Root(event) => task.apply(0, event),
                SavedEvent::Child(number, event) => task.apply(number, event),
            }
        }
        for (id, n) in task.family.in_flight() {
            let number = task.family.member(&id).map_or(0, |member| member.number);
            task.apply(number, Event::Result(ResultRecord::interrupted(n)));
        }
        task
    }

    /// Opens a child task from the JSON that `POST /v1/delegate` takes.
    pub fn delegate(&mut self, request: &str) -> Result<ChildId, Error> {
        let (parent, SessionContext { policy, now, .. }) =
            (Family::id_of(ROOT, self.current), self.policy.context());
        let (_, opened) =
            self.family.delegate(&parent, parse_request(request)?, policy, now).map_err(Error::new)?;
        let number = self.family.members().count();
        self.apply(number, Event::Open(opened));
        Ok(ChildId(number))
    }

    /// Gives `work` a descendant of this task, whose calls must pass its own grants and those of every ancestor.
    pub fn as_child<T>(
        &mut self,
        ChildId(number): ChildId,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, Error> {
        let descends = |child: &Session| child.lineage().skip(1).any(|it| it.number == self.current);
        if !self.family.by_number(number).is_some_and(descends) {
            return Err(Error::new("this task has no such child"));
        }
        let parent = std::mem::replace(&mut self.current, number);
        let output = work(self);
        self.current = parent;
        Ok(output)
    }

    /// Runs every gate on the call, and changes nothing. It does not look at whether the task has expired.
    ///
    /// A check that needs a fact from a file or an upstream is refused as `fact_unavailable`.
    pub fn check(&self, call: &Call) -> Result<(), Refusal> {
        let context = self.policy.context();
        let mut proposal = self.proposal(context, call, |_| FactValue::Unavailable);
        proposal.ledgers = Some(Arc::clone(&self.policy.ledgers.lock()) as _);
        let decision = self.session().run_gates(context, proposal);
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
        let proposal = self.proposal(context, call, read_fact);
        // Other tasks may share a ledger with this one, so the lock is held from the decision to the charge.
        let (checked, mut ledgers) = (proposal.call.clone(), self.policy.ledgers.lock());
        let proposal = Proposal { ledgers: Some(Arc::clone(&ledgers) as _), ..proposal };
        let decision = self.session().decide(context, proposal).map_err(Error::new)?;
        let (request, refusal) = (
            decision.record.approval.clone().filter(|_| decision.record.is_pending()),
            decision.record.refusal.clone(),
        );
        if decision.is_recorded {
            let event = Event::Call(decision.record);
            Arc::make_mut(&mut ledgers).apply(&event, context.now);
            self.apply(self.current, event);
        } else {
            self.family.change(self.current, |session| session.count_unrecorded(&decision.record));
        }
        drop(ledgers);
        if self.session().approvals().has_expired_text(context.now) {
            self.family.change(0, |root| root.free_expired(context.now));
        }
        Ok(match (decision.allowed, request, checked) {
            (Some(allowed), _, Ok(call)) => Admission::Allowed(Permit {
                call,
                allowed,
                root: Arc::clone(&self.family.root().opened),
                member: self.current,
            }),
            (_, Some(request), Ok(call)) => {
                self.family.change(0, |root| root.reveal_arguments(request.key, &call));
                Admission::Pending(ApprovalId(request.n))
            }
            _ => Admission::Refused(Refusal(refusal.ok_or_else(|| Error::new("the call got no decision"))?)),
        })
    }

    /// Ends a call. Returns what the agent may see: the whole result, only the fields that the grant's `extract`
    /// names, or nothing. It is an error if the permit is from another task.
    pub fn report(&mut self, permit: Permit<'_>, result: CallResult) -> Result<Option<Value>, Error> {
        if !Arc::ptr_eq(&permit.root, &self.family.root().opened) {
            return Err(Error::new("this permit is from another task, or from before this one was restored"));
        }
        let (record, for_agent) = match &result {
            CallResult::Success(body) | CallResult::Error(body) => {
                let is_error = matches!(result, CallResult::Error(_));
                permit
                    .allowed
                    .settle(self.session(), ToolOutcome::Result { is_error, body: &|| Some(body.clone()) })
            }
            CallResult::NotRun => {
                permit.allowed.settle(self.session(), ToolOutcome::NeverSent("the call did not run"))
            }
            CallResult::Unknown => {
                permit.allowed.settle(self.session(), ToolOutcome::Lost("the call may have run"))
            }
        };
        self.record_for(permit.member, self.session().end_call(record));
        Ok(match (for_agent, result) {
            (AgentResult::Whole, CallResult::Success(value) | CallResult::Error(value))
            | (AgentResult::Value(value), _) => Some(value),
            _ => None,
        })
    }

    /// Adds a later message from the user, which the `prompt` matcher reads. Never pass it an agent's text.
    pub fn add_message(&mut self, text: &str) -> Result<(), Error> {
        self.take_message(text, false)
    }

    /// As [`Self::add_message`], for a user who has changed their mind. The earlier messages stop vouching, and so
    /// does whatever was captured on their authority.
    pub fn replace_messages(&mut self, text: &str) -> Result<(), Error> {
        self.take_message(text, true)
    }

    fn take_message(&mut self, text: &str, replace: bool) -> Result<(), Error> {
        let event = self.session().add_message(self.policy.context(), text, replace).map_err(Error::new)?;
        self.apply(0, event);
        Ok(())
    }

    /// The labels that the task has gained from the tools that it has called.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.session().labels()
    }

    /// The task's status so far: `completed`, `failed`, `handed_off`, `incomplete` or `unevaluated`.
    pub fn status(&self) -> &'static str {
        self.session().status(&self.policy.rules).name()
    }

    /// The root task and its children as JSON text for [`Policy::restore`]. Keep it where the agent cannot write, and restore only the
    /// latest, because an older copy would give spent budgets back.
    pub fn save(&self) -> String {
        saved::write(self.family.root(), &self.events)
    }

    fn proposal(
        &self,
        context: SessionContext,
        call: &Call,
        mut read_fact: impl FnMut(&FactRequest) -> FactValue,
    ) -> Proposal {
        let mut proposal = Proposal { disk: call.disk.clone(), ..Proposal::new(call.parsed.clone()) };
        let Ok(()) = self.session().read_facts::<Infallible>(context, &mut proposal, |fact, query| {
            query.read(fact, |source| {
                Ok(read_fact(&FactRequest { name: &fact.name, source, query }).into_source_value())
            })
        });
        proposal
    }

    fn session(&self) -> &Session {
        self.family.by_number(self.current).unwrap_or(self.family.root())
    }

    /// Makes a new event of the member with this number count, in the ledgers too.
    pub(super) fn record_for(&mut self, number: usize, event: Event) {
        Arc::make_mut(&mut self.policy.ledgers.lock()).apply(&event, self.policy.context().now);
        self.apply(number, event);
    }

    /// Applies an event to the family, and keeps only as much of it as a restore needs.
    fn apply(&mut self, number: usize, event: Event) {
        self.family.apply(&Family::id_of(ROOT, number), self.family.root().opened_at, &event);
        let event = event.without_evidence();
        self.events.push(if number == 0 {
            SavedEvent::Root(event)
        } else {
            SavedEvent::Child(number, event)
        });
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
