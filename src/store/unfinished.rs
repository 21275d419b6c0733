//! Tracks the tasks in a journal, and forgets each one when it finishes.

use std::collections::HashMap;

use taskgate_core::TaskState;
use taskgate_core::event::Event;

use super::JournalRecord;

/// Each unfinished task has a mark, which is any value that the caller wants to keep with it.
#[derive(Default)]
pub(super) struct UnfinishedTasks<T>(HashMap<String, (TaskState, T)>);

impl<T: Copy> UnfinishedTasks<T> {
    /// Takes the next record, and returns its task's mark. `mark` is called for an `open` record. Returns
    /// `None` if the record has no task, or its task's `open` record was not seen.
    pub(super) fn track(&mut self, record: &JournalRecord, mark: impl FnOnce(&str) -> T) -> Option<T> {
        let id = record.task.as_ref()?;
        if let Event::Open(opened) = &record.event {
            let mark = mark(id);
            self.0.insert(id.clone(), (TaskState::new(opened.clone(), record.at), mark));
            return Some(mark);
        }
        let (state, mark) = self.0.get_mut(id)?;
        let mark = *mark;
        state.apply(&record.event);
        if state.is_finished() {
            self.0.remove(id);
        }
        Some(mark)
    }

    pub(super) fn has(&self, task: &str) -> bool {
        self.0.contains_key(task)
    }

    pub(super) fn marks(&self) -> impl Iterator<Item = T> {
        self.0.values().map(|(_, mark)| *mark)
    }
}
