//! A replica's restart: events that the store took, and a crash kept from the journal, are added to it.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use jiff::SignedDuration;

use super::Replica;
use crate::store::{DataFolder, Journal};

/// A record's time is that of its decision, so records are only nearly in the order of their times.
const DISORDER: SignedDuration = SignedDuration::from_mins(1);

impl Replica {
    pub(in crate::server::guard) async fn repair(
        &self,
        folder: &DataFolder,
        journal: &Journal,
    ) -> anyhow::Result<()> {
        let (steps, mut missing) = (self.store.unsynced().await?, BTreeMap::new());
        for (task, step) in &steps {
            missing.extend(self.store.entry(task, *step).await?.map(|entry| ((task.clone(), *step), entry)));
        }
        if let Some(oldest) = missing.values().map(|entry| entry.at).min() {
            folder.newest_first(u64::MAX, |record| {
                let is_past = record.step.is_some() && oldest.duration_since(record.at) > DISORDER;
                record.task.zip(record.step).and_then(|key| missing.remove(&key));
                if is_past || missing.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        if !missing.is_empty() {
            tracing::warn!(
                records = missing.len(),
                "the journal lacked records that the store has; they are added"
            );
        }
        for ((task, step), entry) in missing {
            journal.append(entry.at, Some(&task), Some(step), &entry.event);
        }
        journal.checkpoint()?;
        Ok(self.store.synced(&steps).await?)
    }
}
