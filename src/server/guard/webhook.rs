//! Tells the policy's webhook about each new request for approval, through a bounded queue.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use taskgate_core::ApprovalRequest;
use taskgate_core::text::shorten;
use tokio::sync::Semaphore;

use super::{ActivePolicy, Task, approvals};

const PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(10)];
const MAX_REPLY: usize = 64 << 10;
/// One task has at most 32 calls waiting, so it cannot fill the queue for the others.
const MAX_QUEUED: usize = 1024;
const MAX_CONNECTIONS: usize = 16;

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

impl Webhook {
    /// The call's arguments are not sent, as they stay behind the control token.
    pub(super) fn announce(
        &self,
        active: &Arc<ActivePolicy>,
        task: &Task,
        action: &str,
        request: &ApprovalRequest,
    ) {
        let (id, expires_at) = (approvals::id(task, request.n), request.expires_at);
        let (action, why) = (shorten(action, 256), shorten(&request.why, 1024));
        tracing::info!(approval = id, ?action, "a call waits for a person");
        if active.policy.approvals.webhook.is_none() {
            return;
        }
        let Ok(place) = Arc::clone(&self.queue).try_acquire_owned() else {
            return tracing::warn!(approval = id, "the webhook's queue is full; the approval still waits");
        };
        let text = format!("taskgate: `{action}` waits for approval {id}. {why}");
        let body = json!({
            "id": id, "task": task.id, "kind": task.opened.kind, "action": action, "why": why,
            "expires_at": expires_at, "text": text,
        });
        let (active, connections, body) =
            (Arc::clone(active), Arc::clone(&self.connections), body.to_string());
        tokio::spawn(async move {
            let _place = place;
            let hook = active.policy.approvals.webhook.as_ref()?;
            let (client, target) = (active.clients.get(&hook.upstream)?, hook.route.fill(|_| None).ok()?);
            for pause in PAUSES {
                tokio::time::sleep(pause).await;
                let _connection = connections.acquire().await.ok()?;
                if jiff::Timestamp::now() >= expires_at {
                    break;
                }
                let (method, body) = (hook.route.method.clone(), Some(body.clone().into_bytes()));
                let reply = client.send(method, target.clone(), body, MAX_REPLY).await;
                if reply.is_ok_and(|it| it.status.is_success()) {
                    return Some(());
                }
            }
            tracing::warn!(
                approval = id,
                "the webhook did not take the announcement; the approval still waits"
            );
            None
        });
    }
}
