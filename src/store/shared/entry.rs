//! One event of a task, as the store keeps it.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::event::Event;

use crate::store::StoreError;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry<'a> {
    v: u64,
    pub(crate) at: Timestamp,
    /// The process that wrote it: its replica's id, a dot, and an id of that run.
    pub(crate) by: Cow<'a, str>,
    pub(crate) event: Cow<'a, Event>,
}

impl<'a> Entry<'a> {
    pub(super) fn write(at: Timestamp, by: &'a str, event: &'a Event) -> Vec<u8> {
        // Events hold only string keys and finite numbers, so writing them to memory cannot fail.
        serde_json::to_vec(&Self { v: VERSION, at, by: by.into(), event: Cow::Borrowed(event) })
            .unwrap_or_default()
    }

    /// A task with an event that cannot be read takes no calls here, as its state is not known.
    pub(super) fn read(task: &str, bytes: &[u8]) -> Result<Self, StoreError> {
        serde_json::from_slice::<Self>(bytes).ok().filter(|entry| entry.v == VERSION).ok_or_else(|| {
            tracing::error!(task, "the store holds an event that is damaged, or from a later taskgate");
            StoreError
        })
    }
}
