//! What the guard does for a model's client: its calls, their results, and its replies.

use std::sync::Arc;

use serde_json::Value;
use taskgate_core::event::{Event, ResultRecord};
use taskgate_core::{self as engine, Call, Delivery, Digest, ParseError, Reason, handoff_text, reported};

use super::{Answer, Declined, Guard, Reply, Task, Via};

pub(crate) enum Released {
    /// The call as it was checked.
    Call(Call),
    /// What the model is told.
    Refused(String),
}

/// A tool's result, as a request's history gives it.
pub(crate) struct ClientResult {
    /// The id under which its call was released.
    pub(crate) id: String,
    pub(crate) ok: bool,
    pub(crate) value: Value,
}

pub(crate) enum Judged {
    /// The reply may go to the client.
    Kept,
    /// What the model is told.
    AskAgain(String),
    /// What the client gets in its place.
    Withheld(String),
}

impl Guard {
    /// Decides a call that a model made, for the client to run. `id` is the provider's.
    pub(crate) async fn release(
        self: &Arc<Self>,
        task: &Arc<Task>,
        proposal: Result<Call, ParseError>,
        id: Option<&str>,
    ) -> Result<Released, Declined> {
        let (call, via) = (proposal.as_ref().ok().cloned(), Via::Model { id: id.map(Digest::of) });
        let Reply { answer, task: standing, .. } =
            Arc::clone(self).propose(Arc::clone(task), proposal, via).await?;
        match answer {
            Answer::Ended { .. } => call.map(Released::Call).ok_or(Declined::Unrecorded),
            Answer::Pending { refusal, approval, .. } => Ok(Released::Refused(format!(
                "Pending ({}, id {approval}): a person has been asked. {}",
                refusal.reason, refusal.message
            ))),
            Answer::Blocked(refusal) => {
                let active = self.active();
                let allowed = active.policy.allowed(&task.opened.kind);
                let allowed = allowed.filter(|_| refusal.reason != Reason::TaskHandedOff).map(str::to_owned);
                Ok(Released::Refused(refusal.explained(&allowed.collect::<Vec<_>>(), &standing)))
            }
        }
    }

    /// Takes every result of one request's history, in order, and reports those that are new and
    /// certainly belong to a call that this task released.
    pub(crate) async fn client_results(
        &self,
        task: &Arc<Task>,
        results: Vec<ClientResult>,
    ) -> Result<(), Declined> {
        let ids: Vec<_> = results.iter().map(|result| Digest::of(&result.id)).collect();
        let tied = parking_lot::Mutex::default();
        let history = self.add(task, |state, _, now| {
            if !state.takes_calls(now) {
                return Err(Declined::TaskEnded);
            }
            let (news, now_tied) = state.ties.read(&ids);
            *tied.lock() = now_tied;
            Ok((!news.results.is_empty()).then_some(Event::History(news)))
        });
        history.await?;
        for (at, n) in tied.into_inner() {
            let report = self.add(task, |state, policy, _| {
                let Some((ClientResult { ok, value, .. }, action)) =
                    results.get(at).zip(state.reportable(n)).filter(|_| state.closed().is_none())
                else {
                    return Ok::<_, Declined>(None);
                };
                let digest = Some(Digest::of(value.to_string()));
                Ok(Some(Event::Report(ResultRecord { digest, ..reported(n, *ok, value, action, policy) })))
            });
            report.await?;
        }
        Ok(())
    }

    /// Holds a reply to its task's contract. `attempt` counts the retries so far.
    pub(crate) async fn judge(
        &self,
        task: &Arc<Task>,
        user_message: &str,
        reply: &str,
        attempt: u32,
    ) -> Result<Judged, Declined> {
        let judging = self.add(task, |state, policy, now| {
            if !state.takes_calls(now) {
                return Err(Declined::TaskEnded);
            }
            Ok(engine::judge(policy, state, (user_message, reply), attempt, self.enforcement())
                .map(Event::Reply))
        });
        let Some(Event::Reply(replied)) = judging.await? else { return Ok(Judged::Kept) };
        if self.enforcement().shadow && replied.outcome.is_broken() {
            let (gate, reason) = (engine::Gate::Format, Reason::ContractBroken);
            tracing::warn!(task = &*task.id, reply = replied.n, %gate, %reason, "SHADOW MODE: would have blocked");
        }
        Ok(match replied.outcome {
            Delivery::Kept | Delivery::KeptAfterRetry | Delivery::DeliveredBroken => Judged::Kept,
            Delivery::AskedAgain => Judged::AskAgain(replied.correction()),
            Delivery::Withheld => {
                Judged::Withheld(handoff_text(&self.active().policy, &task.opened.kind).to_owned())
            }
        })
    }
}
