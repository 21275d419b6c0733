//! A task's state. It follows from the task's events alone, so a new policy cannot change the past.

mod actions;
mod allowance;
mod apply;
mod approval_history;
mod approvals;
mod capture_index;
mod captures;
mod executed;
mod family;
mod hidden_turns;
mod idempotency;
mod model_calls;
mod origins;
mod spending;

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use self::actions::ActionUses;
use self::allowance::RecordAllowance;
pub use self::allowance::SMALL_CALL_BYTES;
pub use self::approvals::{ApprovalStatus, Approvals, DOUBT_BYTES, PendingApproval};
pub use self::capture_index::IndexedBy;
use self::captures::Captures;
pub use self::captures::{CaptureSize, CapturedPart, CapturedValues, Gap};
pub use self::executed::ExecutedCounts;
use self::family::FamilyState;
use self::hidden_turns::HiddenTurnRecords;
use self::idempotency::IdempotencyKeys;
pub use self::idempotency::{KeyStatus, MAX_IDEMPOTENCY_KEYS};
use self::model_calls::ModelCalls;
pub(crate) use self::origins::Fingerprinter;
use self::spending::Spending;
use crate::call::Call;
use crate::event::{
    ApprovalState, Charge, CloseRecord, IdempotencyKey, LedgerCharge, OpenRecord, ReplyCounts, Subject,
};
use crate::fact_query::FactScope;
use crate::json::{SharedJson, heap_size, is_zero};
use crate::verdict::Verdicts;

/// About how much memory an entry of a small table takes, with the table's spare room.
const ENTRY_MEMORY: usize = 160;

/// A task's counts and budgets include the calls of all its descendants.
#[derive(Clone, Debug)]
pub struct TaskState {
    pub opened: Arc<OpenRecord>,
    pub opened_at: Timestamp,
    /// Its number in its family. The root has 0, and the children count from 1 in the order of their opening.
    pub number: usize,
    /// The [`Family`](crate::Family) keeps this up to date.
    pub(crate) parent: Option<Arc<Self>>,
    /// This is `None` for a child that has ended with an ancestor.
    pub closed: Option<CloseRecord>,
    pub handed_off: bool,
    pub(crate) tries_used: u64,
    /// Whether a call ran although the record contradicted it.
    pub(crate) contradicted: bool,
    /// The number of the family's last call. Only the root's is used.
    last_call: u64,
    /// Only the root's is used.
    allowance: RecordAllowance,
    /// Read this through [`Self::family`]. Like `extras`, it is made when it is first needed.
    own_family: Option<Box<FamilyState>>,
    calls: CallCounts,
    actions: ActionUses,
    in_flight: Vec<RunningCall>,
    extras: Option<Box<Extras>>,
}

/// The parts of a task's state that stay empty in many tasks. A guard holds a great many tasks, so these take
/// no memory until they are used.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    executed: ExecutedCounts,
    /// The refusals that this process has counted and no record holds yet. No verdict depends on them.
    pub(crate) unrecorded: u64,
    pub(crate) replies: ReplyCounts,
    pub(crate) model_calls: ModelCalls,
    hidden_turns: HiddenTurnRecords,
    /// The completed calls that the host may still report on, oldest first.
    reportable: VecDeque<RunningCall>,
    keys: IdempotencyKeys,
}

/// The task that an event belongs to, as seen from the task that it is applied to.
#[derive(Clone, Copy, Default)]
pub(crate) struct EventOwner {
    pub(crate) number: usize,
    /// This is 0 for the task's own event, 1 for its child's, and so on.
    pub(crate) distance: usize,
    pub(crate) is_handed_off: bool,
}

#[derive(Clone, Debug)]
struct RunningCall {
    n: u64,
    action: String,
    charge: Option<Charge>,
    verdicts: Verdicts,
    /// It only offered one of the provider's own tools to a model, so it gets nothing done.
    is_hosted: bool,
    kept_args: Option<SharedJson>,
    /// The number of the task that made the call.
    child: usize,
    /// What the shared ledgers were charged. Only the root has this, and the two fields after it.
    ledgers: Vec<LedgerCharge>,
    /// See [`CallRecord::lasting`](crate::event::CallRecord::lasting).
    lasting: Vec<String>,
    /// The family's `replaced_at` when the call was allowed.
    replaced_at: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct CallCounts {
    pub completed: u64,
    pub blocked: u64,
    pub failed: u64,
    /// These are under way, or wait for a person, or have an approval that is not yet used.
    pub pending: u64,
    pub unknown: u64,
    /// These asked for a person, and were not decided in time or not run in time.
    #[serde(skip_serializing_if = "is_zero")]
    pub expired: u64,
}

impl Extras {
    fn memory(&self) -> usize {
        let kept_args = self.reportable.iter().filter_map(|call| call.kept_args.as_deref());
        self.keys.memory()
            + self.model_calls.id_count() * ENTRY_MEMORY
            + self.hidden_turns.memory()
            + kept_args.map(heap_size).sum::<usize>()
    }
}

impl TaskState {
    pub fn new(opened: impl Into<Arc<OpenRecord>>, opened_at: Timestamp) -> Self {
        let opened = opened.into();
        let own_family = (!opened.labels.is_empty())
            .then(|| Box::new(FamilyState { labels: opened.labels.clone(), ..FamilyState::default() }));
        Self {
            opened,
            opened_at,
            number: 0,
            parent: None,
            closed: None,
            handed_off: false,
            tries_used: 0,
            contradicted: false,
            last_call: 0,
            allowance: RecordAllowance::default(),
            own_family,
            calls: CallCounts::default(),
            actions: ActionUses::default(),
            in_flight: Vec::new(),
            extras: None,
        }
    }

    /// This task, then its parent, and so on up to the root.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |task| task.parent.as_deref())
    }

    pub fn root(&self) -> &Self {
        self.parent.as_deref().map_or(self, Self::root)
    }

    pub(crate) fn family(&self) -> &FamilyState {
        static EMPTY: LazyLock<FamilyState> = LazyLock::new(FamilyState::default);
        self.root().own_family.as_deref().unwrap_or_else(|| &EMPTY)
    }

    /// This is for the root.
    pub(crate) fn family_mut(&mut self) -> &mut FamilyState {
        self.own_family.get_or_insert_default()
    }

    pub(crate) fn extras(&self) -> &Extras {
        static EMPTY: LazyLock<Extras> = LazyLock::new(Extras::default);
        self.extras.as_deref().unwrap_or_else(|| &EMPTY)
    }

    pub(crate) fn extras_mut(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    pub fn executed(&self) -> ExecutedCounts {
        self.extras().executed
    }

    pub(crate) fn allowance(&self) -> RecordAllowance {
        self.root().allowance
    }

    /// The requests of the whole family.
    pub fn approvals(&self) -> &Approvals {
        &self.family().approvals
    }

    pub fn subject(&self) -> Option<&Subject> {
        self.root().opened.subject.as_deref()
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&Value> {
        self.subject()?.attribute(name)
    }

    /// `distance` is how many steps this task is above the one that makes the call.
    pub fn fact_scope(&self, distance: usize) -> FactScope {
        let (task, root) = (Arc::clone(&self.opened), self.root());
        FactScope { task, root: Arc::clone(&root.opened), root_opened_at: root.opened_at, distance }
    }

    /// The action and the kept arguments of the task's own call `n`, if the host may report its result.
    pub fn reportable(&self, n: u64) -> Option<(&str, Option<&SharedJson>)> {
        let call =
            self.root().extras().reportable.iter().find(|call| (call.n, call.child) == (n, self.number))?;
        Some((&call.action, call.kept_args.as_ref()))
    }

    /// The labels that the family has gained, in the order in which it gained them.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.family().labels.iter().map(String::as_str)
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.labels().any(|own| own == label)
    }

    /// The captures that vouch, or with `with_replaced`, also those that stopped when the messages were replaced.
    pub(crate) fn captures(&self, with_replaced: bool) -> &Captures {
        let family = self.family();
        family.all_captures.as_deref().filter(|_| with_replaced).unwrap_or(&family.captures)
    }

    /// How many values have been captured under each name.
    pub fn capture_counts(&self) -> std::collections::BTreeMap<&str, usize> {
        self.captures(false).counts()
    }

    /// The user's messages that vouch, in order.
    pub fn prompts(&self) -> impl Iterator<Item = &str> {
        self.all_prompts().skip(self.replaced_count())
    }

    /// The user's messages that a later one has replaced, in order.
    pub fn replaced_prompts(&self) -> impl Iterator<Item = &str> {
        self.all_prompts().take(self.replaced_count())
    }

    pub(crate) fn has_replaced_messages(&self) -> bool {
        self.family().replaced_at.is_some()
    }

    pub(crate) fn all_prompts(&self) -> impl Iterator<Item = &str> {
        self.root().opened.prompt.iter().chain(&self.family().later_prompts).map(String::as_str)
    }

    fn replaced_count(&self) -> usize {
        self.family().replaced_at.map_or(0, |at| at + self.root().opened.prompt.iter().len())
    }

    pub fn key_status(&self, key: IdempotencyKey, call: &Call) -> KeyStatus {
        self.extras().keys.status(key, call)
    }

    pub(crate) fn call_counts(&self, now: Timestamp) -> CallCounts {
        let mut counts =
            CallCounts { blocked: self.calls.blocked.saturating_add(self.extras().unrecorded), ..self.calls };
        let is_counted = |it: &ApprovalStatus| self.family().is_within(it.asked.child, self.number);
        for status in self.approvals().statuses(now).filter(is_counted) {
            counts.pending +=
                u64::from(matches!(status.state, ApprovalState::Pending | ApprovalState::Approved));
            counts.expired += u64::from(status.state == ApprovalState::Expired);
        }
        counts
    }

    pub(crate) fn recorded_refusals(&self) -> u64 {
        self.calls.blocked
    }

    /// Estimates the memory that the task holds because of what its agent and its tools have sent.
    pub fn memory(&self) -> usize {
        self.own_family.as_ref().map_or(0, |family| family.memory())
            + self.extras.as_ref().map_or(0, |extras| extras.memory())
            + self.actions.memory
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
        self.root().last_call.saturating_add(1)
    }

    /// The numbers of the calls that were allowed and have not ended.
    pub fn in_flight(&self) -> impl Iterator<Item = u64> {
        self.in_flight.iter().map(|call| call.n)
    }

    /// The same, each with the number of the task that made it.
    pub(crate) fn in_flight_by_task(&self) -> impl Iterator<Item = (usize, u64)> {
        self.in_flight.iter().map(|call| (call.child, call.n))
    }

    /// What a call that has not ended was charged in the shared ledgers.
    pub(crate) fn ledger_charges(&self, n: u64) -> &[LedgerCharge] {
        self.root().in_flight.iter().find(|call| call.n == n).map_or(&[], |call| &call.ledgers)
    }

    /// Whether the task or one of its ancestors has been closed.
    pub fn is_closed(&self) -> bool {
        self.lineage().any(|task| task.closed.is_some())
    }

    /// Whether the task is neither closed nor expired.
    pub fn is_open(&self, now: Timestamp) -> bool {
        !self.is_closed() && now < self.opened.expires_at
    }

    /// Whether nothing more can happen to the task.
    pub fn is_finished(&self) -> bool {
        self.is_closed() && self.in_flight.is_empty()
    }
}
