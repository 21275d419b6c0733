//! One group write: it checks the files, writes the queue, and deals with a failure or a full segment.

use std::io;
use std::sync::atomic::Ordering;

use super::writer::{self, Writer};
use super::{Journal, StoreError};
use crate::store::reserve;

/// Each closed segment stays open until it is synced. With this many waiting, the newest one grows instead.
pub(super) const MAX_UNSYNCED_SEGMENTS: usize = 64;

impl Journal {
    /// Writes everything that is queued, unless another thread has written record `seq` in the meantime.
    pub(super) fn write(&self, seq: u64) -> Result<(), StoreError> {
        let writer = &mut *self.writer.lock();
        if writer.head.seq < seq {
            self.write_queue(writer)?;
            if writer.is_segment_full(self.segment_size.load(Ordering::Relaxed)) {
                self.start_segment(writer);
            }
        }
        Ok(())
    }

    /// If no file can be created, the old segment grows, and the next write tries again.
    pub(super) fn start_segment(&self, writer: &mut Writer) {
        if writer.has_records()
            && !self.health.is_halted()
            && writer.unsynced.len() < MAX_UNSYNCED_SEGMENTS
            && let Ok(file) = writer::empty_file(self.folder.path())
        {
            self.queue.lock().start_segment(file);
            // The caller's records are written, so a failure here is for the next caller to deal with.
            let _ = self.write_queue(writer);
        }
    }

    fn write_queue(&self, writer: &mut Writer) -> Result<(), StoreError> {
        let folder = self.folder.path();
        writer.pending.append(&mut self.queue.lock().entries);
        let size_before = writer.segment.size;
        let attempt =
            |writer: &mut Writer| self.check_files(writer).and_then(|()| writer.write_pending(folder));
        let mut result = attempt(writer);
        if self.health.is_halted() {
            writer.pending = Vec::new();
            return Err(StoreError);
        }
        if result.is_err() && self.drop_evidence(writer) {
            result = attempt(writer);
        }
        if result.as_ref().is_err_and(reserve::is_disk_full) && reserve::give_up(folder) {
            self.health.set_disk_full(true);
            result = attempt(writer);
        }
        self.unsynced_bytes.fetch_add(writer.segment.size.saturating_sub(size_before), Ordering::Relaxed);
        self.written.store(writer.head.seq, Ordering::Release);
        self.health.note_write(&result).then_some(()).ok_or(StoreError)
    }

    /// Returns whether any record has become smaller.
    fn drop_evidence(&self, writer: &mut Writer) -> bool {
        let mut queue = self.queue.lock();
        writer.pending.append(&mut queue.entries);
        if writer.has_values_to_drop() {
            queue.values.forget();
        }
        drop(queue);
        let Some(seq) = writer.drop_evidence() else { return false };
        self.last_reduced.store(seq, Ordering::Release);
        tracing::warn!(
            last = seq,
            "large records cannot be written; they are kept without their arguments, facts and results, and \
            their calls are not sent"
        );
        true
    }

    /// Fails if the journal has halted, and halts it if the lock file or the segment is not as it was left.
    pub(super) fn check_files(&self, writer: &Writer) -> io::Result<()> {
        if !self.health.is_halted() {
            if !self.folder.holds_lock()? {
                self.health.halt(format_args!(
                    "the data folder {} or its lock file was removed or replaced, so a second guard could be using \
                    it; make sure that none is, and that the journal is whole",
                    self.folder.path().display()
                ));
            } else if let Some(what) = writer.segment.interference()? {
                self.health.halt(format_args!(
                    "the journal's open file {} {what}; put it back as it was, if you can, and check it with \
                    `taskgate log verify`",
                    writer.segment.name.path.display()
                ));
            }
        }
        if self.health.is_halted() { Err(io::Error::other("the journal has halted")) } else { Ok(()) }
    }
}
