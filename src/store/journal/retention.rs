//! The running journal's part in retention: it closes segments in time, and starts the housekeeper.

use std::sync::atomic::Ordering;

use jiff::Timestamp;
use taskgate_core::policy::Retention;

use super::housekeeping::{self, Conditions};
use super::{Journal, StoreError};
use crate::store::ChainHead;

/// Only whole segments are deleted, so each one spans at most this fraction of what retention keeps.
const SEGMENTS_PER_RETENTION: u8 = 8;
/// While the disk is full, a segment is closed at this size.
const FULL_DISK_SEGMENT: u64 = 64 << 10;

impl Journal {
    /// The first [flush](Self::flush) of a guard. If the disk is full, it applies retention and waits for that.
    pub(crate) fn flush_at_start(&self, retention: Retention) -> Result<ChainHead, StoreError> {
        let is_stuck = self.flush().is_err() || self.health.is_disk_full();
        // Segments must have their size from the first call on, or the first would be deleted with all of them.
        let conditions = self.apply(retention);
        if is_stuck
            && let Err(error) = housekeeping::run(&self.folder, conditions, Timestamp::now(), Vec::new(), 0)
        {
            tracing::error!(%error, "old journal files cannot be pruned");
        }
        self.flush()
    }

    /// Applies retention and writes checkpoints, in the background. Call this regularly.
    pub(crate) fn maintain(&self, retention: Retention, count_open_calls: impl FnOnce() -> u64) {
        let conditions = self.apply(retention);
        if !self.health.is_halted() {
            self.housekeeper.lock().poll(&self.folder, conditions, &self.health, count_open_calls);
        }
    }

    /// Fits the size and the age of segments to `retention`, and starts a new segment if one is due.
    fn apply(&self, retention: Retention) -> Conditions {
        let size_share = retention.max_size.map(|size| size / u64::from(SEGMENTS_PER_RETENTION));
        let segment_size = self.max_segment_size.min(size_share.unwrap_or(u64::MAX));
        self.segment_size.store(segment_size, Ordering::Relaxed);
        let mut writer = self.writer.lock();
        let age = Timestamp::now().duration_since(writer.segment.began);
        let is_old =
            retention.max_age.is_some_and(|max_age| age >= max_age / i32::from(SEGMENTS_PER_RETENTION));
        // Only a closed segment can be pruned, so a full disk closes one that is worth deleting.
        let limit =
            if self.health.is_disk_full() { segment_size.min(FULL_DISK_SEGMENT) } else { segment_size };
        if writer.pending.is_empty() && (is_old || writer.is_segment_full(limit)) {
            self.start_segment(&mut writer);
        }
        Conditions { retention, newest_segment: writer.segment.first, segment_size }
    }
}
