//! One task's `Idempotency-Key`s. A call that is proposed again under its key is not sent again.

use std::collections::HashMap;

use crate::call::Call;
use crate::digest::Digest;
use crate::event::{CallRecord, IdempotencyKey, ResultRecord};

#[derive(Clone, Debug, Default)]
pub(super) struct IdempotencyKeys {
    /// For each key, the digest of the call that it is bound to, and how far that call has come.
    by_key: HashMap<Digest, (Digest, KeyStatus)>,
    under_way: HashMap<u64, Digest>,
}

#[derive(Clone, Debug)]
pub enum KeyStatus {
    /// Nothing was sent under the key, so the call may be proposed.
    Free,
    UnderWay,
    Ended(Box<ResultRecord>),
    /// The key is bound to another call.
    Reused,
}

impl IdempotencyKeys {
    pub(super) fn apply_call(&mut self, record: &CallRecord, IdempotencyKey { key, call }: IdempotencyKey) {
        let (_, status) = self.by_key.entry(key).or_insert((call, KeyStatus::Free));
        if record.refusal.is_none() {
            *status = KeyStatus::UnderWay;
            self.under_way.insert(record.n, key);
        }
    }

    pub(super) fn apply_result(&mut self, result: &ResultRecord) {
        let Some((_, status)) = self.under_way.remove(&result.n).and_then(|key| self.by_key.get_mut(&key))
        else {
            return;
        };
        let summary = ResultRecord {
            status: result.status,
            error: result.error.clone(),
            ..ResultRecord::new(result.n, result.outcome, result.ran)
        };
        let was_sent = result.ran || result.status.is_some();
        *status = if was_sent { KeyStatus::Ended(Box::new(summary)) } else { KeyStatus::Free };
    }

    pub(super) fn status(&self, key: IdempotencyKey, call: &Call) -> KeyStatus {
        match self.by_key.get(&key.key) {
            None => KeyStatus::Free,
            Some((bound, status)) if *bound == key.call || *bound == call.digest_as_written() => {
                status.clone()
            }
            Some(_) => KeyStatus::Reused,
        }
    }
}
