//! The tasks of one case: the root that is open now, its children, and the ledgers that all its tasks share.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use taskgate_core::event::{Event, OpenRecord, Subject};
use taskgate_core::policy::Policy;
use taskgate_core::yaml::{Node, NodeKind, Problem};
use taskgate_core::{ChildRequest, Family, Ledgers, Session, TaskRequest};

use super::syntax;

/// Every case starts at this time, and its clock moves only with `after`.
pub(super) const START: Timestamp = Timestamp::UNIX_EPOCH;
pub(super) const ROOT: &str = "t_0";

pub(super) struct CaseTasks {
    pub(super) family: Family,
    pub(super) ledgers: Arc<Ledgers>,
}

impl CaseTasks {
    pub(super) fn new(opened: &OpenRecord) -> Self {
        Self { family: Family::new(ROOT, Session::new(opened.clone(), START)), ledgers: Arc::default() }
    }

    pub(super) fn open_another(&mut self, opened: &OpenRecord, now: Timestamp) {
        self.family = Family::new(ROOT, Session::new(opened.clone(), now));
    }

    pub(super) fn session(&self, id: &str) -> &Session {
        self.family.member(id).unwrap_or(self.family.root())
    }

    pub(super) fn apply(&mut self, id: &str, now: Timestamp, event: &Event) {
        self.family.apply(id, now, event);
        Arc::make_mut(&mut self.ledgers).apply(event, now);
    }

    /// The id of the descendant that these requests lead to. Any that is not there yet is opened.
    pub(super) fn descendant(
        &mut self,
        path: &[ChildRequest],
        policy: &Policy,
        now: Timestamp,
    ) -> Result<String, String> {
        path.iter().try_fold(ROOT.to_owned(), |parent, request| {
            let params = request.params.clone().unwrap_or_default();
            let has_params = |it: &OpenRecord| {
                it.params.iter().len() == params.len()
                    && it.params.iter().all(|(name, value)| params.get(name) == Some(value))
            };
            let is_it = |it: &OpenRecord| {
                it.parent.as_deref() == Some(&parent) && it.kind == request.kind && has_params(it)
            };
            if let Some(known) = self.family.members().find(|member| is_it(&member.opened)) {
                return Ok(Family::id_of(ROOT, known.number));
            }
            let (id, opened) =
                self.family.delegate(&parent, request.clone(), policy, now).map_err(|why| why.to_string())?;
            self.apply(&id, now, &Event::Open(opened));
            Ok(id)
        })
    }
}

/// Reads a `task`. It never expires, so that `after` can pass any window.
pub(super) fn read_root(node: &Node, policy: &Policy) -> Result<OpenRecord, Problem> {
    let request = if matches!(node.kind, NodeKind::Text(_)) {
        TaskRequest { kind: kind(node, policy)?, ..TaskRequest::default() }
    } else {
        let section = syntax::TASK.read(node)?;
        TaskRequest {
            kind: kind(section.require("kind")?, policy)?,
            params: section.read("params", values)?,
            prompt: section.read("prompt", Node::text)?.map(str::to_owned),
            facts: section.read("facts", values)?,
            subject: section.read("subject", values)?.map(Subject),
            ttl_seconds: None,
        }
    };
    let opened = request.open(policy, START).map_err(|why| node.at.problem(why))?;
    Ok(OpenRecord { expires_at: Timestamp::MAX, ..opened })
}

/// Reads one generation of a `child`.
pub(super) fn read_child(node: &Node, policy: &Policy) -> Result<ChildRequest, Problem> {
    if matches!(node.kind, NodeKind::Text(_)) {
        return Ok(ChildRequest { kind: kind(node, policy)?, ..ChildRequest::default() });
    }
    let section = syntax::CHILD.read(node)?;
    let (kind, params) = (kind(section.require("kind")?, policy)?, section.read("params", values)?);
    Ok(ChildRequest { kind, params, ttl_seconds: None })
}

fn kind(node: &Node, policy: &Policy) -> Result<String, Problem> {
    node.name_in("task kind", policy.tasks.keys().map(String::as_str)).map(str::to_owned)
}

fn values<T: From<Value>, All: FromIterator<(String, T)>>(node: &Node) -> Result<All, Problem> {
    Ok(node.entries()?.iter().map(|(key, node)| (key.name.clone(), node.to_value().into())).collect())
}
