//! What people and agents do with requests for approval: find them, wait for them, decide them and run them.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use taskgate_core::event::{ApprovalState, Event, IdempotencyKey};
use taskgate_core::{
    ApprovalAnswer, Call, DecisionDetails, Digest, Family, KeyStatus, Session, SessionError,
};

use super::{Approval, Guard, Task, TaskError, approvals, holding};
use crate::store::{StoreError, WriteError};

/// How many open tasks are read from the store at once.
const TASKS_PER_PAGE: usize = 1000;

pub(crate) struct ApprovalFilter<'a> {
    /// The requests of this task's descendants are included.
    pub(crate) task: Option<&'a str>,
    /// The id of a subject.
    pub(crate) subject: Option<&'a str>,
    pub(crate) kind: Option<&'a str>,
    pub(crate) state: ApprovalState,
}

/// Why a decision, or the taking back of one, is not known to stand.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DecisionError {
    #[error(transparent)]
    Refused(#[from] SessionError),
    #[error("the journal cannot be written, so nothing has changed")]
    NotRecorded,
    #[error(
        "it is not known whether the decision stands, because the journal cannot be written or the shared store \
        does not answer; repeat the request to find out"
    )]
    OutcomeUnknown,
}

/// A write that failed may still arrive. And if the store cannot be read, an earlier try may have arrived.
impl From<StoreError> for DecisionError {
    fn from(_: StoreError) -> Self {
        Self::OutcomeUnknown
    }
}

impl From<WriteError> for DecisionError {
    fn from(_: WriteError) -> Self {
        Self::OutcomeUnknown
    }
}

impl Guard {
    pub(crate) async fn approvals(&self, filter: ApprovalFilter<'_>) -> Result<Vec<Approval>, TaskError> {
        let found = match filter.task {
            Some(id) => Vec::from_iter(self.store.find(id, |_| true).await?),
            None if filter.state == ApprovalState::Pending => {
                self.store.refresh_overview(0).await.map(|()| self.store.asking())?
            }
            None => self.tasks_that_have_asked().await?,
        };
        let mut tasks = Vec::new();
        for top in found {
            let number = top.read(|session| session.number);
            let is_chosen = |session: &Session| {
                session.lineage().any(|task| task.number == number)
                    && filter.kind.is_none_or(|kind| kind == session.opened.kind)
                    && filter
                        .subject
                        .is_none_or(|id| session.subject().is_some_and(|subject| subject.id() == id))
            };
            tasks.extend(top.members().into_iter().filter(|task| task.read(is_chosen)));
        }
        Ok(approvals::list(&tasks, |status| status.state == filter.state))
    }

    /// A shared store has an index only of the tasks that are still waiting, so this reads every open one.
    async fn tasks_that_have_asked(&self) -> Result<Vec<Arc<Task>>, TaskError> {
        let (mut tasks, mut after) = (Vec::new(), Arc::<str>::from(""));
        loop {
            let page = self.store.list(&after, TASKS_PER_PAGE).await?;
            let Some(last) = page.last() else { return Ok(tasks) };
            after = Arc::clone(&last.id);
            let has_asked =
                |session: &Session| session.approvals().statuses(Timestamp::now()).next().is_some();
            tasks.extend(page.into_iter().filter(|task| task.read(has_asked)));
        }
    }

    /// The task that an approval's id names, and the number of the call that first asked.
    pub(crate) async fn find_approval(&self, id: &str) -> Result<(Arc<Task>, u64), DecisionError> {
        let (task, n) = approvals::parse_id(id).ok_or(SessionError::NoApproval)?;
        Ok((self.store.find(task, |_| true).await?.ok_or(SessionError::NoApproval)?, n))
    }

    /// Returns the request as soon as it is no longer pending, or when `wait` is over.
    pub(crate) async fn await_approval(&self, task: &Arc<Task>, n: u64, wait: Duration) -> Option<Approval> {
        let state = task.read(|session| session.approval_status(n, Timestamp::now()).map(|it| it.state))?;
        if state == ApprovalState::Pending {
            holding::wait_for_decision(self, task, n, wait).await;
        }
        approvals::list(&[Arc::clone(task)], |it| it.asked.request.n == n).pop()
    }

    /// As [`Self::await_approval`], but this fails rather than show a decision that a restart would forget.
    pub(crate) async fn recorded_approval(
        &self,
        task: &Arc<Task>,
        n: u64,
        wait: Duration,
    ) -> Result<Approval, DecisionError> {
        let approval = self.await_approval(task, n, wait).await.ok_or(SessionError::NoApproval)?;
        if approval.state != ApprovalState::Pending {
            self.commit_all().await?;
        }
        Ok(approval)
    }

    /// Records a person's decision. Returns `false` if the same one had already been made.
    pub(crate) async fn decide_approval(
        &self,
        task: &Task,
        n: u64,
        answer: ApprovalAnswer,
        details: DecisionDetails<'_>,
    ) -> Result<bool, DecisionError> {
        let policy = &self.active().policy;
        self.record_decision(task, |session, now| {
            session.decide_approval(self.context(policy, now), n, answer, details)
        })
        .await
    }

    pub(crate) async fn withdraw_approval(
        &self,
        task: &Task,
        n: u64,
        details: DecisionDetails<'_>,
    ) -> Result<(), DecisionError> {
        self.record_decision(task, |session, now| session.withdraw_approval(n, now, details)).await.map(drop)
    }

    /// A decision is applied before it is written, and stays queued if that write fails. It lets no call run in
    /// the meantime, because the call's own record follows it in the queue and must be written first.
    async fn record_decision(
        &self,
        task: &Task,
        event: impl Fn(&Session, Timestamp) -> Result<Option<Event>, SessionError>,
    ) -> Result<bool, DecisionError> {
        // The task is asked even if the journal is failing, since an earlier try may be in its queue.
        let is_ready = self.store.journal.ready().is_ok();
        let decide = |family: &Family, _: &_, now| match event(task.session_in(family), now)? {
            Some(_) if !is_ready => Err(DecisionError::NotRecorded),
            event => Ok((event, ())),
        };
        let recorded = self.store.append(task, decide).await?.event;
        self.commit_all().await?;
        if let Some(Event::Approval(decision)) = &recorded {
            self.announce_decision(task, decision);
        }
        self.approval_decided.send_replace(());
        Ok(recorded.is_some())
    }

    /// Waits until every record so far is written, whichever request appended it.
    async fn commit_all(&self) -> Result<(), StoreError> {
        self.store.journal.commit(u64::MAX).await
    }
}

/// Why a stored call cannot be proposed again.
pub(crate) enum CannotRun {
    Unknown,
    Ended(ApprovalState),
    /// The guard has only a part of its arguments.
    NotWhole,
}

/// The call that opened request `n`, with the idempotency key under which it is run. That key is what keeps a second
/// run from being sent, even if a remembered value would let it pass.
pub(crate) fn stored_call(task: &Task, n: u64) -> Result<(Call, Digest), CannotRun> {
    let status = task
        .read(|session| session.approval_status(n, Timestamp::now()).map(|it| (it.asked.clone(), it.state)));
    let (asked, state) = status.ok_or(CannotRun::Unknown)?;
    // No header can hold a line break, so an agent's own key is never the same.
    let key = Digest::of(format!("approval\n{n}"));
    let was_run = |call: &Call| {
        let key = IdempotencyKey { key, call: call.digest() };
        matches!(
            task.read(|session| session.key_status(key, call)),
            KeyStatus::UnderWay | KeyStatus::Ended(_)
        )
    };
    match (state, asked.call()) {
        (ApprovalState::Pending | ApprovalState::Approved | ApprovalState::Denied, Some(call)) => {
            Ok((call, key))
        }
        (ApprovalState::Used, Some(call)) if was_run(&call) => Ok((call, key)),
        (ApprovalState::Pending | ApprovalState::Approved, None) => Err(CannotRun::NotWhole),
        (state, _) => Err(CannotRun::Ended(state)),
    }
}
