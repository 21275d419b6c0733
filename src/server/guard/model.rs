//! What the guard does for a model's client: it rules on the model's calls and replies, and takes the
//! client's word on results.

pub(crate) mod resume;

use std::sync::Arc;

use serde_json::Value;
use taskgate_core::event::{Event, HistoryRecord, TokenUsage};
use taskgate_core::{Call, Delivery, Digest, Gate, ParseError, Reason, Session};

use super::{CallAnswer, CallReply, CallSource, Caller, Guard, Rejection, Task, allowed_actions};
use crate::resources::estimate;

const WAITING_FOR_USER: &str =
    "This needs a person's approval, which I have asked for. It has not been done yet.";

/// The call as it was checked, which may be the one that a person approved in its place, or else why the client does not get it.
pub(crate) type ModelCallVerdict = Result<Call, NotReleased>;

#[derive(Default)]
pub(crate) struct NotReleased {
    pub(crate) for_model: String,
    /// What the user reads if the reply ends with no call at all.
    pub(crate) for_user: String,
    /// If the call waits for a person, the number of the call that first asked.
    pub(crate) waits_for: Option<u64>,
}

/// A tool's result, as a request's history gives it.
pub(crate) struct ClientResult {
    /// The id under which its call was released.
    pub(crate) id: String,
    pub(crate) ok: bool,
    pub(crate) value: Value,
}

pub(crate) enum ReplyVerdict {
    /// The reply may go to the client.
    Kept,
    /// What the model is told.
    AskAgain(String),
    /// What the client gets in place of the reply.
    Withheld(String),
}

/// Decides a call that a model made, for the client to run. `id` is the provider's id for it. Without one, it
/// decides a tool that a request declares and the provider would run.
pub(crate) async fn release(
    guard: &Arc<Guard>,
    caller: &Caller,
    call: Result<Call, ParseError>,
    id: Option<&str>,
) -> Result<ModelCallVerdict, Rejection> {
    let (checked, source) = (call.as_ref().ok().cloned(), CallSource::Model { id: id.map(Digest::of) });
    let CallReply { answer, task: progress, approved_call, .. } =
        Arc::clone(guard).propose_without_holding(caller.clone(), call, source).await?;
    Ok(match answer {
        CallAnswer::Ended { .. } => {
            Ok(approved_call.map(Arc::unwrap_or_clone).or(checked).ok_or(Rejection::Unrecorded)?)
        }
        CallAnswer::Pending { refusal, approval, asked_by } => Err(NotReleased {
            for_model: format!(
                "Pending ({}, id {approval}): a person has been asked. This call has not been made, and waits for \
                 a person's approval. Do not make it again now. Tell the user that it waits. You will be told \
                 the decision in a later turn.",
                refusal.reason
            ),
            for_user: WAITING_FOR_USER.to_owned(),
            waits_for: Some(asked_by),
        }),
        CallAnswer::Blocked(refusal) => {
            let (active, task) = (guard.active(), &caller.task);
            let for_model = progress.explain(&refusal, &allowed_actions(&active, task));
            let for_user = active.policy.handoff_text(&task.opened.kind).to_owned();
            Err(NotReleased { for_model, for_user, waits_for: None })
        }
    })
}

/// Takes every result in one request's history, in order. It reports those that are new and certainly belong
/// to a call that this task released.
pub(crate) async fn client_results(
    guard: &Guard,
    Caller { task, lease, .. }: &Caller,
    results: &[ClientResult],
) -> Result<(), Rejection> {
    let ids: Vec<_> = results.iter().map(|it| Digest::of(&it.id)).collect();
    let policy = &guard.active().policy;
    let read = |session: &Session, now| {
        Ok::<_, Rejection>(session.ensure_open(now).map(|()| session.read_history(&ids))?)
    };
    for (at, n) in guard.store.update(task, read).await?.output {
        let Some(ClientResult { ok, value, .. }) = results.get(at) else { continue };
        let is_large = estimate::of_value_beyond(value) > estimate::SMALL;
        let _on_worker = if is_large { Some(lease.stay_on_worker().await) } else { None };
        let report = |session: &Session, now| {
            Ok::<_, Rejection>((session.report(guard.context(policy, now), n, *ok, value).ok(), ()))
        };
        guard.store.update(task, report).await?;
    }
    Ok(())
}

/// Stores the turns that the client did not see, and what their requests took. Returns whether the turns were stored.
pub(crate) async fn keep_hidden_turns(
    guard: &Guard,
    task: &Task,
    encrypted: Option<Arc<str>>,
    usage: TokenUsage,
) -> bool {
    let keep = |session: &Session, now| {
        session.ensure_open(now)?;
        Ok::<_, Rejection>((session.keep_hidden_turns(encrypted.as_ref(), usage), ()))
    };
    let event = guard.store.update(task, keep).await.ok().and_then(|appended| appended.event);
    matches!(event, Some(Event::History(HistoryRecord { hidden_turns: Some(_), .. })))
}

/// Holds a reply to its task's contract. `attempt` counts the retries so far.
pub(crate) async fn judge(
    guard: &Guard,
    task: &Task,
    user_message: &str,
    reply: &str,
    attempt: u32,
) -> Result<ReplyVerdict, Rejection> {
    let policy = &guard.active().policy;
    let judging = guard.store.update(task, |session, now| {
        session.ensure_open(now)?;
        let record = session.judge_reply(guard.context(policy, now), user_message, reply, attempt);
        Ok::<_, Rejection>((record.clone().filter(|_| session.records_replies()).map(Event::Reply), record))
    });
    let Some(record) = judging.await?.output else { return Ok(ReplyVerdict::Kept) };
    if guard.enforcement().shadow && record.outcome.is_broken() {
        let (gate, reason) = (Gate::Format, Reason::ContractBroken);
        tracing::warn!(task = &*task.id, reply = record.n, %gate, %reason, "SHADOW MODE: would have blocked");
    }
    Ok(match record.outcome {
        Delivery::Kept | Delivery::KeptAfterRetry | Delivery::DeliveredBroken => ReplyVerdict::Kept,
        Delivery::AskedAgain => ReplyVerdict::AskAgain(record.correction()),
        Delivery::Withheld => ReplyVerdict::Withheld(policy.handoff_text(&task.opened.kind).to_owned()),
    })
}
