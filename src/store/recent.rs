//! Reads parts of a journal while it is being written, for people to look at.
//!
//! Nothing is verified: hashes are not checked, and a line that is not a complete record is skipped. Large facts
//! are left as digests, because their values may lie much further back.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;

use jiff::{SignedDuration, Timestamp};
use taskgate_core::event::Event;

use super::evidence;
use super::record::VALUES_START;
use super::segment::Segment;
use super::short_line::ShortLines;
use super::{ChainHead, DataFolder, JournalError, JournalRecord};

/// A record has the time of its decision, so a journal's records are only nearly in the order of their times.
pub(super) const MAX_DISORDER: SignedDuration = SignedDuration::from_mins(1);
const BLOCK: u64 = 128 << 10;

/// A record of which only the start has been read, so that passing over it costs little.
pub(crate) struct JournalLine<'a> {
    pub(crate) at: Timestamp,
    /// This is empty if the record belongs to no task.
    pub(crate) task: &'a str,
    /// The name of its event, such as `call`.
    pub(crate) event: &'a str,
    bytes: &'a [u8],
}

/// An event that has been read back from the journal or from Redis.
pub(crate) struct PastEvent {
    pub(crate) at: Timestamp,
    /// The id of the task that it belongs to, which may be a child.
    pub(crate) task: String,
    pub(super) step: Option<u64>,
    pub(crate) event: Event,
    /// This is false for an event from Redis. See [`Event::without_evidence`].
    pub(crate) has_evidence: bool,
}

impl<'a> JournalLine<'a> {
    /// No string from the time to the event's name needs an escape, so the quotation marks alone divide them.
    fn new(bytes: &'a [u8]) -> Option<Self> {
        // Large facts come before the time, and may hold any string.
        let has_values = bytes.starts_with(VALUES_START);
        let start = if has_values { evidence::find(bytes, &["at"])?.start - r#""at":"#.len() } else { 0 };
        let mut strings =
            bytes.get(start..)?.split(|byte| *byte == b'"').skip(1).step_by(2).map(str::from_utf8);
        let (mut at, mut task) = (None, "");
        loop {
            match strings.next()?.ok()? {
                "at" => at = strings.next()?.ok()?.parse().ok(),
                "task" => task = strings.next()?.ok()?,
                "event" => return Some(Self { at: at?, task, event: strings.next()?.ok()?, bytes }),
                event @ ("call" | "result") => return Some(Self { at: at?, task, event, bytes }),
                _ => {}
            }
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// A short line may leave its call's `policy` to an earlier line, and that field is then all zeros.
    pub(crate) fn parse(&self) -> Option<PastEvent> {
        let expanded = ShortLines::default().expand(self.bytes.trim_ascii(), ChainHead::default());
        let full = expanded.as_ref().map_or(self.bytes, |(full, _)| full);
        let JournalRecord { at, task, step, event, .. } = serde_json::from_slice(full).ok()?;
        Some(PastEvent { at, task: task.unwrap_or_default(), step, event, has_evidence: true })
    }
}

impl DataFolder {
    /// Visits the records that were written before a time, newest first, until `visit` has had enough.
    pub(crate) fn newest_first(
        &self,
        before: Timestamp,
        mut visit: impl FnMut(JournalLine) -> ControlFlow<()>,
    ) -> Result<(), JournalError> {
        let mut visit =
            |line: JournalLine| if line.at < before { visit(line) } else { ControlFlow::Continue(()) };
        let segments = self.segments()?;
        let latest = before.checked_add(MAX_DISORDER).ok();
        let earlier = segments.iter().take(latest.map_or(segments.len(), |it| index_at(&segments, it) + 1));
        read_each(earlier.rev(), |file| read_backwards(&file, &mut visit))
    }

    /// Visits the records from the start of the file that was being written at `since`, oldest first.
    pub(crate) fn oldest_first(
        &self,
        since: Timestamp,
        mut visit: impl FnMut(JournalLine) -> ControlFlow<()>,
    ) -> Result<(), JournalError> {
        let segments = self.segments()?;
        read_each(segments.iter().skip(index_at(&segments, since)), |file| {
            for line in BufReader::with_capacity(BLOCK as usize, file).split(b'\n') {
                if JournalLine::new(&line?).is_some_and(|line| visit(line).is_break()) {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}

/// The place of the segment that was being written at this time.
fn index_at(segments: &[Segment], time: Timestamp) -> usize {
    segments.partition_point(|it| it.header().is_ok_and(|header| header.began <= time)).saturating_sub(1)
}

fn read_each<'a>(
    segments: impl Iterator<Item = &'a Segment>,
    mut read: impl FnMut(File) -> io::Result<ControlFlow<()>>,
) -> Result<(), JournalError> {
    for Segment { path, .. } in segments {
        match File::open(path).and_then(&mut read) {
            Ok(ControlFlow::Break(())) => break,
            // A file that is gone has just been pruned.
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(JournalError::new(path, error));
            }
            _ => {}
        }
    }
    Ok(())
}

fn read_backwards(
    file: &File,
    visit: &mut impl FnMut(JournalLine) -> ControlFlow<()>,
) -> io::Result<ControlFlow<()>> {
    // `rest` is the end of a line whose start has not been read yet.
    let (mut position, mut rest) = (file.metadata()?.len(), Vec::new());
    while position > 0 {
        let size = BLOCK.max(rest.len() as u64).min(position);
        position -= size;
        let mut block = vec![0; size as usize];
        file.read_exact_at(&mut block, position)?;
        block.append(&mut rest);
        let mut lines = block.split(|byte| *byte == b'\n');
        if position > 0 {
            rest = lines.next().unwrap_or_default().to_vec();
        }
        if lines.rev().filter_map(JournalLine::new).try_for_each(&mut *visit).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}
