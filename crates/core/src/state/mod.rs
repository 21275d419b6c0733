//! A task's state. It follows from the task's events alone, so a new policy cannot change the past.

mod allowance;
mod approval_history;
mod approvals;
mod captures;
mod executed;
mod idempotency;
mod model_calls;
mod origins;
mod spending;

use std::collections::VecDeque;
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::Serialize;

use self::allowance::RecordAllowance;
pub use self::allowance::SMALL_CALL_BYTES;
use self::approvals::Approvals;
pub use self::approvals::{ApprovalStatus, DOUBT_BYTES, PendingApproval};
use self::captures::Captures;
pub use self::captures::{CaptureSize, CapturedPart, CapturedValues, Gap};
pub use self::executed::ExecutedCounts;
use self::idempotency::IdempotencyKeys;
pub use self::idempotency::{KeyStatus, MAX_IDEMPOTENCY_KEYS};
use self::model_calls::ModelCalls;
pub(crate) use self::origins::Fingerprinter;
use self::origins::OriginIndex;
use self::spending::Spending;
use crate::call::Call;
use crate::event::{
    CallOutcome, CallRecord, Charge, CloseRecord, Event, IdempotencyKey, OpenRecord, ReplyCounts,
    ResultRecord,
};
use crate::json::{SharedJson, heap_size};
use crate::verdict::{Reason, Verdict, Verdicts};

/// How many calls of tools with no upstream stay open to the host's report.
const MAX_REPORTABLE: usize = 256;
/// About how much memory an entry of a small table takes, with the table's spare room.
const ENTRY_MEMORY: usize = 160;

#[derive(Clone, Debug)]
pub struct TaskState {
    pub opened: Arc<OpenRecord>,
    pub opened_at: Timestamp,
    pub closed: Option<CloseRecord>,
    pub handed_off: bool,
    pub executed: ExecutedCounts,
    pub approvals: Approvals,
    pub(crate) replies: ReplyCounts,
    pub(crate) tries_used: u64,
    /// Whether a call ran although the record contradicted it.
    pub(crate) contradicted: bool,
    pub(crate) captures: Captures,
    pub(crate) model_calls: ModelCalls,
    /// This is made when it is first needed, as many kinds of task never ask about a value.
    pub(crate) origins: Option<Box<OriginIndex>>,
    labels: Vec<String>,
    pub(crate) allowance: RecordAllowance,
    /// The refusals that this process has counted and no record holds yet. No verdict depends on them.
    pub(crate) unrecorded: u64,
    /// The memory that `actions` takes. An agent chooses the names under a glob, and the keys of totals.
    actions_memory: usize,
    calls: CallCounts,
    last_call: u64,
    actions: IndexMap<String, ActionUse, foldhash::fast::RandomState>,
    in_flight: Vec<RunningCall>,
    /// The completed calls that the host may still report on, oldest first.
    reportable: VecDeque<RunningCall>,
    later_prompts: Vec<String>,
    /// This is made when it is first needed, as most tasks use no key.
    keys: Option<Box<IdempotencyKeys>>,
}

#[derive(Clone, Debug, Default)]
struct ActionUse {
    spending: Spending,
    /// How many calls completed with every check passing.
    done: u64,
}

#[derive(Clone, Debug)]
struct RunningCall {
    n: u64,
    action: String,
    charge: Option<Charge>,
    verdicts: Verdicts,
    kept_args: Option<SharedJson>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CallCounts {
    pub completed: u64,
    pub blocked: u64,
    pub failed: u64,
    /// These are under way, or wait for a person, or have an approval that is not yet used.
    pub pending: u64,
    pub unknown: u64,
}

impl TaskState {
    pub fn new(opened: impl Into<Arc<OpenRecord>>, opened_at: Timestamp) -> Self {
        Self {
            opened: opened.into(),
            opened_at,
            closed: None,
            handed_off: false,
            executed: ExecutedCounts::default(),
            approvals: Approvals::default(),
            replies: ReplyCounts::default(),
            tries_used: 0,
            contradicted: false,
            captures: Captures::default(),
            model_calls: ModelCalls::default(),
            origins: None,
            labels: Vec::new(),
            allowance: RecordAllowance::default(),
            unrecorded: 0,
            actions_memory: 0,
            calls: CallCounts::default(),
            last_call: 0,
            actions: IndexMap::default(),
            in_flight: Vec::new(),
            reportable: VecDeque::new(),
            later_prompts: Vec::new(),
            keys: None,
        }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Call(record) => self.apply_call(record),
            Event::Result(result) => self.apply_result(result),
            Event::Report(report) => self.apply_report(report),
            Event::Close(closed) => {
                self.apply_count(closed.unrecorded);
                self.closed = Some(closed.clone());
            }
            Event::Approval(decision) => self.approvals.apply_decision(decision),
            Event::Prompt(prompt) => self.later_prompts.push(prompt.text.clone()),
            Event::Reply(reply) => {
                self.replies.count(reply.outcome, 1);
                if self.handed_off {
                    self.allowance.use_record();
                }
            }
            Event::History(history) => self.model_calls.apply_history(history),
            Event::Segment(_) | Event::Policy(_) | Event::Open(_) => {}
        }
    }

    fn apply_call(&mut self, record: &CallRecord) {
        self.last_call = record.n;
        self.handed_off |= record.hands_off;
        self.allowance.apply_call(record);
        self.apply_count(record.unrecorded);
        if let Some(key) = record.idempotency {
            self.keys.get_or_insert_default().apply_call(record, key);
        }
        if let Some(id) = record.model.and_then(|model| model.id).filter(|_| record.refusal.is_none()) {
            self.model_calls.released(id, record.n);
        }
        if record.is_only_checked() {
            return;
        }
        self.approvals.apply_call(record);
        if let Some(refusal) = &record.refusal {
            self.calls.blocked = self.calls.blocked.saturating_add(u64::from(!record.is_pending()));
            self.tries_used += u64::from(refusal.reason.uses_an_attempt() && !record.shadow);
        } else if let Some(call) = &record.proposal {
            if !self.actions.contains_key(&call.action) {
                // Many tasks are open at once, and most of them use one action at a time.
                if self.actions.is_empty() {
                    self.actions.reserve_exact(1);
                    self.in_flight.reserve_exact(1);
                }
                self.actions.insert(call.action.clone(), ActionUse::default());
                self.actions_memory += ENTRY_MEMORY + call.action.len();
            }
            if let (Some(used), Some(charge)) = (self.actions.get_mut(&call.action), &record.charge) {
                let totals_before = used.spending.total_count();
                used.spending.charge(charge);
                self.actions_memory += (used.spending.total_count() - totals_before) * ENTRY_MEMORY;
            }
            self.calls.pending += 1;
            let (action, charge) = (call.action.clone(), record.charge.clone());
            let kept_args = record.kept_args.clone();
            self.in_flight.push(RunningCall {
                n: record.n,
                action,
                charge,
                verdicts: record.verdicts,
                kept_args,
            });
            for label in &record.labels {
                if !self.has_label(label) {
                    self.labels.push(label.clone());
                }
            }
        }
    }

    fn apply_count(&mut self, refusals: u64) {
        self.calls.blocked = self.calls.blocked.saturating_add(refusals);
        self.unrecorded = self.unrecorded.saturating_sub(refusals);
    }

    fn apply_result(&mut self, result: &ResultRecord) {
        let Some(at) = self.in_flight.iter().position(|call| call.n == result.n) else { return };
        let call = self.in_flight.swap_remove(at);
        let verdicts = call.verdicts;
        self.calls.pending -= 1;
        match result.outcome {
            CallOutcome::Completed => self.calls.completed += 1,
            CallOutcome::Failed => self.calls.failed += 1,
            CallOutcome::Unknown => self.calls.unknown += 1,
        }
        if result.ran {
            self.executed.count(&verdicts);
            self.contradicted |= verdicts.reference == Verdict::Refuse(Reason::Contradicted);
        }
        if let Some(used) = self.actions.get_mut(&call.action) {
            used.done += u64::from(result.outcome == CallOutcome::Completed && verdicts.all_pass());
            call.charge.iter().filter(|_| !result.ran).for_each(|charge| used.spending.refund(charge));
        }
        self.apply_contents(result, &call.action);
        self.keys.iter_mut().for_each(|keys| keys.apply_result(result));
        if result.local {
            self.reportable.drain(..self.reportable.len().saturating_sub(MAX_REPORTABLE - 1));
            self.reportable.push_back(call);
        }
    }

    /// A call that the host reports as failed no longer counts as completed, but it stays charged.
    fn apply_report(&mut self, report: &ResultRecord) {
        let at = self.reportable.iter().position(|call| call.n == report.n);
        let Some(call) = at.and_then(|at| self.reportable.remove(at)) else { return };
        self.apply_contents(report, &call.action);
        if report.outcome != CallOutcome::Completed {
            self.calls.completed = self.calls.completed.saturating_sub(1);
            self.calls.failed += 1;
            if let Some(used) = self.actions.get_mut(&call.action).filter(|_| call.verdicts.all_pass()) {
                used.done = used.done.saturating_sub(1);
            }
        }
    }

    fn apply_contents(&mut self, result: &ResultRecord, action: &str) {
        self.captures.apply_result(result);
        if !result.fingerprints.is_empty() {
            self.origins.get_or_insert_default().add(result.n, action, &result.fingerprints);
        }
    }

    /// The action and the [kept arguments](CallRecord::kept_args) of call `n`, if the host may report its result.
    pub fn reportable(&self, n: u64) -> Option<(&str, Option<&SharedJson>)> {
        let call = self.reportable.iter().find(|call| call.n == n)?;
        Some((&call.action, call.kept_args.as_ref()))
    }

    /// The labels that the task has gained, in the order in which it gained them.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(String::as_str)
    }

    /// How many values have been captured under each name.
    pub fn capture_counts(&self) -> std::collections::BTreeMap<&str, usize> {
        self.captures.counts()
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.labels().any(|own| own == label)
    }

    /// The user's messages, in order.
    pub fn prompts(&self) -> impl Iterator<Item = &str> {
        self.opened.prompt.iter().chain(&self.later_prompts).map(String::as_str)
    }

    pub fn key_status(&self, key: IdempotencyKey, call: &Call) -> KeyStatus {
        self.keys.as_ref().map_or(KeyStatus::Free, |keys| keys.status(key, call))
    }

    pub(crate) fn call_counts(&self) -> CallCounts {
        let blocked = self.calls.blocked.saturating_add(self.unrecorded);
        CallCounts { blocked, pending: self.calls.pending + self.approvals.unfinished(), ..self.calls }
    }

    pub(crate) fn recorded_refusals(&self) -> u64 {
        self.calls.blocked
    }

    /// Estimates the memory that the task holds because of what its agent and its tools have sent.
    pub fn memory(&self) -> usize {
        self.captures.memory()
            + self.approvals.memory()
            + self.keys.as_ref().map_or(0, |keys| keys.memory())
            + self.model_calls.id_count() * ENTRY_MEMORY
            + self.actions_memory
            + self.origins.as_ref().map_or(0, |origins| origins.memory())
            + self
                .reportable
                .iter()
                .filter_map(|call| call.kept_args.as_deref())
                .map(heap_size)
                .sum::<usize>()
    }

    pub fn was_blocked(&self) -> bool {
        self.calls.blocked > 0
    }

    /// Whether a call of this action has completed with every check passing.
    pub(crate) fn has_done(&self, action: &str) -> bool {
        self.actions.get(action).is_some_and(|used| used.done > 0)
    }

    pub(crate) fn spending(&self, action: &str) -> Option<&Spending> {
        self.actions.get(action).map(|used| &used.spending)
    }

    pub fn next_call(&self) -> u64 {
        self.last_call.saturating_add(1)
    }

    /// The numbers of the calls that were allowed and have not ended.
    pub fn in_flight(&self) -> impl Iterator<Item = u64> {
        self.in_flight.iter().map(|call| call.n)
    }

    /// Whether the task is neither closed nor expired.
    pub fn is_open(&self, now: Timestamp) -> bool {
        self.closed.is_none() && now < self.opened.expires_at
    }

    /// Whether nothing more can happen to the task.
    pub fn is_finished(&self) -> bool {
        self.closed.is_some() && self.in_flight.is_empty()
    }
}
