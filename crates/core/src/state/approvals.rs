//! One task's calls that wait for a person, and what people have decided.

use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;

use crate::call::Call;
use crate::digest::Digest;
use crate::event::{ApprovalDecision, ApprovalRequest, CallRecord};
use crate::verdict::Verdict;

#[derive(Clone, Debug, Default)]
pub struct Approvals {
    requests: IndexMap<Digest, PendingApproval>,
    decisions: IndexMap<Digest, ApprovalDecision>,
    /// Pairs of a call's digest and the key that it was recorded under, where the two differ.
    aliases: Vec<(Digest, Digest)>,
}

#[derive(Clone, Debug)]
pub struct PendingApproval {
    pub request: ApprovalRequest,
    pub call: Arc<Call>,
    /// Whether parts of `call` are the journal's placeholders, as they are after a restart.
    pub redacted: bool,
}

impl Approvals {
    pub(super) fn apply_call(&mut self, record: &CallRecord) {
        let (Some(request), Some(call)) = (&record.approval, &record.proposal) else { return };
        let key = request.key;
        if record.is_pending() && self.requests.get(&key).is_none_or(|it| it.request.n != request.n) {
            let redacted = !record.redacted.is_empty();
            let alias = (!redacted).then(|| (call.digest(), key));
            self.aliases.extend(alias.filter(|alias| alias.0 != key && !self.aliases.contains(alias)));
            self.decisions.swap_remove(&key);
            self.requests
                .insert(key, PendingApproval { request: request.clone(), call: Arc::clone(call), redacted });
        } else if record.refusal.is_none() && record.verdicts.approval == Verdict::Pass {
            self.decisions.swap_remove(&key);
            self.requests.shift_remove(&key);
        }
    }

    pub(super) fn apply_decision(&mut self, decision: &ApprovalDecision) {
        self.requests.shift_remove(&decision.key);
        self.decisions.insert(decision.key, decision.clone());
    }

    /// Gives a waiting call the arguments that its record hides, so that the approver can see them.
    pub(crate) fn reveal(&mut self, key: Digest, call: &Arc<Call>) {
        if let Some(pending) = self.requests.get_mut(&key).filter(|pending| pending.redacted) {
            (pending.call, pending.redacted) = (Arc::clone(call), false);
        }
    }

    /// The key under which this call, or an equal one, is known. A stored key may be
    /// [`Call::digest_as_written`], so that is looked for too.
    pub fn key_of(&self, call: &Call) -> Digest {
        let digest = call.digest();
        let aliases = self.aliases.iter().filter(|(of, _)| *of == digest).map(|(_, key)| *key);
        let mut candidates = [call.digest_as_written(), digest].into_iter().chain(aliases);
        candidates
            .find(|key| self.requests.contains_key(key) || self.decisions.contains_key(key))
            .unwrap_or(digest)
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.decisions.is_empty()
    }

    /// The requests that are undecided and have not expired.
    pub fn pending(&self, now: Timestamp) -> impl Iterator<Item = &PendingApproval> {
        self.requests.values().filter(move |pending| now < pending.request.expires_at)
    }

    /// The undecided request under this key, even if it has expired.
    pub fn request(&self, key: Digest) -> Option<&ApprovalRequest> {
        self.requests.get(&key).map(|pending| &pending.request)
    }

    pub fn decision(&self, key: Digest) -> Option<&ApprovalDecision> {
        self.decisions.get(&key)
    }

    /// The denials, and the approvals that have not been used.
    pub fn decisions(&self) -> impl Iterator<Item = &ApprovalDecision> {
        self.decisions.values()
    }

    /// How many calls have asked, and have neither run nor been denied.
    pub(super) fn unfinished(&self) -> u64 {
        (self.requests.len() + self.decisions().filter(|decision| decision.approve).count()) as u64
    }
}
