//! From a proposal to a recorded decision.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;

use super::mcp::Lookup;
use super::repeats::Turn;
use super::{Guard, Live, Returned, Task};
use crate::digest::Digest;
use crate::engine::event::{Called, Ending, Event, FromModel, Idempotency, Settled};
use crate::engine::facts::Readings;
use crate::engine::{Call, Case, Reason, Refusal, Standing, Unparsed};
use crate::facts::Asker;
use crate::mcp::Era;
use crate::policy::Extract;
use crate::store::Unrecorded;
use crate::unstoppable::Unstoppable;
use crate::upstream::mcp::Caller;

/// The way by which a proposal came, as far as that bears on where it may go.
#[derive(Clone)]
pub(crate) enum Via {
    Propose,
    Proxy(Box<super::Proxied>),
    /// From an MCP client: a `tools/call`, or else the method that the action names.
    Mcp {
        caller: Box<Caller>,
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
    pub(super) fn era(&self) -> Era {
        if let Self::Mcp { caller, .. } = self { caller.era } else { Era::Modern }
    }

    fn model(&self, live: &Live, call: Option<&Call>, lookup: Option<&Lookup>) -> Option<FromModel> {
        let Self::Model { id } = *self else { return None };
        let tool = call.and_then(|call| live.policy.tools.get(&call.action));
        let check_only = tool.is_some_and(|tool| tool.upstream().is_some())
            || lookup.is_some_and(|it| it.served.upstream.is_some());
        Some(FromModel { id, check_only })
    }
}

/// What became of one proposal.
pub(crate) struct Reply {
    /// The call's number in its task.
    pub(crate) n: u64,
    pub(crate) answer: Answer,
    pub(crate) task: Standing,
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
        settled: Settled,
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

impl From<Unrecorded> for Declined {
    fn from(_: Unrecorded) -> Self {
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
    facts: Readings,
    lookup: Option<Lookup>,
    idempotency: Option<Idempotency>,
    model: Option<FromModel>,
}

enum Admission<'p> {
    Cleared(Cleared<'p>),
    /// Nothing is to be sent: the call was refused, or only checked.
    Answered(Reply),
}

impl Guard {
    /// Whether the task is within `limits.calls_per_second`.
    pub(crate) fn keeps_pace(&self, live: &Live, task: &Task) -> bool {
        live.policy
            .limits
            .calls_per_second
            .is_none_or(|rate| task.inner.lock().pace.take(rate, Instant::now()))
    }

    /// Decides a proposal and, if it is allowed, carries it out. Under `approvals.wait`, one that needs
    /// a person is held until they have decided, and is then decided again.
    pub(crate) async fn propose(
        self: Arc<Self>,
        task: Arc<Task>,
        proposal: Result<Call, Unparsed>,
        via: Via,
    ) -> Result<Reply, Declined> {
        self.propose_under(None, task, proposal, via).await
    }

    /// [`Self::propose`] under the digest of an `Idempotency-Key`, if there is one.
    pub(crate) async fn propose_under(
        self: Arc<Self>,
        key: Option<Digest>,
        task: Arc<Task>,
        proposal: Result<Call, Unparsed>,
        via: Via,
    ) -> Result<Reply, Declined> {
        let key = key.and_then(|key| Some(Idempotency { key, call: proposal.as_ref().ok()?.digest() }));
        let wait = self.live.load().policy.approvals.wait;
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
        idempotency: Option<Idempotency>,
        task: Arc<Task>,
        proposal: Result<Call, Unparsed>,
        via: Via,
    ) -> Result<Reply, Declined> {
        let under_way = self.calls.token();
        let call = async move {
            let (started, _under_way) = (Instant::now(), under_way);
            let turn = match idempotency {
                Some(idempotency) => Some(Turn::take(&task, idempotency).await?),
                None => None,
            };
            if let Some((n, answer)) = turn.as_ref().and_then(Turn::earlier) {
                return Ok(Reply { n, answer, task: self.standing(&self.live(), &task) });
            }
            self.journal.ready()?;
            let (live, inputs) = loop {
                let live = self.live();
                let inputs = match &proposal {
                    Ok(call) => self.gather(&live, &task, call, &via).await,
                    Err(_) => Inputs::default(),
                };
                // A reload during a slow read may have taken the grant away.
                if Arc::ptr_eq(&live, &self.live.load()) {
                    let model = via.model(&live, proposal.as_ref().ok(), inputs.lookup.as_ref());
                    break (live, Inputs { idempotency, model, ..inputs });
                }
            };
            match self.admit(&live, &task, proposal, inputs, started).await? {
                Admission::Answered(reply) => Ok(reply),
                Admission::Cleared(cleared) => {
                    let reply = self.carry_out(&live, &task, cleared, via).await;
                    turn.into_iter().for_each(|turn| turn.finish(&task, &reply.answer));
                    Ok(reply)
                }
            }
        };
        Unstoppable::new(call).await
    }

    async fn admit<'p>(
        &self,
        live: &'p Arc<Live>,
        task: &Task,
        proposal: Result<Call, Unparsed>,
        Inputs { mut facts, lookup, idempotency, model }: Inputs,
        started: Instant,
    ) -> Result<Admission<'p>, Declined> {
        let policy = &live.policy;
        let mut news = None;
        let (seq, admission) = {
            let (inner, now) = (&mut *task.inner.lock(), Timestamp::now());
            if !inner.state.takes_calls(now) {
                return Err(Declined::TaskEnded);
            }
            let case = Case {
                served: lookup.as_ref().map(|it| &it.served),
                model,
                ..Case::new(policy, &inner.state, &facts, now)
            };
            let decision = case.decide(policy, proposal.as_ref(), self.enforcement());
            inner.recall.abridge(&mut facts);
            let mut called = Called { idempotency, ..decision.record(proposal.ok(), facts) };
            let (n, checked) = (called.n, called.redact(&policy.journal));

            if called.shadow {
                warn_of_refusal(task, &called);
            }

            // INVARIANT: the budget is charged before `Cleared` exists, so two calls cannot share its last unit.
            let event = Event::Call(called);
            let seq = self.record(task, &mut inner.state, policy, now, &event);
            let admission = match (decision.refusal, checked.or_else(|| event.into_proposal())) {
                (None, Some(_)) if model.is_some_and(|model| model.check_only) => {
                    let settled = Settled::new(n, Ending::Completed, false);
                    let answer = Answer::Ended { settled, returned: Returned::Nothing };
                    Admission::Answered(Reply {
                        n,
                        answer,
                        task: inner.state.standing(policy, self.enforcement()),
                    })
                }
                (None, Some(call)) => Admission::Cleared(Cleared(Checked {
                    n,
                    call,
                    target: decision.target,
                    extract: decision.extract,
                    lookup,
                })),
                (Some(refusal), call) => {
                    let answer = match decision
                        .approval
                        .zip(call)
                        .filter(|_| refusal.reason == Reason::ApprovalRequired)
                    {
                        None => Answer::Blocked(refusal),
                        Some((need, call)) => {
                            self.tasks.asking.insert(Arc::clone(&task.id));
                            inner.state.approvals.reveal(need.key, &call);
                            let (approval, asked_by) = (super::approvals::id(task, need.n), need.n);
                            news = (asked_by == n).then_some((call.action, need));
                            Answer::Pending { refusal, approval, asked_by }
                        }
                    };
                    Admission::Answered(Reply {
                        n,
                        answer,
                        task: inner.state.standing(policy, self.enforcement()),
                    })
                }
                (None, None) => return Err(Declined::Unrecorded),
            };
            (seq, admission)
        };
        self.metrics.decided(started.elapsed());
        if self.journal.commit(seq).await.is_err() {
            if let Admission::Cleared(Cleared(Checked { n, .. })) = admission {
                let unsent = Settled::new(n, Ending::Failed, false)
                    .because("the decision could not be recorded in time");
                self.record(
                    task,
                    &mut task.inner.lock().state,
                    policy,
                    Timestamp::now(),
                    &Event::Result(unsent),
                );
            }
            return Err(Declined::Unrecorded);
        }
        if let Some((action, need)) = news {
            self.announce_approval(live, task, &action, &need);
        }
        Ok(admission)
    }

    async fn gather(&self, live: &Live, task: &Task, call: &Call, via: &Via) -> Inputs {
        let Live { policy, clients, readers, .. } = live;
        let mut inputs = Inputs { lookup: self.look_up(live, task, call, via).await, ..Inputs::default() };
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

fn warn_of_refusal(task: &Task, called: &Called) {
    if let (None, Some(call), Some((gate, reason))) =
        (&called.refusal, &called.proposal, called.verdicts.refusals().next())
    {
        let action = crate::text::shorten(&call.action, 128);
        tracing::warn!(task = &*task.id, call = called.n, ?action, %gate, %reason, "SHADOW MODE: would have blocked");
    }
}
