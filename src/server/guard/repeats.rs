//! `Idempotency-Key`: a call that is proposed again under its key is answered, and not sent again.

use std::collections::HashMap;
use std::time::Duration;

use taskgate_core::Digest;
use taskgate_core::event::{CallRecord, IdempotencyKey, ResultRecord};

use super::table::Inner;
use super::{Answer, Declined, Guard, Reply, Returned, Task};

/// How much of its results one task keeps for repeats. Past it, a repeat gets only the outcome.
const KEPT_BYTES: usize = 8 << 20;
/// How often a repeat looks whether its call has ended.
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// One task's keys. But for the results, they are a fold over its events.
#[derive(Default)]
pub(super) struct Repeats {
    by_key: HashMap<Digest, Bound>,
    under_way: HashMap<u64, Digest>,
    kept_bytes: usize,
}

struct Bound {
    call: Digest,
    state: State,
    /// What the agent got, if this process sent the call.
    returned: Option<Returned>,
}

enum State {
    /// The call was refused, or never left, so it may be proposed again.
    Unsent,
    UnderWay,
    Ended(ResultRecord),
}

impl Repeats {
    pub(super) fn called(&mut self, called: &CallRecord) {
        let Some(IdempotencyKey { key, call }) = called.idempotency else { return };
        let bound = self.by_key.entry(key).or_insert(Bound { call, state: State::Unsent, returned: None });
        if called.refusal.is_none() {
            bound.state = State::UnderWay;
            self.under_way.insert(called.n, key);
        }
    }

    pub(super) fn settled(&mut self, settled: &ResultRecord) {
        let Some(bound) = self.under_way.remove(&settled.n).and_then(|key| self.by_key.get_mut(&key)) else {
            return;
        };
        let bare = ResultRecord {
            status: settled.status,
            error: settled.error.clone(),
            ..ResultRecord::new(settled.n, settled.outcome, settled.ran)
        };
        if settled.ran || settled.status.is_some() {
            bound.state = State::Ended(bare);
        } else {
            (bound.state, bound.returned) = (State::Unsent, None);
        }
    }

    /// Keeps what the agent gets of call `n`, before its result is recorded.
    pub(super) fn keep(&mut self, n: u64, returned: &Returned) {
        let Some(bound) = self.under_way.get(&n).and_then(|key| self.by_key.get_mut(key)) else { return };
        let size = match returned {
            Returned::Nothing => 0,
            Returned::Http(response, _) => response.body.len(),
            Returned::Value(value) | Returned::Mcp(Ok(value) | Err(value)) => value.to_string().len(),
        };
        if self.kept_bytes + size <= KEPT_BYTES {
            (self.kept_bytes, bound.returned) = (self.kept_bytes + size, Some(returned.clone()));
        }
    }
}

impl Inner {
    /// What the key is bound to, unless the call may be proposed under it.
    fn bound(&self, IdempotencyKey { key, call }: IdempotencyKey) -> Result<Option<&Bound>, Declined> {
        match self.repeats.as_ref().and_then(|repeats| repeats.by_key.get(&key)) {
            Some(bound) if bound.call != call => Err(Declined::KeyReused),
            bound => Ok(bound.filter(|bound| !matches!(bound.state, State::Unsent))),
        }
    }

    pub(super) fn is_free(&self, idempotency: IdempotencyKey) -> bool {
        matches!(self.bound(idempotency), Ok(None))
    }
}

impl Guard {
    /// The answer to the call that was sent under this key, once it has ended. `None` if none was.
    pub(super) async fn earlier(
        &self,
        task: &Task,
        idempotency: IdempotencyKey,
    ) -> Result<Option<Reply>, Declined> {
        let (settled, returned) = loop {
            match task.inner.lock().bound(idempotency)? {
                None => return Ok(None),
                Some(Bound { state: State::Ended(settled), returned, .. }) => {
                    break (settled.clone(), returned.clone());
                }
                Some(_) => {}
            }
            tokio::time::sleep(LOOK_EVERY).await;
            self.refresh(task).await?;
        };
        let n = settled.n;
        let answer = match returned {
            Some(returned) => Answer::Ended { settled, returned },
            None => Answer::Ended {
                settled: settled.because("this call was sent before, and its result is no longer held"),
                returned: Returned::Nothing,
            },
        };
        Ok(Some(Reply { n, answer, task: self.standing(&self.active(), task) }))
    }
}
