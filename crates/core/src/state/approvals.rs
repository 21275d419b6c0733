//! One task's calls that wait for a person, and what people have decided.

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde_json::Value;

use crate::call::Call;
use crate::digest::Digest;
use crate::event::{ApprovalDecision, ApprovalRequest, CallRecord};
use crate::json::{JsonText, REDACTED};
use crate::verdict::Verdict;

/// How many bytes the calls that wait at one time may have together. A call that waits alone may have more.
const MAX_WAITING_BYTES: u64 = 8 << 20;
/// How many bytes of requests a task may leave unanswered in its life, which limits what it can store by asking.
const MAX_UNANSWERED_BYTES: u64 = 32 << 20;
/// A request counts as at least this large.
const MIN_REQUEST_BYTES: u64 = 4 << 10;
/// About how much memory a request or a decision takes, apart from its text.
const ENTRY_MEMORY: usize = 512;
/// About how much a value in doubt takes, in memory or in a record.
pub const DOUBT_BYTES: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct Approvals {
    requests: IndexMap<Digest, PendingApproval>,
    decisions: IndexMap<Digest, ApprovalDecision>,
    /// Pairs of a call's digest and the key that it was recorded under, where the two differ.
    aliases: Vec<(Digest, Digest)>,
    /// The [keys](crate::event::Doubt::key) of the values that a person has vouched for.
    remembered: IndexSet<Digest>,
    /// The sizes of the requests that wait, and of those that expired.
    unanswered_bytes: u64,
    /// The memory that the text in `requests` takes.
    text_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct PendingApproval {
    pub request: ApprovalRequest,
    pub action: String,
    /// These are dropped once the request has expired.
    pub args: JsonText,
    /// Whether parts of `args` are the journal's placeholders, as they are after a restart.
    pub redacted: bool,
    size: u64,
}

impl PendingApproval {
    /// Whether the approver is shown a placeholder in an argument that is in doubt.
    pub(crate) fn hides_a_doubt(&self) -> bool {
        let is_hidden =
            |args: &Value, name| args.get(name).is_none_or(|it| it.to_string().contains(REDACTED));
        self.redacted && {
            let args = self.args.to_value();
            let names: IndexSet<_> = self.request.doubts.iter().map(|doubt| &doubt.arg).collect();
            names.into_iter().any(|name| is_hidden(&args, name))
        }
    }

    fn has_expired_text(&self, now: Timestamp) -> bool {
        Timestamp::UNIX_EPOCH < self.request.expires_at && self.request.expires_at <= now
    }

    fn text_bytes(&self) -> usize {
        self.action.len()
            + self.args.as_str().len()
            + self.request.why.len()
            + self.request.doubts.len() * DOUBT_BYTES
    }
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
            let pending = PendingApproval {
                request: request.clone(),
                action: call.action.clone(),
                args: JsonText::of(&call.args),
                redacted,
                size: record.size.max(MIN_REQUEST_BYTES),
            };
            self.unanswered_bytes = self.unanswered_bytes.saturating_add(pending.size);
            self.text_bytes += pending.text_bytes();
            self.text_bytes -= self.requests.insert(key, pending).map_or(0, |expired| expired.text_bytes());
        } else if record.refusal.is_none() && record.verdicts.approval == Verdict::Pass {
            self.decisions.swap_remove(&key);
            self.remove_request(key);
        }
    }

    pub(super) fn apply_decision(&mut self, decision: &ApprovalDecision) {
        if let Some(pending) =
            self.requests.get(&decision.key).filter(|_| decision.approve && decision.remember.is_some())
        {
            self.remembered.extend(pending.request.doubts.iter().filter_map(|doubt| doubt.key));
        }
        self.remove_request(decision.key);
        self.decisions.insert(decision.key, decision.clone());
    }

    fn remove_request(&mut self, key: Digest) {
        if let Some(pending) = self.requests.shift_remove(&key) {
            self.unanswered_bytes = self.unanswered_bytes.saturating_sub(pending.size);
            self.text_bytes -= pending.text_bytes();
        }
    }

    /// Gives a waiting call the arguments that its record hides, so that the approver can see them.
    pub(crate) fn reveal(&mut self, key: Digest, call: &Call) {
        if let Some(pending) = self.requests.get_mut(&key).filter(|pending| pending.redacted) {
            self.text_bytes -= pending.text_bytes();
            (pending.args, pending.redacted) = (JsonText::of(&call.args), false);
            self.text_bytes += pending.text_bytes();
        }
    }

    /// Whether [`Self::free_expired`] has anything to free.
    pub fn has_expired_text(&self, now: Timestamp) -> bool {
        self.requests.values().any(|it| it.has_expired_text(now))
    }

    /// Drops what only an approver would have read of the requests that have expired.
    pub(crate) fn free_expired(&mut self, now: Timestamp) {
        let nothing = JsonText::of(&serde_json::Value::Null);
        for expired in self.requests.values_mut().filter(|it| it.has_expired_text(now)) {
            self.text_bytes -= expired.text_bytes();
            (expired.action, expired.request.why, expired.args) =
                (String::new(), String::new(), nothing.clone());
            expired.request.doubts = Vec::new();
            self.text_bytes += expired.text_bytes();
            // It must stay expired even if the clock is set back.
            expired.request.expires_at = Timestamp::UNIX_EPOCH;
        }
    }

    /// Whether the task may ask about one more call of this size.
    pub(crate) fn has_room_for(&self, size: u64, now: Timestamp) -> bool {
        let (size, waiting) = (size.max(MIN_REQUEST_BYTES), self.pending(now).map(|it| it.size).sum::<u64>());
        let fits = |used: u64, limit| used == 0 || used.saturating_add(size) <= limit;
        fits(waiting, MAX_WAITING_BYTES) && fits(self.unanswered_bytes, MAX_UNANSWERED_BYTES)
    }

    pub(super) fn memory(&self) -> usize {
        self.text_bytes
            + (self.requests.len() + self.decisions.len() + self.aliases.len()) * ENTRY_MEMORY
            + self.remembered.len() * DOUBT_BYTES
    }

    pub(crate) fn remembers(&self, key: Digest) -> bool {
        self.remembered.contains(&key)
    }

    pub(crate) fn remembers_any(&self) -> bool {
        !self.remembered.is_empty()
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
