//! Tells the policy's webhook about requests for approval and what becomes of them, through a bounded queue.

use std::sync::Arc;
use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use taskgate_core::event::{ApprovalDecision, ApprovalState, Event};
use taskgate_core::policy::WebhookEvent;
use taskgate_core::text::{shorten, visible};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::metrics::SendResult;
use super::{ActivePolicy, Guard, Metrics, Task, approvals};

const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(10)];
const MAX_REPLY: usize = 64 << 10;
/// One task has at most 32 calls waiting, so it cannot fill the queue for the others.
const MAX_QUEUED: usize = 1024;
const MAX_CONNECTIONS: usize = 16;
/// How often a request is looked at to see whether it has ended without a decision.
const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Webhook {
    queue: Arc<Semaphore>,
    connections: Arc<Semaphore>,
}

impl Default for Webhook {
    fn default() -> Self {
        let [queue, connections] = [MAX_QUEUED, MAX_CONNECTIONS].map(|size| Arc::new(Semaphore::new(size)));
        Self { queue, connections }
    }
}

/// Announces a decision that this process is recording. If it is dropped unsent, because the write failed or the
/// approver's client left, the decision may stand all the same. It is then announced once that is known.
pub(super) struct DecisionAnnouncement<'a> {
    guard: &'a Arc<Guard>,
    task: &'a Arc<Task>,
    decision: Mutex<Option<ApprovalDecision>>,
}

impl<'a> DecisionAnnouncement<'a> {
    pub(super) fn new(guard: &'a Arc<Guard>, task: &'a Arc<Task>) -> Self {
        Self { guard, task, decision: Mutex::default() }
    }

    /// Takes the event that is about to be written, in place of any earlier try.
    pub(super) fn prepare(&self, event: Option<&Event>) {
        *self.decision.lock() = match event {
            Some(Event::Approval(decision)) => Some(decision.clone()),
            _ => None,
        };
    }

    /// Call this once the decision is written.
    pub(super) fn send(mut self) {
        if let Some(decision) = self.decision.get_mut().take() {
            self.guard.announce_decision(self.task, &decision);
        }
    }
}

impl Drop for DecisionAnnouncement<'_> {
    fn drop(&mut self) {
        if let Some(decision) = self.decision.get_mut().take()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let watching = Arc::clone(self.guard).announce_if_recorded(Arc::clone(self.task), decision);
            runtime.spawn(self.guard.stopping.clone().run_until_cancelled_owned(watching));
        }
    }
}

impl Guard {
    /// Announces the request that call `n` has just opened.
    pub(super) fn announce_request(self: &Arc<Self>, task: &Arc<Task>, n: u64, action: &str) {
        let action = shorten(action, 256);
        tracing::info!(approval = approvals::id(&task.id, n), ?action, "a call waits for a person");
        self.post_event(task, n, WebhookEvent::Requested, None);
        let settings = &self.active().policy.approvals;
        if settings.announces(WebhookEvent::Expired) || settings.announces(WebhookEvent::Withdrawn) {
            let watching = Arc::clone(self).announce_undecided_end(Arc::clone(task), n);
            tokio::spawn(self.stopping.clone().run_until_cancelled_owned(watching));
        }
    }

    fn announce_decision(&self, task: &Task, decision: &ApprovalDecision) {
        let event = match (decision.withdrawn, decision.approve) {
            (true, _) => WebhookEvent::Withdrawn,
            (false, true) => WebhookEvent::Approved,
            (false, false) => WebhookEvent::Denied,
        };
        self.post_event(task, decision.n, event, Some(decision));
    }

    async fn announce_if_recorded(self: Arc<Self>, task: Arc<Task>, tried: ApprovalDecision) {
        let ended = task.ended();
        // A write that is still on its way gets time to arrive.
        tokio::time::sleep(WATCH_INTERVAL).await;
        self.wait_until_current(&task, &ended).await;
        // The expiry tells one decision from another. Taking an approval back keeps it.
        let includes_tried = |latest: &ApprovalDecision| {
            let says_the_same = (latest.approve, latest.withdrawn) == (tried.approve, tried.withdrawn);
            latest.expires_at == tried.expires_at && (says_the_same || (tried.approve && latest.withdrawn))
        };
        let is_recorded = task.read(|session| {
            let status = session.approval_status(tried.n, Timestamp::now());
            status.and_then(|it| it.decision).is_some_and(includes_tried)
        });
        if is_recorded {
            while self.commit_all().await.is_err() {
                tokio::time::sleep(WATCH_INTERVAL).await;
            }
            self.announce_decision(&task, &tried);
        }
    }

    /// Waits until the task has all that the shared store holds of it. One that has ended is up to date.
    async fn wait_until_current(&self, task: &Task, ended: &CancellationToken) {
        while !ended.is_cancelled() && self.store.find(&task.id, |_| true).await.is_err() {
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    }

    /// No record says that a request has expired, or that its task has stopped taking calls. So the replica
    /// that announced the request watches it.
    async fn announce_undecided_end(self: Arc<Self>, task: Arc<Task>, n: u64) {
        let ended = task.ended();
        let undecided_state = || {
            task.read(|session| {
                session
                    .approval_status(n, Timestamp::now())
                    .filter(|it| it.decision.is_none())
                    .map(|it| it.state)
            })
        };
        while undecided_state() == Some(ApprovalState::Pending) {
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
        // Another replica may have recorded a decision in time.
        self.wait_until_current(&task, &ended).await;
        match undecided_state() {
            Some(ApprovalState::Expired) => self.post_event(&task, n, WebhookEvent::Expired, None),
            Some(ApprovalState::Withdrawn) => self.post_event(&task, n, WebhookEvent::Withdrawn, None),
            _ => {}
        }
    }

    /// The call's arguments are not sent, as they stay behind the control token.
    fn post_event(&self, task: &Task, n: u64, event: WebhookEvent, decision: Option<&ApprovalDecision>) {
        let (active, now, id) = (self.active(), Timestamp::now(), approvals::id(&task.id, n));
        if !active.policy.approvals.announces(event) {
            return;
        }
        let asked = task.read(|session| {
            let asked = session.approval_status(n, now)?.asked;
            let (action, why) = (shorten(&asked.action, 256), shorten(&asked.request.why, 1024));
            Some((action.into_owned(), why.into_owned(), asked.request.expires_at))
        });
        let Some((action, why, expires_at)) = asked else { return };
        let expires_at = decision.map_or(expires_at, |it| it.expires_at);
        let text = match event {
            WebhookEvent::Requested => format!("taskgate: `{action}` waits for approval {id}. {why}"),
            WebhookEvent::Expired => format!("taskgate: request {id} for `{action}` has expired."),
            _ => format!("taskgate: request {id} for `{action}` was {event}."),
        };
        let subject = task.root().opened.subject.as_ref().map(|subject| subject.id());
        let body = json!({
            "type": format!("approval.{event}"), "timestamp": now,
            "id": id, "task": task.id, "kind": task.opened.kind, "action": action, "why": why,
            "subject": subject, "expires_at": expires_at, "text": visible(&text),
            "by": decision.and_then(|it| it.by.as_ref()), "reason": decision.and_then(|it| it.reason.as_ref()),
        });
        let useless_after = (event == WebhookEvent::Requested).then_some(expires_at);
        self.webhook.enqueue(
            active,
            Arc::clone(&self.metrics),
            format!("{id}-{event}"),
            body.to_string(),
            useless_after,
        );
    }
}

impl Webhook {
    fn enqueue(
        &self,
        active: Arc<ActivePolicy>,
        metrics: Arc<Metrics>,
        id: String,
        body: String,
        useless_after: Option<Timestamp>,
    ) {
        let Ok(place) = Arc::clone(&self.queue).try_acquire_owned() else {
            metrics.announced(SendResult::QueueFull);
            return tracing::warn!(announcement = id, "the webhook's queue is full, so this is not sent");
        };
        let connections = Arc::clone(&self.connections);
        tokio::spawn(async move {
            let _place = place;
            for pause in PAUSES {
                tokio::time::sleep(pause).await;
                let _connection = connections.acquire().await;
                if useless_after.is_some_and(|time| Timestamp::now() >= time) {
                    break;
                }
                if post(&active, &id, &body).await.is_some() {
                    return metrics.announced(SendResult::Delivered);
                }
            }
            metrics.announced(SendResult::Failed);
            tracing::warn!(announcement = id, "the webhook did not take the announcement");
        });
    }
}

/// Makes one attempt, and returns `None` if it fails. Each attempt is signed with its own time.
async fn post(active: &ActivePolicy, id: &str, body: &str) -> Option<()> {
    let hook = active.policy.approvals.webhook.as_ref()?;
    let (client, target) = (active.clients.get(&hook.upstream)?, hook.route.fill(|_| None).ok()?);
    let (timestamp, mut headers) = (Timestamp::now().as_second(), HeaderMap::new());
    headers.insert(HeaderName::from_static("webhook-id"), HeaderValue::try_from(id).ok()?);
    headers.insert(HeaderName::from_static("webhook-timestamp"), timestamp.into());
    if let Some(signature) = active.webhook_keys.sign(id, timestamp, body) {
        headers.insert(HeaderName::from_static("webhook-signature"), HeaderValue::try_from(signature).ok()?);
    }
    let request = client.request(hook.route.method.clone(), target, headers, Some(body.into())).ok()?;
    let response = client.exchange(request, |response| response.read_to_end(MAX_REPLY, None)).await.ok()?;
    response.status.is_success().then_some(())
}
