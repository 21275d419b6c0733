//! A root task together with its child tasks. A store changes a family in one atomic step.

use indexmap::IndexMap;
use jiff::Timestamp;

use super::Session;
use crate::event::Event;

#[derive(Clone, Debug)]
pub struct Family {
    pub root: Session,
    pub children: IndexMap<String, Session>,
}

impl Family {
    pub fn new(root: Session) -> Self {
        Self { root, children: IndexMap::new() }
    }

    /// A child's id is the id of its root, a `/`, and a name of its own.
    pub fn root_id(task: &str) -> &str {
        task.split_once('/').map_or(task, |(root, _)| root)
    }

    pub fn member(&self, task: &str) -> Option<&Session> {
        if Self::root_id(task) == task { Some(&self.root) } else { self.children.get(task) }
    }

    /// See [`crate::TaskState::memory`].
    pub fn memory(&self) -> usize {
        self.children.values().chain([&self.root]).map(|member| member.memory()).sum()
    }

    /// Applies an event of the member `task`. The `open` event of a child adds that child.
    pub fn apply(&mut self, task: &str, at: Timestamp, event: &Event) {
        match (event, self.children.get_mut(task)) {
            _ if Self::root_id(task) == task => self.root.apply(event),
            (_, Some(child)) => child.apply(event),
            (Event::Open(opened), None) => {
                drop(self.children.insert(task.to_owned(), Session::new(opened.clone(), at)))
            }
            _ => {}
        }
    }
}
