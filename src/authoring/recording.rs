//! A recorded root task with its children, held in memory, and what `explain` and `suggest` both read from it.

use serde::Serialize;
use serde_json::Value;
use taskgate_core::event::{CallRecord, Doubt, Event};
use taskgate_core::policy::Policy;
use taskgate_core::text::shorten;
use taskgate_core::{ApprovalDecision, Enforcement, Fate, FateKind, Gate, Reason, Verdict};

use crate::store::{JournalRecord, ReplayedCall};

/// A value in a line of text is cut to this many characters.
const MAX_SHOWN: usize = 160;

pub(crate) struct RecordedTask {
    pub(crate) id: String,
    /// These start with the task's opening.
    pub(crate) records: Vec<JournalRecord>,
}

/// Replays a task and shows each call to the visitor. The command line supplies this, so that it is the very replay
/// which `taskgate replay` runs.
pub(crate) type Replay =
    fn(&RecordedTask, &Policy, ReplayMode, &mut dyn FnMut(&ReplayedCall)) -> anyhow::Result<()>;

#[derive(Clone, Copy)]
pub(crate) enum ReplayMode {
    /// As `taskgate replay` does with these gates.
    Whole(Enforcement),
    /// Each call is judged by the policy alone, without any approval, after the calls that really ran before it.
    EachCallAlone,
}

/// The earlier call whose result first held a value.
#[derive(Clone, PartialEq, Serialize)]
pub(super) struct ShownOrigin {
    pub(super) call: String,
    pub(super) action: String,
}

impl RecordedTask {
    pub(super) fn calls(&self) -> impl Iterator<Item = &CallRecord> {
        self.records.iter().filter_map(|it| if let Event::Call(call) = &it.event { Some(call) } else { None })
    }

    /// The id of the member of the family that made call `n`.
    fn caller(&self, n: u64) -> &str {
        let record = self.records.iter().find(|it| matches!(&it.event, Event::Call(call) if call.n == n));
        record.and_then(|record| record.task.as_deref()).unwrap_or(&self.id)
    }

    /// The kind of the task that made call `n`.
    pub(super) fn kind_of_caller(&self, n: u64) -> &str {
        let caller = self.caller(n);
        match self.records.iter().find(|it| it.task.as_deref() == Some(caller)).map(|record| &record.event) {
            Some(Event::Open(opened)) => &opened.kind,
            _ => "",
        }
    }

    pub(super) fn call_id(&self, n: u64) -> String {
        format!("{}-{n}", self.caller(n))
    }

    /// What a person said to the request that this call made or repeated.
    pub(super) fn answer_to(&self, call: &CallRecord) -> Option<&ApprovalDecision> {
        let request = call.approval.as_ref()?;
        self.records
            .iter()
            .rev()
            .find_map(|record| match &record.event {
                Event::Approval(decision) if decision.n == request.n => Some(decision),
                _ => None,
            })
            .filter(|decision| !decision.withdrawn)
    }

    /// A replay finds an origin only in a recorded result, so what the guard noted at the time comes first.
    pub(super) fn origin_of(&self, doubt: &Doubt) -> Option<ShownOrigin> {
        let mut recorded = self.calls().flat_map(|call| &call.approval).flat_map(|request| &request.doubts);
        let same = recorded.find(|it| it.key.is_some() && it.key == doubt.key);
        same.and_then(|it| it.origin.as_ref())
            .or(doubt.origin.as_ref())
            .map(|it| self.show_origin(it.n, &it.action))
    }

    pub(super) fn show_origin(&self, n: u64, action: &str) -> ShownOrigin {
        ShownOrigin { call: self.call_id(n), action: action.to_owned() }
    }
}

impl std::fmt::Display for ShownOrigin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "first appeared in the result of `{}` ({})", self.action, self.call)
    }
}

/// What would have become of a call with every gate on.
pub(super) fn fate_if_enforced(record: &CallRecord) -> Fate {
    let objection =
        Gate::ALL.iter().map(|gate| (*gate, record.verdicts.of(*gate))).find(|it| it.1 != Verdict::Pass);
    let is_refused_first = |gate| record.refusal.as_ref().is_some_and(|refusal| refusal.gate < Some(gate));
    let Some((gate, verdict)) = objection.filter(|(gate, _)| !is_refused_first(*gate)) else {
        return Fate::of(record);
    };
    let outcome = match verdict.reason() {
        None => FateKind::Undecided,
        Some(Reason::ApprovalRequired) => FateKind::Pending,
        Some(_) => FateKind::Blocked,
    };
    Fate { outcome, gate: Some(gate), reason: verdict.reason() }
}

/// A value as JSON, so that it cannot pass for the words around it.
pub(super) fn shown(value: impl Into<Value>) -> String {
    shorten(&value.into().to_string(), MAX_SHOWN).into_owned()
}
