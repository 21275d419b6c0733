//! Appends to the journal.
//!
//! Appending only extends a buffer, so it is cheap under a task's lock and cannot fail. A caller
//! then waits in [`Journal::commit`], where one write serves every record that has gathered. A write
//! that fails leaves its bytes in the buffer: memory always equals the journal plus the buffer, and
//! nothing new is admitted until the buffer has drained.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use jiff::Timestamp;
use parking_lot::Mutex;
use taskgate_core::event::{Event, Segment};

use super::record::Draft;
use super::{ChainHead, DataFolder, JournalError, JournalRecord, Records};

/// A buffer that one huge record has grown past this is given back.
const KEPT_BUFFER: usize = 1 << 20;

/// When a record must be on the disk, and not only with the operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Fsync {
    /// Within a second
    Second,
    /// Before its call leaves
    Always,
}

/// Nothing can be recorded, so nothing may be done.
#[derive(Debug, thiserror::Error)]
#[error("the journal cannot be written, or the shared store does not answer")]
pub(crate) struct StoreError;

pub(crate) struct Journal {
    folder: DataFolder,
    fsync: Fsync,
    segment_size: u64,
    tail: Mutex<Tail>,
    written: AtomicU64,
    on_disk: AtomicU64,
    /// The last record on the disk. Its lock lets one sync serve all who wait.
    synced: Mutex<ChainHead>,
    /// A write failed, and the buffer has not drained since.
    stalled: AtomicBool,
    /// A sync failed. The kernel may have dropped the pages, so no later sync proves anything.
    unsound: AtomicBool,
}

struct Tail {
    file: Arc<File>,
    size: u64,
    buffer: Vec<u8>,
    appended: ChainHead,
    written: ChainHead,
    /// The sequence number of each unfinished task's `open` record.
    open: BTreeSet<u64>,
}

impl Journal {
    /// Locks the folder, hands `restore` the records that open tasks may need, and makes ready to
    /// append. The caller [`release`](Self::release)s each of those tasks that is finished.
    pub(crate) fn open(
        mut folder: DataFolder,
        fsync: Fsync,
        segment_size: u64,
        mut restore: impl FnMut(JournalRecord) -> Option<u64>,
    ) -> Result<Self, JournalError> {
        folder.lock()?;
        let (head, segments) = (folder.head()?.unwrap_or_default(), folder.live_segments()?);
        let (mut records, mut open) = (Records::new(segments.iter().cloned()), BTreeSet::new());
        while let Some(record) = records.next().transpose()? {
            if record.seq == head.seq && record.hash != head.hash {
                return Err(
                    records.damage("this is not the record that head.json names: the journal was rewritten")
                );
            }
            if matches!(record.event, Event::Open(_)) && record.step.is_none() {
                open.insert(record.seq);
            }
            if let Some(finished) = restore(record) {
                open.remove(&finished);
            }
        }
        let mut last = records.head().unwrap_or_default();
        if last.seq + u64::from(records.is_torn()) < head.seq {
            let why = format!(
                "the journal ends at record {}, but head.json says that it reached {}; restore the rest, or delete head.json to go on without it",
                last.seq, head.seq
            );
            return Err(JournalError::of(folder.path(), why));
        }
        if records.is_torn() {
            tracing::warn!("dropped the journal's last line, which was cut short");
        }
        let opened = match segments.last() {
            Some(newest) => File::options()
                .read(true)
                .write(true)
                .open(newest)
                .and_then(|file| resume(file, records.intact_len())),
            None => start_segment(&folder, &mut last, &open),
        };
        let opened = opened.and_then(|opened| folder.set_head(last).map(|()| opened));
        let (file, size) = opened.map_err(|error| JournalError::of(folder.path(), error))?;
        Ok(Self {
            folder,
            fsync,
            segment_size,
            tail: Mutex::new(Tail {
                file: Arc::new(file),
                size,
                buffer: Vec::new(),
                appended: last,
                written: last,
                open,
            }),
            written: AtomicU64::new(last.seq),
            on_disk: AtomicU64::new(last.seq),
            synced: Mutex::new(last),
            stalled: AtomicBool::new(false),
            unsound: AtomicBool::new(false),
        })
    }

    /// Whether new work may be taken on. After a failed write, this tries it again.
    pub(crate) fn ready(&self) -> Result<(), StoreError> {
        if self.unsound.load(Ordering::Relaxed) {
            return Err(StoreError);
        }
        if self.stalled.load(Ordering::Relaxed) { self.write() } else { Ok(()) }
    }

    /// Gives an event its place in the chain, and returns its sequence number. A task with steps is
    /// kept by the shared store, so no restart needs its records.
    pub(crate) fn append(&self, at: Timestamp, task: Option<&str>, step: Option<u64>, event: &Event) -> u64 {
        let draft = Draft::new(at, task, step, event);
        let tail = &mut *self.tail.lock();
        tail.appended.extend(&draft, &mut tail.buffer);
        if matches!(event, Event::Open(_)) && step.is_none() {
            tail.open.insert(tail.appended.seq);
        }
        tail.appended.seq
    }

    /// Says that the task opened by record `seq` is finished, so that a restart can pass over it.
    pub(crate) fn release(&self, seq: u64) {
        self.tail.lock().open.remove(&seq);
    }

    /// Waits until record `seq` is with the operating system, or on the disk under `--fsync always`.
    pub(crate) async fn commit(self: &Arc<Self>, seq: u64) -> Result<(), StoreError> {
        // The other calls that are ready to run append first, and share the write.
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
        self.on_disk.load(Ordering::Acquire)
    }

    /// Puts all that was appended on the disk, and notes its head. This blocks.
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
            if !self.stalled.swap(true, Ordering::Relaxed) {
                tracing::error!(%error, "the journal cannot be written; every call is refused until it can");
            }
            return Err(StoreError);
        }
        if self.stalled.swap(false, Ordering::Relaxed) {
            tracing::info!("the journal can be written again");
        }
        // The old segment must be whole on the disk before a new one names its last hash.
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
            self.on_disk.store(written.seq, Ordering::Release);
        }
        Ok(*synced)
    }

    fn flush_to_disk(&self, file: &File) -> Result<(), StoreError> {
        if self.unsound.load(Ordering::Relaxed) {
            return Err(StoreError);
        }
        file.sync_data().map_err(|error| {
            self.unsound.store(true, Ordering::Relaxed);
            tracing::error!(%error, "the journal cannot be synced; every call is refused until a restart");
            StoreError
        })
    }
}

impl Tail {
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
        self.buffer.shrink_to(KEPT_BUFFER);
        self.written = self.appended;
        Ok(())
    }
}

/// Moves `last` on to the new segment's header, but only if the segment could be made.
fn start_segment(folder: &DataFolder, last: &mut ChainHead, open: &BTreeSet<u64>) -> io::Result<(File, u64)> {
    let header = Segment { prev: last.hash, open_since: open.first().copied().unwrap_or(last.seq + 1) };
    let (mut next, mut line) = (*last, Vec::new());
    next.extend(&Draft::new(Timestamp::now(), None, None, &Event::Segment(header)), &mut line);
    let file = folder.create_segment(next.seq, &line)?;
    *last = next;
    Ok((file, line.len() as u64))
}

/// Cuts the newest segment back to its last whole line.
fn resume(mut file: File, intact: u64) -> io::Result<(File, u64)> {
    file.set_len(intact)?;
    file.seek(SeekFrom::End(0))?;
    let mut last_byte = [0];
    file.read_exact_at(&mut last_byte, intact.saturating_sub(1))?;
    if last_byte != *b"\n" {
        file.write_all(b"\n")?;
    }
    file.sync_data()?;
    Ok((file, intact))
}
