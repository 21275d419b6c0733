//! Reads a data folder at the guard's start, and repairs what a crash or a power cut left of its end.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::Ledgers;

use super::queue::Queue;
use super::writer::{OpenSegment, Writer, empty_file};
use crate::store::checkpoint::Checkpoint;
use crate::store::lock::FileName;
use crate::store::reader::MAX_FIRST_LINE;
use crate::store::restart::RestartInput;
use crate::store::segment::{self, Segment};
use crate::store::short_line::{self, ShortLines};
use crate::store::{ChainHead, DataFolder, JournalError, JournalReader, JournalRecord, reserve};

/// See [`super::Journal::open`]. When this returns, every record is on the disk.
pub(super) fn recover(
    folder: &DataFolder,
    ledgers: &mut Ledgers,
    mut restore: impl FnMut(JournalRecord) -> Option<u64>,
) -> Result<(Queue, Writer), JournalError> {
    let failed = |error| JournalError::new(folder.path(), error);
    let _pruning_paused = folder.prune_lock().and_then(|file| file.lock().map(|()| file)).map_err(failed)?;
    let (stored_head, mut segments) = (folder.head()?, folder.segments()?);
    let stranded = match stored_head {
        Some(head) => segments.split_off(count_connected(&segments, head).map_err(failed)?),
        None => Vec::new(),
    };
    let (input, head) = (RestartInput::find(folder, &segments)?, stored_head.unwrap_or_default());
    if let Some(error) = &input.checkpoint_damage {
        tracing::warn!(%error, "the checkpoint cannot be used, so the journal's segments are read instead");
    }

    let mut queue = Queue::default();
    if let Some(checkpoint) = &input.checkpoint {
        (*ledgers, queue.ledgers_since) = (checkpoint.ledgers()?, checkpoint.ledgers_since);
    }
    let mut take = |record: JournalRecord| {
        if record.step.is_none() {
            queue.note(record.seq, &record.event);
        }
        if let Some(finished) = restore(record) {
            queue.needed.remove(&finished);
        }
    };
    for record in input.checkpoint.iter().flat_map(Checkpoint::records) {
        take(record?);
    }
    let (mut records, mut has_values) = (JournalReader::for_state(segment::paths(input.segments)), false);
    while let Some(record) = records.next().transpose()? {
        records.check_stored_head(head)?;
        has_values |= record.has_stored_values();
        if record.step.is_none() {
            ledgers.apply(&record.event, record.at);
        }
        take(record);
    }
    let mut last = records.head.unwrap_or_default();
    if last.seq + u64::from(records.has_partial_line) < head.seq {
        let why = format!(
            "the journal ends at record {}, but head.json says that it reached {}; restore the rest, or delete head.json to go on without it",
            last.seq, head.seq
        );
        return Err(JournalError::new(folder.path(), why));
    }
    // A power cut can only lose records. If none is missing, the next segment is from another chain.
    if let Some(next) = stranded.first().filter(|next| next.first <= last.seq + 1 && next.header().is_ok()) {
        return Err(JournalError::at_line(&next.path, 1, "this segment does not continue the one before it"));
    }
    if records.has_partial_line {
        tracing::warn!("dropped the journal's last line, which was cut short");
    }
    if input.checkpoint_damage.is_some() {
        Checkpoint::remove(folder);
    }
    set_aside(folder, &stranded).map_err(failed)?;
    let segment = match segments.last() {
        Some(newest) => resume(newest, newest.header()?.began, records.valid_len, records.short_lines),
        None => reserve::use_if_full(folder.path(), || {
            OpenSegment::create(folder.path(), empty_file(folder.path())?, &mut last, 1)
        }),
    };
    let segment = segment.and_then(|segment| segment.file.sync_data().map(|()| segment)).map_err(failed)?;
    folder.sync_names();
    // On a full disk, retention may still make room.
    folder
        .set_head(last)
        .or_else(|error| if reserve::is_disk_full(&error) { Ok(()) } else { Err(failed(error)) })?;
    queue.last_seq = last.seq;
    if has_values {
        queue.values.forget();
    }
    Ok((queue, Writer::new(segment, last)))
}

/// How many of the segments come before the first gap that a power cut has left, if there is one.
///
/// A segment is started before the one before it is synced. So a power cut can leave a segment that is empty,
/// or one whose predecessor has lost its end. Files are synced in order, so nothing after such a gap was ever
/// reported as being on the disk. A gap at or before `head` is damage, and the reader reports it.
fn count_connected(segments: &[Segment], head: ChainHead) -> io::Result<usize> {
    for (index, (previous, next)) in segments.iter().zip(segments.iter().skip(1)).enumerate() {
        if next.first <= head.seq {
            continue;
        }
        // A file that cannot be opened is no sign of a power cut. If a restart needs it, the reader fails.
        let (Ok(mut file), Ok(next_file)) = (File::open(&previous.path), File::open(&next.path)) else {
            continue;
        };
        // After a crash of the process alone, the file is whole but may not be on the disk yet.
        file.sync_data()?;
        let (mut end, mut start) = (Vec::new(), Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(256)))?;
        file.read_to_end(&mut end)?;
        next_file.take(MAX_FIRST_LINE).read_to_end(&mut start)?;
        let has_gap = match next.header() {
            Ok(header) => !short_line::ends_with_hash(end.trim_ascii(), header.previous.hash),
            // Blocks that never reached the disk read as zeros.
            Err(_) => !start.contains(&b'\n') || start.starts_with(&[0]),
        };
        if has_gap {
            return Ok(index + 1);
        }
    }
    Ok(segments.len())
}

/// Renames segments so that they are not part of the journal, but an operator can still read them.
fn set_aside(folder: &DataFolder, segments: &[Segment]) -> io::Result<()> {
    for segment in segments.iter().rev() {
        let kept = segment.path.with_extension(format!("lost-{}", Timestamp::now().as_second()));
        fs::rename(&segment.path, &kept)?;
        folder.sync()?;
        tracing::warn!(
            file = %kept.display(),
            "a power cut lost records that were not yet synced; this later file does not connect, and is set aside"
        );
    }
    Ok(())
}

/// Truncates the newest segment after its last complete line.
fn resume(
    segment: &Segment,
    began: Timestamp,
    valid_len: u64,
    short_lines: ShortLines,
) -> io::Result<OpenSegment> {
    let mut file = File::options().read(true).append(true).open(&segment.path)?;
    file.set_len(valid_len)?;
    let mut last_byte = [0];
    file.read_exact_at(&mut last_byte, valid_len.saturating_sub(1))?;
    if last_byte != *b"\n" {
        file.write_all(b"\n")?;
    }
    let (name, size) = (FileName::of(&file, segment.path.clone())?, file.metadata()?.len());
    let (file, first) = (Arc::new(file), segment.first);
    Ok(OpenSegment { file, name, first, began, size, largest_values: 0, short_lines })
}
