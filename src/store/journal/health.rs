//! What keeps the journal from admitting calls. Each change is logged once.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::store::DataFolder;
use crate::store::reserve::ReserveKeeper;

#[derive(Default)]
pub(super) struct Health {
    /// Nothing more is written until a restart.
    halted: AtomicBool,
    /// The kernel may have dropped the data of a failed sync, so a later successful sync proves nothing.
    sync_failed: AtomicBool,
    /// A write failed, and its records have not been written since.
    write_failing: AtomicBool,
    /// The reserve has been given up, and there is no room to restore it.
    disk_full: AtomicBool,
    reserve: Mutex<ReserveKeeper>,
}

impl Health {
    pub(super) fn is_halted(&self) -> bool {
        self.halted.load(Ordering::Relaxed)
    }

    pub(super) fn is_write_failing(&self) -> bool {
        self.write_failing.load(Ordering::Relaxed)
    }

    pub(super) fn is_disk_full(&self) -> bool {
        self.disk_full.load(Ordering::Relaxed)
    }

    pub(super) fn halt(&self, why: impl Display) {
        self.halted.store(true, Ordering::Relaxed);
        tracing::error!("{why}; every call is refused until you restart the guard");
    }

    /// Returns whether the write succeeded.
    pub(super) fn note_write(&self, result: &io::Result<()>) -> bool {
        if self.is_write_failing() != result.is_err() {
            self.write_failing.store(result.is_err(), Ordering::Relaxed);
            match result {
                Ok(()) => tracing::info!("the journal can be written again"),
                Err(error) => {
                    tracing::error!(%error, "the journal cannot be written; every call is refused until it can")
                }
            }
        }
        result.is_ok()
    }

    /// Returns whether the file is on the disk.
    pub(super) fn sync(&self, file: &File) -> bool {
        if !self.sync_failed.load(Ordering::Relaxed)
            && let Err(error) = file.sync_data()
        {
            self.sync_failed.store(true, Ordering::Relaxed);
            self.halt(format_args!("the journal cannot be synced: {error}"));
        }
        !self.sync_failed.load(Ordering::Relaxed)
    }

    /// Restores the reserve if it is missing and there is room. Returns whether new calls have room.
    pub(super) fn look_for_room(&self, folder: &DataFolder) -> bool {
        if let Some(mut reserve) = self.reserve.try_lock() {
            self.set_disk_full(!reserve.has_room(folder.path()));
        }
        !self.is_disk_full()
    }

    pub(super) fn set_disk_full(&self, is_full: bool) {
        match (self.disk_full.swap(is_full, Ordering::Relaxed), is_full) {
            (false, true) => tracing::error!(
                "the disk is full, so new calls and tasks are refused; free some space, run `taskgate log prune`, \
                or set `journal.retention`"
            ),
            (true, false) => tracing::info!("the disk has room again"),
            _ => {}
        }
    }
}
