//! One event of a family, in the form that Redis holds it.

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
    pub(super) event: Cow<'a, Event>,
}

impl<'a> StoredEntry<'a> {
    pub(super) fn write(NewEntry { member, at, event, .. }: NewEntry<'a>, by: &'a str) -> Vec<u8> {
        let child = (Family::root_id(member) != member).then_some(member.into());
        // Events hold only string keys and finite numbers, so writing them to memory cannot fail.
        serde_json::to_vec(&Self { v: VERSION, at, by: by.into(), child, event: Cow::Borrowed(event) })
            .unwrap_or_default()
    }

    /// A task with an event that cannot be read takes no calls here, because its state is not known.
    pub(super) fn read(task: &str, bytes: &[u8]) -> Result<Self, StoreError> {
        serde_json::from_slice::<Self>(bytes).ok().filter(|entry| entry.v == VERSION).ok_or_else(|| {
            tracing::error!(task, "the store holds an event that is damaged, or from a later taskgate");
            StoreError
        })
    }

    pub(super) fn member<'s>(&'s self, root: &'s str) -> &'s str {
        self.child.as_deref().unwrap_or(root)
    }
}
