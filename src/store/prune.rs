//! Deletes a journal's oldest segments.
//!
//! `pruned.json` is synced first, and then the files are deleted, oldest first. After a crash at any
//! point, what remains is one chain with no unexplained gap at its start, and it still verifies.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;

use jiff::Timestamp;

use super::unfinished::UnfinishedTasks;
use super::{ChainHead, DataFolder, JournalError, Verifier};

/// The segments that were verified and can be deleted. A running guard never reads them again.
pub(crate) struct PrunePlan {
    folder: DataFolder,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) bytes: u64,
    /// The last record that is deleted.
    pub(crate) last: ChainHead,
    /// How many finished tasks lose their `open` record but keep some later ones.
    pub(crate) cut_tasks: usize,
    _lock: File,
}

impl PrunePlan {
    /// Keeps every task that is unfinished now, or was at `before`. Returns `None` if no file can be
    /// deleted. `progress` is called after each verified record.
    pub(crate) fn new(
        folder: DataFolder,
        before: Option<Timestamp>,
        mut progress: impl FnMut(&Verifier),
    ) -> anyhow::Result<Option<Self>> {
        // The guard locks a file inside the folder, so this lock does not conflict with it.
        let lock = File::open(folder.path())?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                anyhow::bail!("another `taskgate log prune` is at work in this folder")
            }
            locked => locked?,
        }
        let mut segments = folder.segments()?;
        let mut journal = Verifier::open(folder.path())?;
        let needed = oldest_needed(&segments, before)?;
        let kept = segments.iter().rposition(|(first, _)| *first <= needed).filter(|kept| *kept > 0);
        let Some((first_kept, _)) = kept.and_then(|kept| segments.drain(kept..).next()) else {
            // Reading the first record reports a journal whose start is missing.
            journal.read()?;
            return Ok(None);
        };

        // The first record that stays is read too, because its hash covers the last one that is deleted.
        let (mut tasks, mut last) = (UnfinishedTasks::default(), ChainHead::default());
        while let Some(record) = journal.read()?.filter(|record| record.seq < first_kept) {
            tasks.track(&record, |_| ());
            last = record.chain_head();
            progress(&journal);
        }
        let files: Vec<_> = segments.into_iter().map(|(_, file)| file).collect();
        if last.seq + 1 != first_kept || files.iter().any(|file| file == &journal.reader.file) {
            anyhow::bail!(journal.reader.error("a segment's name is not the number of its first record"));
        }
        let bytes = files.iter().map(|file| Ok(file.metadata()?.len())).sum::<std::io::Result<_>>()?;
        Ok(Some(Self { folder, files, bytes, last, cut_tasks: tasks.marks().count(), _lock: lock }))
    }

    pub(crate) fn execute(&self) -> anyhow::Result<()> {
        let failed = |error: std::io::Error| anyhow::anyhow!("{}: {error}", self.folder.path().display());
        // An interrupted run may already have marked a later record.
        if self.folder.last_pruned()?.is_none_or(|last_pruned| last_pruned.seq < self.last.seq) {
            self.folder.set_last_pruned(self.last).map_err(failed)?;
        }
        for file in &self.files {
            fs::remove_file(file).and_then(|()| self.folder.sync()).map_err(failed)?;
        }
        Ok(())
    }
}

/// The number of the oldest `open` record to keep. It looks at the headers of the segments, from the newest
/// back to the last one that began by `before`.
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
