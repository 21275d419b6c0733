//! A task's requests for approval that no longer wait, so that people and agents can look up what became of them.

use indexmap::IndexMap;
use jiff::Timestamp;

use super::approvals::{ENTRY_MEMORY, PendingApproval};
use crate::digest::Digest;
use crate::event::{ApprovalDecision, ApprovalState};

/// How many requests one task keeps. An approval that is still unused is kept beyond that.
const MAX_KEPT: usize = 256;

#[derive(Clone, Debug, Default)]
pub(super) struct ApprovalHistory {
    /// These are filed under the number of the call that first asked.
    settled: IndexMap<u64, SettledApproval>,
    memory: usize,
}

#[derive(Clone, Debug)]
pub(super) struct SettledApproval {
    pub(super) asked: PendingApproval,
    pub(super) state: ApprovalState,
    pub(super) decision: Option<ApprovalDecision>,
}

impl SettledApproval {
    fn memory(&self) -> usize {
        let reason = self.decision.as_ref().and_then(|it| it.reason.as_ref());
        ENTRY_MEMORY + self.asked.text_bytes() + reason.map_or(0, String::len)
    }

    pub(super) fn has_lapsed(&self, now: Timestamp) -> bool {
        self.state == ApprovalState::Approved && self.decision.as_ref().is_some_and(|it| it.expires_at <= now)
    }
}

impl ApprovalHistory {
    /// Only an approved call can still be run, so the others lose large arguments.
    pub(super) fn add(&mut self, mut entry: SettledApproval) {
        if entry.state != ApprovalState::Approved {
            entry.asked.drop_large_arguments();
        }
        self.memory += entry.memory();
        self.settled.insert(entry.asked.request.n, entry);
        if self.settled.len() > MAX_KEPT
            && let Some(oldest) = self.settled.values().position(|it| it.state != ApprovalState::Approved)
        {
            self.take(oldest);
        }
    }

    /// The unused approval that has this key.
    pub(super) fn approved(&self, key: Digest) -> Option<&PendingApproval> {
        let approved = self.entries().filter(|it| it.state == ApprovalState::Approved);
        approved.map(|it| &it.asked).find(|asked| asked.request.key == key)
    }

    pub(super) fn take_approved(&mut self, key: Digest) -> Option<SettledApproval> {
        self.take(self.settled.get_index_of(&self.approved(key)?.request.n)?)
    }

    /// Takes out the request whose approval has this number, unless a call has used it.
    pub(super) fn take_unused(&mut self, n: u64) -> Option<SettledApproval> {
        let is_unused = |it: &SettledApproval| {
            it.state != ApprovalState::Used && it.decision.as_ref().is_some_and(|it| it.approve && it.n == n)
        };
        self.take(self.settled.values().position(is_unused)?)
    }

    fn take(&mut self, index: usize) -> Option<SettledApproval> {
        let (_, entry) = self.settled.shift_remove_index(index)?;
        self.memory -= entry.memory();
        Some(entry)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &SettledApproval> {
        self.settled.values()
    }

    pub(super) fn memory(&self) -> usize {
        self.memory
    }
}
