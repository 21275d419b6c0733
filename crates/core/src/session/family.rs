//! A root task together with its child tasks. A store changes a family in one atomic step.
//!
//! A child's id is the id of its root, a `~`, and its number. Each child's state points to its parent's, so a child's
//! [`Session`] decides its calls like any other.

use std::sync::Arc;

use jiff::Timestamp;

use super::{ChildRequest, DelegationError, Session, TaskOutcome};
use crate::event::{Event, OpenRecord};
use crate::policy::Policy;
use crate::state::EventOwner;

#[derive(Clone, Debug)]
pub struct Family {
    id: Arc<str>,
    root: Session,
    /// A child comes after its parent.
    children: Vec<Session>,
}

impl Family {
    /// Only a root whose id starts with `t_` can have children, since an imported task may have any id.
    pub fn new(id: impl Into<Arc<str>>, root: Session) -> Self {
        Self { id: id.into(), root, children: Vec::new() }
    }

    pub fn root_id(task: &str) -> &str {
        split_id(task).0
    }

    /// The id of the task that has this [number](crate::TaskState::number) in the family of the task `relative`.
    pub fn id_of(relative: &str, number: usize) -> String {
        let root = Self::root_id(relative);
        if number == 0 { root.to_owned() } else { format!("{root}~{number}") }
    }

    pub fn root(&self) -> &Session {
        &self.root
    }

    pub fn member(&self, task: &str) -> Option<&Session> {
        if task == &*self.id {
            return Some(&self.root);
        }
        let (root, number) = split_id(task);
        self.by_number(number).filter(|_| root == &*self.id)
    }

    pub fn by_number(&self, number: usize) -> Option<&Session> {
        number.checked_sub(1).map_or(Some(&self.root), |index| self.children.get(index))
    }

    /// The root, and then the children in the order of their opening.
    pub fn members(&self) -> impl Iterator<Item = &Session> {
        [&self.root].into_iter().chain(&self.children)
    }

    /// The calls that were allowed and have not ended, each with the id of its task.
    pub fn in_flight(&self) -> Vec<(String, u64)> {
        self.root.in_flight_by_task().map(|(number, n)| (Self::id_of(&self.id, number), n)).collect()
    }

    /// See [`crate::TaskState::memory`].
    pub fn memory(&self) -> usize {
        self.members().map(|member| member.memory()).sum()
    }

    /// A member's outcome, with those of its children inside it.
    pub fn outcome(&self, task: &Session, policy: &Policy, now: Timestamp) -> TaskOutcome {
        let is_child = |child: &&Session| child.parent.as_ref().is_some_and(|it| it.number == task.number);
        let children = self.children.iter().filter(is_child).map(|child| self.outcome(child, policy, now));
        let id = if task.number == 0 { self.id.to_string() } else { Self::id_of(&self.id, task.number) };
        TaskOutcome { children: children.collect(), ..task.outcome(&id, policy, now) }
    }

    /// Returns the id and the first event of a new child of the task `parent`.
    pub fn delegate(
        &self,
        parent: &str,
        request: ChildRequest,
        policy: &Policy,
        now: Timestamp,
    ) -> Result<(String, OpenRecord), DelegationError> {
        let opened =
            self.member(parent).ok_or(DelegationError::Ended)?.open_child(parent, request, policy, now)?;
        Ok((Self::id_of(&self.id, self.children.len() + 1), opened))
    }

    /// Applies an event of the member `task` to it and to its ancestors. The `open` event of a child adds that child.
    pub fn apply(&mut self, task: &str, at: Timestamp, event: &Event) {
        if let Event::Open(opened) = event {
            return self.add_child(task, at, opened);
        }
        self.apply_to_lineage(task, event);
        if let Event::Call(record) = event
            && record.opens_request()
        {
            self.change(0, |root| root.state_mut().family_mut().approvals.note_asked_at(record.n, at));
        }
    }

    fn apply_to_lineage(&mut self, task: &str, event: &Event) {
        let Some(member) = self.member(task) else { return };
        if self.children.is_empty() {
            return self.root.apply(event);
        }
        let (number, is_handed_off) = (member.number, member.handed_off);
        let lineage: Vec<_> = member.lineage().map(|task| task.number).collect();
        self.unlinked(|family| {
            for (distance, ancestor) in lineage.into_iter().enumerate() {
                let owner = EventOwner { number, distance, is_handed_off };
                family.by_number_mut(ancestor).into_iter().for_each(|it| it.state_mut().apply(event, owner));
            }
        });
        let stops_a_task = match event {
            Event::Close(_) => number > 0,
            Event::Call(record) => record.hands_off || record.ancestors.iter().any(|it| it.hands_off),
            _ => false,
        };
        if stops_a_task {
            let stopped = self.children.iter().filter(|child| child.handed_off || child.is_closed());
            let stopped: Vec<_> = stopped.map(|child| child.number).collect();
            self.change(0, |root| root.state_mut().family_mut().approvals.withdraw_requests_of(&stopped));
        }
    }

    /// Makes a change that no event records, to the member with this number.
    pub fn change(&mut self, number: usize, change: impl FnOnce(&mut Session)) {
        self.unlinked(|family| family.by_number_mut(number).map_or((), change));
    }

    fn add_child(&mut self, task: &str, at: Timestamp, opened: &OpenRecord) {
        let number = self.children.len() + 1;
        let parent =
            opened.parent.as_ref().and_then(|parent| self.member(parent)).map(|parent| parent.number);
        let Some(parent) = parent.filter(|_| split_id(task) == (&self.id, number)) else { return };
        self.unlinked(|family| {
            let mut child = Session::new(opened.clone(), at);
            child.state_mut().number = number;
            family.root.state_mut().family_mut().parents.push(parent);
            family.children.push(child);
        });
    }

    fn by_number_mut(&mut self, number: usize) -> Option<&mut Session> {
        number.checked_sub(1).map_or(Some(&mut self.root), |index| self.children.get_mut(index))
    }

    /// A state that a child points to would be copied to be changed, so the children let go of their parents meanwhile.
    fn unlinked(&mut self, change: impl FnOnce(&mut Self)) {
        self.children.iter_mut().rev().for_each(|child| child.state_mut().parent = None);
        change(self);
        for index in 0..self.children.len() {
            let parent = self.root.family().parents.get(index).and_then(|parent| self.by_number(*parent));
            let parent = parent.map(|parent| Arc::clone(&parent.state));
            if let Some(child) = self.children.get_mut(index).map(Session::state_mut) {
                child.handed_off |= parent.as_ref().is_some_and(|parent| parent.handed_off);
                child.parent = parent;
            }
        }
    }
}

/// The id of a task's root, and the task's number.
fn split_id(task: &str) -> (&str, usize) {
    let is_plain = |number: &str| !number.starts_with(['0', '+']);
    let parts = task.rsplit_once('~').filter(|(root, number)| root.starts_with("t_") && is_plain(number));
    parts.and_then(|(root, number)| Some((root, number.parse().ok()?))).unwrap_or((task, 0))
}
