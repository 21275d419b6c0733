//! The data folder and its journal, which is append-only, hash-chained JSON Lines split into segment files.

mod checkpoint;
mod evidence;
mod export;
mod folder;
mod history;
mod journal;
mod lock;
mod merge;
mod past_decisions;
mod prune;
mod reader;
mod recent;
mod record;
mod replayed;
mod reserve;
mod restart;
mod segment;
mod short_line;
mod tasks;
mod trace;
mod unfinished;
mod values;
mod verify;

pub(crate) use export::{ExportSummary, Exporter};
pub(crate) use folder::{Addresses, DataFolder};
pub(crate) use history::TaskHistory;
pub(crate) use journal::{Fsync, Journal, StoreError};
pub(crate) use merge::JournalMerger;
pub(crate) use past_decisions::{DecisionSearch, PastDecision};
pub(crate) use prune::PrunePlan;
pub(crate) use reader::{JournalError, JournalReader};
pub(crate) use recent::PastEvent;
pub(crate) use record::{ChainHead, JournalRecord};
pub(crate) use replayed::ReplayedCall;
pub(crate) use tasks::{
    Appended, StoreObserver, StoreSettings, StoredSessions, Task, TaskStore, WriteError, new_task_id,
};
pub(crate) use trace::TraceWriter;
pub(crate) use verify::{VerifiedJournal, Verifier};
