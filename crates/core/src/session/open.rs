//! Checks a host's request for a task against the policy.

use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::event::OpenRecord;
use crate::json::SharedJson;
use crate::policy::{FactOrigin, Policy};
use crate::text::{shorten, suggest};

const DEFAULT_TTL: u64 = 3_600;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskRequest {
    pub kind: String,
    pub params: Option<IndexMap<String, SharedJson>>,
    pub prompt: Option<String>,
    pub facts: Option<IndexMap<String, SharedJson>>,
    pub ttl_seconds: Option<u64>,
}

impl TaskRequest {
    pub const MAX_TTL: u64 = 366 * 86_400;

    /// Returns the task's first event, or says what is wrong with the request.
    pub fn open(self, policy: &Policy, now: Timestamp) -> Result<OpenRecord, String> {
        let unknown =
            |what: &str, name: &str, hint: String| format!("no {what} named `{}`; {hint}", shorten(name, 64));
        let Some(kind) = policy.tasks.get(&self.kind) else {
            let hint = suggest(&self.kind, policy.tasks.keys().map(String::as_str));
            return Err(unknown("task kind", &self.kind, hint));
        };
        let (params, facts) = (self.params.unwrap_or_default(), self.facts.unwrap_or_default());
        if let Some(name) = params.keys().find(|name| !kind.params.contains_key(*name)) {
            return Err(unknown("parameter", name, suggest(name, kind.params.keys().map(String::as_str))));
        }
        for (name, schema) in &kind.params {
            let value = params.get(name).ok_or_else(|| format!("the parameter `{name}` is required"))?;
            schema
                .check(value)
                .map_err(|why| format!("the parameter `{name}` does not fit its schema: {why}"))?;
        }
        let given = policy
            .facts
            .values()
            .filter(|fact| fact.sources.iter().any(|it| matches!(it.from, FactOrigin::Given)));
        let given = given.map(|fact| &*fact.name);
        if let Some(name) = facts.keys().find(|name| !given.clone().any(|known| known == *name)) {
            return Err(unknown("fact with `given: true`", name, suggest(name, given)));
        }
        let ttl =
            Some(self.ttl_seconds.unwrap_or(DEFAULT_TTL)).filter(|ttl| (1..=Self::MAX_TTL).contains(ttl));
        let expires_at = ttl
            .and_then(|ttl| now.checked_add(SignedDuration::from_secs(ttl.cast_signed())).ok())
            .ok_or_else(|| format!("`ttl_seconds` must be from 1 to {}", Self::MAX_TTL))?;
        Ok(OpenRecord { kind: self.kind, params, prompt: self.prompt, facts, expires_at, token_hash: None })
    }
}
