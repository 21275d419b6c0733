//! Tracks the root tasks in a journal, and forgets each one when it finishes. A child counts as part of its root.

use std::collections::HashMap;

use taskgate_core::Family;
use taskgate_core::event::Event;

use super::JournalRecord;

/// Each unfinished task has a mark, which is any value that the caller wants to keep with it.
#[derive(Default)]
pub(super) struct UnfinishedTasks<T>(HashMap<String, (TaskStage, T)>);

/// The part of a task's state that says whether it is finished. The whole state can be very large.
#[derive(Default)]
struct TaskStage {
    is_closed: bool,
    calls_in_flight: Vec<u64>,
}

impl<T: Copy> UnfinishedTasks<T> {
    /// Takes the next record, and returns its task's mark. `mark` is called for a root's `open` record. Returns
    /// `None` if the record has no task, or its task's `open` record was not seen.
    pub(super) fn track(&mut self, record: &JournalRecord, mark: impl FnOnce(&str) -> T) -> Option<T> {
        let member = record.task.as_deref()?;
        let id = Family::root_id(member);
        if record.event.opens_a_root() {
            let mark = mark(id);
            self.0.insert(id.to_owned(), (TaskStage::default(), mark));
            return Some(mark);
        }
        let (progress, mark) = self.0.get_mut(id)?;
        let mark = *mark;
        match &record.event {
            Event::Call(call) if call.goes_ahead() && call.proposal.is_some() => {
                progress.calls_in_flight.push(call.n);
            }
            Event::Result(result) => progress.calls_in_flight.retain(|n| *n != result.n),
            Event::Close(_) if member == id => progress.is_closed = true,
            _ => {}
        }
        if progress.is_closed && progress.calls_in_flight.is_empty() {
            self.0.remove(id);
        }
        Some(mark)
    }

    pub(super) fn has(&self, task: &str) -> bool {
        self.0.contains_key(Family::root_id(task))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn marks(&self) -> impl Iterator<Item = T> {
        self.0.values().map(|(_, mark)| *mark)
    }
}
