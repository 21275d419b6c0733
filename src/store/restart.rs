//! Works out which files a restart has to read. Pruning may delete all the others.

use std::path::PathBuf;

use super::checkpoint::Checkpoint;
use super::segment::{self, Segment};
use super::{DataFolder, JournalError};

/// A restart reads the checkpoint, if there is one here, and then the `segments`.
pub(super) struct RestartInput<'s> {
    pub(super) checkpoint: Option<Checkpoint>,
    pub(super) segments: &'s [Segment],
    /// What is wrong with the folder's checkpoint, if the segments have to stand in for it.
    pub(super) checkpoint_damage: Option<JournalError>,
}

impl<'s> RestartInput<'s> {
    /// `segments` are all of the folder's segments. This verifies the checkpoint.
    pub(super) fn find(folder: &DataFolder, segments: &'s [Segment]) -> Result<Self, JournalError> {
        Self::find_with(folder, segments, Checkpoint::verify)
    }

    /// As [`Self::find`], but it reads only the checkpoint's first line, so its answer is a forecast.
    pub(super) fn estimate(folder: &DataFolder, segments: &'s [Segment]) -> Result<Self, JournalError> {
        Self::find_with(folder, segments, |_| Ok(()))
    }

    fn find_with(
        folder: &DataFolder,
        segments: &'s [Segment],
        verify: impl Fn(&Checkpoint) -> Result<(), JournalError>,
    ) -> Result<Self, JournalError> {
        let Some(newest) = segments.last() else {
            return Ok(Self { checkpoint: None, segments, checkpoint_damage: None });
        };
        let since = newest.header()?.open_since;
        let from_checkpoint = |checkpoint: Checkpoint| {
            let start =
                segments.iter().position(|segment| segment.first.checked_sub(1) == Some(checkpoint.head.seq));
            let later = start.and_then(|start| segments.get(start..)).unwrap_or_default();
            if later.first().map(Segment::header).transpose()?.is_none_or(|it| it.previous != checkpoint.head)
            {
                return Err(checkpoint
                    .error("no segment continues it: one is missing, or it is from another journal"));
            }
            verify(&checkpoint)?;
            Ok(Self { checkpoint: Some(checkpoint), segments: later, checkpoint_damage: None })
        };
        // Once all the tasks in a checkpoint have finished, it is of no use.
        let checkpoint = Checkpoint::open(folder).map(|found| found.filter(|it| it.head.seq >= since));
        let checkpoint_damage = match checkpoint.and_then(|found| found.map(from_checkpoint).transpose()) {
            Ok(Some(input)) => return Ok(input),
            other => other.err(),
        };
        let start = segments.iter().rposition(|segment| segment.first <= since);
        match start.and_then(|start| segments.get(start..)) {
            Some(segments) => Ok(Self { checkpoint: None, segments, checkpoint_damage }),
            None => {
                let checkpoint = match checkpoint_damage {
                    Some(damage) => format!("the checkpoint cannot be used ({damage})"),
                    None => "no checkpoint covers it".to_owned(),
                };
                let why = format!(
                    "the journal's segment with record {since}, which an open task needs, is gone, and {checkpoint}; \
                    restore the files from a backup, or start with a new data folder and no open task"
                );
                Err(JournalError::new(folder.path(), why))
            }
        }
    }

    pub(super) fn files(&self) -> Vec<PathBuf> {
        self.checkpoint.iter().map(|it| it.path.clone()).chain(segment::paths(self.segments)).collect()
    }

    /// The segments that a new checkpoint would cover, which are all but the newest.
    pub(super) fn closed_segments(&self) -> &'s [Segment] {
        self.segments.split_last().map_or(&[], |(_, closed)| closed)
    }
}

impl DataFolder {
    /// Checks that the checkpoint is sound and belongs to this journal, and that a restart has all it needs.
    /// Returns the number of the last record that the checkpoint covers, if a restart would use it.
    pub(crate) fn verify_checkpoint(&self) -> Result<Option<u64>, JournalError> {
        let _paused = self.pause_pruning();
        let segments = self.segments()?;
        let RestartInput { checkpoint, checkpoint_damage, .. } = RestartInput::find(self, &segments)?;
        checkpoint_damage.map_or(Ok(checkpoint.map(|checkpoint| checkpoint.head.seq)), Err)
    }
}
