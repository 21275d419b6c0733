//! The ledgers in Redis, and this replica's copies of them.
//!
//! A ledger is a hash. Its `state` is JSON, its `version` is the digest of that, and `expires` is the millisecond from
//! which it is no longer needed, if there is one. An append names the version of each ledger that its decision read.

use std::sync::Arc;

use jiff::Timestamp;
use redis::{ScriptInvocation, cmd};
use serde::{Deserialize, Serialize};
use taskgate_core::{Digest, Ledger};
use tokio::sync::{Mutex as AsyncMutex, MutexGuard as AsyncMutexGuard};

use super::Replica;
use super::commands::key;
use crate::store::StoreError;
use crate::store::tasks::ledgers::{LedgerTable, LedgerWrite};

const VERSION: u64 = 1;
const TURNS: usize = 64;

#[derive(Serialize, Deserialize)]
struct StoredLedger<L> {
    v: u64,
    ledger: L,
}

pub(in crate::store::tasks) struct LedgerCopies {
    /// A copy may be out of date or missing. An append then fails, and the copy is read again.
    pub(in crate::store::tasks) table: LedgerTable,
    /// This replica's writers of one ledger take turns, or else all but one would fail in each round.
    turns: [AsyncMutex<()>; TURNS],
}

impl Default for LedgerCopies {
    fn default() -> Self {
        Self { table: LedgerTable::default(), turns: std::array::from_fn(|_| AsyncMutex::default()) }
    }
}

impl LedgerCopies {
    /// Returns `None` if none of the ledgers is changed.
    pub(super) async fn take_turn(&self, writes: &[LedgerWrite]) -> Option<AsyncMutexGuard<'_, ()>> {
        let changed = writes.iter().filter(|write| write.after.is_some());
        let place = changed.map(|write| usize::from(write.name.start()[0]) % TURNS).min()?;
        Some(self.turns.get(place)?.lock().await)
    }

    /// Takes the ledgers that Redis has just stored.
    pub(super) fn stored(&self, writes: &[LedgerWrite], now: Timestamp) {
        for write in writes.iter().filter(|write| write.after.is_some()) {
            self.table.lock().set(write.name, write.after.clone(), now);
        }
    }
}

impl Replica {
    pub(in crate::store::tasks) async fn read_ledgers(&self, names: &[Digest]) -> Result<(), StoreError> {
        for name in names {
            let state: Option<Vec<u8>> =
                self.redis.connection.query(cmd("HGET").arg((key_of(*name), "state"))).await?;
            let ledger = state.map(|state| parse(&state)).transpose()?;
            self.ledgers.table.lock().set(*name, ledger, Timestamp::now());
        }
        Ok(())
    }
}

/// Adds the keys and the arguments that `append.lua` takes for each ledger.
pub(super) fn add_to_script(script: &mut ScriptInvocation, writes: &[LedgerWrite]) {
    let stored = |ledger: &Option<Arc<Ledger>>| match ledger {
        Some(ledger) => {
            let state = serde_json::to_vec(&StoredLedger { v: VERSION, ledger }).unwrap_or_default();
            (Digest::of(&state).to_string(), state)
        }
        None => Default::default(),
    };
    for LedgerWrite { name, before, after } in writes {
        let ((version, state), expires) = (stored(after), after.as_ref().and_then(|it| it.expires_at()));
        script.key(key_of(*name)).arg(stored(before).0).arg(version).arg(state);
        script.arg(expires.map_or(String::new(), |at| at.to_string()));
    }
}

fn key_of(name: Digest) -> String {
    key("ledger", name.hex().as_str())
}

fn parse(state: &[u8]) -> Result<Arc<Ledger>, StoreError> {
    let stored = serde_json::from_slice::<StoredLedger<Ledger>>(state).ok().filter(|it| it.v == VERSION);
    stored.map(|it| Arc::new(it.ledger)).ok_or_else(|| {
        tracing::error!("the store holds a ledger that is damaged, or from a later taskgate");
        StoreError
    })
}
