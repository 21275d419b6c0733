//! Takes one request through the guard, and passes on what its server says meanwhile.

use std::pin::Pin;
use std::sync::Arc;

use serde_json::Value;
use taskgate_core::{Call, Digest, ParseError};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::answer::{self, Answered};
use super::desk::{Desk, Outbox, QUEUE, Session};
use super::intake::Request;
use crate::server::guard::{Declined, Reply, Via};
use crate::upstream::mcp::protocol::{self as mcp, Era, Message, Params, meta};
use crate::upstream::mcp::{Caller, Event};

/// A call on its way through the guard.
pub(super) struct Running {
    pub(super) call: Pin<Box<dyn Future<Output = Result<Reply, Declined>> + Send>>,
    events: mpsc::Receiver<Event>,
    cancel: CancellationToken,
    /// A stateless client cancels by leaving, which drops this.
    _while_wanted: Option<DropGuard>,
    /// The action's results are extracted from, so its server's prose does not pass either.
    hush: bool,
    /// While it is parked: what it must be resumed with, and where the client's input goes.
    pub(super) waiting: Option<(Digest, oneshot::Sender<Answered>)>,
}

/// Lets the client cancel a request by its id for as long as this lives.
struct Cancellable<'a>(&'a Session, String);

impl Drop for Cancellable<'_> {
    fn drop(&mut self) {
        self.0.state.lock().under_way.remove(&self.1);
    }
}

impl Desk {
    pub(super) async fn relay(
        self: &Arc<Self>,
        session: &Arc<Session>,
        request: &mut Request,
        outbox: &Outbox,
    ) -> Answered {
        let (answers, state) =
            (request.params.shift_remove("inputResponses"), request.params.shift_remove("requestState"));
        let capabilities = request.capabilities(session);
        let mut running = match state.filter(|state| !state.is_null()) {
            Some(state) => self.resume(&state, request, answers)?,
            None => self.start(session, request, capabilities.clone(), answers),
        };
        let cancellable = Cancellable(session, request.id.to_string());
        session.state.lock().under_way.insert(cancellable.1.clone(), running.cancel.clone());
        let is_endless = request.method == mcp::LISTEN;
        let reply = loop {
            // What the server said before its result goes out before it.
            let event = tokio::select! {
                biased;
                Some(event) = running.events.recv() => event,
                reply = &mut running.call => break reply,
                () = self.closing.cancelled(), if is_endless && !running.cancel.is_cancelled() => {
                    running.cancel.cancel();
                    continue;
                }
            };
            match event {
                Event::Notice { method, params } => {
                    self.pass(request, running.hush, method, params, outbox).await
                }
                Event::Ask(ask) if request.era == Era::Legacy => self.ask_now(session, ask, outbox).await,
                Event::Ask(ask) => {
                    if let Some(ask) = self.clear(ask, &capabilities).await {
                        return self.park(running, ask, request);
                    }
                }
            }
        };
        request.withdrawn = running.cancel.is_cancelled() && !self.closing.is_cancelled();
        while let Ok(event) = running.events.try_recv() {
            if let Event::Notice { method, params } = event {
                self.pass(request, running.hush, method, params, outbox).await;
            }
        }
        answer::of(reply, request.method == mcp::CALL, || self.allowed())
    }

    fn start(
        &self,
        session: &Session,
        request: &Request,
        capabilities: Params,
        answers: Option<Value>,
    ) -> Running {
        let as_tool = request.method == mcp::CALL;
        let proposal = if as_tool {
            tool_call(&request.params)
        } else {
            Ok(Call { action: request.method.clone(), args: request.params.clone().into() })
        };
        let log_level = match request.era {
            Era::Modern => request.meta.get(meta::LOG_LEVEL).cloned(),
            Era::Legacy if request.method == mcp::SET_LEVEL => {
                session.state.lock().log_level = request.params.get("level").cloned();
                None
            }
            Era::Legacy => session.state.lock().log_level.clone(),
        };
        let ((sender, events), cancel) = (mpsc::channel(QUEUE), CancellationToken::new());
        let caller = Caller {
            era: request.era,
            capabilities,
            links: Arc::clone(&session.links),
            events: Some(sender),
            cancel: cancel.clone(),
            wants_progress: request.meta.contains_key(meta::PROGRESS),
            // It is forwarded unchecked, so it must be a level and no more.
            log_level: log_level
                .filter(|level| level.as_str().is_some_and(|it| it.len() <= "emergency".len())),
            answers,
        };
        let hush = proposal
            .as_ref()
            .is_ok_and(|call| self.guard.may_extract(&self.guard.active(), &self.task, &call.action));
        let via = Via::Mcp { caller: Box::new(caller), as_tool };
        let call = Box::pin(Arc::clone(&self.guard).propose(Arc::clone(&self.task), proposal, via));
        let _while_wanted = (request.era == Era::Modern).then(|| cancel.clone().drop_guard());
        Running { call, events, cancel, _while_wanted, hush, waiting: None }
    }

    /// Passes on a notification under the client's own token or id.
    async fn pass(&self, request: &Request, hush: bool, method: String, mut params: Params, outbox: &Outbox) {
        if method == mcp::PROGRESS {
            let Some(token) = request.meta.get(meta::PROGRESS) else { return };
            params.retain(|key, value| {
                (value.is_number() && matches!(key.as_str(), "progress" | "total"))
                    || (key == "message" && !hush)
            });
            params.insert(meta::PROGRESS.to_owned(), token.clone());
        } else if hush || is_unasked_log(request, &method) || !self.may_hear(&method) {
            return;
        }
        if let Some(id) = params.get_mut("_meta").and_then(|notes| notes.get_mut(meta::SUBSCRIPTION)) {
            id.clone_from(&request.id);
        }
        let _ = outbox.send(Message::Notice { method, params }).await;
    }
}

/// A server of the handshake era logs unasked, but a stateless client must have named a level.
fn is_unasked_log(request: &Request, method: &str) -> bool {
    method == mcp::LOG && request.era == Era::Modern && !request.meta.contains_key(meta::LOG_LEVEL)
}

fn tool_call(params: &Params) -> Result<Call, ParseError> {
    let action = params
        .get("name")
        .and_then(Value::as_str)
        .ok_or_else(|| ParseError::malformed("`name` must be a string"))?;
    if params.keys().any(|key| key != "arguments" && taskgate_core::json::same_folded(key, "arguments")) {
        return Err(ParseError::malformed("`arguments` must be written in exactly that letter case"));
    }
    match params.get("arguments") {
        None | Some(Value::Null) => Ok(Call { action: action.to_owned(), args: Params::new().into() }),
        Some(args @ Value::Object(_)) => Ok(Call { action: action.to_owned(), args: args.clone() }),
        Some(_) => Err(ParseError::malformed("`arguments` must be an object")),
    }
}
