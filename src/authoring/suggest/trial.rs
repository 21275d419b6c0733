//! Replays the recorded tasks under a draft, and says what becomes of each call.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use taskgate_core::event::{CallRecord, Doubt};
use taskgate_core::{Fate, FateKind};

use super::draft::Draft;
use super::obstacles::{self, Obstacle, Rule};
use crate::authoring::recording::{RecordedTask, Replay, ReplayMode, fate_if_enforced};

/// A task's position in the traces, and a call's number in it.
pub(super) type CallKey = (usize, u64);
pub(super) type Judgments = BTreeMap<CallKey, Judgment>;

/// What happened to a call at the time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum History {
    Denied,
    Refused,
    Unanswered,
    Approved,
    /// It ran while gates were off.
    Unenforced,
    /// It passed every gate, as a value that a person had remembered does.
    Ran,
    /// It repeats a request, and the call that first asked stands for it.
    Repeat,
}

pub(super) struct RecordedCall<'t> {
    pub(super) task: &'t RecordedTask,
    pub(super) record: &'t CallRecord,
    pub(super) action: &'t str,
    pub(super) args: &'t Value,
    pub(super) history: History,
}

pub(super) struct Traces<'t> {
    pub(super) tasks: &'t [RecordedTask],
    pub(super) calls: BTreeMap<CallKey, RecordedCall<'t>>,
    /// The history of the calls that are to be spared.
    pub(super) wanted: History,
    replay: Replay,
}

pub(super) struct Judgment {
    pub(super) fate: Fate,
    grant: Option<usize>,
    pub(super) always_asks: bool,
    /// This and the rest are filled in only for a call that is to be spared.
    pub(super) obstacles: Vec<Obstacle>,
    pub(super) doubts: Vec<Doubt>,
    pub(super) prompts: Vec<String>,
    pub(super) params: Vec<String>,
    pub(super) captures: Vec<String>,
}

impl History {
    pub(super) fn was_stopped(self) -> bool {
        matches!(self, Self::Denied | Self::Refused)
    }

    fn of(task: &RecordedTask, call: &CallRecord) -> Self {
        match task.answer_to(call).map(|answer| answer.approve) {
            Some(false) => Self::Denied,
            Some(true) if call.opens_request() => Self::Approved,
            None if call.opens_request() => Self::Unanswered,
            _ if call.refusal.is_some() && !call.is_pending() => Self::Refused,
            None if !call.is_pending() && call.off.is_empty() => Self::Ran,
            None if !call.is_pending() => Self::Unenforced,
            _ => Self::Repeat,
        }
    }
}

impl Judgment {
    pub(super) fn passes(&self) -> bool {
        !self.fate.is_held_back() && !self.is_undecided()
    }

    pub(super) fn is_undecided(&self) -> bool {
        self.fate.outcome == FateKind::Undecided
    }

    pub(super) fn is_rid_of(&self, obstacle: &Obstacle) -> bool {
        match obstacle.rule {
            Rule::Condition { grant } => self.grant == Some(grant) && !self.is_undecided(),
            _ => !self.is_undecided() && !self.obstacles.iter().any(|other| obstacle.is_same(other)),
        }
    }
}

impl<'t> Traces<'t> {
    pub(super) fn new(tasks: &'t [RecordedTask], wanted: History, replay: Replay) -> Self {
        let mut calls = BTreeMap::new();
        for (index, task) in tasks.iter().enumerate() {
            for (record, call) in task.calls().filter_map(|record| Some((record, record.proposal.as_ref()?)))
            {
                let history = History::of(task, record);
                if history != History::Repeat {
                    let call = RecordedCall { task, record, action: &call.action, args: &call.args, history };
                    calls.insert((index, record.n), call);
                }
            }
        }
        Self { tasks, calls, wanted, replay }
    }

    pub(super) fn keys(&self, has: impl Fn(History) -> bool) -> BTreeSet<CallKey> {
        self.calls.iter().filter(|(_, call)| has(call.history)).map(|(key, _)| *key).collect()
    }

    /// Those of the calls that are of this action, or all of them.
    pub(super) fn of_action(&self, keys: &BTreeSet<CallKey>, action: Option<&str>) -> BTreeSet<CallKey> {
        let is_kept = |key: &&CallKey| {
            self.calls.get(key).is_some_and(|call| action.is_none_or(|it| it == call.action))
        };
        keys.iter().filter(is_kept).copied().collect()
    }

    pub(super) fn judge_all(&self, draft: &Draft) -> anyhow::Result<Judgments> {
        self.judge(draft, &self.keys(|_| true))
    }

    /// Replays the tasks that have one of these calls.
    pub(super) fn judge(&self, draft: &Draft, keys: &BTreeSet<CallKey>) -> anyhow::Result<Judgments> {
        let (mut judgments, indexes) =
            (Judgments::new(), keys.iter().map(|key| key.0).collect::<BTreeSet<_>>());
        for (index, task) in indexes.into_iter().filter_map(|index| Some((index, self.tasks.get(index)?))) {
            (self.replay)(task, &draft.policy, ReplayMode::EachCallAlone, &mut |call| {
                let key = (index, call.recorded.n);
                let Some(recorded) = self.calls.get(&key).filter(|_| keys.contains(&key)) else { return };
                let (obstacles, doubts, prompts, params, captures) = Default::default();
                let (fate, grant) = (fate_if_enforced(call.decided), call.decided.grant);
                let always_asks = obstacles::always_asks(call);
                let mut judgment =
                    Judgment { fate, grant, always_asks, obstacles, doubts, prompts, params, captures };
                if recorded.history == self.wanted && fate.is_held_back() {
                    judgment.obstacles = obstacles::find(call, draft);
                    judgment.doubts = call.decided.approval.iter().flat_map(|it| it.doubts.clone()).collect();
                    judgment.prompts = call.session.prompts().map(str::to_owned).collect();
                    judgment.params =
                        call.session.opened.params.iter().map(|(name, _)| name.clone()).collect();
                    judgment.captures =
                        call.session.capture_counts().into_keys().map(str::to_owned).collect();
                }
                judgments.insert(key, judgment);
            })?;
        }
        Ok(judgments)
    }
}

/// An obstacle, with the call that met it.
#[derive(Clone, Copy)]
pub(super) struct Need<'a> {
    pub(super) key: CallKey,
    pub(super) call: &'a RecordedCall<'a>,
    pub(super) judgment: &'a Judgment,
    pub(super) obstacle: &'a Obstacle,
}
