//! One task under replay: its recorded history, and its history in each run.

use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::event::{Event, OpenRecord};
use taskgate_core::facts::FactDeduplicator;
use taskgate_core::{Gate, Session};

use super::pair::Steps;
use super::run::{Recorded, Run};
use super::{Caveat, Observer, ReplayError, Replayed, Setup, Summary};

pub(super) struct Replaying<'p> {
    setup: Setup<'p>,
    recorded: Session,
    /// The gate whose refusal handed the recorded task off.
    handed_off_by: Option<Gate>,
    /// The task's last call was recorded under this policy.
    same_policy: bool,
    recall: FactDeduplicator,
    runs: Vec<Run<'p>>,
    steps: Steps,
}

impl<'p> Replaying<'p> {
    pub(super) fn new(setup: Setup<'p>, opened: OpenRecord, at: Timestamp, summary: &mut Summary) -> Self {
        let caveat = match setup.policy.tasks.get(&opened.kind) {
            None => Some(Caveat::UnknownKind),
            Some(kind) => kind
                .params
                .keys()
                .any(|name| !opened.params.contains_key(name))
                .then_some(Caveat::MissingParameter),
        };
        if let Some(caveat) = caveat {
            summary.runs.iter_mut().for_each(|run| run.caveats.note(caveat));
        }
        let recorded = Session::new(opened, at);
        let runs = setup
            .runs
            .iter()
            .enumerate()
            .map(|(index, gates)| Run::new(index, setup.policy, *gates, recorded.clone()));
        Self {
            setup,
            runs: runs.collect(),
            recorded,
            handed_off_by: None,
            same_policy: false,
            recall: FactDeduplicator::default(),
            steps: Steps::default(),
        }
    }

    pub(super) fn take(
        &mut self,
        id: &str,
        at: Timestamp,
        mut event: Event,
        summary: &mut Summary,
        observer: &mut impl Observer,
    ) -> Result<(), ReplayError> {
        let runs = self.runs.iter_mut().zip(&mut summary.runs);
        match &mut event {
            Event::Call(called) => {
                if called.n != self.recorded.next_call() {
                    return Err(ReplayError::OutOfPlace("this call does not follow its task's last one"));
                }
                self.same_policy = called.policy == self.setup.policy.hash;
                self.recall.restore(&mut called.facts);
                let recorded = Recorded {
                    task: id,
                    at,
                    called,
                    was_blocked: self.recorded.was_blocked(),
                    handed_off_by: self.handed_off_by,
                };
                let decided = runs.map(|(run, summary)| run.call(&recorded, summary, observer));
                let decided = decided.collect::<io::Result<Vec<_>>>()?;
                if self.setup.keep_steps {
                    self.steps.call(called, decided);
                }
                if called.hands_off {
                    self.handed_off_by = called.refusal.as_ref().and_then(|refusal| refusal.gate);
                }
            }
            Event::Result(settled) => {
                for (index, (run, summary)) in runs.enumerate() {
                    if let Some(fate) = run.result(id, settled, summary, observer)? {
                        self.steps.result(settled.n, index, fate);
                    }
                }
            }
            Event::Close(closed) => runs.for_each(|(run, summary)| run.close(closed, summary)),
            Event::Prompt(_) | Event::Approval(_) | Event::Report(_) => {
                runs.for_each(|(run, summary)| run.apply_host_event(&event, self.same_policy, summary))
            }
            Event::Reply(replied) => {
                let decided = runs.map(|(run, summary)| run.reply(id, replied, summary, observer));
                let decided = decided.collect::<io::Result<Vec<_>>>()?;
                if self.setup.keep_steps {
                    self.steps.reply(replied, decided);
                }
            }
            Event::History(_) | Event::Segment(_) | Event::Policy(_) | Event::Open(_) => {}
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
        summary: &mut Summary,
        observer: &mut impl Observer,
    ) -> io::Result<Replayed> {
        let recorded = self.recorded.outcome(id, self.setup.policy);
        summary.recorded.add(&recorded);
        let runs = self
            .runs
            .into_iter()
            .zip(&mut summary.runs)
            .map(|(run, summary)| run.conclude(id, summary, observer));
        Ok(Replayed {
            opened: Arc::clone(&self.recorded.opened),
            recorded,
            runs: runs.collect::<io::Result<_>>()?,
            length: self.steps.length,
            steps: self.steps.into_vec(),
        })
    }
}
