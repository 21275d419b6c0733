//! One task's `Idempotency-Key`s. A call that is proposed again under its key is not sent again.

use std::collections::HashMap;

use crate::call::Call;
use crate::digest::Digest;
use crate::event::{CallOutcome, CallRecord, IdempotencyKey, ResultRecord};

/// How many keys one task may use. A key is never forgotten, because its call could then be sent twice.
pub const MAX_IDEMPOTENCY_KEYS: usize = 50_000;
/// About how much memory one key takes, with the table's spare room.
const KEY_MEMORY: usize = 200;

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
    Ended(EndedCall),
    /// The key is bound to another call.
    Reused,
    /// The key is new, and the task has used as many as it may.
    TooMany,
}

/// What a repeated call is told of the first one's result.
#[derive(Clone, Debug)]
pub struct EndedCall {
    n: u64,
    outcome: CallOutcome,
    ran: bool,
    status: Option<u16>,
    error: Option<Box<str>>,
}

impl From<EndedCall> for ResultRecord {
    fn from(EndedCall { n, outcome, ran, status, error }: EndedCall) -> Self {
        Self { status, error: error.map(String::from), ..Self::new(n, outcome, ran) }
    }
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
        let Some((_, key_status)) =
            self.under_way.remove(&result.n).and_then(|key| self.by_key.get_mut(&key))
        else {
            return;
        };
        let ResultRecord { n, outcome, ran, status, .. } = *result;
        let ended = EndedCall { n, outcome, ran, status, error: result.error.as_deref().map(Box::from) };
        *key_status = if ran || status.is_some() { KeyStatus::Ended(ended) } else { KeyStatus::Free };
    }

    pub(super) fn status(&self, key: IdempotencyKey, call: &Call) -> KeyStatus {
        match self.by_key.get(&key.key) {
            None if self.by_key.len() >= MAX_IDEMPOTENCY_KEYS => KeyStatus::TooMany,
            None => KeyStatus::Free,
            Some((bound, status)) if *bound == key.call || *bound == call.digest_as_written() => {
                status.clone()
            }
            Some(_) => KeyStatus::Reused,
        }
    }

    pub(super) fn memory(&self) -> usize {
        self.by_key.len() * KEY_MEMORY
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_has_used_all_its_keys_can_still_repeat_an_old_one() {
        let call = Call { action: "pay".to_owned(), args: serde_json::json!({}) };
        let key = |index: usize| IdempotencyKey { key: Digest::of(index.to_string()), call: call.digest() };
        let mut keys = IdempotencyKeys::default();
        for index in 0..MAX_IDEMPOTENCY_KEYS {
            assert!(matches!(keys.status(key(index), &call), KeyStatus::Free));
            keys.apply_call(&CallRecord::default(), key(index));
        }
        assert!(matches!(keys.status(key(MAX_IDEMPOTENCY_KEYS), &call), KeyStatus::TooMany));
        assert!(matches!(keys.status(key(0), &call), KeyStatus::UnderWay));
    }
}
