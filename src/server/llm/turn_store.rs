//! Loads and stores a task's hidden turns, and writes the note that tells the model what people have decided.
//!
//! The turns are part of the task's recorded state, so they outlast a restart and replicas share them. They hold a
//! model's words and arguments that `journal.redact` may hide, so they are encrypted.

use taskgate_core::event::TokenUsage;

use super::error::{LlmError, LlmResult};
use super::wire::{Conversation, HiddenTurns, ModelRequest};
use crate::resources::estimate;
use crate::server::guard::model::{self, resume};
use crate::server::guard::sealing::SealingKey;
use crate::server::guard::{Caller, Guard};

const PURPOSE: &str = "taskgate hidden turns";

/// It does not implement `Debug`, so that the token cannot reach a log by mistake.
pub(super) struct TurnStore {
    pub(super) caller: Caller,
    pub(super) token: String,
}

impl TurnStore {
    /// Puts the task's hidden turns back into the request.
    pub(super) async fn restore(&self, guard: &Guard, request: ModelRequest) -> LlmResult<Conversation> {
        let Caller { task, lease, .. } = &self.caller;
        let sealed: Vec<_> = task.read(|session| session.hidden_turns().cloned().collect());
        let mut records = Vec::new();
        if !sealed.is_empty()
            && let Some(key) = SealingKey::new(PURPOSE, &self.token)
        {
            let memory = estimate::for_length(sealed.iter().map(|record| record.len()).sum());
            lease.try_reserve(memory).map_err(|overload| LlmError::overloaded(guard, overload))?;
            lease.offload(lease.memory()).await;
            records.extend(sealed.iter().filter_map(|it| serde_json::from_slice(&key.unseal(it)?).ok()));
        }
        Ok(Conversation::restore(request, records))
    }

    /// Returns a note about the decisions that are news to this conversation, with the numbers of their requests.
    pub(super) fn note(&self, conversation: &Conversation) -> Option<(String, Vec<u64>)> {
        let task = &self.caller.task;
        let has_requests =
            task.read(|session| session.approval_statuses(jiff::Timestamp::now()).next().is_some());
        let tools =
            (has_requests && conversation.takes_a_note()).then(|| conversation.request.tool_names())?;
        let is_news = |n, action: &str| {
            let namespace = action.split('.').next().unwrap_or_default();
            (tools.contains(action) || tools.contains(namespace)) && !conversation.has_noted(n)
        };
        let (requests, sentences): (Vec<_>, Vec<_>) = resume::decisions(task, is_news).into_iter().unzip();
        let text = format!("[taskgate] The user does not see this note.\n{}", sentences.join("\n"));
        (!requests.is_empty()).then_some((text, requests))
    }

    /// The reply goes out even if this fails, since its calls have been charged.
    pub(super) async fn keep(&self, guard: &Guard, turns: &HiddenTurns, usage: TokenUsage) {
        let seal = || SealingKey::new(PURPOSE, &self.token)?.seal(serde_json::to_vec(turns).ok()?);
        let task = &self.caller.task;
        if !model::keep_hidden_turns(guard, task, seal().map(Into::into), usage).await {
            tracing::debug!(
                task = &*task.id,
                "hidden turns were not stored, so later requests to the model lack them"
            );
        }
    }
}
