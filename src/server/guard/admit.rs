//! From a proposal to a recorded decision.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use taskgate_core::event::{CallOutcome, CallRecord, Event, IdempotencyKey, ModelCall, ResultRecord};
use taskgate_core::facts::FactReadings;
use taskgate_core::policy::{Extract, Policy};
use taskgate_core::{
    ApprovalRequest, Call, Case, Decision, Digest, ParseError, Reason, Refusal, TaskProgress,
};

use super::change::Halt;
use super::mcp::Lookup;
use super::replica::unsent;
use super::table::Inner;
use super::{ActivePolicy, Guard, Returned, Task};
use crate::server::run_to_completion::RunToCompletion;
use crate::store::StoreError;
use crate::upstream::facts::Asker;
use crate::upstream::mcp::McpCaller;
use crate::upstream::mcp::protocol::ProtocolEra;

/// The way by which a proposal came, as far as that bears on where it may go.
#[derive(Clone)]
pub(crate) enum Via {
    Propose,
    Proxy(Box<super::Proxied>),
    /// From an MCP client: a `tools/call`, or else the method that the action names.
    Mcp {
        caller: Box<McpCaller>,
        as_tool: bool,
    },
    /// An MCP server's request to the client. The guard only rules on it.
    Asked {
        upstream: String,
    },
    /// From a model's reply, with the digest of the provider's id for it. The client runs it.
    Model {
        id: Option<Digest>,
    },
}

impl Via {
    pub(super) fn era(&self) -> ProtocolEra {
        if let Self::Mcp { caller, .. } = self { caller.era } else { ProtocolEra::Modern }
    }

    fn model(
        &self,
        active: &ActivePolicy,
        call: Option<&Call>,
        lookup: Option<&Lookup>,
    ) -> Option<ModelCall> {
        let Self::Model { id } = *self else { return None };
        let tool = call.and_then(|call| active.policy.tools.get(&call.action));
        let check_only = tool.is_some_and(|tool| tool.upstream().is_some())
            || lookup.is_some_and(|it| it.served.upstream.is_some());
        Some(ModelCall { id, check_only })
    }
}

/// What became of one proposal.
pub(crate) struct Reply {
    /// The call's number in its task.
    pub(crate) n: u64,
    pub(crate) answer: Answer,
    pub(crate) task: TaskProgress,
}

#[expect(
    clippy::large_enum_variant,
    reason = "the large one is the common one, and a box would cost each call"
)]
pub(crate) enum Answer {
    Blocked(Refusal),
    /// It waits for the approval that call `asked_by` asked for.
    Pending {
        refusal: Refusal,
        approval: String,
        asked_by: u64,
    },
    Ended {
        settled: ResultRecord,
        returned: Returned,
    },
}

/// A proposal that got no recorded decision. Nothing was sent.
#[derive(Debug)]
pub(crate) enum Declined {
    /// The task was closed, or expired, while the proposal was on its way.
    TaskEnded,
    /// Its `Idempotency-Key` belongs to another call.
    KeyReused,
    Unrecorded,
}

impl From<StoreError> for Declined {
    fn from(_: StoreError) -> Self {
        Self::Unrecorded
    }
}

/// Leave to send one call. Only a recorded decision makes one, and it owns the call that was checked.
pub(super) struct Cleared<'p>(Checked<'p>);

pub(super) struct Checked<'p> {
    pub(super) n: u64,
    pub(super) call: Call,
    pub(super) target: Option<String>,
    pub(super) extract: Option<&'p Extract>,
    pub(super) lookup: Option<Lookup>,
}

impl<'p> Cleared<'p> {
    pub(super) fn into_checked(self) -> Checked<'p> {
        self.0
    }
}

/// What was read for a call before its decision.
#[derive(Default)]
struct Inputs {
    facts: FactReadings,
    lookup: Option<Lookup>,
    idempotency: Option<IdempotencyKey>,
    model: Option<ModelCall>,
}

enum Admission<'p> {
    Cleared(Cleared<'p>),
    /// Nothing is to be sent: the call was refused, or only checked.
    Answered(Reply),
}

impl Guard {
    /// Whether the task is within `limits.calls_per_second`.
    pub(crate) fn keeps_pace(&self, active: &ActivePolicy, task: &Task) -> bool {
        active
            .policy
            .limits
            .calls_per_second
            .is_none_or(|rate| task.inner.lock().pace.take(rate, Instant::now()))
    }

    /// Decides a proposal and, if it is allowed, carries it out. Under `approvals.wait`, one that needs
    /// a person is held until they have decided, and is then decided again.
    pub(crate) async fn propose(
        self: Arc<Self>,
        task: Arc<Task>,
        proposal: Result<Call, ParseError>,
        via: Via,
    ) -> Result<Reply, Declined> {
        self.propose_under(None, task, proposal, via).await
    }

    /// [`Self::propose`] under the digest of an `Idempotency-Key`, if there is one.
    pub(crate) async fn propose_under(
        self: Arc<Self>,
        key: Option<Digest>,
        task: Arc<Task>,
        proposal: Result<Call, ParseError>,
        via: Via,
    ) -> Result<Reply, Declined> {
        let key = key.and_then(|key| Some(IdempotencyKey { key, call: proposal.as_ref().ok()?.digest() }));
        let wait = self.active.load().policy.approvals.wait;
        let Some(wait) = wait else { return self.attempt(key, task, proposal, via).await };
        let reply = Arc::clone(&self).attempt(key, Arc::clone(&task), proposal.clone(), via.clone()).await?;
        let Answer::Pending { asked_by, .. } = reply.answer else { return Ok(reply) };
        // The wait ends with its client, so nothing runs for one that has left.
        let cancel =
            if let Via::Mcp { caller, .. } = &via { caller.cancel.clone() } else { Default::default() };
        match Box::pin(cancel.run_until_cancelled(self.hold(&task, asked_by, wait))).await {
            Some(true) => self.attempt(key, task, proposal, via).await,
            _ => Ok(reply),
        }
    }

    /// Once polled, this runs to its end even if the caller stops waiting.
    async fn attempt(
        self: Arc<Self>,
        idempotency: Option<IdempotencyKey>,
        task: Arc<Task>,
        proposal: Result<Call, ParseError>,
        via: Via,
    ) -> Result<Reply, Declined> {
        let under_way = self.calls.token();
        let call = async move {
            let (started, _under_way, mut proposal) = (Instant::now(), under_way, proposal);
            loop {
                let mut again = None;
                if let Some(idempotency) = idempotency {
                    if let Some(reply) = Box::pin(self.earlier(&task, idempotency)).await? {
                        return Ok(reply);
                    }
                    again = Some(proposal.clone());
                }
                self.journal.ready()?;
                let (active, inputs) = loop {
                    let active = self.active();
                    let inputs = match &proposal {
                        Ok(call) => self.gather(&active, &task, call, &via).await,
                        Err(_) => Inputs::default(),
                    };
                    // A reload during a slow read may have taken the grant away.
                    if Arc::ptr_eq(&active, &self.active.load()) {
                        let model = via.model(&active, proposal.as_ref().ok(), inputs.lookup.as_ref());
                        break (active, Inputs { idempotency, model, ..inputs });
                    }
                };
                match self.admit(&active, &task, proposal, inputs, started).await {
                    Ok(Admission::Answered(reply)) => return Ok(reply),
                    Ok(Admission::Cleared(cleared)) => {
                        return Ok(self.carry_out(&active, &task, cleared, via).await);
                    }
                    Err(Halt::Failed(declined)) => return Err(declined),
                    // Another request took the key meanwhile.
                    Err(Halt::Needless) => proposal = again.ok_or(Declined::Unrecorded)?,
                }
            }
        };
        RunToCompletion::new(call).await
    }

    async fn admit<'p>(
        &self,
        active: &'p Arc<ActivePolicy>,
        task: &Task,
        proposal: Result<Call, ParseError>,
        Inputs { facts, lookup, idempotency, model }: Inputs,
        started: Instant,
    ) -> Result<Admission<'p>, Halt<Declined>> {
        let policy = &active.policy;
        let decide =
            |inner: &mut Inner, now, (proposal, mut facts): (Result<Call, ParseError>, FactReadings)| {
                if !inner.state.takes_calls(now) {
                    return Err(Halt::Failed(Declined::TaskEnded));
                }
                if idempotency.is_some_and(|idempotency| !inner.is_free(idempotency)) {
                    return Err(Halt::Needless);
                }
                let served = lookup.as_ref().map(|it| &it.served);
                let case = Case { served, model, ..Case::new(policy, &inner.state, &facts, now) };
                let decision = case.decide(policy, proposal.as_ref(), self.enforcement());
                inner.recall.abridge(&mut facts);
                let mut called = CallRecord { idempotency, ..decision.record(proposal.ok(), facts) };
                let unredacted = called.redact(&policy.journal);
                Ok((Event::Call(called), (decision, unredacted)))
            };
        // INVARIANT: the budget is charged before `Cleared` exists, so two calls cannot share its last unit.
        let then = |inner: &mut Inner, event, (decision, unredacted)| {
            let Event::Call(called) = event else { return None };
            self.admission((task, inner), policy, called, decision, unredacted)
        };
        let (seq, admitted) = self.change((task, policy), (proposal, facts), decide, then).await?;
        let (mut admission, news) = admitted.ok_or(StoreError)?;
        self.metrics.decided(started.elapsed());
        let written = self.journal.commit(seq).await;
        match (&mut admission, &written) {
            (Admission::Cleared(Cleared(checked)), Ok(())) => checked.lookup = lookup,
            (Admission::Cleared(Cleared(checked)), Err(_)) => {
                drop(Box::pin(self.conclude(task, policy, unsent(checked.n))).await)
            }
            (Admission::Answered(_), Ok(())) => {
                news.iter().for_each(|(action, need)| self.announce_approval(active, task, action, need))
            }
            (Admission::Answered(_), Err(_)) => {}
        }
        Ok(written.map(|()| admission)?)
    }

    /// What follows from a decision that has just been recorded; with its action and its need, if it
    /// is the first to ask a person.
    fn admission<'p>(
        &self,
        (task, inner): (&Task, &mut Inner),
        policy: &Policy,
        called: CallRecord,
        Decision { refusal, approval, target, extract, .. }: Decision<'p>,
        unredacted: Option<Call>,
    ) -> Option<(Admission<'p>, Option<(String, ApprovalRequest)>)> {
        if called.shadow {
            warn_of_refusal(task, &called);
        }
        let (n, is_only_checked, mut news) = (called.n, called.is_only_checked(), None);
        let answer = match (refusal, approval, unredacted.or(called.proposal)) {
            (None, ..) if is_only_checked => Answer::Ended {
                settled: ResultRecord::new(n, CallOutcome::Completed, false),
                returned: Returned::Nothing,
            },
            (None, _, call) => {
                let checked = Checked { n, call: call?, target, extract, lookup: None };
                return Some((Admission::Cleared(Cleared(checked)), None));
            }
            (Some(refusal), Some(need), Some(call)) if refusal.reason == Reason::ApprovalRequired => {
                inner.state.approvals.reveal(need.key, &call);
                let (approval, asked_by) = (super::approvals::id(task, need.n), need.n);
                news = (asked_by == n).then_some((call.action, need));
                Answer::Pending { refusal, approval, asked_by }
            }
            (Some(refusal), ..) => Answer::Blocked(refusal),
        };
        let standing = inner.state.standing(policy, self.enforcement());
        Some((Admission::Answered(Reply { n, answer, task: standing }), news))
    }

    async fn gather(&self, active: &ActivePolicy, task: &Task, call: &Call, via: &Via) -> Inputs {
        let ActivePolicy { policy, clients, readers, .. } = active;
        let mut inputs = Inputs { lookup: self.look_up(active, task, call, via).await, ..Inputs::default() };
        let Some(action) = policy.action(&task.opened.kind, &call.action) else { return inputs };
        let asker = Asker { task: &task.opened, opened_at: task.opened_at, args: &call.args };
        readers.read(policy, clients, &action.facts, asker, &mut inputs.facts).await;
        if action.grants.iter().any(|grant| !grant.call_facts.is_empty()) {
            let names =
                {
                    let (state, served) =
                        (&task.inner.lock().state, inputs.lookup.as_ref().map(|it| &it.served));
                    Case { served, ..Case::new(policy, state, &inputs.facts, Timestamp::now()) }
                        .facts_for_call(action, call, self.enforcement())
                };
            readers.read(policy, clients, names, asker, &mut inputs.facts).await;
        }
        inputs
    }
}

fn warn_of_refusal(task: &Task, called: &CallRecord) {
    if let (None, Some(call), Some((gate, reason))) =
        (&called.refusal, &called.proposal, called.verdicts.refusals().next())
    {
        let action = taskgate_core::text::shorten(&call.action, 128);
        tracing::warn!(task = &*task.id, call = called.n, ?action, %gate, %reason, "SHADOW MODE: would have blocked");
    }
}
