//! How far a copy has come in its task's list, and what it still has to settle with Redis.

use std::time::Instant;

use jiff::Timestamp;
use taskgate_core::event::Event;

use super::results::UnsavedResult;
use crate::store::tasks::NewEntry;

/// How many unanswered attempts at one step are remembered whole.
const MAX_UNCONFIRMED: usize = 2;

/// Its lock is the task's turn. That is held across commands to Redis, and never across a call to a tool.
pub(in crate::store::tasks) struct Cursor {
    pub(super) next_step: u64,
    /// The size of the entries before `next_step`, which counts against the task's share of the store.
    pub(super) stored_bytes: usize,
    /// Attempts at `next_step` that got no answer, so one of them may have been stored.
    pub(super) unconfirmed: Vec<UnconfirmedEvent>,
    pub(super) unsaved_results: Vec<UnsavedResult>,
    pub(super) remote_calls: Vec<RemoteCall>,
    pub(super) last_used: Instant,
    pub(super) last_tended: Instant,
}

/// Redis gets no evidence, so the whole event is kept here for the journal. Its JSON is its smallest form.
pub(super) struct UnconfirmedEvent {
    at: Timestamp,
    json: Vec<u8>,
}

/// A call that another process has under way.
#[derive(Clone, PartialEq)]
pub(super) struct RemoteCall {
    pub(super) task: String,
    pub(super) n: u64,
    pub(super) writer: String,
}

/// An entry that is being sent. If this is dropped before [`Self::answered`], because the command failed or
/// its request was cancelled, the cursor remembers the event as unconfirmed.
pub(super) struct Attempt<'a> {
    cursor: &'a mut Cursor,
    unanswered: Option<NewEntry<'a>>,
}

impl Cursor {
    pub(super) fn at(next_step: u64, stored_bytes: usize) -> Self {
        let (unconfirmed, unsaved_results, remote_calls) = Default::default();
        let (last_used, last_tended) = (Instant::now(), Instant::now());
        Self { next_step, stored_bytes, unconfirmed, unsaved_results, remote_calls, last_used, last_tended }
    }

    pub(super) fn has_loose_ends(&self) -> bool {
        !self.unconfirmed.is_empty() || !self.unsaved_results.is_empty() || !self.remote_calls.is_empty()
    }

    /// Moves past an entry of `size` bytes. Its step is taken, so no other attempt at it can arrive.
    pub(super) fn advance(&mut self, size: usize) {
        self.next_step += 1;
        self.stored_bytes += size;
        self.unconfirmed.clear();
    }

    pub(super) fn attempt<'a>(&'a mut self, entry: NewEntry<'a>) -> Attempt<'a> {
        Attempt { cursor: self, unanswered: Some(entry) }
    }

    /// The whole event of the unconfirmed attempt that was decided at this time.
    pub(super) fn unconfirmed_event(&self, at: Timestamp) -> Option<Event> {
        serde_json::from_slice(&self.unconfirmed.iter().find(|attempt| attempt.at == at)?.json).ok()
    }
}

impl Attempt<'_> {
    pub(super) fn answered(mut self) {
        self.unanswered = None;
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let Some(NewEntry { at, event, .. }) = self.unanswered else { return };
        // The earliest attempts are the likeliest to have arrived, so the last place is the one reused.
        self.cursor.unconfirmed.truncate(MAX_UNCONFIRMED - 1);
        let json = serde_json::to_vec(event).unwrap_or_default();
        self.cursor.unconfirmed.push(UnconfirmedEvent { at, json });
    }
}
