//! Writes checkpoints and applies retention, on a thread of its own. It works on closed segments alone, so it
//! takes no lock that a call needs.

use std::fs::TryLockError;
use std::thread::JoinHandle;

use jiff::{SignedDuration, Timestamp};
use taskgate_core::policy::Retention;

use crate::store::prune::{count_ended_by, prune};
use crate::store::restart::RestartInput;
use crate::store::segment::Segment;
use crate::store::{DataFolder, JournalError};

/// A restart reads this many bytes so quickly that they are not worth a checkpoint.
const MIN_CHECKPOINT_INPUT: u64 = 4 << 20;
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

#[derive(Default)]
pub(super) struct Housekeeper {
    running: Option<JoinHandle<Result<Timestamp, JournalError>>>,
    last_conditions: Option<Conditions>,
    /// When to run again, even if the conditions stay the same.
    next_run: Timestamp,
    /// This is 0 unless the last run failed. It doubles with each failure.
    retry_seconds: i64,
}

impl Housekeeper {
    /// Starts a run if there may be something to do, and none is under way. This does not wait for it.
    pub(super) fn poll(&mut self, folder: &DataFolder, conditions: Conditions) {
        let now = Timestamp::now();
        if let Some(finished) = self.running.take_if(|thread| thread.is_finished()) {
            match finished
                .join()
                .unwrap_or_else(|_| Err(JournalError::new(folder.path(), "the thread panicked")))
            {
                Ok(next_run) => (self.next_run, self.retry_seconds) = (next_run, 0),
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
        if self.running.is_none() && (has_changed || self.next_run <= now) {
            // The thread's copy of the folder holds no lock, so it never keeps another guard out.
            let folder = DataFolder::new(folder.path());
            let thread = std::thread::Builder::new().name("housekeeping".into());
            self.running = thread.spawn(move || run(&folder, conditions, now)).ok();
            self.last_conditions = self.running.as_ref().map(|_| conditions);
        }
    }
}

/// Returns when to run again, which is at the latest when the next segment becomes too old.
pub(super) fn run(
    folder: &DataFolder,
    conditions: Conditions,
    now: Timestamp,
) -> Result<Timestamp, JournalError> {
    let lock = folder.prune_lock().map_err(|error| JournalError::new(folder.path(), error))?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(now),
        Err(TryLockError::Error(error)) => return Err(JournalError::new(folder.path(), error)),
    }
    let segments = folder.segments()?;
    let input = RestartInput::estimate(folder, &segments)?;
    let checkpoint_size = input.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.size);
    // A checkpoint is copied only after as many new bytes as it has, so the total work is linear.
    let uncovered: u64 = input.closed_segments().iter().map(Segment::size).sum();
    let wants_checkpoint = uncovered >= MIN_CHECKPOINT_INPUT.max(checkpoint_size);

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
        return Ok(now);
    }
    match max_age.zip(segments.get(1)) {
        Some((age, next)) => Ok(add(next.header()?.began, age)),
        None => Ok(Timestamp::MAX),
    }
}

/// How many of the oldest segments have to go, for the other closed ones to fit in `room` bytes.
fn count_beyond(segments: &[Segment], mut room: u64) -> usize {
    let fits = |segment: &&Segment| room.checked_sub(segment.size()).map(|left| room = left).is_some();
    segments.iter().rev().skip(1).skip_while(fits).count()
}

fn add(time: Timestamp, duration: SignedDuration) -> Timestamp {
    time.checked_add(duration).unwrap_or(if duration.is_negative() { Timestamp::MIN } else { Timestamp::MAX })
}
