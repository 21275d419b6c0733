//! The data folder, and the journal in it: append-only, hash-chained JSON Lines in segments.

mod folder;
mod journal;
mod reader;
mod record;
mod trace;
mod verify;

pub(crate) use folder::{Addresses, Folder};
pub(crate) use journal::{Fsync, Journal, Unrecorded};
pub(crate) use reader::{Damage, Records};
pub(crate) use record::{Link, Record};
pub(crate) use trace::TraceWriter;
pub(crate) use verify::{Unopened, Verified, Verifier};
