//! Puts a model's calls and text to the guard, in the same way for every API.

use std::collections::VecDeque;
use std::sync::Arc;

use taskgate_core::event::TokenUsage;
use tokio::time::Instant;

use super::error::{LlmError, LlmResult};
use super::hosted;
use super::provider::{NO_MEMORY, Provider};
use super::reply::{ClientReply, DecidedCall, ModelReply, NextStep, ProposedCall, WithholdCause};
use super::wire::{ModelRequest, ReplyError, ReplyOptions, ReplyTranslator, RequestError};
use crate::server::guard::model::{self, NotReleased, ReplyVerdict, resume};
use crate::server::guard::{Caller, Guard, Rejection};
use crate::server::listener::ClientPresence;

/// How many times the model is asked again after all of its calls were refused.
const MAX_RETRIES: u32 = 2;

/// Checks the model's replies to one request of the client's.
///
/// INVARIANT: every call that the translator has read gets a record, even if this is dropped halfway.
pub(super) struct ReplyChecker {
    pub(super) translator: ReplyTranslator,
    pub(super) decider: ReplyDecider,
    /// The name of the provider's upstream.
    upstream: String,
    /// What the replies so far took.
    pub(super) usage: TokenUsage,
    /// What the lease holds for the request. A reply comes on top of that.
    request_memory: usize,
}

/// Decides on each reply once it has been read. The translator is free meanwhile, to keep the client's stream alive.
pub(super) struct ReplyDecider {
    guard: Arc<Guard>,
    pub(super) caller: Caller,
    client: ClientPresence,
    /// When the client's wait for approvals ends. All the replies to its request share one wait.
    held_until: Option<Instant>,
    /// The user's last message. It is set only if the task has a reply contract.
    user_message: Option<String>,
    undecided: VecDeque<ProposedCall>,
    corrections: u32,
    retries: u32,
}

impl ReplyChecker {
    /// Checks a request before the model sees it, and records the tool results in its history.
    pub(super) async fn for_request(
        provider: &Provider,
        caller: Caller,
        client: ClientPresence,
        request: &mut ModelRequest,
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
        hosted::check(provider, &caller, &client, request).await?;
        let nonce = getrandom::u64().map_err(|_| LlmError::rejected(guard, Rejection::Unrecorded))?;
        let options = ReplyOptions {
            // In shadow mode the client gets the provider's own bytes, so no events need to be written.
            streamed: request.streamed && !shadow,
            has_contract: user_message.is_some() && !request.wants_alternatives(),
            hosted_tools: request.hosted_tools.iter().map(|tool| tool.call.action.clone()).collect(),
            is_stored: request.is_stored(),
            nonce: format!("{nonce:016x}"),
            max_size: policy.limits.result,
            max_depth: policy.limits.depth,
        };
        Ok(Self {
            translator: ReplyTranslator::new(request.api, options),
            upstream: provider.name.clone(),
            usage: TokenUsage::default(),
            request_memory: caller.lease.memory(),
            decider: ReplyDecider {
                guard: Arc::clone(guard),
                caller,
                client,
                held_until: None,
                user_message,
                undecided: VecDeque::new(),
                corrections: 0,
                retries: 0,
            },
        })
    }

    /// Starts on the next reply.
    pub(super) fn begin(&mut self) {
        if self.usage.requests == 0 {
            // Hidden turns may have been put back since the request was checked.
            self.request_memory = self.decider.caller.lease.memory();
        }
        self.translator.begin();
    }

    /// Gives the translator the next chunk of a reply, within the task's share of memory. Returns true once
    /// the reply's last event has arrived.
    pub(super) async fn feed(&mut self, chunk: &[u8]) -> Result<bool, ReplyError> {
        let lease = &self.decider.caller.lease;
        lease.offload(self.translator.unread_memory()).await;
        let ended = self.translator.feed(chunk)?;
        lease.try_grow_to(self.request_memory + self.translator.memory()).or(Err(NO_MEMORY))?;
        Ok(ended)
    }

    /// Call this once the last event has arrived, or the body has ended without an error.
    pub(super) async fn finish(&mut self) -> Result<ModelReply, ReplyError> {
        self.decider.caller.lease.offload(self.translator.memory()).await;
        let reply = self.translator.finish()?;
        self.decider.guard.metrics.used_tokens(
            &self.upstream,
            reply.usage.input_tokens,
            reply.usage.output_tokens,
        );
        self.usage.add(reply.usage);
        Ok(reply)
    }

    /// Records a refusal for each call of a reply that could not be read to its end.
    pub(super) async fn refuse_unusable_reply(&mut self) {
        let decider = &mut self.decider;
        decider.caller.lease.offload(self.translator.memory()).await;
        decider.undecided.extend(self.translator.abandon());
        decider.mark_withheld(WithholdCause::Unusable);
        // The client gets the reply's own error, even if the task has ended or the journal is down.
        drop(decide(&decider.guard, &decider.caller, &mut decider.undecided).await);
    }
}

impl ReplyDecider {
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
        // A wait may have left the model too little of the client's time for this reply.
        if self.held_until.is_some() && !self.client.is_waiting() {
            self.mark_withheld(WithholdCause::Abandoned);
        }
        let usable = self.undecided.iter_mut().filter(|call| call.withheld.is_none());
        let calls = usable.filter_map(|call| call.parsed.as_mut().ok()).collect();
        resume::restore_wording(&self.guard, &self.caller, calls).await;
        let mut decided = decide(&self.guard, &self.caller, &mut self.undecided).await?;
        decided.retain(|call| call.proposed.withheld != Some(WithholdCause::Retracted));
        self.await_approvals(&mut decided).await?;
        Ok(match verdict {
            ReplyVerdict::Withheld(handoff) => {
                NextStep::Deliver(ClientReply { decided, handoff: Some(handoff) })
            }
            ReplyVerdict::AskAgain(correction) => {
                self.corrections += 1;
                NextStep::AskAgain { decided, correction: Some(correction) }
            }
            ReplyVerdict::Kept if self.retries < MAX_RETRIES && reply.is_worth_retrying(&decided) => {
                // A model that repeats a waiting call has nothing to correct, so it is not asked a third time.
                let only_waits = decided.iter().all(|call| call.waits_for().is_some());
                self.retries = if only_waits { MAX_RETRIES } else { self.retries + 1 };
                NextStep::AskAgain { decided, correction: None }
            }
            ReplyVerdict::Kept => NextStep::Deliver(ClientReply { decided, handoff: None }),
        })
    }

    /// Under `approvals.wait`, holds a reply for its waiting calls, and decides those again. A reply with a released
    /// call is not held: that call has been charged, and would be lost if the client gave up.
    async fn await_approvals(&mut self, decided: &mut [DecidedCall]) -> Result<(), Rejection> {
        let waiting: Vec<_> = decided.iter().filter_map(DecidedCall::waits_for).collect();
        if waiting.is_empty() || decided.iter().any(|call| call.released.is_ok()) {
            return Ok(());
        }
        let Self { guard, caller, client, .. } = self;
        self.held_until = self.held_until.or_else(|| guard.end_of_hold(client));
        let Some(until) = self.held_until else { return Ok(()) };
        let Some(settled) = guard.hold(&caller.task, &waiting, until, client).await else {
            // If the model were asked again, it could repeat the call and use the approval.
            self.retries = MAX_RETRIES;
            return Ok(());
        };
        for call in decided.iter_mut().filter(|call| call.waits_for().is_some_and(|n| settled.contains(&n))) {
            caller.lease.offload(caller.lease.memory()).await;
            call.released =
                model::release(guard, caller, call.proposed.proposal(), Some(&call.proposed.id)).await?;
        }
        Ok(())
    }

    fn mark_withheld(&mut self, cause: WithholdCause) {
        self.undecided.iter_mut().for_each(|call| call.withheld = call.withheld.or(Some(cause)));
    }
}

impl Drop for ReplyChecker {
    fn drop(&mut self) {
        let decider = &mut self.decider;
        decider.undecided.extend(self.translator.abandon());
        decider.mark_withheld(WithholdCause::Abandoned);
        if let (false, Ok(runtime)) = (decider.undecided.is_empty(), tokio::runtime::Handle::try_current()) {
            let (guard, caller) = (Arc::clone(&decider.guard), decider.caller.clone());
            let mut calls = std::mem::take(&mut decider.undecided);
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
        let mut released = model::release(guard, caller, proposed.proposal(), Some(&proposed.id)).await?;
        if let Some(cause) = proposed.withheld {
            let for_model = cause.explanation().to_owned();
            released = Err(NotReleased { for_model, ..released.err().unwrap_or_default() });
        }
        decided.push(DecidedCall { proposed, released });
    }
    Ok(decided)
}
