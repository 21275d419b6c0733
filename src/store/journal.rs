//! Appends to the journal.
//!
//! [`Journal::append`] only adds to a buffer, so it is cheap under a task's lock and cannot fail. The
//! caller then waits in [`Journal::commit`], where one write covers all the buffered records. A failed
//! write leaves its bytes in the buffer. The state in memory therefore always matches the journal plus
//! the buffer, and no new call is admitted until the buffer has been written.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use jiff::Timestamp;
use parking_lot::Mutex;
use taskgate_core::event::{Event, SegmentRecord};

use super::record::UnlinkedRecord;
use super::{ChainHead, DataFolder, JournalError, JournalReader, JournalRecord};

/// After an unusually large record, the buffer shrinks back to this capacity.
const MAX_IDLE_BUFFER: usize = 1 << 20;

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
    segment_size: u64,
    tail: Mutex<JournalTail>,
    written: AtomicU64,
    synced_seq: AtomicU64,
    /// The last record that was synced. Its lock lets one sync serve all the callers that are waiting.
    synced: Mutex<ChainHead>,
    /// A write failed, and the buffer has not been written since.
    write_failed: AtomicBool,
    /// A sync failed. The kernel may have dropped the data, so a later successful sync proves nothing.
    sync_failed: AtomicBool,
}

struct JournalTail {
    file: Arc<File>,
    size: u64,
    buffer: Vec<u8>,
    appended: ChainHead,
    written: ChainHead,
    /// The sequence number of each unfinished task's `open` record.
    open: BTreeSet<u64>,
}

impl Journal {
    /// Locks the folder, and calls `restore` with each record that an open task may need. When a record
    /// finishes a task, `restore` returns the sequence number of that task's `open` record.
    pub(crate) fn open(
        mut folder: DataFolder,
        fsync: Fsync,
        segment_size: u64,
        mut restore: impl FnMut(JournalRecord) -> Option<u64>,
    ) -> Result<Self, JournalError> {
        folder.lock()?;
        let (head, segments) = (folder.head()?.unwrap_or_default(), folder.live_segments()?);
        let (mut records, mut open) = (JournalReader::new(segments.iter().cloned()), BTreeSet::new());
        while let Some(record) = records.next().transpose()? {
            records.check_stored_head(head)?;
            if matches!(record.event, Event::Open(_)) && record.step.is_none() {
                open.insert(record.seq);
            }
            if let Some(finished) = restore(record) {
                open.remove(&finished);
            }
        }
        let mut last = records.head.unwrap_or_default();
        if last.seq + u64::from(records.has_partial_line) < head.seq {
            let why = format!(
                "the journal ends at record {}, but head.json says that it reached {}; restore the rest, or delete head.json to go on without it",
                last.seq, head.seq
            );
            return Err(JournalError::new(folder.path(), why));
        }
        if records.has_partial_line {
            tracing::warn!("dropped the journal's last line, which was cut short");
        }
        let opened = match segments.last() {
            Some(newest) => resume(newest, records.valid_len),
            None => start_segment(&folder, &mut last, &open),
        };
        let opened = opened.and_then(|opened| folder.set_head(last).map(|()| opened));
        let (file, size) = opened.map_err(|error| JournalError::new(folder.path(), error))?;
        let tail = JournalTail {
            file: Arc::new(file),
            size,
            buffer: Vec::new(),
            appended: last,
            written: last,
            open,
        };
        Ok(Self {
            folder,
            fsync,
            segment_size,
            tail: Mutex::new(tail),
            written: AtomicU64::new(last.seq),
            synced_seq: AtomicU64::new(last.seq),
            synced: Mutex::new(last),
            write_failed: AtomicBool::new(false),
            sync_failed: AtomicBool::new(false),
        })
    }

    /// Succeeds if new calls may be admitted. After a failed write, this retries the write.
    pub(crate) fn ready(&self) -> Result<(), StoreError> {
        if self.sync_failed.load(Ordering::Relaxed) {
            return Err(StoreError);
        }
        if self.write_failed.load(Ordering::Relaxed) { self.write() } else { Ok(()) }
    }

    /// Adds an event to the chain, and returns its sequence number. An event with a `step` belongs to a
    /// task in the shared store, so a restart does not need it.
    pub(crate) fn append(&self, at: Timestamp, task: Option<&str>, step: Option<u64>, event: &Event) -> u64 {
        let draft = UnlinkedRecord::new(at, task, step, event);
        let tail = &mut *self.tail.lock();
        tail.appended.append(&draft, &mut tail.buffer);
        if matches!(event, Event::Open(_)) && step.is_none() {
            tail.open.insert(tail.appended.seq);
        }
        tail.appended.seq
    }

    /// Marks the task opened by record `seq` as finished, so that a restart can skip it.
    pub(crate) fn release(&self, seq: u64) {
        self.tail.lock().open.remove(&seq);
    }

    /// Waits until record `seq` is written, and under `--fsync always` until it is synced too.
    pub(crate) async fn commit(self: &Arc<Self>, seq: u64) -> Result<(), StoreError> {
        // Yielding lets other calls append first, so that they share one write.
        tokio::task::yield_now().await;
        if self.written.load(Ordering::Acquire) < seq {
            self.write()?;
        }
        if self.fsync == Fsync::Always && self.synced() < seq {
            let journal = Arc::clone(self);
            tokio::task::spawn_blocking(move || journal.sync(seq)).await.map_err(|_| StoreError)??;
        }
        Ok(())
    }

    /// The number of the last record that is known to be on the disk.
    pub(crate) fn synced(&self) -> u64 {
        self.synced_seq.load(Ordering::Acquire)
    }

    /// Writes and syncs every appended record, and updates `head.json`. This blocks.
    pub(crate) fn checkpoint(&self) -> Result<ChainHead, StoreError> {
        let drained = self.write();
        let head = self.sync(self.written.load(Ordering::Acquire))?;
        if self.folder.head().ok().flatten() != Some(head)
            && let Err(error) = self.folder.set_head(head)
        {
            tracing::warn!(%error, "head.json cannot be written");
        }
        drained.map(|()| head)
    }

    fn write(&self) -> Result<(), StoreError> {
        let tail = &mut *self.tail.lock();
        if let Err(error) = tail.drain() {
            if !self.write_failed.swap(true, Ordering::Relaxed) {
                tracing::error!(%error, "the journal cannot be written; every call is refused until it can");
            }
            return Err(StoreError);
        }
        if self.write_failed.swap(false, Ordering::Relaxed) {
            tracing::info!("the journal can be written again");
        }
        // The old segment must be synced before a new one refers to its last hash.
        if tail.size >= self.segment_size && self.flush_to_disk(&tail.file).is_ok() {
            match start_segment(&self.folder, &mut tail.appended, &tail.open) {
                Ok((file, size)) => {
                    (tail.file, tail.size, tail.written) = (Arc::new(file), size, tail.appended)
                }
                Err(error) => {
                    tracing::warn!(%error, "a new segment cannot be started; the old one grows");
                    tail.size = self.segment_size / 2;
                }
            }
        }
        self.written.store(tail.written.seq, Ordering::Release);
        Ok(())
    }

    fn sync(&self, seq: u64) -> Result<ChainHead, StoreError> {
        let mut synced = self.synced.lock();
        if synced.seq < seq {
            let (file, written) = {
                let tail = self.tail.lock();
                (Arc::clone(&tail.file), tail.written)
            };
            self.flush_to_disk(&file)?;
            *synced = written;
            self.synced_seq.store(written.seq, Ordering::Release);
        }
        Ok(*synced)
    }

    fn flush_to_disk(&self, file: &File) -> Result<(), StoreError> {
        if self.sync_failed.load(Ordering::Relaxed) {
            return Err(StoreError);
        }
        file.sync_data().map_err(|error| {
            self.sync_failed.store(true, Ordering::Relaxed);
            tracing::error!(%error, "the journal cannot be synced; every call is refused until a restart");
            StoreError
        })
    }
}

impl JournalTail {
    fn drain(&mut self) -> io::Result<()> {
        while !self.buffer.is_empty() {
            match (&*self.file).write(&self.buffer) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => {
                    self.size += count as u64;
                    self.buffer.drain(..count);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        self.buffer.shrink_to(MAX_IDLE_BUFFER);
        self.written = self.appended;
        Ok(())
    }
}

/// Creates a segment, and on success advances `last` to its first record. Returns the file and its size.
fn start_segment(folder: &DataFolder, last: &mut ChainHead, open: &BTreeSet<u64>) -> io::Result<(File, u64)> {
    let header = SegmentRecord { prev: last.hash, open_since: open.first().copied().unwrap_or(last.seq + 1) };
    let (mut next, mut line) = (*last, Vec::new());
    next.append(&UnlinkedRecord::new(Timestamp::now(), None, None, &Event::Segment(header)), &mut line);
    let file = folder.create_segment(next.seq, &line)?;
    *last = next;
    Ok((file, line.len() as u64))
}

/// Truncates the newest segment after its last complete line. Returns the file and its size.
fn resume(segment: &Path, valid_len: u64) -> io::Result<(File, u64)> {
    let mut file = File::options().read(true).write(true).open(segment)?;
    file.set_len(valid_len)?;
    file.seek(SeekFrom::End(0))?;
    let mut last_byte = [0];
    file.read_exact_at(&mut last_byte, valid_len.saturating_sub(1))?;
    if last_byte != *b"\n" {
        file.write_all(b"\n")?;
    }
    file.sync_data()?;
    Ok((file, valid_len))
}
