//! The path that every call takes, whichever front door it came through: read facts, decide, record,
//! send, and record the result.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use taskgate_core::event::{CallOutcome, CallRecord, Event, ResultRecord, ToolLookup};
use taskgate_core::{
    AllowedCall, Call, Decision, FactsNeeded, Proposal, Refusal, SessionContext, SessionError, TaskProgress,
};

use super::send::{self, CallSource};
use super::telemetry::{CallOrigin, CallSpan};
use super::{ActivePolicy, Guard, Rejection, Task, ToolResult, approvals, idempotency};
use crate::resources::{Lease, drive, estimate};
use crate::server::run_to_completion::RunToCompletion;
use crate::store::{Appended, StoreError, StoreObserver, WriteError};
use crate::upstream::mcp::ToolCatalog;

/// One request of a task's agent. Whatever works for the request holds a clone of this.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) task: Arc<Task>,
    pub(crate) lease: Arc<Lease>,
    /// The request's calls have spans if this is set.
    pub(crate) origin: Option<Arc<CallOrigin>>,
}

impl Caller {
    pub(crate) fn with_origin(self, origin: Option<CallOrigin>) -> Self {
        Self { origin: origin.map(Arc::new), ..self }
    }
}

/// What became of one proposal.
pub(crate) struct CallReply {
    /// The call's number in its task. It is 0 for a refusal that was only counted.
    pub(crate) n: u64,
    pub(crate) answer: CallAnswer,
    pub(crate) task: TaskProgress,
    /// The call that a person approved, if it took the place of one that was worded differently.
    pub(crate) approved_call: Option<Arc<Call>>,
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
pub(super) struct Cleared<'p>(Box<CheckedCall<'p>>);

pub(super) struct CheckedCall<'p> {
    pub(super) call: Arc<Call>,
    pub(super) allowed: AllowedCall<'p>,
    pub(super) lookup: Option<ToolLookup>,
    /// Whether it came with an `Idempotency-Key`.
    pub(super) has_key: bool,
    /// The list of tools that an MCP call was checked against.
    pub(super) catalog: Option<Arc<ToolCatalog>>,
}

impl<'p> Cleared<'p> {
    pub(super) fn into_checked(self) -> CheckedCall<'p> {
        *self.0
    }
}

/// Why a proposal got no decision.
enum NoDecision {
    Rejected(Rejection),
    /// In the meantime, another request took the `Idempotency-Key`, or a person approved another wording of the call.
    Outdated,
    /// The decision is too much work for an I/O thread.
    NeedsWorker,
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

    /// Once this is polled, it runs to its end even if the caller stops waiting. It gives the proposal back
    /// unless the call was sent.
    pub(super) async fn run_to_end(
        self: Arc<Self>,
        caller: Caller,
        proposal: Proposal,
        source: CallSource,
    ) -> Result<(CallReply, Option<Proposal>), Rejection> {
        let (under_way, lease) = (self.calls.token(), Arc::clone(&caller.lease));
        let work = async move {
            let (_under_way, started, Caller { task, lease, .. }) = (under_way, Instant::now(), &caller);
            let (mut span, mut approved_call) = (CallSpan::start(&caller, &proposal, &source), None);
            let ((n, answer), active, unsent) = loop {
                if proposal.idempotency.is_some()
                    && let Some(earlier) =
                        Box::pin(idempotency::earlier_answer(&self.store, task, lease, &proposal))
                            .await
                            .map_err(|cause| span.rejected(cause))?
                {
                    span.repeated();
                    break (earlier, self.active(), None);
                }
                self.store.journal.ready().map_err(|cause| span.rejected(cause))?;
                let (active, mut gathered) = (self.active(), proposal.clone());
                let context = self.context(&active.policy, Timestamp::now());
                let is_reworded = task.read(|session| session.use_approved_wording(context, &mut gathered));
                approved_call = gathered.call.as_ref().ok().filter(|_| is_reworded).cloned();
                let catalog = self.gather_inputs(&active, &caller, &source, &mut gathered).await;
                // A reload during a slow read may have taken the grant away.
                if !Arc::ptr_eq(&active, &self.active.load()) {
                    continue;
                }
                match self.admit(&active, &caller, gathered, catalog, started, &mut span).await {
                    Ok(Ok(cleared)) => {
                        drop(proposal);
                        break (
                            self.carry_out(&active, &caller, cleared, source, &span).await,
                            Arc::clone(&active),
                            None,
                        );
                    }
                    Ok(Err(answered)) => break (answered, Arc::clone(&active), Some(proposal)),
                    Err(NoDecision::Rejected(rejection)) => return Err(span.rejected(rejection)),
                    Err(NoDecision::Outdated | NoDecision::NeedsWorker) => {}
                }
            };
            span.answered(n, &answer);
            // The front door writes its response next, and frees the arguments.
            lease.offload(lease.memory()).await;
            Ok((CallReply { n, answer, task: self.progress(&active, task), approved_call }, unsent))
        };
        RunToCompletion::new(drive(move || Some(Arc::clone(&lease)), work)).await
    }

    /// Adds what the tool's MCP server says, and the facts that the session needs. No lock is held meanwhile.
    async fn gather_inputs(
        &self,
        active: &ActivePolicy,
        Caller { task, lease, .. }: &Caller,
        source: &CallSource,
        proposal: &mut Proposal,
    ) -> Option<Arc<ToolCatalog>> {
        let is_checked = task.read(|session| session.checks_calls(self.enforcement()));
        let (call, mut catalog) = (proposal.call.as_ref().ok().filter(|_| is_checked).cloned(), None);
        if let Some(call) = &call {
            (proposal.lookup, catalog) = self.tools(active, task).look_up(call, source, lease).await;
        }
        proposal.model = source.model_call(&active.policy, proposal);
        proposal.ledgers = Some(self.store.ledgers(task));
        let (call, mut on_worker) = (call?, None);
        loop {
            let context = SessionContext {
                quick: on_worker.is_none(),
                ..self.context(&active.policy, Timestamp::now())
            };
            match task.read_in_turn(|session| session.facts_needed(context, proposal)).await {
                Ok(needed) if needed.is_empty() => return catalog,
                Ok(needed) => {
                    drop(on_worker.take());
                    for FactsNeeded { names, scope } in needed {
                        let query = scope.query(&call.args);
                        active
                            .readers
                            .read(&active.policy, names, query, &**task, lease, &mut proposal.facts)
                            .await;
                    }
                }
                Err(_) => on_worker = Some(lease.stay_on_worker().await),
            }
        }
    }

    /// Decides and records a call. Returns permission to send it, or else its number and its answer.
    async fn admit<'p>(
        self: &Arc<Self>,
        active: &'p Arc<ActivePolicy>,
        Caller { task, lease, .. }: &Caller,
        proposal: Proposal,
        catalog: Option<Arc<ToolCatalog>>,
        started: Instant,
        span: &mut CallSpan,
    ) -> Result<Result<Cleared<'p>, (u64, CallAnswer)>, NoDecision> {
        let mut on_worker = if lease.is_large() { Some(lease.stay_on_worker().await) } else { None };
        // INVARIANT: the budget is charged before `Cleared` exists, so two calls cannot share its last unit.
        let Appended { event, output: (allowed, unrecorded), seq } = loop {
            let quick = on_worker.is_none();
            let appending = self.store.append(task, |family, ledgers, now| {
                let context = SessionContext { quick, ..self.context(&active.policy, now) };
                let proposal = Proposal { ledgers: Some(Arc::clone(ledgers) as _), ..proposal.clone() };
                let Decision { record, allowed, is_recorded, .. } =
                    task.session_in(family).decide(context, proposal)?;
                Ok::<_, NoDecision>(match is_recorded {
                    true => (Some(Event::Call(record)), (allowed, None)),
                    false => (None, (None, Some(Box::new(record)))),
                })
            });
            match appending.await {
                Err(NoDecision::NeedsWorker) if quick => on_worker = Some(lease.stay_on_worker().await),
                appended => break appended?,
            }
        };
        let record = match (event, unrecorded) {
            (Some(Event::Call(record)), _) => record,
            (_, Some(record)) => Box::pin(self.count_unrecorded(task, *record)).await,
            _ => return Err(StoreError.into()),
        };
        self.metrics.decided(started.elapsed());
        span.decided(&active.policy, &record);
        warn_in_shadow_mode(task, &record);
        let request = record.approval.as_ref().filter(|_| record.is_pending());
        if let (Some(request), Ok(call)) = (request, &proposal.call) {
            task.reveal_arguments(request.key, call).await;
        }
        let (n, committed) = (record.n, self.store.journal.commit(seq).await);
        drop(on_worker);
        if let Err(error) = committed {
            if allowed.is_some() {
                Box::pin(self.store.record_result(task, ResultRecord::unsent(n))).await;
            }
            return Err(error.into());
        }
        let answer = match (allowed, proposal.call, record.refusal.clone(), request) {
            (Some(allowed), Ok(call), ..) => {
                let (lookup, has_key) = (record.lookup, record.idempotency.is_some());
                return Ok(Ok(Cleared(Box::new(CheckedCall { call, allowed, lookup, has_key, catalog }))));
            }
            (_, Ok(call), Some(refusal), Some(request)) => {
                if request.n == n {
                    self.announce_request(task, n, &call.action);
                }
                CallAnswer::Pending {
                    refusal,
                    approval: approvals::id(&task.id, request.n),
                    asked_by: request.n,
                }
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

    /// Counts a refusal for which the task has no room in the journal. Such a call gets no number.
    async fn count_unrecorded(&self, task: &Task, record: CallRecord) -> CallRecord {
        task.change(|session| session.count_unrecorded(&record)).await;
        self.metrics.recorded(&Event::Call(record.clone()), Default::default(), Default::default());
        CallRecord { n: 0, ..record }
    }

    async fn carry_out(
        self: &Arc<Self>,
        active: &ActivePolicy,
        caller @ Caller { task, lease, .. }: &Caller,
        cleared: Cleared<'_>,
        source: CallSource,
        span: &CallSpan,
    ) -> (u64, CallAnswer) {
        let has_key = cleared.0.has_key;
        let ((mut record, result), transfer) =
            send::send(self.tools(active, task), &self.metrics, lease, cleared, source, span).await;
        let n = record.n;
        if let Some(transfer) = transfer {
            let (guard, caller) = (Arc::clone(self), caller.clone());
            self.calls.spawn(async move {
                transfer.run(|record| guard.store.record_result(&caller.task, record)).await;
                drop(caller);
            });
            return (n, CallAnswer::Ended { record, result });
        }
        if has_key && (record.ran || record.status.is_some()) {
            idempotency::keep(task, self.share_of(task), n, &result);
        }
        let (captured, kept) = (std::mem::take(&mut record.captured), record.result.take());
        let fingerprints = std::mem::take(&mut record.fingerprints);
        let is_large = lease.memory() > estimate::SMALL && (kept.is_some() || !captured.is_empty());
        let _on_worker = if is_large { Some(lease.stay_on_worker().await) } else { None };
        self.store
            .record_result(task, ResultRecord { captured, fingerprints, result: kept, ..record.clone() })
            .await;
        (n, CallAnswer::Ended { record, result })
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

impl From<StoreError> for NoDecision {
    fn from(error: StoreError) -> Self {
        Self::Rejected(error.into())
    }
}

impl From<WriteError> for NoDecision {
    fn from(error: WriteError) -> Self {
        Self::Rejected(error.into())
    }
}

impl From<SessionError> for NoDecision {
    fn from(error: SessionError) -> Self {
        match error {
            SessionError::KeyTaken | SessionError::ApprovedOtherWording => Self::Outdated,
            SessionError::NeedsMoreWork => Self::NeedsWorker,
            other => Self::Rejected(other.into()),
        }
    }
}
