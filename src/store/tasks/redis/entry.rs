//! One event of a family, in the form that Redis holds it. That is what state needs, and no evidence.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::Family;
use taskgate_core::event::Event;

use crate::store::StoreError;
use crate::store::tasks::NewEntry;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredEntry<'a> {
    v: u64,
    pub(super) at: Timestamp,
    /// The process that wrote it: its replica's id, a dot, and an id of that run.
    pub(super) by: Cow<'a, str>,
    /// The id of the child task that it belongs to, unless it belongs to the root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    child: Option<Cow<'a, str>>,
    pub(super) event: Event,
    /// How many bytes it takes in Redis.
    #[serde(skip)]
    pub(super) size: usize,
}

impl<'a> StoredEntry<'a> {
    pub(super) fn write(NewEntry { member, at, event, .. }: NewEntry<'a>, by: &'a str) -> Vec<u8> {
        let child = (Family::root_id(member) != member).then_some(member.into());
        let event = event.without_evidence();
        // Events hold only string keys and finite numbers, so writing them to memory cannot fail.
        serde_json::to_vec(&Self { v: VERSION, at, by: by.into(), child, event, size: 0 }).unwrap_or_default()
    }

    /// A task with an event that cannot be read takes no calls here, because its state is not known.
    pub(super) fn read(task: &str, bytes: &[u8]) -> Result<Self, StoreError> {
        let entry = serde_json::from_slice::<Self>(bytes)
            .ok()
            .filter(|entry| entry.v == VERSION)
            .ok_or_else(|| {
                tracing::error!(task, "the store holds an event that is damaged, or from a later taskgate");
                StoreError
            })?;
        // An entry of taskgate 0.1.0 holds its evidence too, which can be large.
        Ok(Self { event: entry.event.without_evidence(), size: bytes.len(), ..entry })
    }

    /// What to journal if the whole event is lost. It marks the arguments that were left out as hidden, so
    /// that a replay does not take the call for one that had none.
    pub(super) fn event_for_journal(&self) -> Event {
        let mut event = self.event.clone();
        if let Event::Call(record) = &mut event
            && record.proposal.is_some()
            && !record.opens_request()
        {
            // The empty JSON Pointer selects all of the arguments.
            record.redacted = vec![String::new()];
        }
        event
    }

    pub(super) fn member<'s>(&'s self, root: &'s str) -> &'s str {
        self.child.as_deref().unwrap_or(root)
    }
}
