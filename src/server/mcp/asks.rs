//! A server's requests to the client: sampling, elicitation and roots. Each is decided like a call.
//!
//! A client of the handshake era is asked on the spot. A stateless one gets `input_required` and
//! comes back; meanwhile its call stays under way, so that all its rounds are one call, charged once.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use taskgate_core::{Call, Digest};
use tokio::sync::oneshot;

use super::answer::{self, Answered};
use super::desk::{Desk, Outbox, Session};
use super::intake::Request;
use super::relay::Running;
use crate::server::guard::{Declined, Via};
use crate::upstream::mcp::Ask;
use crate::upstream::mcp::protocol::{self as mcp, Message, Params, code, error};

const MAX_PARKED: usize = 256;
/// A little over the time that a server is kept waiting.
const PARKING: Duration = Duration::from_secs(660);

impl Desk {
    /// Gives the ask back if the task allows all its requests and the client can take them; or else
    /// tells the server why not.
    pub(super) async fn clear(&self, ask: Ask, capabilities: &Params) -> Option<Ask> {
        for (_, method, params) in &ask.requests {
            let mut args = params.clone();
            args.shift_remove("_meta");
            let (call, via) = (
                Call { action: method.clone(), args: args.into() },
                Via::Asked { upstream: ask.upstream.clone() },
            );
            let reply = Arc::clone(&self.guard).propose(Arc::clone(&self.task), Ok(call), via).await;
            let lacking =
                mcp::ASKS.iter().find(|(name, asked)| asked == method && !capabilities.contains_key(*name));
            let fault = answer::of(reply, false, Vec::new).err().or_else(|| {
                let data = json!({ "requiredCapabilities": { lacking?.0: {} } });
                Some(json!({ "code": code::MISSING_CAPABILITY, "message": "the client cannot be asked this", "data": data }))
            });
            if let Some(mut fault) = fault {
                // To a client, "no such method" would speak of its own request.
                fault
                    .get_mut("code")
                    .filter(|it| **it == code::NO_METHOD)
                    .into_iter()
                    .for_each(|it| *it = code::REFUSED.into());
                let _ = ask.reply.send(Err(fault));
                return None;
            }
        }
        Some(ask)
    }

    pub(super) async fn ask_now(&self, session: &Arc<Session>, ask: Ask, outbox: &Outbox) {
        let capabilities = session.state.lock().capabilities.clone();
        let Some(Ask { requests, mut reply, .. }) = self.clear(ask, &capabilities).await else { return };
        let mut awaited = Vec::new();
        for (key, method, params) in requests {
            let (waiter, answered) = oneshot::channel();
            let id = {
                let state = &mut *session.state.lock();
                state.asked.retain(|_, waiter| !waiter.is_closed());
                state.last_ask += 1;
                state.asked.insert(state.last_ask, waiter);
                state.last_ask
            };
            if outbox.send(Message::Request { id: id.into(), method, params }).await.is_err() {
                return;
            }
            awaited.push((key, answered));
        }
        let gather = async {
            let mut answers = Params::new();
            for (key, answered) in awaited {
                answers.insert(
                    key,
                    answered.await.unwrap_or_else(|_| Err(error(code::INTERNAL, "the client has gone")))?,
                );
            }
            Ok(answers.into())
        };
        tokio::spawn(session.ended.clone().run_until_cancelled_owned(async move {
            tokio::select! {
                answers = gather => drop(reply.send(answers)),
                () = reply.closed() => {}
            }
        }));
    }

    /// The server's own state never leaves the guard. The client gets a key to this call, good once.
    pub(super) fn park(
        self: &Arc<Self>,
        mut running: Running,
        Ask { requests, reply, .. }: Ask,
        request: &Request,
    ) -> Answered {
        let state = crate::server::guard::secret().ok().filter(|_| self.parked.lock().len() < MAX_PARKED);
        let state = state.ok_or_else(|| error(code::INTERNAL, "too many calls wait for input"))?;
        let detached = tokio::spawn(running.call);
        running.call = Box::pin(async { detached.await.unwrap_or(Err(Declined::Unrecorded)) });
        running.waiting = Some((self.terms(request), reply));
        self.parked.lock().insert(state.clone(), running);
        let (desk, key) = (Arc::clone(self), state.clone());
        tokio::spawn(async move {
            let _ = tokio::time::timeout(PARKING, desk.closing.cancelled()).await;
            desk.parked.lock().remove(&key);
        });
        let requests: Value = requests
            .into_iter()
            .map(|(key, method, params)| (key, json!({ "method": method, "params": params })))
            .collect();
        Ok(json!({ "resultType": "input_required", "inputRequests": requests, "requestState": state }))
    }

    pub(super) fn resume(
        &self,
        state: &Value,
        request: &Request,
        answers: Option<Value>,
    ) -> Result<Running, Value> {
        let stale = || {
            error(
                code::INVALID_PARAMS,
                "`requestState` is unknown or used, or the call or the policy has changed; start the call again",
            )
        };
        let mut running =
            state.as_str().and_then(|state| self.parked.lock().remove(state)).ok_or_else(stale)?;
        let (_, input) =
            running.waiting.take().filter(|(terms, _)| *terms == self.terms(request)).ok_or_else(stale)?;
        let _ = input.send(Ok(answers.unwrap_or(json!({}))));
        Ok(running)
    }

    /// What must be the same in every round for the first round's decision to hold.
    fn terms(&self, request: &Request) -> Digest {
        let active = self.guard.active();
        let mut terms = json!([
            active.policy.hash,
            self.guard.standing(&active, &self.task).handoff,
            request.method,
            request.params
        ]);
        terms.sort_all_objects();
        Digest::of(terms.to_string())
    }
}
