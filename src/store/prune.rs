//! Deletes a journal's oldest segments.
//!
//! The anchor reaches the disk first, and then the files go, oldest first. So wherever a crash
//! falls, what is left is one chain that starts at or before the anchor, and verifies.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use jiff::Timestamp;

use super::unfinished::Unfinished;
use super::{ChainHead, DataFolder, JournalError, Verifier};

/// Segments that were verified, and may go. A guard may be running: it reads none of them again.
pub(crate) struct Pruning {
    folder: DataFolder,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) bytes: u64,
    /// The last record that goes.
    pub(crate) last: ChainHead,
    /// Finished tasks that lose their opening, while their later records stay.
    pub(crate) cut_tasks: usize,
    _lock: File,
}

#[derive(Debug, thiserror::Error)]
#[error("another `taskgate log prune` is at work in this folder")]
struct Busy;

impl Pruning {
    /// Keeps whole every task that is unfinished now, or was at `before`. `None` if no file can go.
    /// `progress` is told of each record that is verified.
    pub(crate) fn plan(
        folder: DataFolder,
        before: Option<Timestamp>,
        mut progress: impl FnMut(&Verifier),
    ) -> anyhow::Result<Option<Self>> {
        // The guard's own lock is on a file inside, so the two never meet.
        let lock = File::open(folder.path())?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(Busy.into()),
            locked => locked?,
        }
        let mut segments = folder.segments()?;
        let mut journal = Verifier::open(folder.path())?;
        let needed = oldest_needed(&segments, before)?;
        let kept = segments.iter().rposition(|(first, _)| *first <= needed).filter(|kept| *kept > 0);
        let Some((first_kept, _)) = kept.and_then(|kept| segments.drain(kept..).next()) else {
            // A journal that has lost its start must not pass for one with nothing to prune.
            journal.read()?;
            return Ok(None);
        };

        // The first record that stays is read too, as it vouches for the last that goes.
        let (mut tasks, mut last) = (Unfinished::default(), ChainHead::default());
        while let Some(record) = journal.read()?.filter(|record| record.seq < first_kept) {
            tasks.follow(&record, |_| ());
            last = record.link();
            progress(&journal);
        }
        let files: Vec<_> = segments.into_iter().map(|(_, file)| file).collect();
        if last.seq + 1 != first_kept || files.iter().any(|file| file == journal.file()) {
            return Err(journal.damage("a segment's name is not the number of its first record").into());
        }
        let bytes = files.iter().map(|file| Ok(file.metadata()?.len())).sum::<std::io::Result<_>>()?;
        Ok(Some(Self { folder, files, bytes, last, cut_tasks: tasks.marks().count(), _lock: lock }))
    }

    pub(crate) fn carry_out(&self) -> anyhow::Result<()> {
        let failed = |error: std::io::Error| anyhow::anyhow!("{}: {error}", self.folder.path().display());
        // An interrupted run may have left an anchor further on.
        if self.folder.anchor()?.is_none_or(|anchor| anchor.seq < self.last.seq) {
            self.folder.set_anchor(self.last).map_err(failed)?;
        }
        for file in &self.files {
            fs::remove_file(file).and_then(|()| self.folder.sync()).map_err(failed)?;
        }
        Ok(())
    }
}

/// The `open` record of the oldest task that was unfinished as a segment began, from the last one
/// that began by `before`.
fn oldest_needed(segments: &[(u64, PathBuf)], before: Option<Timestamp>) -> Result<u64, JournalError> {
    let mut needed = u64::MAX;
    for (_, file) in segments.iter().rev() {
        let (began, header) = DataFolder::header(file)?;
        needed = needed.min(header.open_since);
        if before.is_none_or(|before| began <= before) {
            return Ok(needed);
        }
    }
    Ok(0)
}
