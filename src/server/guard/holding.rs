//! Takes a proposal from a front door, and holds it open while a person decides.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use taskgate_core::event::IdempotencyKey;
use taskgate_core::{ApprovalRequest, Call, Digest, ParseError, Proposal};

use super::{CallAnswer, CallReply, CallSource, Caller, Guard, Rejection, Task};

/// How often a held call looks for a decision that was made at another replica.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

impl Guard {
    /// Decides a call and, if it is allowed, carries it out. `key` is the digest of its `Idempotency-Key`.
    /// Under `approvals.wait`, a call that needs a person is held until they decide, and is then decided again.
    pub(crate) async fn propose(
        self: Arc<Self>,
        caller: Caller,
        call: Result<Call, ParseError>,
        source: CallSource,
        key: Option<Digest>,
    ) -> Result<CallReply, Rejection> {
        let mut proposal = Proposal::new(call);
        proposal.idempotency = key
            .zip(proposal.call.as_ref().ok())
            .map(|(key, call)| IdempotencyKey { key, call: call.digest() });
        let wait = self.active.load().policy.approvals.wait;
        let Some(wait) = wait else { return Ok(self.run_to_end(caller, proposal, source).await?.0) };
        let (reply, pending) = Arc::clone(&self).run_to_end(caller.clone(), proposal, source.clone()).await?;
        let (CallAnswer::Pending { asked_by, .. }, Some(proposal)) = (&reply.answer, pending) else {
            return Ok(reply);
        };
        // The wait ends with its client, so nothing runs for a client that has left.
        let cancel = if let CallSource::Mcp { caller, .. } = &source {
            caller.cancel.clone()
        } else {
            Default::default()
        };
        let decided = cancel.run_until_cancelled(wait_for_decision(&self, &caller.task, *asked_by, wait));
        match Box::pin(decided).await {
            Some(true) => Ok(self.run_to_end(caller, proposal, source).await?.0),
            _ => Ok(reply),
        }
    }
}

/// Waits for the decision on what call `n` asked. Returns `false` if none comes in time.
pub(super) async fn wait_for_decision(guard: &Guard, task: &Task, n: u64, limit: Duration) -> bool {
    let (mut changes, ended) = (guard.approval_decided.subscribe(), task.ended());
    let request = task.read(|session| {
        session.approvals().pending(Timestamp::now()).map(|it| &it.request).find(|it| it.n == n).cloned()
    });
    let Some(ApprovalRequest { key, expires_at, .. }) = request else { return true };
    let decided = async {
        while task.read(|session| session.approvals().request(key).is_some_and(|request| request.n == n)) {
            if tokio::time::timeout(POLL_INTERVAL, changes.changed()).await.is_err() {
                // A store that is down for a moment does not end the wait.
                let _ = guard.store.refresh(task).await;
            }
        }
    };
    let limit = limit.min(expires_at.duration_since(Timestamp::now()).unsigned_abs());
    let waiting =
        guard.stopping.run_until_cancelled(ended.run_until_cancelled(tokio::time::timeout(limit, decided)));
    matches!(waiting.await, Some(Some(Ok(()))))
}
