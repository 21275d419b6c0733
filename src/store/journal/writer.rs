//! Links records into the hash chain, and writes them to the newest segment. Nothing here syncs a file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::event::{Event, SegmentRecord};
use tempfile::NamedTempFile;

use super::queue::Entry;
use crate::store::ChainHead;
use crate::store::lock::FileName;
use crate::store::record::UnlinkedRecord;
use crate::store::segment::Segment;
use crate::store::short_line::ShortLines;

/// Small records are gathered into writes of this size. A larger part of a record is written from where it is.
const WRITE_BUFFER: usize = 32 << 10;

pub(super) struct Writer {
    pub(super) segment: OpenSegment,
    /// The last record that was written.
    pub(super) head: ChainHead,
    /// The entries that follow `head`. They stay here if a write fails.
    pub(super) pending: Vec<Entry>,
    /// The last record for which [`Self::drop_evidence`] has nothing more to do.
    examined: u64,
    /// The closed segments that are still to be synced, oldest first.
    pub(super) unsynced: Vec<Arc<File>>,
}

pub(super) struct OpenSegment {
    /// It is open for appending, so that a write never hides that someone has truncated it.
    pub(super) file: Arc<File>,
    pub(super) name: FileName,
    pub(super) first: u64,
    pub(super) began: Timestamp,
    pub(super) size: u64,
    /// The most bytes of large values that one of its records holds.
    pub(super) largest_values: u64,
    pub(super) short_lines: ShortLines,
}

impl Writer {
    pub(super) fn new(segment: OpenSegment, head: ChainHead) -> Self {
        Self { segment, head, pending: Vec::new(), examined: 0, unsynced: Vec::new() }
    }

    /// Writes the pending entries. After an error, the segment still ends with the record `head`.
    pub(super) fn write_pending(&mut self, folder: &Path) -> io::Result<()> {
        loop {
            self.write_records()?;
            let Some(Entry::Segment { open_since, file }) = self.pending.first_mut() else { return Ok(()) };
            let file = file.take().map_or_else(|| empty_file(folder), Ok)?;
            let next = OpenSegment::create(folder, file, &mut self.head, *open_since)?;
            self.unsynced.push(std::mem::replace(&mut self.segment, next).file);
            self.pending.remove(0);
        }
    }

    /// Writes the pending records up to the next new segment: either all of them, or none.
    fn write_records(&mut self) -> io::Result<()> {
        let segment = &mut self.segment;
        let (mut head, mut size, mut short_lines) = (self.head, segment.size, segment.short_lines);
        let mut out = BufWriter::with_capacity(WRITE_BUFFER, &*segment.file);
        let mut records = self.pending.iter().map_while(|entry| match entry {
            Entry::Record(record) => Some(record),
            Entry::Segment { .. } => None,
        });
        let mut count = 0;
        let mut write_all = || {
            for record in &mut records {
                size += short_lines.append(&mut head, record, &mut out)?;
                segment.largest_values = segment.largest_values.max(record.value_bytes() as u64);
                count += 1;
            }
            out.flush()
        };
        if let Err(error) = write_all() {
            // Dropping the buffer in the usual way would try to write it again.
            drop(out.into_parts());
            // If this fails too, the file has an unexpected size, and the next write notices that.
            let _ = segment.file.set_len(segment.size);
            return Err(error);
        }
        (self.head, segment.size, segment.short_lines) = (head, size, short_lines);
        self.pending.drain(..count);
        Ok(())
    }

    /// Takes the evidence out of the large pending records, so that they neither fill the memory nor keep the
    /// others from being written. Returns the number of the last record that lost some.
    pub(super) fn drop_evidence(&mut self) -> Option<u64> {
        let (mut last, mut lost_values) = (None, false);
        for (seq, entry) in (self.head.seq + 1..).zip(&mut self.pending) {
            let Entry::Record(record) = entry else { continue };
            let needs_lost_values = lost_values && record.values.is_some();
            if seq > self.examined
                && (record.is_large() || needs_lost_values)
                && let Some(reduced) = record.without_evidence()
            {
                lost_values |= record.values.is_some();
                (*record, last) = (reduced, Some(seq));
            }
        }
        self.examined = self.head.seq + self.pending.len() as u64;
        last
    }

    /// Whether [`Self::drop_evidence`] may take out values that later records would refer to.
    pub(super) fn has_values_to_drop(&self) -> bool {
        self.pending
            .iter()
            .any(|entry| matches!(entry, Entry::Record(it) if it.is_large() && it.values.is_some()))
    }

    /// Each segment repeats the large facts. A segment grows to twice their size, so that a fact which is larger
    /// than the `limit` is not written again for every call.
    pub(super) fn is_segment_full(&self, limit: u64) -> bool {
        self.segment.size >= limit.max(2 * self.segment.largest_values)
    }

    /// Whether the newest segment holds more than its first record.
    pub(super) fn has_records(&self) -> bool {
        self.head.seq > self.segment.first
    }
}

impl OpenSegment {
    /// Turns an empty file into the segment that follows `head`, and advances `head` to its first record. The
    /// file gets its name last, so no reader sees it without that record.
    pub(super) fn create(
        folder: &Path,
        mut file: NamedTempFile,
        head: &mut ChainHead,
        open_since: u64,
    ) -> io::Result<Self> {
        let (began, mut next, mut line) = (Timestamp::now(), *head, Vec::new());
        let header = Event::Segment(SegmentRecord { prev: head.hash, open_since });
        let size = next.append(&UnlinkedRecord::new(began, None, None, &header), &mut line)?;
        file.as_file_mut().write_all(&line)?;
        let name = FileName::of(file.as_file(), Segment::new(folder, next.seq).path)?;
        let file = Arc::new(file.persist(&name.path).map_err(|error| error.error)?);
        *head = next;
        Ok(Self {
            file,
            name,
            first: next.seq,
            began,
            size,
            largest_values: 0,
            short_lines: ShortLines::default(),
        })
    }

    /// Says what someone else has done to the file, if anything.
    pub(super) fn interference(&self) -> io::Result<Option<&'static str>> {
        Ok(match self.name.metadata()?.map(|file| file.len()) {
            None => Some("was removed or replaced"),
            Some(size) if size < self.size => Some("was truncated"),
            Some(size) if size > self.size => Some("holds bytes that are not this guard's records"),
            Some(_) => None,
        })
    }
}

pub(super) fn empty_file(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().append(true).tempfile_in(folder)
}
