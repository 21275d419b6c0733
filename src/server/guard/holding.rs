//! Takes a proposal from a front door, and holds it open while a person decides.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use taskgate_core::event::{ApprovalState, IdempotencyKey};
use taskgate_core::{Call, Digest, ParseError, Proposal};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{CallAnswer, CallReply, CallSource, Caller, Guard, Rejection, Task};
use crate::server::listener::ClientPresence;

/// How often a held call looks for a decision at another replica, or for an end that nobody decided.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// For each of a task's requests for approval, what ends the wait of the client that is held for it.
#[derive(Default)]
struct HeldClients(Mutex<HashMap<u64, Weak<CancellationToken>>>);

impl Guard {
    /// Decides a call and, if it is allowed, carries it out. `key` is the digest of its `Idempotency-Key`.
    /// Under `approvals.wait`, a call that needs a person is held until they decide, and is then decided again.
    pub(crate) async fn propose(
        self: Arc<Self>,
        caller: Caller,
        call: Result<Call, ParseError>,
        source: CallSource,
        key: Option<Digest>,
        client: &ClientPresence,
    ) -> Result<CallReply, Rejection> {
        let mut proposal = Proposal::new(call);
        proposal.idempotency = key
            .zip(proposal.call.as_ref().ok())
            .map(|(key, call)| IdempotencyKey { key, call: call.digest() });
        let Some(until) = self.end_of_hold(client) else {
            return Ok(self.run_to_end(caller, proposal, source).await?.0);
        };
        let (reply, pending) = Arc::clone(&self).run_to_end(caller.clone(), proposal, source.clone()).await?;
        let (CallAnswer::Pending { asked_by, .. }, Some(proposal)) = (&reply.answer, pending) else {
            return Ok(reply);
        };
        if !Box::pin(self.hold_one(&caller.task, *asked_by, until, client)).await {
            return Ok(reply);
        }
        Ok(self.run_to_end(caller, proposal, source).await?.0)
    }

    /// As [`Self::propose`], for a front door that calls [`Self::hold`] itself.
    pub(crate) async fn propose_without_holding(
        self: Arc<Self>,
        caller: Caller,
        call: Result<Call, ParseError>,
        source: CallSource,
    ) -> Result<CallReply, Rejection> {
        Ok(self.run_to_end(caller, Proposal::new(call), source).await?.0)
    }

    /// Until when this client may be held from now on. Returns `None` if the policy holds nobody.
    pub(crate) fn end_of_hold(&self, client: &ClientPresence) -> Option<Instant> {
        self.active.load().policy.approvals.wait.map(|wait| client.end_of_wait(wait))
    }

    /// Waits for the decisions on these requests. Returns the decided ones, whose calls may be proposed again.
    ///
    /// INVARIANT: it returns `None` if the client may have left, and nothing may then run for that client.
    pub(crate) async fn hold(
        &self,
        task: &Task,
        requests: &[u64],
        until: Instant,
        client: &ClientPresence,
    ) -> Option<Vec<u64>> {
        let replaced = task.pinned_attachment::<HeldClients>().take_over(requests);
        let all_decided = async {
            for n in requests {
                wait_for_decision(self, task, *n, until.saturating_duration_since(Instant::now())).await;
            }
        };
        replaced.run_until_cancelled(all_decided).await;
        if replaced.is_cancelled() || !client.is_waiting() {
            return None;
        }
        // A request also stops waiting when its call runs by another way, and that call must not run twice.
        let is_decided = |n: &u64| {
            let state = task.read(|session| session.approval_status(*n, Timestamp::now()).map(|it| it.state));
            matches!(state, Some(ApprovalState::Approved | ApprovalState::Denied))
        };
        Some(requests.iter().copied().filter(is_decided).collect())
    }

    /// As [`Self::hold`], for one request. Returns whether its call may be proposed again.
    pub(crate) async fn hold_one(
        &self,
        task: &Task,
        n: u64,
        until: Instant,
        client: &ClientPresence,
    ) -> bool {
        self.hold(task, &[n], until, client).await.is_some_and(|decided| !decided.is_empty())
    }

    /// Signs a text that a client will bring back, with a secret that replicas share.
    pub(crate) fn sign(&self, text: &str) -> Option<Digest> {
        let key = self.origin_key.get()?.chain(b"texts that clients bring back");
        Some(key.chain(Digest::of(text).hex().as_bytes()))
    }
}

impl HeldClients {
    /// A client that sends a call again has given up on its earlier request, even if it left that connection
    /// open. So the newest request gets the decision. Returns what is cancelled when a still newer one comes.
    fn take_over(&self, requests: &[u64]) -> Arc<CancellationToken> {
        let (own, held) = (Arc::new(CancellationToken::new()), &mut *self.0.lock());
        held.retain(|_, token| token.strong_count() > 0);
        requests.iter().filter_map(|n| held.get(n)?.upgrade()).for_each(|earlier| earlier.cancel());
        held.extend(requests.iter().map(|n| (*n, Arc::downgrade(&own))));
        own
    }
}

/// Waits until what call `n` asked is no longer pending, for no longer than `limit`.
pub(super) async fn wait_for_decision(guard: &Guard, task: &Task, n: u64, limit: Duration) {
    let (mut changes, ended) = (guard.approval_decided.subscribe(), task.ended());
    let is_pending =
        || task.read(|session| session.pending_approvals(Timestamp::now()).any(|it| it.request.n == n));
    let decided = async {
        while is_pending() {
            if tokio::time::timeout(POLL_INTERVAL, changes.changed()).await.is_err() {
                // A store that is down for a moment does not end the wait.
                let _ = guard.store.refresh(task).await;
            }
        }
    };
    guard.stopping.run_until_cancelled(ended.run_until_cancelled(tokio::time::timeout(limit, decided))).await;
}
