//! The life of a task, as plain functions.
//!
//! The live guard, policy tests, replay and the library all take a call through the same steps. They
//! differ only in where facts, results and the time come from:
//!
//! 1. [`Session::facts_needed`] names facts until there are no more, and the caller reads them.
//! 2. [`Session::decide`] runs the gates, and returns the record of the decision.
//! 3. The caller stores that record, and [`Session::apply`] charges the budget.
//! 4. The caller runs an [`AllowedCall`], and [`AllowedCall::settle`] returns the record of its result.
//!
//! Every other change works in the same way: one function returns an event, and `apply` makes it count.

mod abridge;
mod approvals;
mod budgets;
mod contents;
mod decide;
mod family;
mod open;
mod outcome;
mod settle;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

pub use self::approvals::{ApprovalAnswer, DecisionDetails};
pub use self::budgets::BudgetUse;
pub use self::decide::{Decision, FactsNeeded};
pub use self::family::Family;
pub use self::open::{ChildRequest, DelegationError, TaskRequest};
pub use self::outcome::{TaskOutcome, TaskProgress};
pub use self::settle::{AgentResult, AllowedCall, ToolOutcome};
use crate::call::Call;
use crate::digest::Digest;
use crate::event::{
    CallRecord, CloseRecord, Event, OpenRecord, PromptRecord, ReplyLines, ReplyRecord, ResultRecord,
};
use crate::json;
use crate::policy::Policy;
use crate::session_context::SessionContext;
use crate::state::{EventOwner, TaskState};
use crate::vpp;

/// How many bytes all of a task's messages may have together.
const MAX_MESSAGES: usize = 8 << 20;
const MAX_APPROVER_NAME: usize = 256;
const MAX_REASON: usize = 1024;
/// The longest line of a reply that its record keeps, in bytes of JSON with its quotes.
const MAX_REPLY_LINE: u64 = 1026;
const MAX_REPLY_LINE_AFTER_HANDOFF: u64 = 256;

/// One task. Its state can be read through `Deref`, and changes only through [`Self::apply`]. A task that may
/// have children lives in a [`Family`], which applies its events instead.
#[derive(Clone, Debug)]
pub struct Session {
    /// A child's state points to its parent's.
    state: Arc<TaskState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SessionError {
    #[error("the task has ended")]
    Ended,
    #[error("another request has used this Idempotency-Key")]
    KeyTaken,
    #[error("a task's messages may be {MAX_MESSAGES} bytes in all")]
    MessagesTooLong,
    #[error("this call takes no result: it was not allowed, has an upstream, or has had its result")]
    NotReportable,
    #[error("`by` is longer than {MAX_APPROVER_NAME} bytes")]
    NameTooLong,
    #[error("`reason` is longer than {MAX_REASON} bytes")]
    ReasonTooLong,
    #[error("the user has written again since this request was shown; read it again before you decide")]
    StaleRevision,
    #[error("only an approval that is still unused can be taken back")]
    NotApproved,
    #[error(
        "some arguments are hidden, so they cannot be remembered; approve this call alone, or wait until the agent repeats it"
    )]
    HiddenArguments,
    #[error("no such approval waits: it is unknown, used or expired, or its task has ended")]
    NoApproval,
    #[error("this approval has already been decided otherwise")]
    AlreadyDecided,
    #[error("only an approver with the role that this request names may decide it")]
    RoleRequired,
    #[error(
        "these values would also pass where the policy asks for a role that you lack; approve this call alone"
    )]
    RoleRequiredToRemember,
    #[error("this task has no subject, so nothing can be remembered for one")]
    NoSubject,
    #[error("a child task shares its root's messages, so add the message to the root")]
    NotTheRoot,
    /// Call [`Session::use_approved_wording`], and gather the call's inputs again.
    #[error("a person has just approved this call in other words")]
    ApprovedOtherWording,
    /// Only a [quick](SessionContext::quick) try ends in this way.
    #[error("this call takes more work than a quick try allows")]
    NeedsMoreWork,
}

impl Session {
    pub fn new(opened: impl Into<Arc<OpenRecord>>, opened_at: Timestamp) -> Self {
        Self { state: Arc::new(TaskState::new(opened, opened_at)) }
    }

    /// Applies an event that has been recorded.
    pub fn apply(&mut self, event: &Event) {
        self.state_mut().apply(event, EventOwner::default());
    }

    fn state_mut(&mut self) -> &mut TaskState {
        Arc::make_mut(&mut self.state)
    }

    /// The event that ends a call. If the call did not run, it also gives the shared ledgers their charges back.
    pub fn end_call(&self, result: ResultRecord) -> Event {
        let refunds = if result.ran { Vec::new() } else { self.ledger_charges(result.n).to_vec() };
        Event::Result(ResultRecord { refunds, ..result })
    }

    /// Shows the approver the arguments of a waiting call that its record hides. No verdict depends on this.
    /// In a family, it is for the root, and so is [`Self::free_expired`].
    pub fn reveal_arguments(&mut self, approval_key: Digest, call: &Call) {
        self.state_mut().family_mut().approvals.reveal(approval_key, call);
    }

    /// Frees the arguments of the requests for approval that have expired. No verdict depends on this.
    pub fn free_expired(&mut self, now: Timestamp) {
        self.state_mut().family_mut().approvals.free_expired(now);
    }

    /// Counts a refusal whose record is not stored. A later record carries the count.
    pub fn count_unrecorded(&mut self, record: &CallRecord) {
        self.state_mut().extras_mut().unrecorded += u64::from(!record.is_pending());
    }

    pub fn ensure_open(&self, now: Timestamp) -> Result<(), SessionError> {
        if self.is_open(now) { Ok(()) } else { Err(SessionError::Ended) }
    }

    /// Adds a later message from the user. With `replace`, the earlier ones stop vouching.
    pub fn add_message(
        &self,
        context: SessionContext,
        text: &str,
        replace: bool,
    ) -> Result<Event, SessionError> {
        self.ensure_open(context.now)?;
        if self.number > 0 {
            return Err(SessionError::NotTheRoot);
        }
        if self.all_prompts().map(str::len).sum::<usize>() + text.len() > MAX_MESSAGES {
            return Err(SessionError::MessagesTooLong);
        }
        Ok(Event::Prompt(PromptRecord { text: text.to_owned(), replace }))
    }

    /// Takes the host's word on the result of call `n`, whose tool has no upstream.
    pub fn report(
        &self,
        context: SessionContext,
        n: u64,
        ok: bool,
        result: &Value,
    ) -> Result<Event, SessionError> {
        self.ensure_open(context.now)?;
        let call = self.awaiting_report(context, n).ok_or(SessionError::NotReportable)?;
        let (record, _) =
            call.settle(self, ToolOutcome::Result { is_error: !ok, body: &|| Some(result.clone()) });
        Ok(Event::Report(ResultRecord { digest: Some(Digest::of(result.to_string())), ..record }))
    }

    /// Reads the ids of the tool results in a model client's history. Returns an event if any is new, and
    /// for each new result that certainly belongs to a call, its place in `ids` and that call's number.
    pub fn read_history(&self, ids: &[Digest]) -> (Option<Event>, Vec<(usize, u64)>) {
        let (mut history, matched) = self.extras().model_calls.read(ids);
        if self.handed_off {
            // No later call needs the other counts, and a client could change them without end.
            let answered: HashSet<_> = matched.iter().filter_map(|(at, _)| ids.get(*at)).collect();
            history.results.retain(|(id, _)| answered.contains(id));
        }
        ((!history.results.is_empty()).then_some(Event::History(history)), matched)
    }

    /// Runs the `format` gate on a model's reply, if the task has a contract. `attempt` counts the retries so far.
    pub fn judge_reply(
        &self,
        context: SessionContext,
        user_message: &str,
        reply: &str,
        attempt: u32,
    ) -> Option<ReplyRecord> {
        let policy = context.policy;
        let contract = policy.reply_contract(&self.opened.kind)?;
        let (command, first, last) =
            (vpp::command_line(user_message), vpp::first_line(reply), vpp::last_line(reply));
        let breaches = contract.breaches(command, first, last);
        let kept = |name, line: &str| {
            let limit = if self.handed_off { MAX_REPLY_LINE_AFTER_HANDOFF } else { MAX_REPLY_LINE };
            (json::text_length(&line) <= limit && !policy.journal.hides(name, line)).then(|| line.to_owned())
        };
        Some(ReplyRecord {
            n: self.extras().replies.total() + 1,
            attempt,
            lines: ReplyLines {
                command: kept("command", command),
                first_line: kept("first_line", first),
                last_line: kept("last_line", last),
            },
            digest: Digest::of(reply),
            policy: policy.hash,
            outcome: contract.delivery(!breaches.is_empty(), attempt, context.enforcement),
            breaches,
        })
    }

    /// Whether the record from [`Self::judge_reply`] is stored. A handed-off task has room for only so many.
    pub fn records_replies(&self) -> bool {
        !self.handed_off || self.allowance().records > 0
    }

    /// Ends the task, on the host's word or because it has expired. Returns no event if it is already closed.
    pub fn close(&self, policy: &Policy, completed: Option<bool>, expired: bool) -> Option<Event> {
        let (status, unrecorded) = (self.status_given(policy, completed), self.extras().unrecorded);
        let record = || CloseRecord { expired, completed, status, unrecorded };
        (!self.is_closed()).then(record).map(Event::Close)
    }
}

impl Deref for Session {
    type Target = TaskState;

    fn deref(&self) -> &TaskState {
        &self.state
    }
}
