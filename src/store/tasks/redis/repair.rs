//! Adds to a replica's journal the events that Redis took from it, and that a crash kept from its disk.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use taskgate_core::Family;

use super::Replica;
use crate::store::recent::MAX_DISORDER;
use crate::store::{DataFolder, Journal};

impl Replica {
    /// Entries may be large, so only one is held at a time, and those that are missing are read twice.
    pub(super) async fn repair_journal(&self, folder: &DataFolder, journal: &Journal) -> anyhow::Result<()> {
        let (steps, mut missing) = (self.redis.unsynced().await?, BTreeMap::new());
        for (root, step) in &steps {
            let entry = self.skip_broken(self.redis.entry(root, *step).await)?;
            missing.extend(entry.map(|entry| ((entry.member(root).to_owned(), *step), entry.at)));
        }
        if let Some(&oldest) = missing.values().min() {
            folder.newest_first(jiff::Timestamp::MAX, |line| {
                let Some(record) = line.parse() else { return ControlFlow::Continue(()) };
                let is_past = record.step.is_some() && oldest.duration_since(record.at) > MAX_DISORDER;
                record.step.and_then(|step| missing.remove(&(record.task, step)));
                if is_past || missing.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        if !missing.is_empty() {
            let records = missing.len();
            tracing::warn!(records, "the journal lacked records that the store has; they are added");
        }
        for (task, step) in missing.into_keys() {
            if let Some(entry) = self.skip_broken(self.redis.entry(Family::root_id(&task), step).await)? {
                journal.append(entry.at, Some(&task), Some(step), &entry.event_for_journal());
            }
        }
        journal.flush()?;
        Ok(self.redis.mark_synced(&steps).await?)
    }
}
