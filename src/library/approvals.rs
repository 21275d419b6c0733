//! What a program does with the calls that wait for a person. A task's calls include those of its children.

use serde_json::Value;
use taskgate_core::event::{Event, Remember};
use taskgate_core::{ApprovalAnswer, DecisionDetails, Session, SessionError};

use super::{ApprovalId, Error, Task};

/// A call that waits for a person.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WaitingCall {
    /// What to give to [`Task::decide_approval`].
    pub id: ApprovalId,
    /// The name of the tool.
    pub action: String,
    /// After a restore, the arguments that `journal.redact` hides are placeholders until the call is admitted again.
    pub args: Value,
    /// Why a person is asked.
    pub why: String,
    /// The values that nothing but a person can vouch for.
    pub doubts: Vec<Doubt>,
    /// The roles that its approver must have. Such a call is decided with [`Task::decide_as`].
    pub roles: Vec<String>,
}

/// A value in a waiting call that nothing but a person can vouch for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Doubt {
    /// The argument that is this value, or holds it.
    pub arg: String,
    /// The number and the action of the earlier call whose result first held the value, if one is known to have.
    pub origin: Option<(u64, String)>,
}

/// What an approver says to a waiting call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Answer<'a> {
    /// The call may run once.
    Approve,
    /// The values that were in doubt also pass for the rest of the task, in that action and argument.
    ApproveForTask,
    /// They also pass in the subject's other tasks.
    ApproveForSubject,
    /// The agent is told the reason, if there is one.
    Deny(Option<&'a str>),
}

impl Task<'_> {
    /// The calls that wait for a person, oldest first.
    pub fn pending_approvals(&self) -> Vec<WaitingCall> {
        let now = self.policy.context().now;
        let mut waiting: Vec<_> =
            self.with_descendants().flat_map(|task| task.pending_approvals(now)).collect();
        waiting.sort_by_key(|pending| pending.request.n);
        let waiting = waiting.into_iter().map(|pending| WaitingCall {
            id: ApprovalId(pending.request.n),
            action: pending.action.clone(),
            args: pending.args.to_value(),
            why: pending.request.why.clone(),
            roles: pending.request.roles.clone(),
            doubts: Vec::from_iter(pending.request.doubts.iter().cloned().map(|doubt| Doubt {
                arg: doubt.arg,
                origin: doubt.origin.map(|origin| (origin.n, origin.action)),
            })),
        });
        waiting.collect()
    }

    /// Records a person's decision, and optionally their name. An approval lets the call through once.
    pub fn decide_approval(&mut self, id: ApprovalId, approve: bool, by: Option<&str>) -> Result<(), Error> {
        self.answer(id, approve.into(), DecisionDetails { by, ..Default::default() })
    }

    /// Approves a call, and lets the values that were in doubt pass for the rest of the task, in that action and
    /// argument.
    pub fn approve_and_remember(&mut self, id: ApprovalId, by: Option<&str>) -> Result<(), Error> {
        self.answer(
            id,
            ApprovalAnswer::ApproveAndRemember(Remember::Task),
            DecisionDetails { by, ..Default::default() },
        )
    }

    /// Denies a call. Its refusal then tells the agent the `reason`.
    pub fn deny_because(&mut self, id: ApprovalId, reason: &str, by: Option<&str>) -> Result<(), Error> {
        self.answer(
            id,
            ApprovalAnswer::Deny,
            DecisionDetails { by, reason: Some(reason), ..Default::default() },
        )
    }

    /// Takes back an approval that has not been used, and whatever it remembered.
    pub fn withdraw_approval(&mut self, id: ApprovalId) -> Result<(), Error> {
        let now = self.policy.context().now;
        self.record_for_asker(id, |session| session.withdraw_approval(id.0, now, DecisionDetails::default()))
    }

    /// Records the decision of an approver whose name and roles the program has checked.
    pub fn decide_as(
        &mut self,
        id: ApprovalId,
        answer: Answer,
        name: &str,
        roles: &[String],
    ) -> Result<(), Error> {
        let (answer, reason) = match answer {
            Answer::Approve => (ApprovalAnswer::Approve, None),
            Answer::ApproveForTask => (ApprovalAnswer::ApproveAndRemember(Remember::Task), None),
            Answer::ApproveForSubject => (ApprovalAnswer::ApproveAndRemember(Remember::Subject), None),
            Answer::Deny(reason) => (ApprovalAnswer::Deny, reason),
        };
        self.answer(
            id,
            answer,
            DecisionDetails { by: Some(name), roles: Some(roles), reason, revision: None },
        )
    }

    fn answer(
        &mut self,
        id: ApprovalId,
        answer: ApprovalAnswer,
        details: DecisionDetails,
    ) -> Result<(), Error> {
        let context = self.policy.context();
        self.record_for_asker(id, |session| session.decide_approval(context, id.0, answer, details))
    }

    fn record_for_asker(
        &mut self,
        id: ApprovalId,
        event: impl FnOnce(&Session) -> Result<Option<Event>, SessionError>,
    ) -> Result<(), Error> {
        let now = self.policy.context().now;
        let asker = self.with_descendants().find(|task| task.approval_status(id.0, now).is_some());
        let asker = asker.ok_or_else(|| Error::new(SessionError::NoApproval))?;
        let (number, event) = (asker.number, event(asker).map_err(Error::new)?);
        event.into_iter().for_each(|event| self.record_for(number, event));
        Ok(())
    }

    fn with_descendants(&self) -> impl Iterator<Item = &Session> {
        self.family.members().filter(|task| task.lineage().any(|it| it.number == self.current))
    }
}
