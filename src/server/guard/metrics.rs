//! Prometheus metrics. Every label value comes from a fixed list or from the policy, never from a call.

mod approvals;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    TextEncoder,
};
use taskgate_core::event::{ApprovalDecision, CallOutcome, Event};
use taskgate_core::policy::Policy;
use taskgate_core::{Delivery, Enforcement, ExecutedCounts, Family, Gate, Reason, SessionError, TaskStatus};

use self::approvals::ApprovalMetrics;
use crate::resources::{MemoryBudget, Overload, TaskShare};
use crate::store::{StoreError, StoreObserver, Task, TaskStore, WriteError};
use crate::upstream::SendError;

const DECISION_BUCKETS: [f64; 14] =
    [2.5e-6, 5e-6, 1e-5, 2.5e-5, 5e-5, 1e-4, 2.5e-4, 1e-3, 5e-3, 0.025, 0.1, 0.5, 2.5, 10.0];
const UPSTREAM_BUCKETS: [f64; 15] =
    [2.5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

/// Why a request to the agent listener got no decision.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rejection {
    Unauthorized,
    RateLimited,
    KeyReused,
    TooManyKeys,
    NoMemory,
    Overloaded,
    Unrecorded,
    OverStoreShare,
}

impl From<Overload> for Rejection {
    fn from(overload: Overload) -> Self {
        match overload {
            Overload::TaskRequests | Overload::TaskMemory => Self::NoMemory,
            _ => Self::Overloaded,
        }
    }
}

impl Rejection {
    const ALL: [Self; 8] = [
        Self::Unauthorized,
        Self::KeyReused,
        Self::TooManyKeys,
        Self::NoMemory,
        Self::Overloaded,
        Self::RateLimited,
        Self::Unrecorded,
        Self::OverStoreShare,
    ];

    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::Unauthorized => {
                "send an open task's token as `Authorization: Bearer`; this one is unknown, expired or closed"
            }
            Self::KeyReused => "this Idempotency-Key was used for another call; nothing was sent",
            Self::TooManyKeys => {
                "this task has used as many Idempotency-Keys as one task may; nothing was sent"
            }
            Self::NoMemory => "this task has used its share of the guard's memory; nothing was sent",
            Self::Overloaded => "the guard has no room for this request; nothing was sent",
            Self::RateLimited => "this task is over its rate of calls; nothing was sent",
            Self::Unrecorded => "the decision could not be recorded; nothing was sent",
            Self::OverStoreShare => {
                "this task holds its share of the shared store's free memory; nothing was sent"
            }
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Unauthorized => "unauthorized",
            Self::KeyReused => "key_reused",
            Self::TooManyKeys => "too_many_keys",
            Self::NoMemory => "too_many_requests",
            Self::Overloaded => "overloaded",
            Self::RateLimited => "rate_limited",
            Self::Unrecorded => "unrecorded",
            Self::OverStoreShare => "over_store_share",
        }
    }
}

impl From<StoreError> for Rejection {
    fn from(_: StoreError) -> Self {
        Self::Unrecorded
    }
}

impl From<WriteError> for Rejection {
    fn from(error: WriteError) -> Self {
        if matches!(error, WriteError::OverShare) { Self::OverStoreShare } else { Self::Unrecorded }
    }
}

/// To an agent, a task that has ended is the same as a token that is unknown.
impl From<SessionError> for Rejection {
    fn from(_: SessionError) -> Self {
        Self::Unauthorized
    }
}

/// What became of something that the guard sends in the background: a webhook's announcement, or a span.
#[derive(Clone, Copy)]
pub(super) enum SendResult {
    Delivered,
    Failed,
    QueueFull,
}

impl SendResult {
    const ALL: [Self; 3] = [Self::Delivered, Self::Failed, Self::QueueFull];

    fn name(self) -> &'static str {
        match self {
            Self::Delivered => "delivered",
            Self::Failed => "failed",
            Self::QueueFull => "queue_full",
        }
    }
}

pub(crate) struct Metrics {
    registry: Registry,
    calls: IntCounterVec,
    /// Most calls complete, so their counter is kept here to save a lookup.
    completed: IntCounter,
    unenforced: IntCounterVec,
    replies: IntCounterVec,
    model_tokens: IntCounterVec,
    model_retries: IntCounterVec,
    rejected: IntCounterVec,
    unauthorized: IntCounter,
    unsupported: IntCounter,
    tasks_total: IntCounterVec,
    child_tasks: IntCounterVec,
    /// This is filled at each scrape, and the lock keeps two scrapes from mixing their counts.
    tasks_open: parking_lot::Mutex<IntGaugeVec>,
    decision: Histogram,
    upstream: HistogramVec,
    upstream_failures: IntCounterVec,
    reloads: IntCounterVec,
    approvals: ApprovalMetrics,
    announcements: IntCounterVec,
    spans: IntCounterVec,
    journal_up: IntGauge,
    store_up: IntGauge,
    journal_synced: IntGauge,
    memory: Arc<MemoryBudget>,
    memory_used: IntGauge,
    memory_limit: IntGauge,
}

impl Metrics {
    pub(super) fn new(enforcement: Enforcement, memory: Arc<MemoryBudget>) -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("taskgate".into()), None)?;
        let counters = |name, help, labels: &[&str]| {
            add_to(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let gauges =
            |name, help, labels: &[&str]| add_to(&registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let counter = |name, help| add_to(&registry, IntCounter::new(name, help));
        let gauge = |name, help| add_to(&registry, IntGauge::new(name, help));
        let timing = |name, help, buckets: &[f64]| HistogramOpts::new(name, help).buckets(buckets.to_vec());

        gauges("build_info", "The running version.", &["version"])?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        let enforced =
            gauges("gate_enforced", "1 if the gate's refusals block calls, 0 if it is off.", &["gate"])?;
        for &gate in Gate::ALL {
            enforced.with_label_values(&[gate.name()]).set(enforcement.enforces(gate).into());
        }
        gauge("shadow_mode", "1 if the guard only watches, and blocks nothing that it can send.")?
            .set(enforcement.shadow.into());
        let calls = counters(
            "calls_total",
            "Calls by how they ended; a blocked one has a gate and a reason.",
            &["outcome", "gate", "reason"],
        )?;
        let decision = timing(
            "decision_duration_seconds",
            "From a parsed call to its decision, with fact reads.",
            &DECISION_BUCKETS,
        );
        let upstream = timing(
            "upstream_duration_seconds",
            "From sending a call to the end of the tool's reply.",
            &UPSTREAM_BUCKETS,
        );
        let metrics = Self {
            completed: calls.with_label_values(&[CallOutcome::Completed.name(), "", ""]),
            calls,
            unenforced: counters(
                "unenforced_refusals_total",
                "Refusals by gates that are off.",
                &["gate", "reason"],
            )?,
            replies: counters("replies_total", "Models' replies by what the format gate did.", &["outcome"])?,
            model_tokens: counters(
                "model_tokens_total",
                "Tokens that models' providers reported, with those of the guard's retries.",
                &["upstream", "direction"],
            )?,
            model_retries: counters(
                "model_retries_total",
                "Requests in which the guard asked a model again, unseen by the client.",
                &["upstream"],
            )?,
            rejected: counters(
                "requests_rejected_total",
                "Agents' requests that got no decision.",
                &["cause"],
            )?,
            unauthorized: counter(
                "unauthorized_executed_total",
                "Calls that ran although the permission gate refused them.",
            )?,
            unsupported: counter(
                "unsupported_executed_total",
                "Calls that ran although the reference gate refused them.",
            )?,
            tasks_total: counters(
                "tasks_total",
                "Finished tasks by their last status.",
                &["kind", "status"],
            )?,
            child_tasks: counters("child_tasks_total", "Child tasks that agents opened.", &["kind"])?,
            tasks_open: gauges(
                "tasks_open",
                "Unfinished tasks by their present status.",
                &["kind", "status"],
            )?
            .into(),
            decision: add_to(&registry, Histogram::with_opts(decision))?,
            upstream: add_to(&registry, HistogramVec::new(upstream, &["upstream"]))?,
            upstream_failures: counters(
                "upstream_failures_total",
                "Allowed calls that got no usable answer from their upstream.",
                &["upstream", "cause"],
            )?,
            approvals: ApprovalMetrics::new(&registry)?,
            announcements: counters(
                "webhook_announcements_total",
                "Announcements for the webhook.",
                &["result"],
            )?,
            spans: counters("spans_total", "Spans for the OpenTelemetry collector.", &["result"])?,
            reloads: counters("policy_reloads_total", "Reloads of the policy.", &["result"])?,
            journal_up: gauge("journal_up", "1 if the journal can be written.")?,
            store_up: gauge("store_up", "1 if the shared store answers, or none is named.")?,
            journal_synced: gauge(
                "journal_synced_records",
                "The sequence number of the last record on the disk.",
            )?,
            memory,
            memory_used: gauge("memory_reserved_bytes", "The memory that is reserved for agents and tools.")?,
            memory_limit: gauge("memory_limit_bytes", "The memory that may be reserved for them.")?,
            registry,
        };
        // Each series starts at zero, so that an alert can see its first increase.
        CallOutcome::ALL
            .iter()
            .for_each(|outcome| drop(metrics.calls.with_label_values(&[outcome.name(), "", ""])));
        Delivery::ALL.iter().for_each(|outcome| drop(metrics.replies.with_label_values(&[outcome.name()])));
        Rejection::ALL.iter().for_each(|cause| drop(metrics.rejected.with_label_values(&[cause.name()])));
        for result in SendResult::ALL {
            metrics.announcements.with_label_values(&[result.name()]);
            metrics.spans_ended(result, 0);
        }
        ["applied", "refused"].iter().for_each(|result| drop(metrics.reloads.with_label_values(&[result])));
        Ok(metrics)
    }

    /// Creates the series whose labels are the policy's task kinds and upstreams.
    pub(super) fn declare(&self, active: &super::ActivePolicy) {
        for kind in active.policy.tasks.keys() {
            TaskStatus::ALL
                .iter()
                .for_each(|status| drop(self.tasks_total.with_label_values(&[kind, status.name()])));
            self.child_tasks.with_label_values(&[kind]);
            self.approvals.declare_kind(kind);
        }
        for name in active.clients.keys().chain(active.servers.keys()) {
            self.upstream_failures.with_label_values(&[name, "not_sent"]);
            self.upstream_failures.with_label_values(&[name, "no_answer"]);
        }
        active.upstream_names().for_each(|name| drop(self.upstream.with_label_values(&[name])));
        for name in active.models.keys() {
            self.used_tokens(name, 0, 0);
            self.model_retries.with_label_values(&[name]);
        }
    }

    pub(crate) fn asked_model_again(&self, upstream: &str) {
        self.model_retries.with_label_values(&[upstream]).inc();
    }

    pub(super) fn upstream_failed(&self, name: &str, error: SendError) {
        let cause = if matches!(error, SendError::NeverSent(_)) { "not_sent" } else { "no_answer" };
        self.upstream_failures.with_label_values(&[name, cause]).inc();
    }

    pub(super) fn announced(&self, result: SendResult) {
        self.announcements.with_label_values(&[result.name()]).inc();
    }

    pub(super) fn spans_ended(&self, result: SendResult, count: usize) {
        self.spans.with_label_values(&[result.name()]).inc_by(count as u64);
    }

    pub(crate) fn used_tokens(&self, upstream: &str, input: u64, output: u64) {
        self.model_tokens.with_label_values(&[upstream, "input"]).inc_by(input);
        self.model_tokens.with_label_values(&[upstream, "output"]).inc_by(output);
    }

    pub(crate) fn rejected(&self, cause: Rejection) {
        self.rejected.with_label_values(&[cause.name()]).inc();
    }

    pub(super) fn decided(&self, took: Duration) {
        self.decision.observe(took.as_secs_f64());
    }

    pub(crate) fn called_upstream(&self, name: &str, took: Duration) {
        self.upstream.with_label_values(&[name]).observe(took.as_secs_f64());
    }

    pub(super) fn reloaded(&self, applied: bool) {
        self.reloads.with_label_values(&[if applied { "applied" } else { "refused" }]).inc();
    }

    pub(super) fn synced(&self, seq: u64) {
        self.journal_synced.set(seq.cast_signed());
    }

    pub(crate) fn render(&self, policy: &Policy, store: &TaskStore) -> String {
        let open = store.in_memory();
        let declared = policy
            .tasks
            .keys()
            .flat_map(|kind| TaskStatus::ALL.iter().map(move |status| ((kind.as_str(), *status), 0)));
        let mut counts: HashMap<_, i64> = declared.collect();
        for task in &open {
            let status = task.read(|session| session.status(policy));
            *counts.entry((&task.opened.kind, status)).or_default() += 1;
        }
        let tasks_open = self.tasks_open.lock();
        tasks_open.reset();
        for ((kind, status), count) in counts {
            tasks_open.with_label_values(&[kind, status.name()]).set(count);
        }
        self.approvals.count_pending(store);
        self.journal_up.set(store.journal.is_up().into());
        self.store_up.set(store.is_up().into());
        self.memory_used.set(self.memory.used().try_into().unwrap_or(i64::MAX));
        self.memory_limit.set(self.memory.total().try_into().unwrap_or(i64::MAX));
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

impl StoreObserver for Metrics {
    fn recorded(&self, event: &Event, before: ExecutedCounts, after: ExecutedCounts) {
        match event {
            Event::Call(call) => {
                if let Some(refusal) = &call.refusal {
                    let outcome = if call.is_pending() { "pending" } else { "blocked" };
                    let gate = refusal.gate.map_or("", Gate::name);
                    self.calls.with_label_values(&[outcome, gate, refusal.reason.name()]).inc();
                }
                if call.opens_request() {
                    self.approvals.requested();
                }
                if call.is_only_checked() {
                    self.calls.with_label_values(&["checked", "", ""]).inc();
                }
                for (gate, reason) in call.verdicts.refusals().filter(|(gate, _)| call.off.contains(*gate)) {
                    self.unenforced.with_label_values(&[gate.name(), reason.name()]).inc();
                }
            }
            Event::Reply(reply) => {
                self.replies.with_label_values(&[reply.outcome.name()]).inc();
                if reply.outcome == Delivery::DeliveredBroken {
                    self.unenforced
                        .with_label_values(&[Gate::Format.name(), Reason::ContractBroken.name()])
                        .inc();
                }
            }
            Event::Open(opened) if opened.parent.is_some() => {
                self.child_tasks.with_label_values(&[&opened.kind]).inc()
            }
            Event::Result(result) if result.outcome == CallOutcome::Completed => self.completed.inc(),
            Event::Result(result) => self.calls.with_label_values(&[result.outcome.name(), "", ""]).inc(),
            _ => {}
        }
        if after != before {
            self.unauthorized.inc_by(after.unauthorized_executed - before.unauthorized_executed);
            self.unsupported.inc_by(after.unsupported_executed - before.unsupported_executed);
        }
    }

    fn applied(&self, task: &Task, family: &Family) {
        let memory = family.memory();
        if task.share().get().is_some() || TaskShare::counts_state(memory) {
            task.share().get_or_init(|| TaskShare::new(&self.memory)).set_state(memory);
        }
    }

    fn approval_decided(&self, root: &Task, decision: &ApprovalDecision, at: Timestamp) {
        root.read_family(|family| self.approvals.decided(family, decision, at));
    }

    fn finished(&self, root: &Task, status: TaskStatus) {
        self.tasks_total.with_label_values(&[&root.opened.kind, status.name()]).inc();
        self.approvals.task_finished(root);
    }
}

fn add_to<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
