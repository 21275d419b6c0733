//! One file of a data folder's journal.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use taskgate_core::event::Event;

use super::{ChainHead, JournalError, JournalReader, JournalRecord};

#[derive(Clone, Debug)]
pub(super) struct Segment {
    /// The number of its first record, as its name gives it.
    pub(super) first: u64,
    pub(super) path: PathBuf,
}

/// What a segment's first record says.
pub(super) struct SegmentHeader {
    /// No record of an earlier segment is later than this.
    pub(super) began: Timestamp,
    /// The last record of the segment before this one.
    pub(super) previous: ChainHead,
    /// The oldest record that a restart needed when the segment began.
    pub(super) open_since: u64,
}

impl Segment {
    pub(super) fn new(folder: &Path, first: u64) -> Self {
        Self { first, path: folder.join(format!("journal-{first:016}.jsonl")) }
    }

    /// Returns `None` if the file does not have a segment's name.
    pub(super) fn at(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let first = name.strip_prefix("journal-")?.strip_suffix(".jsonl")?.parse().ok()?;
        Some(Self { first, path })
    }

    pub(super) fn header(&self) -> Result<SegmentHeader, JournalError> {
        match JournalReader::new([self.path.clone()]).next().transpose()? {
            Some(JournalRecord { seq, at, event: Event::Segment(header), .. }) if seq == self.first => {
                let previous = ChainHead { seq: seq - 1, hash: header.prev };
                Ok(SegmentHeader { began: at, previous, open_since: header.open_since })
            }
            _ => Err(JournalError::new(&self.path, "a segment's name is not the number of its first record")),
        }
    }

    /// Its size in bytes, which is 0 if it is gone.
    pub(super) fn size(&self) -> u64 {
        self.path.metadata().map_or(0, |file| file.len())
    }
}

pub(super) fn paths(segments: &[Segment]) -> impl Iterator<Item = PathBuf> {
    segments.iter().map(|segment| segment.path.clone())
}
