//! The data folder, and the journal in it: append-only, hash-chained JSON Lines in segments.

mod export;
mod folder;
mod journal;
mod prune;
mod reader;
mod recent;
mod record;
mod shared;
mod trace;
mod unfinished;
mod verify;
mod weave;

pub(crate) use export::{Exported, Exporter};
pub(crate) use folder::{Addresses, Folder};
pub(crate) use journal::{Fsync, Journal, Unrecorded};
pub(crate) use prune::Pruning;
pub(crate) use reader::{Damage, Records};
pub(crate) use record::{Link, Record};
pub(crate) use shared::{Appended, Entry, Mark, Shared};
pub(crate) use trace::TraceWriter;
pub(crate) use verify::{Unopened, Verified, Verifier};
pub(crate) use weave::Weave;
