//! Deletes a journal's oldest segments, for `log prune` and for retention.
//!
//! What a restart needs from them goes into a checkpoint first. Then `pruned.json` is synced, and then the
//! files are deleted, oldest first. After a crash at any point, what remains is one chain with no unexplained
//! gap at its start, and it still verifies.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use jiff::Timestamp;
use taskgate_core::event::Event;

use super::checkpoint::Checkpoint;
use super::reserve::is_disk_full;
use super::restart::RestartInput;
use super::segment::{self, Segment};
use super::unfinished::UnfinishedTasks;
use super::{ChainHead, DataFolder, JournalError, Verifier};

/// The segments that `log prune` has verified and can delete.
pub(crate) struct PrunePlan {
    folder: DataFolder,
    segments: Vec<Segment>,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) bytes: u64,
    /// The last record that is deleted.
    pub(crate) last: ChainHead,
    /// How many finished tasks lose their `open` record but keep some later ones.
    pub(crate) cut_tasks: usize,
    /// How many unfinished tasks lose their `open` record, and go on from the checkpoint.
    pub(crate) open_tasks: usize,
    _lock: Option<File>,
}

impl PrunePlan {
    /// Keeps every record after `before`, and the whole of every task that finished after it. Returns `None` if
    /// no file can be deleted. `progress` is called after each verified record.
    pub(crate) fn new(
        folder: DataFolder,
        before: Option<Timestamp>,
        mut progress: impl FnMut(&Verifier),
    ) -> anyhow::Result<Option<Self>> {
        // No lock file is created in a folder that holds no journal.
        Verifier::open(folder.path())?;
        let lock = match folder.prune_lock() {
            // Without the right to write, this can only be a dry run.
            Err(error)
                if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) =>
            {
                None
            }
            opened => Some(opened.and_then(|file| file.lock().map(|()| file))?),
        };
        let (segments, mut journal) = (folder.segments()?, Verifier::open(folder.path())?);
        let old =
            before.map_or(Ok(segments.len().saturating_sub(1)), |time| count_ended_by(&segments, time))?;
        let first_recent = segments.get(old).map_or(0, |segment| segment.first);

        // The first record that stays is read too, because its hash covers the last one that is deleted. The
        // reading then goes on for as long as a task from the old segments is unfinished.
        let (mut tasks, mut finished, mut keep_from) = (UnfinishedTasks::default(), Vec::new(), first_recent);
        while let Some(record) = journal.read()?.filter(|it| it.seq < first_recent || !tasks.is_empty()) {
            progress(&journal);
            let opens_recently = record.seq >= first_recent && matches!(record.event, Event::Open(_));
            if !opens_recently
                && let Some(opened) = tasks.track(&record, |_| (record.seq, record.step.is_none()))
                && record.task.as_deref().is_some_and(|task| !tasks.has(task))
            {
                if before.is_some_and(|before| record.at > before) {
                    keep_from = keep_from.min(opened.0);
                }
                if index_of(&segments, opened.0) != index_of(&segments, record.seq) {
                    finished.push(opened.0..record.seq);
                }
            }
        }
        let (deleted, kept) = segments.split_at(index_of(&segments, keep_from));
        let Some(first_kept) = kept.first().filter(|_| !deleted.is_empty()) else { return Ok(None) };
        let cut = first_kept.first;
        Ok(Some(Self {
            files: segment::paths(deleted).collect(),
            bytes: deleted.iter().map(Segment::size).sum(),
            last: first_kept.header()?.previous,
            cut_tasks: finished.iter().filter(|life| life.start < cut && cut <= life.end).count(),
            open_tasks: tasks.marks().filter(|(opened, is_local)| *is_local && *opened < cut).count(),
            folder,
            segments,
            _lock: lock,
        }))
    }

    pub(crate) fn execute(&self) -> Result<(), JournalError> {
        prune(&self.folder, &self.segments, self.files.len(), false)
    }
}

/// The index of the segment that holds this record.
fn index_of(segments: &[Segment], seq: u64) -> usize {
    segments.partition_point(|segment| segment.first <= seq).saturating_sub(1)
}

/// How many of the oldest segments hold no record after `time`. The newest segment is never counted.
pub(super) fn count_ended_by(segments: &[Segment], time: Timestamp) -> Result<usize, JournalError> {
    for (index, next) in segments.iter().skip(1).enumerate() {
        if next.header()?.began > time {
            return Ok(index);
        }
    }
    Ok(segments.len().saturating_sub(1))
}

/// Deletes the oldest `count` of the folder's `segments`. It writes a checkpoint if that needs one, or if
/// `wants_checkpoint` is set. The caller must hold the prune lock.
pub(super) fn prune(
    folder: &DataFolder,
    segments: &[Segment],
    count: usize,
    wants_checkpoint: bool,
) -> Result<(), JournalError> {
    let failed = |error| JournalError::new(folder.path(), error);
    sync_recent(folder, segments, folder.head()?.unwrap_or_default()).map_err(failed)?;
    let input = RestartInput::find(folder, segments)?;
    if input.checkpoint.is_none() {
        Checkpoint::remove(folder);
    }
    // What no restart reads is deleted first, because on a full disk that makes room for the checkpoint.
    let unread = count.min(segments.len() - input.segments.len());
    delete(folder, segments, unread)?;
    if wants_checkpoint || count > unread {
        Checkpoint::write(folder, input.checkpoint.as_ref(), input.segments)?;
        delete(folder, segments.get(unread..).unwrap_or_default(), count - unread)?;
    }
    Ok(())
}

/// Pruning relies on the newest segment's first record, so that record and all before it must be on the disk.
fn sync_recent(folder: &DataFolder, segments: &[Segment], synced: ChainHead) -> io::Result<()> {
    if segments.last().is_some_and(|newest| newest.first > synced.seq) {
        for segment in segments.iter().skip(index_of(segments, synced.seq)) {
            File::open(&segment.path)?.sync_data()?;
        }
    }
    folder.sync()
}

fn delete(folder: &DataFolder, segments: &[Segment], count: usize) -> Result<(), JournalError> {
    let Some((mut deleted @ [_, ..], [first_kept, ..])) = segments.split_at_checked(count) else {
        return Ok(());
    };
    let (last, failed) = (first_kept.header()?.previous, |error| JournalError::new(folder.path(), error));
    // An interrupted run may already have marked a later record.
    if folder.last_pruned()?.is_none_or(|last_pruned| last_pruned.seq < last.seq) {
        while let Err(error) = folder.set_last_pruned(last) {
            // With a full disk and no reserve, a file has to go before there is room for the marker.
            let Some(oldest) = deleted.split_off_first().filter(|_| is_disk_full(&error)) else {
                return Err(failed(error));
            };
            fs::remove_file(&oldest.path).map_err(failed)?;
        }
    }
    deleted.iter().try_for_each(|it| fs::remove_file(&it.path).and_then(|()| folder.sync())).map_err(failed)
}
