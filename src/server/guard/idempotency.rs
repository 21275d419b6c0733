//! Answers a call that repeats an earlier one's `Idempotency-Key`, without sending it again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use taskgate_core::event::ResultRecord;
use taskgate_core::{KeyStatus, Proposal};

use super::{CallAnswer, Rejection, Task, ToolResult};
use crate::resources::{Lease, TaskShare};
use crate::store::TaskStore;

/// How much memory one task's results for repeated calls may take. Past that, a repeat gets only the outcome.
const MAX_KEPT_MEMORY: usize = 8 << 20;
/// How often a repeated call looks whether the first one has ended.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What the agent got of each call that this process sent under a key.
#[derive(Default)]
struct KeptResults {
    by_call: HashMap<u64, ToolResult>,
    lease: Option<Arc<Lease>>,
}

/// Keeps a result for a repeat of call `n`, if the task's share has room for it.
pub(super) fn keep(task: &Task, share: Arc<TaskShare>, n: u64, result: &ToolResult) {
    let (kept, memory) = (task.attachment::<Mutex<KeptResults>>(), result.memory());
    let kept = &mut *kept.lock();
    let lease = kept.lease.get_or_insert_with(|| Lease::new(share));
    if lease.memory() + memory <= MAX_KEPT_MEMORY && lease.try_reserve(memory).is_ok() {
        kept.by_call.insert(n, result.detached());
    }
}

/// The number of the call that was sent under this proposal's key and its answer, once it has ended. Returns
/// `None` if no call was sent under the key.
pub(super) async fn earlier_answer(
    store: &TaskStore,
    task: &Task,
    lease: &Lease,
    proposal: &Proposal,
) -> Result<Option<(u64, CallAnswer)>, Rejection> {
    let (Some(key), Ok(call)) = (proposal.idempotency, &proposal.call) else { return Ok(None) };
    let record = loop {
        lease.offload(lease.memory()).await;
        match task.read(|session| session.key_status(key, call)) {
            KeyStatus::Free => return Ok(None),
            KeyStatus::Reused => return Err(Rejection::KeyReused),
            KeyStatus::TooMany => return Err(Rejection::TooManyKeys),
            KeyStatus::Ended(ended) => break ResultRecord::from(ended),
            KeyStatus::UnderWay => tokio::time::sleep(POLL_INTERVAL).await,
        }
        store.refresh(task).await?;
    };
    let (n, kept) = (record.n, task.attachment::<Mutex<KeptResults>>());
    let memory = kept.lock().by_call.get(&n).map_or(0, ToolResult::memory);
    lease.try_grow_to(memory).or(Err(Rejection::NoMemory))?;
    lease.offload(memory).await;
    let answer = match kept.lock().by_call.get(&n).cloned() {
        Some(result) => CallAnswer::Ended { record, result },
        None => {
            let record = record.because("this call was sent before, and its result is no longer held");
            CallAnswer::Ended { record, result: ToolResult::Nothing }
        }
    };
    Ok(Some((n, answer)))
}
