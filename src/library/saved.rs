//! The text of a saved task: its opening and its later events, as the journal would hold them.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use taskgate_core::Session;
use taskgate_core::event::{Event, OpenRecord};

use super::Error;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct SavedTask<'a> {
    v: u64,
    at: Timestamp,
    open: Cow<'a, OpenRecord>,
    events: Cow<'a, [Event]>,
}

pub(super) fn write(session: &Session, events: &[Event]) -> String {
    let saved = SavedTask {
        v: VERSION,
        at: session.opened_at,
        open: Cow::Borrowed(&session.opened),
        events: events.into(),
    };
    // Events hold only string keys and finite numbers, so writing them to memory cannot fail.
    serde_json::to_string(&saved).unwrap_or_default()
}

/// Returns the task as it was opened, and the events that are still to be applied to it.
pub(super) fn read(text: &str) -> Result<(Session, Vec<Event>), Error> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u64,
    }
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error: serde_json::Error| {
        Error(format!(
            "this is not a saved task: it is damaged at line {}, column {}",
            error.line(),
            error.column()
        ))
    };
    let Versioned { v } = serde_json::from_str(text).map_err(damaged)?;
    if v != VERSION {
        return Err(Error(format!(
            "this task was saved in format {v}, and this taskgate reads format {VERSION}"
        )));
    }
    let saved: SavedTask = serde_json::from_str(text).map_err(damaged)?;
    Ok((Session::new(saved.open.into_owned(), saved.at), saved.events.into_owned()))
}
