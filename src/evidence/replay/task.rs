//! Replays one task. It keeps the recorded history, and a separate history for each run.

use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::facts::UnchangedFacts;
use taskgate_core::{Fate, Gate, Session};

use super::pair::Steps;
use super::run::{RecordedCall, TaskRun};
use super::{Caveat, ReplayError, ReplayObserver, ReplaySetup, ReplaySummary, ReplayedTask};

pub(super) struct TaskReplay<'p> {
    setup: ReplaySetup<'p>,
    recorded: Session,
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
        opened: OpenRecord,
        at: Timestamp,
        summary: &mut ReplaySummary,
    ) -> Self {
        let caveat = match setup.policy.tasks.get(&opened.kind) {
            None => Some(Caveat::UnknownKind),
            Some(kind) => kind
                .params
                .keys()
                .any(|name| !opened.params.contains_key(name))
                .then_some(Caveat::MissingParameter),
        };
        summary.coverage.add_task(setup.policy, &opened.kind);
        if let Some(caveat) = caveat {
            summary.runs.iter_mut().for_each(|run| run.caveats.note(caveat));
        }
        let recorded = Session::new(opened, at);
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
        let runs = self.runs.iter_mut().zip(&mut summary.runs);
        match &mut event {
            Event::Call(record) => {
                if record.n != self.recorded.next_call() {
                    return Err(ReplayError::OutOfPlace("this call does not follow its task's last one"));
                }
                self.same_policy = record.policy == self.setup.policy.hash;
                self.unchanged_facts.restore(&mut record.facts);
                let recorded = RecordedCall {
                    task: id,
                    at,
                    record,
                    was_blocked: self.recorded.was_blocked(),
                    handed_off_by: self.handed_off_by,
                };
                let decided = runs.map(|(run, summary)| run.call(&recorded, summary, observer));
                let decided = decided.collect::<io::Result<Vec<_>>>()?;
                if self.setup.keep_steps {
                    self.steps.call(record, decided);
                }
                summary.recorded.add_decision(Fate::of(record));
                summary.coverage.add_call(self.setup.policy, record);
                if record.hands_off {
                    self.handed_off_by = record.refusal.as_ref().and_then(|refusal| refusal.gate);
                }
            }
            Event::Result(result_record) => {
                for (index, (run, summary)) in runs.enumerate() {
                    if let Some(fate) = run.result(id, result_record, summary, observer)? {
                        self.steps.result(result_record.n, index, fate);
                    }
                }
            }
            Event::Close(closed) => runs.for_each(|(run, summary)| run.close(closed, summary)),
            Event::Prompt(_) | Event::Approval(_) | Event::Report(_) => {
                runs.for_each(|(run, summary)| run.apply_host_event(&event, at, self.same_policy, summary))
            }
            Event::Reply(reply) => {
                let decided = runs.map(|(run, summary)| run.reply(id, reply, summary, observer));
                let decided = decided.collect::<io::Result<Vec<_>>>()?;
                if self.setup.keep_steps {
                    self.steps.reply(reply, decided);
                }
            }
            Event::History(_) | Event::Segment(_) | Event::Policy(_) | Event::Open(_) => {}
        }
        if self.setup.keep_steps {
            self.steps.host_event(&event);
        }
        self.recorded.apply(&event);
        Ok(())
    }

    pub(super) fn is_finished(&self) -> bool {
        self.recorded.is_finished()
    }

    pub(super) fn conclude(
        self,
        id: &str,
        summary: &mut ReplaySummary,
        observer: &mut impl ReplayObserver,
    ) -> io::Result<ReplayedTask> {
        let recorded = self.recorded.outcome(id, self.setup.policy);
        summary.recorded.add(&recorded, self.recorded.in_flight().count(), false);
        let runs = self
            .runs
            .into_iter()
            .zip(&mut summary.runs)
            .map(|(run, summary)| run.conclude(id, summary, observer));
        Ok(ReplayedTask {
            opened: Arc::clone(&self.recorded.opened),
            recorded,
            runs: runs.collect::<io::Result<_>>()?,
            length: self.steps.length,
            steps: self.steps.kept,
            later_messages: self.steps.later_messages,
        })
    }
}
