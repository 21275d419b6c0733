//! What has happened to one task and its children, for people to look at, also after it has finished.
//!
//! The journal has whole events, but a replica's journal has only its own. Redis has all the events of an open or
//! lately finished task, but without their evidence. A history uses both, and says what it lacks.

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};
use taskgate_core::event::Event;
use taskgate_core::{Family, Session};

use super::{DataFolder, JournalError, PastEvent, TaskStore};

/// How much of the journal is searched for one task, and how much of that task is kept.
const MAX_SEARCHED_BYTES: usize = 512 << 20;
const MAX_KEPT_BYTES: usize = 32 << 20;
/// How long after a task's end the result of its last call is still looked for.
const LAST_RESULT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(crate) struct TaskHistory {
    /// These are in the order in which they happened.
    pub(crate) events: Vec<PastEvent>,
    /// The history is too long, so its end is missing.
    pub(crate) is_cut: bool,
    /// Redis has not given the task, so what other replicas did is missing.
    pub(crate) lacks_replicas: bool,
    /// The journal could not be read.
    pub(crate) lacks_journal: bool,
}

impl TaskHistory {
    /// The state that the events lead to. Returns `None` if the root's first event is not among them.
    pub(crate) fn family(&self) -> Option<Family> {
        let (first, rest) = self.events.split_first()?;
        let Event::Open(opened) = &first.event else { return None };
        let mut family = Family::new(first.task.as_str(), Session::new(opened.clone(), first.at));
        rest.iter().for_each(|it| family.apply(&it.task, it.at, &it.event));
        (Family::root_id(&first.task) == first.task).then_some(family)
    }
}

impl TaskStore {
    pub(crate) async fn history(&self, folder: &DataFolder, root: &str) -> TaskHistory {
        let Some(opened_at) = opening_time(root) else { return TaskHistory::default() };
        let (shared, is_whole) = self.shared_events(root, MAX_KEPT_BYTES).await.unwrap_or((Vec::new(), true));
        let (folder, root) = (folder.clone(), root.to_owned());
        let own = tokio::task::spawn_blocking(move || read_journal(&folder, &root, opened_at)).await;
        let unread = || TaskHistory { lacks_journal: true, ..TaskHistory::default() };
        let mut history = own.ok().and_then(Result::ok).unwrap_or_else(unread);
        history.lacks_replicas = self.is_shared() && shared.is_empty();
        if !shared.is_empty() {
            history.is_cut = !is_whole;
            // The sort is stable, so of two copies of an event the journal's is kept.
            history.events.extend(shared);
            history.events.sort_by_key(|it| it.step);
            history.events.dedup_by_key(|it| it.step);
        }
        history
    }
}

fn read_journal(folder: &DataFolder, root: &str, opened_at: Timestamp) -> Result<TaskHistory, JournalError> {
    let (mut history, mut searched, mut kept, mut end) = (TaskHistory::default(), 0, 0, Timestamp::MAX);
    folder.oldest_first(opened_at, |line| {
        searched += line.size();
        if Family::root_id(line.task) == root
            && let Some(record) = line.parse()
        {
            match &record.event {
                Event::Open(opened) if line.task == root => end = opened.expires_at,
                Event::Close(_) if line.task == root => end = record.at,
                _ => {}
            }
            kept += line.size();
            history.events.push(record);
        }
        history.is_cut = kept > MAX_KEPT_BYTES || (searched > MAX_SEARCHED_BYTES && line.at < end);
        let is_over = line.at.duration_since(end) > LAST_RESULT || searched > MAX_SEARCHED_BYTES;
        if history.is_cut || is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(history)
}

/// A task's id begins with the time at which it was opened.
fn opening_time(id: &str) -> Option<Timestamp> {
    Timestamp::from_millisecond(i64::from_str_radix(id.strip_prefix("t_")?.get(..11)?, 16).ok()?).ok()
}
