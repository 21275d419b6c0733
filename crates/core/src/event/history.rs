//! The record of what the guard has learned about a conversation between a client and a model.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// No verdict depends on `hidden_turns` or `usage`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HistoryRecord {
    /// The client's history holds more tool results under these ids than it did before. Each entry has the digest
    /// of an id, and how many results it now has.
    pub results: Vec<(Digest, usize)>,
    /// The turns that the provider saw and the client did not. They are encrypted under a key that only the task's
    /// token gives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden_turns: Option<Arc<str>>,
    /// What all the requests for one reply to the client took. The client is told only of the last one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<TokenUsage>,
}

/// What a provider reported for some number of requests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenUsage {
    pub requests: u64,
    /// This includes the tokens that were read from a cache or written to one.
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl TokenUsage {
    pub fn add(&mut self, more: Self) {
        self.requests = self.requests.saturating_add(more.requests);
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}
