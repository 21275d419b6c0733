//! Checks a host's request for a task, or an agent's for a child task, against the policy.

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Session;
use crate::event::{OpenRecord, Subject};
use crate::json::{SharedJson, text_length};
use crate::policy::{FactOrigin, Policy};
use crate::text::{names, shorten, suggest};

const DEFAULT_TTL: u64 = 3_600;
/// How many generations a root task may have below it.
const MAX_DEPTH: usize = 4;
/// How many child tasks a root task and its descendants may open in all.
const MAX_CHILDREN: usize = 256;
const MAX_CHILD_PARAMS: u64 = 16 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskRequest {
    pub kind: String,
    pub params: Option<IndexMap<String, SharedJson>>,
    pub prompt: Option<String>,
    pub facts: Option<IndexMap<String, SharedJson>>,
    pub ttl_seconds: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
}

/// An agent is the sender, so this has no prompt, subject or facts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChildRequest {
    pub kind: String,
    pub params: Option<IndexMap<String, SharedJson>>,
    pub ttl_seconds: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DelegationError {
    #[error("the task has ended")]
    Ended,
    #[error("the task has been handed off, and opens no more child tasks")]
    HandedOff,
    #[error("{0}")]
    NotListed(String),
    #[error(
        "a task may have {MAX_DEPTH} generations of child tasks below it, and {MAX_CHILDREN} child tasks in all"
    )]
    TooMany,
    #[error("{0}")]
    Invalid(String),
}

impl Session {
    /// Returns the first event of a new child of this task, whose own id is `id`.
    pub(super) fn open_child(
        &self,
        id: &str,
        ChildRequest { kind, params, ttl_seconds }: ChildRequest,
        policy: &Policy,
        now: Timestamp,
    ) -> Result<OpenRecord, DelegationError> {
        self.ensure_open(now).map_err(|_| DelegationError::Ended)?;
        let listed = policy.tasks.get(&self.opened.kind).map_or(&[][..], |kind| &kind.delegates);
        if !listed.contains(&kind) {
            let others = match listed {
                [] => "no child task".to_owned(),
                _ => format!("only {}", names(listed.iter().map(String::as_str))),
            };
            let why = format!("this task may not delegate `{}`; it may open {others}", shorten(&kind, 64));
            return Err(DelegationError::NotListed(why));
        }
        if self.handed_off {
            return Err(DelegationError::HandedOff);
        }
        if self.lineage().count() > MAX_DEPTH || self.family().parents.len() >= MAX_CHILDREN {
            return Err(DelegationError::TooMany);
        }
        if text_length(&params) > MAX_CHILD_PARAMS {
            return Err(DelegationError::Invalid(format!(
                "`params` may have {MAX_CHILD_PARAMS} bytes of JSON"
            )));
        }
        let ttl_seconds = ttl_seconds.or(Some(TaskRequest::MAX_TTL));
        let request = TaskRequest { kind, params, ttl_seconds, ..TaskRequest::default() };
        let opened = request.open(policy, now).map_err(DelegationError::Invalid)?;
        Ok(OpenRecord {
            parent: Some(id.into()),
            expires_at: opened.expires_at.min(self.opened.expires_at),
            ..opened
        })
    }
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
        self.subject.iter().try_for_each(Subject::check)?;
        let (kind, prompt, subject) = (self.kind, self.prompt, self.subject.map(Arc::new));
        let (params, facts) = (params.into(), facts.into());
        Ok(OpenRecord { kind, subject, params, prompt, facts, expires_at, ..OpenRecord::default() })
    }
}
