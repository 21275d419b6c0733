//! Metrics on the questions that tasks put to people: how many there are, and what becomes of them.

use jiff::Timestamp;
use prometheus::{HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry};
use taskgate_core::Family;
use taskgate_core::event::{ApprovalDecision, ApprovalState, Remember};

use super::add_to;
use crate::store::{Task, TaskStore};

const QUESTION_BUCKETS: [f64; 9] = [0.0, 1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 50.0, 100.0];
const WAIT_BUCKETS: [f64; 13] =
    [1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 14_400.0];
const LAST_STATES: [ApprovalState; 4] =
    [ApprovalState::Used, ApprovalState::Denied, ApprovalState::Expired, ApprovalState::Withdrawn];

pub(super) struct ApprovalMetrics {
    requests: IntCounter,
    pending: IntGauge,
    decisions: IntCounterVec,
    wait: HistogramVec,
    remembered: IntCounterVec,
    ended: IntCounterVec,
    questions: HistogramVec,
}

impl ApprovalMetrics {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counters =
            |name, help, label| add_to(registry, IntCounterVec::new(Opts::new(name, help), &[label]));
        let histograms = |name, help, label, buckets: &[f64]| {
            add_to(
                registry,
                HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.to_vec()), &[label]),
            )
        };
        let requests = IntCounter::new("approval_requests_total", "Requests for approval, without repeats.");
        let pending = IntGauge::new("approvals_pending", "Requests that wait for a person.");
        let metrics = Self {
            requests: add_to(registry, requests)?,
            pending: add_to(registry, pending)?,
            decisions: counters("approvals_total", "Decisions by people.", "decision")?,
            wait: histograms(
                "approval_wait_seconds",
                "From a request for approval to a person's decision.",
                "decision",
                &WAIT_BUCKETS,
            )?,
            remembered: counters("approvals_remembered_total", "Approvals that remember values.", "scope")?,
            ended: counters(
                "approvals_ended_total",
                "Finished tasks' requests by their last state.",
                "state",
            )?,
            questions: histograms(
                "task_questions",
                "The requests for approval of each finished task, with those of its children.",
                "kind",
                &QUESTION_BUCKETS,
            )?,
        };
        for decision in [true, false].map(decision_label) {
            metrics.decisions.with_label_values(&[decision]);
            metrics.wait.with_label_values(&[decision]);
        }
        Remember::ALL.iter().for_each(|scope| drop(metrics.remembered.with_label_values(&[scope.name()])));
        LAST_STATES.iter().for_each(|state| drop(metrics.ended.with_label_values(&[state.name()])));
        Ok(metrics)
    }

    pub(super) fn declare_kind(&self, kind: &str) {
        self.questions.with_label_values(&[kind]);
    }

    pub(super) fn requested(&self) {
        self.requests.inc();
    }

    /// Counts a decision that has just been applied to this family.
    pub(super) fn decided(&self, family: &Family, decision: &ApprovalDecision, now: Timestamp) {
        let label = [decision_label(decision.approve)];
        self.decisions.with_label_values(&label).inc();
        decision.remember.iter().for_each(|scope| self.remembered.with_label_values(&[scope.name()]).inc());
        let request = family.root().approvals().statuses(now).find(|it| it.asked.request.n == decision.n);
        if let Some(asked_at) = request.and_then(|it| it.asked.asked_at) {
            self.wait.with_label_values(&label).observe(now.duration_since(asked_at).as_secs_f64().max(0.0));
        }
    }

    pub(super) fn task_finished(&self, root: &Task) {
        let now = Timestamp::now();
        let states: Vec<_> = root.read_family(|family| {
            family.members().flat_map(|task| task.approval_statuses(now)).map(|it| it.state).collect()
        });
        self.questions.with_label_values(&[&root.opened.kind]).observe(states.len() as f64);
        states.iter().for_each(|state| self.ended.with_label_values(&[state.name()]).inc());
    }

    pub(super) fn count_pending(&self, store: &TaskStore) {
        let now = Timestamp::now();
        let of_family =
            |family: &Family| family.members().flat_map(|task| task.pending_approvals(now)).count();
        let pending: usize = store.asking().iter().map(|root| root.read_family(of_family)).sum();
        self.pending.set(pending.try_into().unwrap_or(i64::MAX));
    }
}

fn decision_label(is_approved: bool) -> &'static str {
    if is_approved { "approved" } else { "denied" }
}
