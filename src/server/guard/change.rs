//! The one way in which a task changes: an event is decided on its latest state, recorded and folded in.

use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::event::{Event, ResultRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{TaskProgress, TaskState, TaskStatus};

use super::table::Inner;
use super::{Guard, Task};
use crate::store::StoreError;

/// Why [`Guard::change`] recorded nothing.
pub(super) enum Halt<E> {
    /// There was nothing to record.
    Needless,
    Failed(E),
}

impl<E: From<StoreError>> From<StoreError> for Halt<E> {
    fn from(error: StoreError) -> Self {
        Self::Failed(error.into())
    }
}

impl Guard {
    /// Records the event that `decide` makes of `input`, and gives its number in the journal. Nothing
    /// happens to the task between `decide` and the end of `then`. If another replica is first,
    /// `decide` is asked again, so it must change nothing that counts.
    pub(super) async fn change<I: Clone, D, T, E: From<StoreError>>(
        &self,
        (task, policy): (&Task, &Policy),
        input: I,
        decide: impl Fn(&mut Inner, Timestamp, I) -> Result<(Event, D), E>,
        then: impl FnOnce(&mut Inner, Event, D) -> T,
    ) -> Result<(u64, T), E> {
        if let Some(shared) = self.shared(task) {
            return Box::pin(shared.change(policy, input, decide, then)).await;
        }
        let (inner, now) = (&mut *task.inner.lock(), Timestamp::now());
        let (event, decided) = decide(inner, now, input)?;
        let seq = self.record((task, inner), policy, now, None, &event);
        Ok((seq, then(inner, event, decided)))
    }

    /// Records the event that `decide` makes, if it makes one, and waits until it is written.
    pub(super) async fn add<E: From<StoreError>>(
        &self,
        task: &Task,
        decide: impl Fn(&TaskState, &Policy, Timestamp) -> Result<Option<Event>, E>,
    ) -> Result<Option<Event>, E> {
        self.journal.ready()?;
        let policy = &self.active().policy;
        let decide = |inner: &mut Inner, now, ()| {
            Ok((decide(&inner.state, policy, now).map_err(Halt::Failed)?.ok_or(Halt::Needless)?, ()))
        };
        match self.change((task, policy), (), decide, |_, event, ()| event).await {
            Ok((seq, event)) => Ok(self.journal.commit(seq).await.map(|()| Some(event))?),
            Err(Halt::Needless) => Ok(None),
            Err(Halt::Failed(error)) => Err(error),
        }
    }

    /// Records how a call ended. The tool has acted, so if the record has to wait for the disk or the
    /// store, the agent is told all the same.
    pub(super) async fn conclude(&self, task: &Task, policy: &Policy, settled: ResultRecord) -> TaskProgress {
        let seq = match self.shared(task) {
            Some(shared) => Box::pin(shared.conclude(policy, settled)).await,
            None => Some(self.record(
                (task, &mut task.inner.lock()),
                policy,
                Timestamp::now(),
                None,
                &Event::Result(settled),
            )),
        };
        let standing = task.inner.lock().state.standing(policy, self.enforcement());
        if let Some(seq) = seq {
            let _ = self.journal.commit(seq).await;
        }
        standing
    }

    /// Appends an event of this process's and folds it in, under the task's lock, so the two orders are one.
    pub(super) fn record(
        &self,
        (task, inner): (&Task, &mut Inner),
        policy: &Policy,
        at: Timestamp,
        step: Option<u64>,
        event: &Event,
    ) -> u64 {
        let seq = self.journal.append(at, Some(&task.id), step, event);
        let before = inner.state.executed();
        if let Event::Call(called) = event {
            inner.recall.note(&called.facts);
        }
        let finished = self.tasks.fold(task, inner, policy, event);
        self.metrics.recorded(event, before, inner.state.executed());
        if let Some(status) = finished {
            self.metrics.finished(&task.opened.kind, status);
            self.journal.release(task.seq);
        }
        seq
    }
}

impl super::Tasks {
    /// Folds in one event, whoever decided it. If it finishes the task, gives the task's last status.
    pub(super) fn fold(
        &self,
        task: &Task,
        inner: &mut Inner,
        policy: &Policy,
        event: &Event,
    ) -> Option<TaskStatus> {
        let was_finished = inner.state.is_finished();
        inner.state.apply(event);
        match event {
            Event::Call(called) => {
                if called.idempotency.is_some() {
                    inner.repeats.get_or_insert_default().called(called);
                }
                if called.is_pending() {
                    self.asking.insert(Arc::clone(&task.id));
                }
            }
            Event::Result(settled) => inner.repeats.iter_mut().for_each(|repeats| repeats.settled(settled)),
            Event::Close(_) => inner.ended.iter().for_each(|ended| ended.cancel()),
            _ => {}
        }
        (inner.state.is_finished() && !was_finished).then(|| {
            let mut outcome = inner.state.outcome(&task.id, policy);
            if let Event::Close(closed) = event {
                outcome.status = closed.status;
            }
            let status = outcome.status;
            self.retire(task, outcome);
            status
        })
    }
}
