//! Gets the result of every allowed call into Redis, even if Redis is down or full, or the replica that sent
//! the call has died.

use std::sync::Arc;
use std::time::{Duration, Instant};

use taskgate_core::Family;
use taskgate_core::event::ResultRecord;
use taskgate_core::text::shorten;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::SharedTask;
use super::cursor::Cursor;
use crate::store::StoreError;
use crate::store::tasks::{Appended, WriteError, interrupted};

/// How many bytes of large results one replica keeps while Redis does not answer.
pub(super) const MAX_UNSAVED_BYTES: usize = 32 << 20;
/// A result up to this size is always kept whole. There is at most one for each call that was under way.
const SMALL_RESULT: usize = 4 << 10;
/// How many characters of its error a reduced result keeps.
const MAX_REDUCED_ERROR: usize = 256;
/// A copy that no request has used for this long is evicted, unless it is pinned.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// How often an idle copy is looked after, so that a pinned one notices the end of its task.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// A result that Redis has yet to take. It is kept as JSON, which is far smaller than its parsed form.
pub(super) struct UnsavedResult {
    member: String,
    json: Vec<u8>,
    /// Its part of [`MAX_UNSAVED_BYTES`].
    _memory: Option<OwnedSemaphorePermit>,
}

impl UnsavedResult {
    pub(super) fn new(budget: &Arc<Semaphore>, member: &str, result: ResultRecord) -> Self {
        let mut json = serde_json::to_vec(&result).unwrap_or_default();
        let mut memory = None;
        if json.len() > SMALL_RESULT {
            let size = u32::try_from(json.len()).unwrap_or(u32::MAX);
            memory = Arc::clone(budget).try_acquire_many_owned(size).ok();
            if memory.is_none() {
                let result = ResultRecord { result: None, ..reduced(member, result) };
                json = serde_json::to_vec(&result).unwrap_or_default();
            }
        }
        Self { member: member.to_owned(), json, _memory: memory }
    }
}

impl SharedTask<'_> {
    /// Records a call's result now, or else once Redis answers.
    pub(in crate::store::tasks) async fn record_result(self, member: &str, result: ResultRecord) -> u64 {
        let cursor = &mut *self.cursor.lock().await;
        self.save_result(cursor, member, &result).await.unwrap_or_else(|StoreError| {
            cursor.unsaved_results.push(UnsavedResult::new(&self.replica.unsaved_memory, member, result));
            0
        })
    }

    /// If this replica was taken for dead in the meantime, the call is already `unknown` and stays so.
    async fn save_result(
        self,
        cursor: &mut Cursor,
        member: &str,
        result: &ResultRecord,
    ) -> Result<u64, StoreError> {
        let decide = |family: &Family, result: &ResultRecord| {
            let running = family.member(member).filter(|it| it.in_flight().any(|n| n == result.n));
            let event = running.map(|task| task.end_call(result.clone()));
            Ok::<_, WriteError>(Appended { event, output: (), seq: 0 })
        };
        let appended = match self.append_in_turn(cursor, member, false, |it, _, _| decide(it, result)).await {
            Err(WriteError::Full | WriteError::OverShare) => {
                let result = &reduced(member, result.clone());
                self.append_in_turn(cursor, member, true, |it, _, _| decide(it, result)).await
            }
            appended => appended,
        };
        Ok(appended?.seq)
    }

    pub(super) fn needs_tending(self) -> bool {
        let is_idle = |it: &Cursor| it.last_used.max(it.last_tended).elapsed() > IDLE_CHECK_INTERVAL;
        self.cursor.try_lock().map_or(true, |cursor| cursor.has_loose_ends() || is_idle(&cursor))
    }

    /// Saves late results, ends the calls of dead replicas, and evicts the copy if it is idle.
    pub(super) async fn tend(self) -> Result<(), StoreError> {
        let Some(mut cursor) = self.turn_unless_busy().await else { return Ok(()) };
        let (cursor, is_pinned) = (&mut *cursor, self.task.is_pinned());
        cursor.last_tended = Instant::now();
        if cursor.has_loose_ends() || is_pinned {
            self.catch_up(cursor).await?;
        }
        if cursor.last_used.elapsed() > IDLE_TIMEOUT && cursor.unsaved_results.is_empty() && !is_pinned {
            self.store.table.evict(self.task);
        }
        while let Some(unsaved) = cursor.unsaved_results.first() {
            if let Ok(result) = serde_json::from_slice(&unsaved.json) {
                let member = unsaved.member.clone();
                self.save_result(cursor, &member, &result).await?;
            }
            cursor.unsaved_results.remove(0);
        }
        let mut running = Vec::new();
        for call in cursor.remote_calls.clone() {
            if running.contains(&call.writer) || self.replica.redis.is_running(&call.writer).await? {
                running.push(call.writer);
            } else {
                self.save_result(cursor, &call.task, &interrupted(&call.task, call.n)).await?;
                cursor.remote_calls.retain(|other| *other != call);
            }
        }
        Ok(())
    }
}

/// The result without what a tool can make large. Its captures count as lost, as they do past their limits,
/// so a matcher that needs all of them refuses.
fn reduced(task: &str, mut result: ResultRecord) -> ResultRecord {
    tracing::warn!(
        task,
        call = result.n,
        "there is no room for all of a result, so its captures are dropped"
    );
    result.captured.values_mut().for_each(|captures| *captures = None);
    result.error = result.error.map(|error| shorten(&error, MAX_REDUCED_ERROR).into_owned());
    result
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn unsaved_results_past_their_budget_keep_only_their_outcome() {
        let budget = Arc::new(Semaphore::new(25_000));
        let keep = |size| {
            let captured = json!({ "payee": [{ "value": "x".repeat(size) }] });
            let result = json!({ "n": 1, "outcome": "completed", "ran": true, "captured": captured });
            UnsavedResult::new(&budget, "task", serde_json::from_str(&result.to_string()).unwrap())
        };
        let has_captures = |unsaved: &UnsavedResult| {
            let result: Value = serde_json::from_slice(&unsaved.json).unwrap();
            assert_eq!(result["outcome"], "completed");
            !result["captured"].get("payee").unwrap().is_null()
        };
        let kept = [12_000, 12_000, 12_000, 2_000].map(keep);
        assert_eq!(kept.each_ref().map(has_captures), [true, true, false, true]);
        drop(kept);
        assert!(has_captures(&keep(24_000)), "a result that is saved gives its memory back");
    }
}
