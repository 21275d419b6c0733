//! From a proposal to a recorded decision.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use jiff::Timestamp;

use super::{Guard, Live, Task};
use crate::engine::event::{Called, Ending, Event, Settled};
use crate::engine::facts::Readings;
use crate::engine::{Call, Case, Refusal, Standing, Unparsed, decide};
use crate::facts::Asker;
use crate::policy::Extract;
use crate::store::Unrecorded;
use crate::upstream::Payload;

/// What became of one proposal.
pub(crate) struct Reply {
    /// The call's number in its task.
    pub(crate) n: u64,
    pub(crate) answer: Answer,
    pub(crate) task: Standing,
}

pub(crate) enum Answer {
    Blocked(Refusal),
    Ended { settled: Settled, result: Option<Payload> },
}

/// A proposal that got no recorded decision. Nothing was sent.
#[derive(Debug)]
pub(crate) enum Declined {
    /// The task was closed, or expired, while the proposal was on its way.
    TaskEnded,
    Unrecorded,
}

impl From<Unrecorded> for Declined {
    fn from(_: Unrecorded) -> Self {
        Self::Unrecorded
    }
}

/// Leave to send one call. Only a recorded decision makes one, and it owns the call that was checked.
pub(super) struct Cleared<'p> {
    n: u64,
    call: Call,
    target: Option<String>,
    extract: Option<&'p Extract>,
}

impl<'p> Cleared<'p> {
    pub(super) fn into_parts(self) -> (u64, Call, Option<String>, Option<&'p Extract>) {
        (self.n, self.call, self.target, self.extract)
    }
}

enum Admission<'p> {
    Cleared(Cleared<'p>),
    Refused(Reply),
}

impl Guard {
    /// Whether the task is within `limits.calls_per_second`.
    pub(crate) fn keeps_pace(&self, live: &Live, task: &Task) -> bool {
        live.policy
            .limits
            .calls_per_second
            .is_none_or(|rate| task.inner.lock().pace.take(rate, Instant::now()))
    }

    /// Decides a proposal and, if it is allowed, carries it out. Once polled, it runs to its end
    /// even if the caller stops waiting.
    pub(crate) async fn propose(
        self: Arc<Self>,
        task: Arc<Task>,
        proposal: Result<Call, Unparsed>,
    ) -> Result<Reply, Declined> {
        let under_way = self.calls.token();
        let call = async move {
            let (live, _under_way) = (self.live(), under_way);
            match self.admit(&live, &task, proposal).await? {
                Admission::Refused(reply) => Ok(reply),
                Admission::Cleared(cleared) => Ok(self.carry_out(&live, &task, cleared).await),
            }
        };
        Unstoppable(Some(Box::pin(call))).await
    }

    async fn admit<'p>(
        &self,
        live: &'p Live,
        task: &Task,
        proposal: Result<Call, Unparsed>,
    ) -> Result<Admission<'p>, Declined> {
        let (started, policy) = (Instant::now(), &live.policy);
        self.journal.ready()?;
        let mut facts = Readings::default();
        if let Ok(call) = &proposal {
            self.read_facts(live, task, call, &mut facts).await;
        }
        let (seq, admission) = {
            let (inner, now) = (&mut *task.inner.lock(), Timestamp::now());
            if !inner.state.takes_calls(now) {
                return Err(Declined::TaskEnded);
            }
            let decision =
                decide(policy, &inner.state, proposal.as_ref(), &facts, now, self.settings.enforcement);
            inner.recall.abridge(&mut facts);
            let mut called = decision.record(proposal.ok(), facts);
            let (n, checked) = (called.n, called.redact(&policy.journal));

            if called.shadow {
                warn_of_refusal(task, &called);
            }

            // INVARIANT: the budget is charged before `Cleared` exists, so two calls cannot share its last unit.
            let event = Event::Call(called);
            let seq = self.record(task, &mut inner.state, policy, now, &event);
            let admission = match (decision.refusal, checked.or_else(|| event.into_proposal())) {
                (None, Some(call)) => Admission::Cleared(Cleared {
                    n,
                    call,
                    target: decision.target,
                    extract: decision.extract,
                }),
                (Some(refusal), _) => Admission::Refused(Reply {
                    n,
                    answer: Answer::Blocked(refusal),
                    task: inner.state.standing(policy, self.settings.enforcement),
                }),
                (None, None) => return Err(Declined::Unrecorded),
            };
            (seq, admission)
        };
        self.metrics.decided(started.elapsed());
        if self.journal.commit(seq).await.is_err() {
            if let Admission::Cleared(Cleared { n, .. }) = admission {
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
        Ok(admission)
    }

    async fn read_facts(
        &self,
        Live { policy, clients, readers }: &Live,
        task: &Task,
        call: &Call,
        facts: &mut Readings,
    ) {
        let Some(action) = policy.action(&task.opened.kind, &call.action) else { return };
        let asker = Asker { task: &task.opened, opened_at: task.opened_at, args: &call.args };
        readers.read(policy, clients, &action.facts, asker, facts).await;
        if action.grants.iter().any(|grant| !grant.call_facts.is_empty()) {
            let names = {
                let case = Case {
                    policy,
                    task: &task.inner.lock().state,
                    facts,
                    now: Timestamp::now(),
                    hidden: None,
                };
                case.facts_for_call(action, call, self.settings.enforcement)
            };
            readers.read(policy, clients, names, asker, facts).await;
        }
    }
}

fn warn_of_refusal(task: &Task, called: &Called) {
    if let (None, Some(call), Some((gate, reason))) =
        (&called.refusal, &called.proposal, called.verdicts.refusals().next())
    {
        // An allowed call's action is a tool of the policy, so it is not the agent's own text.
        tracing::warn!(task = &*task.id, call = called.n, action = call.action, %gate, %reason, "SHADOW MODE: would have blocked");
    }
}

/// Runs a future in place, and hands it to the runtime if it is dropped before its end. So a client
/// that leaves stops nothing, and one that stays costs no second task.
struct Unstoppable<F: Future<Output: Send> + Send + 'static>(Option<Pin<Box<F>>>);

impl<F: Future<Output: Send> + Send + 'static> Future for Unstoppable<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let Some(mut future) = self.0.take() else { return Poll::Pending };
        let poll = future.as_mut().poll(context);
        if poll.is_pending() {
            self.0 = Some(future);
        }
        poll
    }
}

impl<F: Future<Output: Send> + Send + 'static> Drop for Unstoppable<F> {
    fn drop(&mut self) {
        if let Some(future) = self.0.take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(future);
        }
    }
}
