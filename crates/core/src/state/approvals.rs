//! One family's calls that wait for a person, and what people have decided.

use indexmap::{IndexMap, IndexSet};
use jiff::Timestamp;
use serde_json::Value;

use super::approval_history::{ApprovalHistory, SettledApproval};
use crate::call::Call;
use crate::digest::Digest;
use crate::event::{ApprovalDecision, ApprovalRequest, ApprovalState, CallRecord};
use crate::json::{JsonText, REDACTED};
use crate::verdict::Verdict;

/// How many bytes the calls that wait at one time may have together. A call that waits alone may have more.
const MAX_WAITING_BYTES: u64 = 8 << 20;
/// How many bytes of requests a task may leave unanswered in its life, which limits what it can store by asking.
const MAX_UNANSWERED_BYTES: u64 = 32 << 20;
/// A request counts as at least this large.
const MIN_REQUEST_BYTES: u64 = 4 << 10;
/// A call that can no longer run keeps its arguments only if they have at most this many bytes.
const MAX_KEPT_ARGUMENTS: usize = 1 << 10;
/// About how much memory a request or a decision takes, apart from its text.
pub(super) const ENTRY_MEMORY: usize = 512;
/// About how much a value in doubt takes, in memory or in a record.
pub const DOUBT_BYTES: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct Approvals {
    requests: IndexMap<Digest, PendingApproval>,
    decisions: IndexMap<Digest, ApprovalDecision>,
    /// Pairs of a call's digest and the key that it was recorded under, where the two differ.
    aliases: Vec<(Digest, Digest)>,
    /// The [keys](crate::event::Doubt::key) of the values that a person has vouched for, each with the number of
    /// approvals that did so.
    remembered: IndexMap<Digest, u32>,
    history: ApprovalHistory,
    /// The sizes of the requests that wait, and of those that expired.
    unanswered_bytes: u64,
    /// The memory that the text in `requests` takes.
    text_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct PendingApproval {
    pub request: ApprovalRequest,
    /// The number of the child task that asked, or 0 for the root.
    pub child: usize,
    /// A family notes this for the metrics. No verdict depends on it.
    pub asked_at: Option<Timestamp>,
    /// Whether the call was taken from a model's reply.
    pub from_model: bool,
    pub action: String,
    /// Large ones become null once the call can no longer run.
    pub args: JsonText,
    /// Whether parts of `args` are the journal's placeholders, as they are after a restart.
    pub redacted: bool,
    size: u64,
    /// Once this is set, the request stays expired even if the clock is set back.
    is_freed: bool,
}

/// A request for approval, with what has become of it.
#[derive(Clone, Copy)]
pub struct ApprovalStatus<'a> {
    pub asked: &'a PendingApproval,
    pub state: ApprovalState,
    /// This is the latest, if an approval was taken back.
    pub decision: Option<&'a ApprovalDecision>,
}

impl<'a> ApprovalStatus<'a> {
    /// The approval, if a person gave one and no call has used it. It may have expired or been withdrawn by a new
    /// message, but what it remembered holds until it is taken back.
    pub fn unused_approval(&self) -> Option<&'a ApprovalDecision> {
        self.decision.filter(|decision| decision.approve && self.state != ApprovalState::Used)
    }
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

    /// The call as the agent proposed it, unless some of it has been hidden or dropped.
    pub fn call(&self) -> Option<Call> {
        let args = Some(self.args.to_value()).filter(|args| !self.redacted && !args.is_null())?;
        Some(Call { action: self.action.clone(), args })
    }

    fn waits(&self, now: Timestamp) -> bool {
        !self.is_freed && now < self.request.expires_at
    }

    fn has_expired_text(&self, now: Timestamp) -> bool {
        !self.is_freed && !self.waits(now)
    }

    pub(super) fn drop_large_arguments(&mut self) {
        if self.args.as_str().len() > MAX_KEPT_ARGUMENTS {
            self.args = JsonText::of(&Value::Null);
        }
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.action.len()
            + self.args.as_str().len()
            + self.request.why.len()
            + self.request.doubts.len() * DOUBT_BYTES
    }
}

impl Approvals {
    pub(super) fn apply_call(&mut self, record: &CallRecord, child: usize) {
        let (Some(request), Some(call)) = (&record.approval, &record.proposal) else { return };
        let key = request.key;
        if record.is_pending() && self.requests.get(&key).is_none_or(|it| it.request.n != request.n) {
            let redacted = !record.redacted.is_empty();
            let alias = (!redacted && request.call.is_none()).then(|| (call.digest(), key));
            self.aliases.extend(alias.filter(|alias| alias.0 != key && !self.aliases.contains(alias)));
            self.end_approval(key, ApprovalState::Expired);
            let pending = PendingApproval {
                request: request.clone(),
                child,
                asked_at: None,
                from_model: record.model.is_some(),
                action: call.action.clone(),
                args: JsonText::of(&call.args),
                redacted,
                size: record.size.max(MIN_REQUEST_BYTES),
                is_freed: false,
            };
            self.unanswered_bytes = self.unanswered_bytes.saturating_add(pending.size);
            self.text_bytes += pending.text_bytes();
            if let Some(asked) = self.requests.insert(key, pending) {
                self.text_bytes -= asked.text_bytes();
                self.history.add(SettledApproval { asked, state: ApprovalState::Expired, decision: None });
            }
        } else if record.refusal.is_none() && record.verdicts.approval == Verdict::Pass {
            self.end_approval(key, ApprovalState::Used);
            self.settle(key, ApprovalState::Withdrawn, None);
        }
    }

    pub(crate) fn note_asked_at(&mut self, n: u64, at: Timestamp) {
        self.requests.values_mut().filter(|it| it.request.n == n).for_each(|it| it.asked_at = Some(at));
    }

    pub(super) fn apply_decision(&mut self, decision: &ApprovalDecision) {
        if decision.withdrawn {
            return self.take_back(decision);
        }
        if let Some(pending) =
            self.requests.get(&decision.key).filter(|_| decision.approve && decision.remember.is_some())
        {
            for key in pending.request.doubts.iter().filter_map(|doubt| doubt.key) {
                *self.remembered.entry(key).or_default() += 1;
            }
        }
        let state = if decision.approve { ApprovalState::Approved } else { ApprovalState::Denied };
        self.settle(decision.key, state, Some(decision));
        self.decisions.insert(decision.key, decision.clone());
    }

    fn take_back(&mut self, withdrawal: &ApprovalDecision) {
        if self.request(withdrawal.key).is_some_and(|request| request.n == withdrawal.n) {
            return self.settle(withdrawal.key, ApprovalState::Withdrawn, None);
        }
        let Some(entry) = self.history.take_unused(withdrawal.n) else { return };
        // If the approval had already ended, its key may belong to a later request by now.
        if entry.state == ApprovalState::Approved {
            self.decisions.swap_remove(&withdrawal.key);
        }
        let was_remembered = entry.decision.as_ref().is_some_and(|it| it.remember.is_some());
        for key in entry.asked.request.doubts.iter().filter_map(|doubt| doubt.key).filter(|_| was_remembered)
        {
            self.remembered.entry(key).and_modify(|approvals| *approvals = approvals.saturating_sub(1));
        }
        self.remembered.retain(|_, approvals| *approvals > 0);
        let decision = Some(withdrawal.clone());
        self.history.add(SettledApproval { state: ApprovalState::Withdrawn, decision, ..entry });
    }

    /// Ends every approval that has not been used. What it remembered stays.
    pub(super) fn withdraw_unused(&mut self) {
        for key in Vec::from_iter(self.decisions().filter(|it| it.approve).map(|it| it.key)) {
            self.end_approval(key, ApprovalState::Withdrawn);
        }
    }

    /// Ends the requests and the unused approvals of child tasks that take no more calls, so that they take no room
    /// from the others.
    pub(crate) fn withdraw_requests_of(&mut self, children: &[usize]) {
        let approved = self.history.entries().filter(|it| it.state == ApprovalState::Approved);
        let open = self.requests.values().chain(approved.map(|it| &it.asked));
        for key in Vec::from_iter(open.filter(|it| children.contains(&it.child)).map(|it| it.request.key)) {
            self.settle(key, ApprovalState::Withdrawn, None);
            self.end_approval(key, ApprovalState::Withdrawn);
        }
    }

    /// Ends the decision under this key, if there is one.
    fn end_approval(&mut self, key: Digest, state: ApprovalState) {
        self.decisions.swap_remove(&key);
        if let Some(entry) = self.history.take_approved(key) {
            self.history.add(SettledApproval { state, ..entry });
        }
    }

    /// Ends the wait of the request under this key, if there is one.
    fn settle(&mut self, key: Digest, state: ApprovalState, decision: Option<&ApprovalDecision>) {
        if let Some(asked) = self.requests.shift_remove(&key) {
            self.unanswered_bytes = self.unanswered_bytes.saturating_sub(asked.size);
            self.text_bytes -= asked.text_bytes();
            self.history.add(SettledApproval { asked, state, decision: decision.cloned() });
        }
    }

    /// Every request that is still known, as it stands in a task that still takes calls.
    pub fn statuses(&self, now: Timestamp) -> impl Iterator<Item = ApprovalStatus<'_>> {
        let undecided = self.requests.values().map(move |asked| {
            let state = if asked.waits(now) { ApprovalState::Pending } else { ApprovalState::Expired };
            ApprovalStatus { asked, state, decision: None }
        });
        undecided.chain(self.history.entries().map(move |entry| {
            let state = if entry.has_lapsed(now) { ApprovalState::Expired } else { entry.state };
            ApprovalStatus { asked: &entry.asked, state, decision: entry.decision.as_ref() }
        }))
    }

    /// Gives a waiting call the arguments that its record hides, so that the approver can see them.
    pub(crate) fn reveal(&mut self, key: Digest, call: &Call) {
        let is_the_call = |it: &ApprovalRequest| it.call.is_none_or(|seen| seen == call.digest());
        if let Some(pending) =
            self.requests.get_mut(&key).filter(|it| it.redacted && is_the_call(&it.request))
        {
            self.text_bytes -= pending.text_bytes();
            (pending.args, pending.redacted) = (JsonText::of(&call.args), false);
            self.text_bytes += pending.text_bytes();
        }
    }

    /// Whether [`Self::free_expired`] has anything to free.
    pub fn has_expired_text(&self, now: Timestamp) -> bool {
        self.requests.values().any(|it| it.has_expired_text(now))
    }

    /// Drops the large arguments of the requests that have expired.
    pub(crate) fn free_expired(&mut self, now: Timestamp) {
        for expired in self.requests.values_mut().filter(|it| it.has_expired_text(now)) {
            self.text_bytes -= expired.text_bytes();
            expired.drop_large_arguments();
            (expired.request.doubts, expired.is_freed) = (Vec::new(), true);
            self.text_bytes += expired.text_bytes();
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
            + self.history.memory()
            + (self.requests.len() + self.decisions.len() + self.aliases.len()) * ENTRY_MEMORY
            + self.remembered.len() * DOUBT_BYTES
    }

    pub(crate) fn remembers(&self, key: Digest) -> bool {
        self.remembered.contains_key(&key)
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
        self.requests.values().filter(move |pending| pending.waits(now))
    }

    /// The requests that are undecided, with those that have expired.
    pub fn undecided(&self) -> impl Iterator<Item = &PendingApproval> {
        self.requests.values()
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

    /// The call that the unused approval under this key was given for.
    pub(crate) fn approved(&self, key: Digest) -> Option<&PendingApproval> {
        self.history.approved(key)
    }
}
