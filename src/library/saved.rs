//! The text of a saved task, which is its opening and its later events as the journal would hold them, and the text of
//! saved ledgers.

use std::borrow::Cow;
use std::collections::HashMap;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::{Digest, Ledger, Ledgers, Session};

use super::Error;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct SavedTask<'a> {
    v: u64,
    at: Timestamp,
    open: Cow<'a, OpenRecord>,
    events: Cow<'a, [SavedEvent]>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum SavedEvent {
    /// An event of the child task with this number.
    Child(usize, Event),
    #[serde(untagged)]
    Root(Event),
}

#[derive(Serialize, Deserialize)]
struct SavedLedgers<L> {
    v: u64,
    ledgers: HashMap<Digest, L>,
}

pub(super) fn write(session: &Session, events: &[SavedEvent]) -> String {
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
pub(super) fn read(text: &str) -> Result<(Session, Vec<SavedEvent>), Error> {
    let saved: SavedTask = parse(text, "task")?;
    Ok((Session::new(saved.open.into_owned(), saved.at), saved.events.into_owned()))
}

pub(super) fn write_ledgers(ledgers: &Ledgers) -> String {
    serde_json::to_string(&SavedLedgers { v: VERSION, ledgers: ledgers.iter().collect() }).unwrap_or_default()
}

pub(super) fn read_ledgers(text: &str) -> Result<Ledgers, Error> {
    let (saved, mut ledgers) = (parse::<SavedLedgers<Ledger>>(text, "set of ledgers")?, Ledgers::default());
    saved
        .ledgers
        .into_iter()
        .for_each(|(name, ledger)| ledgers.set(name, Some(ledger.into()), Timestamp::MIN));
    Ok(ledgers)
}

fn parse<T: DeserializeOwned>(text: &str, what: &str) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        v: u64,
    }
    let text = text.trim_start_matches('\u{feff}');
    let damaged = |error: serde_json::Error| {
        Error(format!(
            "this is not a saved {what}: it is damaged at line {}, column {}",
            error.line(),
            error.column()
        ))
    };
    let Versioned { v } = serde_json::from_str(text).map_err(damaged)?;
    if v != VERSION {
        return Err(Error(format!(
            "this {what} was saved in format {v}, and this taskgate reads format {VERSION}"
        )));
    }
    serde_json::from_str(text).map_err(damaged)
}
