//! Writes checkpoints and applies retention, on a thread of its own. It works on closed segments alone, so it
//! takes no lock that a call needs.

use std::fs::TryLockError;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use jiff::{SignedDuration, Timestamp};
use taskgate_core::policy::Retention;

use super::health::Health;
use crate::store::prune::{count_ended_by, prune};
use crate::store::restart::RestartInput;
use crate::store::segment::Segment;
use crate::store::{DataFolder, JournalError};

/// A restart reads this many bytes so quickly that they are not worth a checkpoint.
const MIN_CHECKPOINT_INPUT: u64 = 4 << 20;
/// A call takes about a quarter of this in the journal. A checkpoint copies the calls of open tasks, so it is worth its
/// work only if the files hold much more than those.
const BYTES_PER_OPEN_CALL: u64 = 4 << 10;
const MAX_RETRY_SECONDS: i64 = 300;

/// What a run depends on, apart from the time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Conditions {
    pub(super) retention: Retention,
    /// The number of the first record in the newest segment.
    pub(super) newest_segment: u64,
    /// The size that the newest segment may grow to.
    pub(super) segment_size: u64,
}

/// How a run ended.
pub(super) enum RunOutcome {
    Done {
        /// This is at the latest when the next segment becomes too old.
        next_run: Timestamp,
        needed_files: Vec<PathBuf>,
    },
    /// Someone else has removed a file that a restart needs.
    Lost(PathBuf),
}

#[derive(Default)]
pub(super) struct Housekeeper {
    running: Option<JoinHandle<Result<RunOutcome, JournalError>>>,
    /// The files that a restart needed at the end of the last run.
    needed_files: Vec<PathBuf>,
    last_conditions: Option<Conditions>,
    /// When to run again, even if the conditions stay the same.
    next_run: Timestamp,
    /// This is 0 unless the last run failed. It doubles with each failure.
    retry_seconds: i64,
}

impl Housekeeper {
    /// Starts a run if there may be something to do, and none is under way. This does not wait for it.
    pub(super) fn poll(
        &mut self,
        folder: &DataFolder,
        conditions: Conditions,
        health: &Health,
        count_open_calls: impl FnOnce() -> u64,
    ) {
        let now = Timestamp::now();
        if let Some(finished) = self.running.take_if(|thread| thread.is_finished()) {
            match finished
                .join()
                .unwrap_or_else(|_| Err(JournalError::new(folder.path(), "the thread panicked")))
            {
                Ok(RunOutcome::Done { next_run, needed_files }) => {
                    (self.next_run, self.needed_files, self.retry_seconds) = (next_run, needed_files, 0);
                }
                Ok(RunOutcome::Lost(file)) => {
                    return health
                        .halt(format_args!("{}, which a restart needs, was removed", file.display()));
                }
                Err(error) => {
                    self.retry_seconds = (self.retry_seconds * 2).clamp(1, MAX_RETRY_SECONDS);
                    self.next_run = add(now, SignedDuration::from_secs(self.retry_seconds));
                    tracing::error!(%error, "old journal files cannot be checkpointed or pruned; this is tried again");
                }
            }
        }
        let has_changed = self.last_conditions.is_none_or(|last| {
            last.retention != conditions.retention || (self.retry_seconds == 0 && last != conditions)
        });
        let lacks_file = || self.needed_files.iter().any(|file| is_gone(file));
        if self.running.is_none() && (has_changed || self.next_run <= now || lacks_file()) {
            let (needed_files, open_calls) = (self.needed_files.clone(), count_open_calls());
            // The thread's copy of the folder holds no lock, so it never keeps another guard out.
            let folder = DataFolder::new(folder.path());
            let thread = std::thread::Builder::new().name("housekeeping".into());
            self.running = thread.spawn(move || run(&folder, conditions, now, needed_files, open_calls)).ok();
            self.last_conditions = self.running.as_ref().map(|_| conditions);
        }
    }
}

/// `needed_files` are those of the last run. `open_calls` is how many calls the open tasks have made.
pub(super) fn run(
    folder: &DataFolder,
    conditions: Conditions,
    now: Timestamp,
    needed_files: Vec<PathBuf>,
    open_calls: u64,
) -> Result<RunOutcome, JournalError> {
    let lock = folder.prune_lock().map_err(|error| JournalError::new(folder.path(), error))?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(RunOutcome::Done { next_run: now, needed_files }),
        Err(TryLockError::Error(error)) => return Err(JournalError::new(folder.path(), error)),
    }
    let segments = folder.segments()?;
    let input = RestartInput::estimate(folder, &segments);
    // `log prune` may have rightly deleted files, but never one that comes after the first that a restart reads.
    let is_missed = |file: &PathBuf| match (&input, Segment::at(file.clone())) {
        (Ok(input), Some(segment)) => input.segments.first().is_some_and(|it| it.first < segment.first),
        (input, _) => input.is_err(),
    };
    if let Some(file) = needed_files.into_iter().find(|file| is_gone(file) && is_missed(file)) {
        return Ok(RunOutcome::Lost(file));
    }
    let input = input?;
    let checkpoint_size = input.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.size);
    // A checkpoint is copied only after as many new bytes as it has, so the total work is linear.
    let uncovered: u64 = input.closed_segments().iter().map(Segment::size).sum();
    // Short tasks keep the last closed segment in use for a moment, and that is no reason to read it.
    let least = MIN_CHECKPOINT_INPUT.max(conditions.segment_size.saturating_mul(2));
    let wants_checkpoint =
        uncovered >= least.max(checkpoint_size).max(open_calls.saturating_mul(BYTES_PER_OPEN_CALL));

    let Retention { max_age, max_size } = conditions.retention;
    let too_old = max_age.map_or(Ok(0), |age| count_ended_by(&segments, add(now, -age)))?;
    let room = max_size.map(|size| size.saturating_sub(checkpoint_size + conditions.segment_size));
    let count = too_old.max(room.map_or(0, |room| count_beyond(&segments, room)));
    if count > 0 || wants_checkpoint {
        prune(folder, &segments, count, wants_checkpoint)?;
        if count > 0 {
            tracing::info!(files = count, "retention deleted the journal's oldest files");
        }
        // A new checkpoint may be larger than the old one, so the sizes are looked at again.
        let needed_files = RestartInput::estimate(folder, &folder.segments()?)?.files();
        return Ok(RunOutcome::Done { next_run: now, needed_files });
    }
    let next_run = match max_age.zip(segments.get(1)) {
        Some((age, next)) => add(next.header()?.began, age),
        None => Timestamp::MAX,
    };
    Ok(RunOutcome::Done { next_run, needed_files: input.files() })
}

fn is_gone(file: &Path) -> bool {
    file.try_exists().is_ok_and(|exists| !exists)
}

/// How many of the oldest segments have to go, for the other closed ones to fit in `room` bytes.
fn count_beyond(segments: &[Segment], mut room: u64) -> usize {
    let fits = |segment: &&Segment| room.checked_sub(segment.size()).map(|left| room = left).is_some();
    segments.iter().rev().skip(1).skip_while(fits).count()
}

fn add(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(if duration.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}
