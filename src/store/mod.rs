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
pub(crate) use folder::{Addresses, DataFolder};
pub(crate) use journal::{Fsync, Journal, StoreError};
pub(crate) use prune::Pruning;
pub(crate) use reader::{JournalError, Records};
pub(crate) use record::{ChainHead, JournalRecord};
pub(crate) use shared::{Appended, Entry, Mark, Shared};
pub(crate) use trace::TraceWriter;
pub(crate) use verify::{Unopened, Verified, Verifier};
pub(crate) use weave::JournalMerger;
