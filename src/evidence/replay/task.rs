//! Replays one root task with its children. It keeps the recorded history, and a separate history for each run.

use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::facts::UnchangedFacts;
use taskgate_core::{Family, Fate, Gate, Session};

use super::pair::Steps;
use super::run::{RecordedCall, TaskRun};
use super::{Caveat, ReplayError, ReplayObserver, ReplaySetup, ReplaySummary, ReplayedTask};

pub(super) struct TaskReplay<'p> {
    setup: ReplaySetup<'p>,
    recorded: Family,
    /// The gate whose refusal handed the recorded task off.
    handed_off_by: Option<Gate>,
    /// Whether the task's last call was recorded under the policy of this replay.
    same_policy: bool,
    unchanged_facts: UnchangedFacts,
    runs: Vec<TaskRun<'p>>,
    steps: Steps,
}

impl<'p> TaskReplay<'p> {
    pub(super) fn new(
        setup: ReplaySetup<'p>,
        id: &str,
        opened: OpenRecord,
        at: Timestamp,
        summary: &mut ReplaySummary,
    ) -> Self {
        note_opening(setup, &opened, summary);
        let recorded = Family::new(id, Session::new(opened, at));
        let runs = setup
            .runs
            .iter()
            .enumerate()
            .map(|(index, gates)| TaskRun::new(index, setup, *gates, recorded.clone()));
        Self {
            setup,
            runs: runs.collect(),
            recorded,
            handed_off_by: None,
            same_policy: false,
            unchanged_facts: UnchangedFacts::default(),
            steps: Steps::default(),
        }
    }

    pub(super) fn feed(
        &mut self,
        id: &str,
        at: Timestamp,
        mut event: Event,
        summary: &mut ReplaySummary,
        observer: &mut impl ReplayObserver,
    ) -> Result<(), ReplayError> {
        if let Event::Open(opened) = &event {
            note_opening(self.setup, opened, summary);
            self.runs.iter_mut().for_each(|run| run.family.apply(id, at, &event));
            self.recorded.apply(id, at, &event);
        }
        let task =
            self.recorded.member(id).ok_or(ReplayError::OutOfPlace("this child task has not been opened"))?;
        let child = (task.number > 0).then(|| format!("child task {} ({})", task.number, task.opened.kind));
        let runs = self.runs.iter_mut().zip(&mut summary.runs);
        match &mut event {
            Event::Call(record) => {
                if record.n != task.next_call() {
                    return Err(ReplayError::OutOfPlace("this call does not follow its task's last one"));
                }
                self.same_policy = record.policy == self.setup.policy.hash;
                self.unchanged_facts.restore(&mut record.facts);
                let recorded = RecordedCall {
                    task: id,
                    at,
                    record,
                    was_blocked: task.lineage().map(|task| task.was_blocked()).collect(),
                    ledgers: &summary.ledgers,
                    handed_off_by: self.handed_off_by,
                };
                let decided = runs.map(|(run, summary)| run.call(&recorded, summary, observer));
                let decided = decided.collect::<io::Result<Vec<_>>>()?;
                if self.setup.keep_steps {
                    self.steps.call(record, child, decided);
                }
                summary.recorded.add_decision(Fate::of(record));
                summary.coverage.add_call(self.setup.policy, record);
                if record.hands_off || record.ancestors.iter().any(|ancestor| ancestor.hands_off) {
                    self.handed_off_by = record.refusal.as_ref().and_then(|refusal| refusal.gate);
                }
            }
            Event::Result(result_record) => {
                for (index, (run, summary)) in runs.enumerate() {
                    if let Some(fate) = run.result(id, at, result_record, summary, observer)? {
                        self.steps.result(result_record.n, index, fate);
                    }
                }
            }
            Event::Close(closed) => runs.for_each(|(run, summary)| run.close(id, at, closed, summary)),
            Event::Prompt(_) | Event::Approval(_) | Event::Report(_) => runs
                .for_each(|(run, summary)| run.apply_host_event(id, &event, at, self.same_policy, summary)),
            Event::Reply(reply) => {
                let decided = runs.map(|(run, summary)| run.reply(id, at, reply, summary, observer));
                let decided = decided.collect::<io::Result<Vec<_>>>()?;
                if self.setup.keep_steps {
                    self.steps.reply(reply, child, decided);
                }
            }
            Event::Open(_) => return Ok(()),
            Event::History(_) | Event::Segment(_) | Event::Policy(_) => {}
        }
        if self.setup.keep_steps {
            self.steps.host_event(&event);
        }
        self.recorded.apply(id, at, &event);
        summary.ledgers.apply(&event, at);
        Ok(())
    }

    pub(super) fn is_finished(&self) -> bool {
        self.recorded.root().is_finished()
    }

    pub(super) fn conclude(
        self,
        id: &str,
        now: Timestamp,
        summary: &mut ReplaySummary,
        observer: &mut impl ReplayObserver,
    ) -> io::Result<ReplayedTask> {
        let root = self.recorded.root();
        let recorded = self.recorded.outcome(root, self.setup.policy, now);
        summary.recorded.add(&recorded, root.in_flight().count(), false);
        let runs = self
            .runs
            .into_iter()
            .zip(&mut summary.runs)
            .map(|(run, summary)| run.conclude(id, now, summary, observer));
        Ok(ReplayedTask {
            opened: Arc::clone(&root.opened),
            recorded,
            runs: runs.collect::<io::Result<_>>()?,
            length: self.steps.length,
            steps: self.steps.kept,
            later_messages: self.steps.later_messages,
        })
    }
}

fn note_opening(setup: ReplaySetup, opened: &OpenRecord, summary: &mut ReplaySummary) {
    let caveat = match setup.policy.tasks.get(&opened.kind) {
        None => Some(Caveat::UnknownKind),
        Some(kind) => kind
            .params
            .keys()
            .any(|name| opened.params.get(name).is_none())
            .then_some(Caveat::MissingParameter),
    };
    summary.coverage.add_task(setup.policy, &opened.kind);
    if let Some(caveat) = caveat {
        summary.runs.iter_mut().for_each(|run| run.caveats.note(caveat));
    }
}
