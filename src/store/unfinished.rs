//! Follows tasks through a journal, and forgets each as it finishes.

use std::collections::HashMap;

use taskgate_core::TaskState;
use taskgate_core::event::Event;

use super::JournalRecord;

/// The tasks that were opened and are not yet finished, each with a mark of the caller's.
#[derive(Default)]
pub(super) struct Unfinished<T>(HashMap<String, (TaskState, T)>);

impl<T: Copy> Unfinished<T> {
    /// Takes the next record, and gives its task's mark: `None` if it has no task whose opening was seen.
    pub(super) fn follow(&mut self, record: &JournalRecord, mark: impl FnOnce(&str) -> T) -> Option<T> {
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
