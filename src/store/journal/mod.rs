//! Appends to the journal.
//!
//! [`Journal::append`] only adds to a queue, so it is cheap under a task's lock and cannot fail. The caller
//! then waits in [`Journal::commit`], where one write covers all the queued records. A failed write leaves its
//! records queued. The state in memory therefore always matches the journal plus the queue, and no new call
//! is admitted until the queue has been written.
//!
//! The locks are taken in this order: `synced`, `writer`, `queue`. Only `synced` is held while a file is
//! synced, and only threads that may block take it.

mod health;
mod housekeeping;
mod queue;
mod recover;
mod retention;
#[cfg(test)]
mod tests;
mod write;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use taskgate_core::Ledgers;
use taskgate_core::event::Event;

use self::health::Health;
use self::housekeeping::Housekeeper;
use self::queue::{Entry, Queue};
use self::writer::Writer;
use super::record::UnlinkedRecord;
use super::values::{DigestCache, LargeValue};
use super::{ChainHead, DataFolder, JournalError, JournalRecord};

/// A sync keeps a core busy for as long as it has pages to write, and calls on that core wait. So a busy guard
/// syncs whenever it has written this much, and not only by the clock.
const SYNC_AFTER_BYTES: u64 = 256 << 10;

/// When a record must be synced to the disk, rather than only written to the operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Fsync {
    /// Within a second
    Second,
    /// Before its call is forwarded
    Always,
}

/// An event could not be recorded, so the guard must not act on it.
#[derive(Debug, thiserror::Error)]
#[error("the journal cannot be written, or the shared store does not answer")]
pub(crate) struct StoreError;

pub(crate) struct Journal {
    folder: DataFolder,
    fsync: Fsync,
    max_segment_size: u64,
    /// The size at which a new segment starts. Retention may make it less than `max_segment_size`.
    segment_size: AtomicU64,
    digests: DigestCache,
    queue: Mutex<Queue>,
    writer: Mutex<Writer>,
    written: AtomicU64,
    /// The number of the last large record that was queued.
    last_large: AtomicU64,
    /// The number of the last record that lost its evidence after a failed write.
    last_reduced: AtomicU64,
    synced_seq: AtomicU64,
    /// How many bytes have been written since the last sync began.
    unsynced_bytes: AtomicU64,
    is_syncing_early: AtomicBool,
    /// The last record that was synced. Its lock lets one sync serve all the callers that are waiting.
    synced: Mutex<ChainHead>,
    health: Health,
    housekeeper: Mutex<Housekeeper>,
}

impl Journal {
    /// Locks the folder, fills `ledgers`, and calls `restore` with each record that an open task may need. Its evidence may be
    /// left out. When a record finishes a task, `restore` returns the number of that task's `open` record.
    pub(crate) fn open(
        mut folder: DataFolder,
        fsync: Fsync,
        segment_size: u64,
        ledgers: &mut Ledgers,
        restore: impl FnMut(JournalRecord) -> Option<u64>,
    ) -> Result<Self, JournalError> {
        folder.lock()?;
        let (queue, writer) = recover::recover(&folder, ledgers, restore)?;
        let (last, (digests, last_large, last_reduced, health, housekeeper)) =
            (writer.head, Default::default());
        Ok(Self {
            folder,
            fsync,
            max_segment_size: segment_size,
            segment_size: AtomicU64::new(segment_size),
            digests,
            queue: Mutex::new(queue),
            writer: Mutex::new(writer),
            written: AtomicU64::new(last.seq),
            last_large,
            last_reduced,
            synced_seq: AtomicU64::new(last.seq),
            unsynced_bytes: AtomicU64::new(0),
            is_syncing_early: AtomicBool::new(false),
            synced: Mutex::new(last),
            health,
            housekeeper,
        })
    }

    /// Succeeds if new calls and tasks may be admitted.
    pub(crate) fn ready(&self) -> Result<(), StoreError> {
        self.writable()?;
        if self.health.is_disk_full() && !self.health.look_for_room(&self.folder) {
            return Err(StoreError);
        }
        Ok(())
    }

    /// Succeeds if a task may be closed, which is also so while the disk is full and the reserve's room lasts.
    /// After a failed write, this retries the write, unless that would take long.
    pub(crate) fn writable(&self) -> Result<(), StoreError> {
        match (self.health.is_halted(), self.health.is_write_failing()) {
            (false, false) => Ok(()),
            (false, true) if !self.has_large_backlog() => self.write(u64::MAX),
            _ => Err(StoreError),
        }
    }

    /// Whether the journal is [ready](Self::ready), after a fresh look at its files. This is for health checks.
    pub(crate) fn is_up(&self) -> bool {
        // If the lock is taken, its holder has just looked.
        self.writer.try_lock().is_none_or(|writer| self.check_files(&writer).is_ok()) && self.ready().is_ok()
    }

    /// Queues an event, and returns its sequence number. An event with a `step` belongs to a task in the shared
    /// store, so a restart does not need it.
    pub(crate) fn append(&self, at: Timestamp, task: Option<&str>, step: Option<u64>, event: &Event) -> u64 {
        let (mut record, mut values) = UnlinkedRecord::with_digests(at, task, step, event, &self.digests);
        let mut queue = self.queue.lock();
        if !values.is_empty() {
            record.values = queue.values.admit(&mut values).or_else(|| {
                MutexGuard::unlocked(&mut queue, || values.iter_mut().for_each(LargeValue::serialize));
                queue.values.admit(&mut values)
            });
        }
        queue.last_seq += 1;
        let seq = queue.last_seq;
        if step.is_none() {
            queue.note(seq, event);
        }
        if record.is_large() {
            self.last_large.store(seq, Ordering::Relaxed);
        }
        if !self.health.is_halted() {
            queue.entries.push(Entry::Record(record));
        }
        seq
    }

    /// Marks the task opened by record `seq` as finished, so that a restart can skip it.
    pub(crate) fn release(&self, seq: u64) {
        self.queue.lock().needed.remove(&seq);
    }

    /// Waits until record `seq` is written whole, and under `--fsync always` until it is synced too.
    pub(crate) async fn commit(self: &Arc<Self>, seq: u64) -> Result<(), StoreError> {
        // Yielding lets other calls append first, so that they share one write.
        tokio::task::yield_now().await;
        if self.written.load(Ordering::Acquire) < seq {
            if self.has_large_backlog() {
                self.off_thread(move |journal| journal.write(seq)).await?;
            } else {
                self.write(seq)?;
            }
        }
        if (1..=self.last_reduced.load(Ordering::Acquire)).contains(&seq) {
            return Err(StoreError);
        }
        if self.fsync == Fsync::Always && self.synced() < seq {
            self.off_thread(move |journal| journal.sync(seq).map(drop)).await?;
        }
        self.sync_early_if_due();
        Ok(())
    }

    /// Starts a sync that nobody waits for. If it fails, the journal halts, as after any other.
    fn sync_early_if_due(self: &Arc<Self>) {
        if self.unsynced_bytes.load(Ordering::Relaxed) >= SYNC_AFTER_BYTES
            && !self.is_syncing_early.swap(true, Ordering::Relaxed)
        {
            let journal = Arc::clone(self);
            tokio::task::spawn_blocking(move || {
                let _ = journal.sync(journal.written.load(Ordering::Acquire));
                journal.is_syncing_early.store(false, Ordering::Relaxed);
            });
        }
    }

    /// The number of the last record that is known to be on the disk.
    pub(crate) fn synced(&self) -> u64 {
        self.synced_seq.load(Ordering::Acquire)
    }

    /// Writes and syncs every appended record, updates `head.json`, and restores the reserve. This blocks.
    pub(crate) fn flush(&self) -> Result<ChainHead, StoreError> {
        let written = self.write(u64::MAX);
        let head = self.sync(self.written.load(Ordering::Acquire))?;
        // Without the lock, the folder may be another guard's. After the loss of a segment, the head is still
        // stored, so that a restart sees that records are missing.
        if self.folder.holds_lock().unwrap_or(false)
            && self.folder.head().ok().flatten() != Some(head)
            && let Err(error) = self.folder.set_head(head)
            && !self.health.is_disk_full()
        {
            tracing::warn!(%error, "head.json cannot be written");
        }
        if written.is_ok() {
            self.health.look_for_room(&self.folder);
        }
        written.map(|()| head)
    }

    /// Whether the next write may take too long for a thread that serves other calls.
    fn has_large_backlog(&self) -> bool {
        self.last_large.load(Ordering::Relaxed) > self.written.load(Ordering::Acquire)
    }

    async fn off_thread(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<(), StoreError> {
        let journal = Arc::clone(self);
        tokio::task::spawn_blocking(move || work(&journal)).await.map_err(|_| StoreError)?
    }

    /// Syncs the segments in order, so that no record counts as synced while an earlier one could be lost.
    fn sync(&self, seq: u64) -> Result<ChainHead, StoreError> {
        let mut synced = self.synced.lock();
        if synced.seq < seq {
            let (closed, newest, written) = {
                let mut writer = self.writer.lock();
                self.unsynced_bytes.store(0, Ordering::Relaxed);
                (std::mem::take(&mut writer.unsynced), Arc::clone(&writer.segment.file), writer.head)
            };
            if !closed.iter().chain([&newest]).all(|file| self.health.sync(file)) {
                return Err(StoreError);
            }
            if !closed.is_empty() {
                self.folder.sync_names();
            }
            *synced = written;
            self.synced_seq.store(written.seq, Ordering::Release);
        }
        Ok(*synced)
    }
}
