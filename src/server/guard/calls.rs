//! The path that every call takes, whichever front door it came through: read facts, decide, record,
//! send, and record the result.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use taskgate_core::event::{CallOutcome, CallRecord, Event, IdempotencyKey, ResultRecord};
use taskgate_core::{
    AllowedCall, Call, Digest, KeyStatus, ParseError, Proposal, Refusal, SessionError, TaskProgress,
};

use super::send::{self, CallSource, ToolResult};
use super::{ActivePolicy, Guard, Rejection, Task, approvals};
use crate::server::run_to_completion::RunToCompletion;
use crate::store::{Appended, StoreError, WriteError};
use crate::upstream::mcp::ToolCatalog;

/// How many bytes of results one task keeps for repeated calls. Past that, a repeat gets only the outcome.
const MAX_KEPT_RESULTS: usize = 8 << 20;
/// How often a repeated call looks whether the first one has ended.
const REPEAT_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What became of one proposal.
pub(crate) struct CallReply {
    /// The call's number in its task.
    pub(crate) n: u64,
    pub(crate) answer: CallAnswer,
    pub(crate) task: TaskProgress,
}

#[expect(
    clippy::large_enum_variant,
    reason = "the large one is the common one, and a box would cost each call"
)]
pub(crate) enum CallAnswer {
    Blocked(Refusal),
    /// It waits for a person. `asked_by` is the number of the call that first asked.
    Pending {
        refusal: Refusal,
        approval: String,
        asked_by: u64,
    },
    Ended {
        record: ResultRecord,
        result: ToolResult,
    },
}

/// Permission to send one call. Only a recorded decision creates it, and it owns the call that was checked.
pub(super) struct Cleared<'p>(CheckedCall<'p>);

pub(super) struct CheckedCall<'p> {
    pub(super) call: Arc<Call>,
    pub(super) allowed: AllowedCall<'p>,
    pub(super) record: CallRecord,
    /// The list of tools that an MCP call was checked against.
    pub(super) catalog: Option<Arc<ToolCatalog>>,
}

impl<'p> Cleared<'p> {
    pub(super) fn into_checked(self) -> CheckedCall<'p> {
        self.0
    }
}

/// Why a proposal got no decision.
enum Undecided {
    Rejected(Rejection),
    /// Another request took the `Idempotency-Key` in the meantime.
    KeyTaken,
}

/// What the agent got of each call that this process sent under an `Idempotency-Key`.
#[derive(Default)]
struct KeptResults {
    by_call: HashMap<u64, ToolResult>,
    bytes: usize,
}

impl Guard {
    /// Takes one call from the task's `limits.calls_per_second`. Fails if the task is over that rate.
    pub(crate) fn check_rate(&self, active: &ActivePolicy, task: &Task) -> Result<(), Rejection> {
        let Some(rate) = active.policy.limits.calls_per_second else { return Ok(()) };
        task.allows_call(rate, Timestamp::now()).then_some(()).ok_or(Rejection::RateLimited)
    }

    pub(crate) fn progress(&self, active: &ActivePolicy, task: &Task) -> TaskProgress {
        task.read(|session| session.progress(&active.policy, self.enforcement()))
    }

    /// Decides a call and, if it is allowed, carries it out. `key` is the digest of its `Idempotency-Key`.
    /// Under `approvals.wait`, a call that needs a person is held until they decide, and is then decided again.
    pub(crate) async fn propose(
        self: Arc<Self>,
        task: Arc<Task>,
        call: Result<Call, ParseError>,
        source: CallSource,
        key: Option<Digest>,
    ) -> Result<CallReply, Rejection> {
        let mut proposal = Proposal::new(call);
        proposal.idempotency = key
            .zip(proposal.call.as_ref().ok())
            .map(|(key, call)| IdempotencyKey { key, call: call.digest() });
        let wait = self.active.load().policy.approvals.wait;
        let Some(wait) = wait else { return self.run_to_end(task, proposal, source).await };
        let reply = Arc::clone(&self).run_to_end(Arc::clone(&task), proposal.clone(), source.clone()).await?;
        let CallAnswer::Pending { asked_by, .. } = reply.answer else { return Ok(reply) };
        // The wait ends with its client, so nothing runs for a client that has left.
        let cancel = if let CallSource::Mcp { caller, .. } = &source {
            caller.cancel.clone()
        } else {
            Default::default()
        };
        match Box::pin(cancel.run_until_cancelled(approvals::wait(&self, &task, asked_by, wait))).await {
            Some(true) => self.run_to_end(task, proposal, source).await,
            _ => Ok(reply),
        }
    }

    /// Once this is polled, it runs to its end even if the caller stops waiting.
    async fn run_to_end(
        self: Arc<Self>,
        task: Arc<Task>,
        proposal: Proposal,
        source: CallSource,
    ) -> Result<CallReply, Rejection> {
        let under_way = self.calls.token();
        RunToCompletion::new(async move {
            let (_under_way, started) = (under_way, Instant::now());
            loop {
                if proposal.idempotency.is_some()
                    && let Some(reply) = Box::pin(self.earlier_reply(&task, &proposal)).await?
                {
                    return Ok(reply);
                }
                self.store.journal.ready()?;
                let (active, mut proposal) = (self.active(), proposal.clone());
                let catalog = self.gather_inputs(&active, &task, &source, &mut proposal).await;
                // A reload during a slow read may have taken the grant away.
                if !Arc::ptr_eq(&active, &self.active.load()) {
                    continue;
                }
                let (n, answer) = match self.admit(&active, &task, proposal, catalog, started).await {
                    Ok(Ok(cleared)) => self.carry_out(&active, &task, cleared, source).await,
                    Ok(Err(answered)) => answered,
                    Err(Undecided::Rejected(rejection)) => return Err(rejection),
                    Err(Undecided::KeyTaken) => continue,
                };
                return Ok(CallReply { n, answer, task: self.progress(&active, &task) });
            }
        })
        .await
    }

    /// Adds what the tool's MCP server says, and the facts that the session needs. No lock is held meanwhile.
    async fn gather_inputs(
        &self,
        active: &ActivePolicy,
        task: &Task,
        source: &CallSource,
        proposal: &mut Proposal,
    ) -> Option<Arc<ToolCatalog>> {
        let (call, mut catalog) = (proposal.call.as_ref().ok().cloned(), None);
        if let Some(call) = &call {
            (proposal.lookup, catalog) = self.tools(active, task).look_up(call, source).await;
        }
        proposal.model = source.model_call(&active.policy, proposal);
        let call = call?;
        let context = || self.context(&active.policy, Timestamp::now());
        while let names @ [_, ..] =
            task.read_in_turn(|session| session.facts_needed(context(), proposal)).await
        {
            let query = task.opened.fact_query(task.opened_at, &call.args);
            active.readers.read(&active.policy, names, query, &mut proposal.facts).await;
        }
        catalog
    }

    /// Decides and records a call. Returns permission to send it, or else its number and its answer.
    async fn admit<'p>(
        &self,
        active: &'p Arc<ActivePolicy>,
        task: &Task,
        proposal: Proposal,
        catalog: Option<Arc<ToolCatalog>>,
        started: Instant,
    ) -> Result<Result<Cleared<'p>, (u64, CallAnswer)>, Undecided> {
        // INVARIANT: the budget is charged before `Cleared` exists, so two calls cannot share its last unit.
        let appending = self.store.append(task, &task.id, |family, _, now| {
            let decision = family.root.decide(self.context(&active.policy, now), proposal.clone())?;
            Ok::<_, Undecided>((Some(Event::Call(decision.record)), decision.allowed))
        });
        let Appended { event: Some(Event::Call(record)), output: allowed, seq } = appending.await? else {
            return Err(StoreError.into());
        };
        self.metrics.decided(started.elapsed());
        warn_in_shadow_mode(task, &record);
        let request = record.approval.as_ref().filter(|_| record.is_pending());
        if let (Some(request), Ok(call)) = (request, &proposal.call) {
            task.reveal_arguments(request.key, call).await;
        }
        let n = record.n;
        if let Err(error) = self.store.journal.commit(seq).await {
            if allowed.is_some() {
                Box::pin(self.store.record_result(task, ResultRecord::unsent(n))).await;
            }
            return Err(error.into());
        }
        let answer = match (allowed, proposal.call, record.refusal.clone(), request) {
            (Some(allowed), Ok(call), ..) => {
                return Ok(Ok(Cleared(CheckedCall { call, allowed, record, catalog })));
            }
            (_, Ok(call), Some(refusal), Some(request)) => {
                if request.n == n {
                    approvals::announce(active, task, &call.action, request);
                }
                CallAnswer::Pending { refusal, approval: approvals::id(task, request.n), asked_by: request.n }
            }
            (_, _, Some(refusal), _) => CallAnswer::Blocked(refusal),
            // A model's call passed its check. It is sent when the client brings it back through the guard.
            (_, _, None, _) => CallAnswer::Ended {
                record: ResultRecord::new(n, CallOutcome::Completed, false),
                result: ToolResult::Nothing,
            },
        };
        Ok(Err((n, answer)))
    }

    async fn carry_out(
        &self,
        active: &ActivePolicy,
        task: &Task,
        cleared: Cleared<'_>,
        source: CallSource,
    ) -> (u64, CallAnswer) {
        let has_key = cleared.0.record.idempotency.is_some();
        let (record, result) = send::send(self.tools(active, task), &self.metrics, cleared, source).await;
        if has_key && (record.ran || record.status.is_some()) {
            let (kept, size) = (task.attachment::<Mutex<KeptResults>>(), result.size());
            let mut kept = kept.lock();
            if kept.bytes + size <= MAX_KEPT_RESULTS {
                kept.bytes += size;
                kept.by_call.insert(record.n, result.clone());
            }
        }
        self.store.record_result(task, record.clone()).await;
        (record.n, CallAnswer::Ended { record, result })
    }

    /// The reply to the call that was sent under this proposal's key, once that has ended, if one was sent.
    async fn earlier_reply(&self, task: &Task, proposal: &Proposal) -> Result<Option<CallReply>, Rejection> {
        let (Some(key), Ok(call)) = (proposal.idempotency, &proposal.call) else { return Ok(None) };
        let record = loop {
            match task.read(|session| session.key_status(key, call)) {
                KeyStatus::Free => return Ok(None),
                KeyStatus::Reused => return Err(Rejection::KeyReused),
                KeyStatus::Ended(record) => break *record,
                KeyStatus::UnderWay => tokio::time::sleep(REPEAT_POLL_INTERVAL).await,
            }
            self.store.refresh(task).await?;
        };
        let n = record.n;
        let answer = match task.attachment::<Mutex<KeptResults>>().lock().by_call.get(&n).cloned() {
            Some(result) => CallAnswer::Ended { record, result },
            None => {
                let record = record.because("this call was sent before, and its result is no longer held");
                CallAnswer::Ended { record, result: ToolResult::Nothing }
            }
        };
        Ok(Some(CallReply { n, answer, task: self.progress(&self.active(), task) }))
    }
}

fn warn_in_shadow_mode(task: &Task, record: &CallRecord) {
    if record.shadow
        && record.refusal.is_none()
        && let (Some(call), Some((gate, reason))) = (&record.proposal, record.verdicts.refusals().next())
    {
        let action = taskgate_core::text::shorten(&call.action, 128);
        tracing::warn!(task = &*task.id, call = record.n, ?action, %gate, %reason, "SHADOW MODE: would have blocked");
    }
}

impl From<StoreError> for Undecided {
    fn from(error: StoreError) -> Self {
        Self::Rejected(error.into())
    }
}

impl From<WriteError> for Undecided {
    fn from(error: WriteError) -> Self {
        Self::Rejected(error.into())
    }
}

impl From<SessionError> for Undecided {
    fn from(error: SessionError) -> Self {
        if error == SessionError::KeyTaken { Self::KeyTaken } else { Self::Rejected(error.into()) }
    }
}
