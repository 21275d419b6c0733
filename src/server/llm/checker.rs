//! Puts a model's calls and text to the guard, in the same way for every API.

use std::collections::VecDeque;
use std::sync::Arc;

use taskgate_core::text::shorten;

use super::error::{LlmError, LlmResult};
use super::provider::{NO_MEMORY, Provider};
use super::reply::{ClientReply, DecidedCall, Feedback, ModelReply, NextStep, ProposedCall, WithholdCause};
use super::wire::{ModelRequest, ReplyError, ReplyOptions, ReplyTranslator, RequestError};
use crate::server::guard::model::{self, ReplyVerdict};
use crate::server::guard::{Caller, Guard, Rejection};

/// How many times the model is asked again after all of its calls were refused.
const MAX_RETRIES: u32 = 2;

/// Checks the model's replies to one request of the client's.
///
/// INVARIANT: every call that the translator has read gets a record, even if this is dropped halfway.
pub(super) struct ReplyChecker {
    guard: Arc<Guard>,
    pub(super) caller: Caller,
    pub(super) translator: ReplyTranslator,
    /// The user's last message. It is set only if the task has a reply contract.
    user_message: Option<String>,
    undecided: VecDeque<ProposedCall>,
    /// What the lease holds for the request. A reply comes on top of that.
    request_memory: usize,
    corrections: u32,
    retries: u32,
}

impl ReplyChecker {
    /// Checks a request before the model sees it, and records the tool results in its history.
    pub(super) async fn for_request(
        provider: &Provider,
        caller: Caller,
        request: &ModelRequest,
    ) -> LlmResult<Self> {
        let (guard, policy) = (&provider.guard, &provider.active.policy);
        let (shadow, rejected) = (guard.enforcement().shadow, |cause| LlmError::rejected(guard, cause));
        let user_message =
            policy.reply_contract(&caller.task.opened.kind).map(|_| request.last_user_message());
        if user_message.is_some() && request.wants_alternatives() && !shadow {
            return Err(RequestError::Unguarded("this task has a reply contract, so `n` must be 1").into());
        }
        if provider.model.endpoint.trust_client_results {
            model::client_results(guard, &caller, &request.tool_results()).await.map_err(rejected)?;
        }
        for tool in &request.hosted_tools {
            let released = model::release(guard, &caller, Ok(tool.clone()), None).await.map_err(rejected)?;
            if let (Err(refusal), false) = (released, shadow) {
                let name = shorten(&tool.action, 128);
                let message =
                    format!("the provider would run `{name}` itself, so the task must grant it. {refusal}");
                return Err(LlmError::new(hyper::StatusCode::FORBIDDEN, "tool_not_granted", message));
            }
        }
        let nonce = getrandom::u64().map_err(|_| LlmError::rejected(guard, Rejection::Unrecorded))?;
        let options = ReplyOptions {
            // In shadow mode the client gets the provider's own bytes, so no events need to be written.
            streamed: request.streamed && !shadow,
            has_contract: user_message.is_some() && !request.wants_alternatives(),
            hosted_tools: request.hosted_tools.iter().map(|tool| tool.action.clone()).collect(),
            nonce: format!("{nonce:016x}"),
            max_size: policy.limits.result,
            max_depth: policy.limits.depth,
        };
        let (translator, undecided) = (ReplyTranslator::new(request.api, options), VecDeque::new());
        Ok(Self {
            guard: Arc::clone(guard),
            request_memory: caller.lease.memory(),
            caller,
            translator,
            user_message,
            undecided,
            corrections: 0,
            retries: 0,
        })
    }

    /// Gives the translator the next chunk of a reply, within the task's share of memory. Returns true once
    /// the reply's last event has arrived.
    pub(super) async fn feed(&mut self, chunk: &[u8]) -> Result<bool, ReplyError> {
        self.caller.lease.offload(self.translator.unread_memory()).await;
        let ended = self.translator.feed(chunk)?;
        self.caller.lease.try_grow_to(self.request_memory + self.translator.memory()).or(Err(NO_MEMORY))?;
        Ok(ended)
    }

    /// Call this once the last event has arrived, or the body has ended without an error.
    pub(super) async fn finish(&mut self) -> Result<ModelReply, ReplyError> {
        self.caller.lease.offload(self.translator.memory()).await;
        self.translator.finish()
    }

    /// Records a decision on the reply's text and on each of its calls.
    pub(super) async fn check(&mut self, reply: ModelReply) -> LlmResult<NextStep> {
        self.next_step(reply).await.map_err(|cause| LlmError::rejected(&self.guard, cause))
    }

    async fn next_step(&mut self, mut reply: ModelReply) -> Result<NextStep, Rejection> {
        let text = self.user_message.as_ref().and(reply.text_for_user()).map(str::to_owned);
        self.undecided = reply.take_calls().into();
        // The text comes first, so that no call is charged if the reply is not delivered.
        let verdict = match self.user_message.as_ref().zip(text) {
            Some((message, text)) => {
                model::judge(&self.guard, &self.caller.task, message, &text, self.corrections).await?
            }
            None => ReplyVerdict::Kept,
        };
        if !matches!(verdict, ReplyVerdict::Kept) {
            self.mark_withheld(WithholdCause::ContractBroken);
        }
        let decided = decide(&self.guard, &self.caller, &mut self.undecided).await?;
        Ok(match verdict {
            ReplyVerdict::Withheld(handoff) => NextStep::Deliver(ClientReply::Handoff(handoff)),
            ReplyVerdict::AskAgain(correction) => {
                self.corrections += 1;
                NextStep::AskAgain(Feedback::Correction(correction))
            }
            ReplyVerdict::Kept if self.retries < MAX_RETRIES && reply.is_worth_retrying(&decided) => {
                self.retries += 1;
                NextStep::AskAgain(Feedback::Refusals(decided))
            }
            ReplyVerdict::Kept => NextStep::Deliver(ClientReply::Model(decided)),
        })
    }

    /// Records a refusal for each call of a reply that could not be read to its end.
    pub(super) async fn refuse_unusable_reply(&mut self) {
        self.caller.lease.offload(self.translator.memory()).await;
        self.mark_withheld(WithholdCause::Unusable);
        // The client gets the reply's own error, even if the task has ended or the journal is down.
        drop(decide(&self.guard, &self.caller, &mut self.undecided).await);
    }

    fn mark_withheld(&mut self, cause: WithholdCause) {
        self.undecided.extend(self.translator.abandon());
        self.undecided.iter_mut().for_each(|call| call.withheld = call.withheld.or(Some(cause)));
    }
}

impl Drop for ReplyChecker {
    fn drop(&mut self) {
        self.mark_withheld(WithholdCause::Abandoned);
        if let (false, Ok(runtime)) = (self.undecided.is_empty(), tokio::runtime::Handle::try_current()) {
            let (guard, caller) = (Arc::clone(&self.guard), self.caller.clone());
            let mut calls = std::mem::take(&mut self.undecided);
            runtime.spawn(async move { drop(decide(&guard, &caller, &mut calls).await) });
        }
    }
}

/// Decides the calls in the model's order, as an earlier call may spend the budget that a later one needs.
async fn decide(
    guard: &Arc<Guard>,
    caller: &Caller,
    calls: &mut VecDeque<ProposedCall>,
) -> Result<Vec<DecidedCall>, Rejection> {
    let mut decided = Vec::new();
    while let Some(proposed) = calls.pop_front() {
        caller.lease.offload(caller.lease.memory()).await;
        let verdict = model::release(guard, caller, proposed.proposal(), Some(&proposed.id)).await?;
        let released = proposed.withheld.map_or(verdict, |cause| Err(cause.explanation().to_owned()));
        decided.push(DecidedCall { proposed, released });
    }
    Ok(decided)
}
