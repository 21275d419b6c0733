//! `Idempotency-Key`: a call that is proposed again under its key is answered, and not sent again.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{Answer, Declined, Returned, Task};
use crate::digest::Digest;
use crate::engine::event::{Ending, Event, Idempotency, Settled};

/// How much of its results one task keeps for repeats. Past it, a repeat gets only the outcome.
const KEPT_BYTES: usize = 8 << 20;

/// One task's keys.
#[derive(Default)]
pub(super) struct Repeats {
    by_key: HashMap<Digest, (Digest, Slot)>,
    /// During a restart: the calls whose results are still to be read.
    unsettled: HashMap<u64, Slot>,
    kept_bytes: usize,
}

/// How the key's call ended, once it has been sent. Its lock makes a repeat wait for that.
type Slot = Arc<Mutex<Option<(Settled, Returned)>>>;

/// The sole right to propose under one key.
pub(super) struct Turn(OwnedMutexGuard<Option<(Settled, Returned)>>);

impl Repeats {
    fn slot(&mut self, Idempotency { key, call }: Idempotency) -> Result<Slot, Declined> {
        let (bound, slot) = self.by_key.entry(key).or_insert_with(|| (call, Slot::default()));
        if *bound == call { Ok(Arc::clone(slot)) } else { Err(Declined::KeyReused) }
    }

    /// Folds in a record at a restart. The journal has each call's outcome, but not what the agent got.
    pub(super) fn restore(&mut self, event: &Event) {
        let (slot, settled) = match event {
            Event::Call(called) => {
                let Some(slot) =
                    called.idempotency.and_then(|it| self.slot(it).ok()).filter(|_| called.refusal.is_none())
                else {
                    return;
                };
                self.unsettled.insert(called.n, Arc::clone(&slot));
                (slot, Settled::new(called.n, Ending::Unknown, true))
            }
            Event::Result(settled) => match self.unsettled.remove(&settled.n) {
                Some(slot) => (slot, bare(settled)),
                None => return,
            },
            _ => return,
        };
        if let Ok(mut ended) = slot.try_lock() {
            *ended = was_sent(&settled).then(|| without_result(settled));
        }
    }
}

impl Turn {
    pub(super) async fn take(task: &Task, idempotency: Idempotency) -> Result<Self, Declined> {
        let slot = task.inner.lock().repeats.get_or_insert_default().slot(idempotency)?;
        Ok(Self(slot.lock_owned().await))
    }

    /// The call's number and its answer, if it has been sent.
    pub(super) fn earlier(&self) -> Option<(u64, Answer)> {
        self.0.clone().map(|(settled, returned)| (settled.n, Answer::Ended { settled, returned }))
    }

    /// A call that was refused, or never left, may be proposed again under its key.
    pub(super) fn finish(mut self, task: &Task, answer: &Answer) {
        let Answer::Ended { settled, returned } = answer else { return };
        let size = match returned {
            Returned::Nothing => 0,
            Returned::Http(response, _) => response.body.len(),
            Returned::Value(value) | Returned::Mcp(Ok(value) | Err(value)) => value.to_string().len(),
        };
        let mut inner = task.inner.lock();
        let kept = &mut inner.repeats.get_or_insert_default().kept_bytes;
        *self.0 = was_sent(settled).then(|| {
            if *kept + size > KEPT_BYTES {
                return without_result(bare(settled));
            }
            *kept += size;
            (bare(settled), returned.clone())
        });
    }
}

fn was_sent(settled: &Settled) -> bool {
    settled.ran || settled.status.is_some()
}

fn bare(settled: &Settled) -> Settled {
    Settled {
        status: settled.status,
        error: settled.error.clone(),
        ..Settled::new(settled.n, settled.outcome, settled.ran)
    }
}

fn without_result(settled: Settled) -> (Settled, Returned) {
    (settled.because("this call was sent before, and its result is no longer held"), Returned::Nothing)
}
