//! Takes a request through the guard, and forwards what its server sends before the result.
//!
//! When the server needs input from a stateless client, the client gets `input_required` and sends its
//! request again. The call is paused in between, so all of its rounds are one call and are charged once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use taskgate_core::{Call, Digest};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::held::{HeldRequest, Progress};
use super::question::Question;
use super::request::McpRequest;
use super::response::{self, RpcResult};
use super::server_requests;
use super::session::{ClientSession, McpClient, QUEUE_SIZE};
use super::task::TaskContext;
use crate::server::guard::{self, CallAnswer, CallReply, CallSource, Rejection};
use crate::upstream::mcp::protocol::{
    self as mcp, Params, ProtocolEra, RawAnswer, RpcMessage, code, error, meta,
};
use crate::upstream::mcp::{InputRequests, McpCaller, Notification, ServerEvent};

const MAX_PAUSED_CALLS: usize = 256;
/// This is a little longer than the guard keeps a server waiting.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(660);

pub(super) struct CallRelay {
    context: TaskContext,
    /// Keyed by the `requestState` that the client must send back.
    paused: Arc<Mutex<HashMap<String, PausedCall>>>,
}

struct RelayedCall {
    reply: BoxFuture<'static, Result<CallReply, Rejection>>,
    events: mpsc::Receiver<ServerEvent>,
    cancel: CancellationToken,
    /// A stateless client cancels a call by disconnecting, which drops this.
    cancel_on_drop: Option<DropGuard>,
    /// The client may see only extracted fields of the result, so the server's other text is withheld too.
    withhold_text: bool,
    progress: Progress,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the common one, and is never stored")]
enum CallStep {
    Ended(Result<CallReply, Rejection>),
    NeedsInput(InputRequests),
}

struct PausedCall {
    call: RelayedCall,
    fingerprint: Digest,
    input: oneshot::Sender<RpcResult>,
}

impl CallRelay {
    pub(super) fn new(context: TaskContext) -> Self {
        Self { context, paused: Arc::default() }
    }

    pub(super) async fn run(&self, client: &McpClient, request: &mut McpRequest) -> RawAnswer {
        let (context, session) = (&self.context, &*client.session);
        let capabilities = match request.era {
            ProtocolEra::Legacy => session.state.lock().settings.capabilities.clone(),
            ProtocolEra::Modern => request
                .meta
                .get(meta::CAPABILITIES)
                .and_then(Value::as_object)
                .into_iter()
                .flatten()
                .filter(|(_, it)| !it.is_null())
                .map(|(name, it)| (name.clone(), it.clone()))
                .collect(),
        };
        let state = request.params.shift_remove("requestState").filter(|state| !state.is_null());
        let answered = state.as_ref().and_then(|state| Question::answered(context, state, request));
        if let Some((question, answer)) = &answered
            && !question.record(context, answer).await
        {
            let text = "The user declined this call, so it was not made.";
            return response::failure(request.method == mcp::CALL, code::REFUSED, text, Value::Null);
        }
        let mut call = match state.filter(|_| answered.is_none()) {
            Some(state) => self.resume(&state, request)?,
            None => self.start(session, request, capabilities.clone(), CancellationToken::new()),
        };
        let cancellable = CancellableRequest { session, id: request.id.to_string() };
        session.state.lock().in_progress.insert(cancellable.id.clone(), call.cancel.clone());
        let mut reply = match self.relay(client, request, &mut call, &capabilities).await {
            CallStep::Ended(reply) => reply,
            CallStep::NeedsInput(ask) => return self.pause(call, ask, request),
        };
        if let Ok(CallReply { answer: CallAnswer::Pending { asked_by: n, .. }, .. }) = reply {
            // The user is asked once for each call, so a question that they dismiss does not come straight back.
            let mut question =
                answered.is_none().then(|| Question::about(context, n, &capabilities)).flatten();
            if let Some((question, params)) = question.take_if(|_| request.era == ProtocolEra::Modern)
                && let Some(result) = question.as_result(context, request, &params)
            {
                return Ok(result.into());
            }
            let held = HeldRequest { context, client, request, n };
            if Box::pin(held.wait(question, &call.cancel, &mut call.progress)).await {
                let cancel = call.cancel_on_drop.map_or(call.cancel, DropGuard::disarm);
                let started = self.start(session, request, capabilities.clone(), cancel);
                call = RelayedCall { progress: call.progress, ..started };
                reply = match self.relay(client, request, &mut call, &capabilities).await {
                    CallStep::Ended(reply) => reply,
                    CallStep::NeedsInput(ask) => return self.pause(call, ask, request),
                };
            }
        }
        request.cancelled = call.cancel.is_cancelled() && !context.closing.is_cancelled();
        while let Ok(event) = call.events.try_recv() {
            if let ServerEvent::Notice(notice) = event {
                self.notify(request, &mut call, notice, client).await;
            }
        }
        response::from_reply(reply, request.method == mcp::CALL, || context.allowed_actions())
    }

    /// Forwards the server's messages until the call ends, or needs another round with a stateless client.
    async fn relay(
        &self,
        client: &McpClient,
        request: &McpRequest,
        call: &mut RelayedCall,
        capabilities: &Params,
    ) -> CallStep {
        let (context, is_subscription) = (&self.context, request.method == mcp::LISTEN);
        loop {
            // Events come first, so that the client gets them in the order in which the server sent them.
            let event = tokio::select! {
                biased;
                Some(event) = call.events.recv() => event,
                reply = &mut call.reply => return CallStep::Ended(reply),
                () = context.closing.cancelled(), if is_subscription && !call.cancel.is_cancelled() => {
                    call.cancel.cancel();
                    continue;
                }
            };
            match event {
                ServerEvent::Notice(notice) => self.notify(request, call, notice, client).await,
                ServerEvent::Ask(ask) if request.era == ProtocolEra::Legacy => {
                    server_requests::forward(context, client, ask).await
                }
                ServerEvent::Ask(ask) => {
                    if let Some(ask) = server_requests::authorize(context, ask, capabilities).await {
                        return CallStep::NeedsInput(ask);
                    }
                }
            }
        }
    }

    fn start(
        &self,
        session: &ClientSession,
        request: &McpRequest,
        capabilities: Params,
        cancel: CancellationToken,
    ) -> RelayedCall {
        // No gate checks the level, so it may be no longer than the longest real one.
        let is_level = |level: &&Value| level.as_str().is_some_and(|it| it.len() <= "emergency".len());
        let log_level = match request.era {
            ProtocolEra::Modern => request.meta.get(meta::LOG_LEVEL).filter(is_level).cloned(),
            ProtocolEra::Legacy if request.method == mcp::SET_LEVEL => {
                session.state.lock().settings.log_level =
                    request.params.get("level").filter(is_level).cloned();
                None
            }
            ProtocolEra::Legacy => session.state.lock().settings.log_level.clone(),
        };
        let (sender, events) = mpsc::channel(QUEUE_SIZE);
        let caller = McpCaller {
            era: request.era,
            task: None,
            capabilities,
            sessions: Arc::clone(&session.links),
            events: Some(sender),
            cancel: cancel.clone(),
            wants_progress: request.meta.contains_key(meta::PROGRESS),
            log_level,
            lease: None,
            traceparent: None,
            answers: request.input_responses.clone(),
        };
        let (TaskContext { guard, task, .. }, mut proposal) = (&self.context, request.to_call());
        if let (Ok(call), mcp::CALL) = (&mut proposal, request.method.as_str()) {
            call.action = guard.active().policy.tools.action_of_tool(&call.action).into_owned();
        }
        let is_extracted = |call: &Call| guard.tools(&guard.active(), task).may_extract(&call.action);
        let withhold_text = proposal.as_ref().is_ok_and(is_extracted);
        let via = CallSource::Mcp { caller: Box::new(caller), as_tool: request.method == mcp::CALL };
        let reply = Box::pin(self.context.propose(Some(request), proposal, via));
        let cancel_on_drop = (request.era == ProtocolEra::Modern).then(|| cancel.clone().drop_guard());
        RelayedCall { reply, events, cancel, cancel_on_drop, withhold_text, progress: Progress::default() }
    }

    /// Forwards a notification, with the client's own progress token or request id in it.
    async fn notify(
        &self,
        request: &McpRequest,
        call: &mut RelayedCall,
        notice: Notification,
        client: &McpClient,
    ) {
        if !notice.fits_in(&client.sender) {
            return;
        }
        let (Notification { method, mut params, .. }, withhold_text) = (notice, call.withhold_text);
        // A legacy server sends logs unasked, but a stateless client gets them only if it named a level.
        let is_unwanted_log = method == mcp::LOG
            && request.era == ProtocolEra::Modern
            && !request.meta.contains_key(meta::LOG_LEVEL);
        if method == mcp::PROGRESS {
            let Some(token) = request.meta.get(meta::PROGRESS) else { return };
            params.retain(|key, value| match key.as_str() {
                "progress" | "total" => value.is_number(),
                _ => !withhold_text && !value.is_null(),
            });
            if !call.progress.continue_with(&mut params) {
                return;
            }
            params.insert(meta::PROGRESS.to_owned(), token.clone());
        } else if withhold_text || is_unwanted_log || !self.context.may_receive(&method) {
            return;
        }
        if let Some(id) = params.get_mut("_meta").and_then(|fields| fields.get_mut(meta::SUBSCRIPTION)) {
            id.clone_from(&request.id);
        }
        let _ = client.sender.send(RpcMessage::Notice { method, params }).await;
    }

    /// The client gets a single-use key as its `requestState`. The server's own state stays in the guard.
    fn pause(&self, mut call: RelayedCall, ask: InputRequests, request: &McpRequest) -> RawAnswer {
        let key = guard::new_secret().ok().filter(|_| self.paused.lock().len() < MAX_PAUSED_CALLS);
        let key = key.ok_or_else(|| error(code::INTERNAL, "too many calls wait for input"))?;
        let background = tokio::spawn(call.reply);
        call.reply = Box::pin(async { background.await.unwrap_or(Err(Rejection::Unrecorded)) });
        let call = PausedCall { call, fingerprint: self.fingerprint(request), input: ask.reply };
        self.paused.lock().insert(key.clone(), call);
        let to_json = |(id, method, params)| (id, json!({ "method": method, "params": params }));
        let inputs: Value = ask.requests.into_iter().map(to_json).collect();
        let result = json!({ "resultType": "input_required", "inputRequests": inputs, "requestState": key });
        let (paused, closing) = (Arc::clone(&self.paused), self.context.closing.clone());
        tokio::spawn(async move {
            let _ = tokio::time::timeout(PAUSE_TIMEOUT, closing.cancelled()).await;
            paused.lock().remove(&key);
        });
        Ok(result.into())
    }

    fn resume(&self, state: &Value, request: &McpRequest) -> Result<RelayedCall, Value> {
        let paused = state.as_str().and_then(|key| self.paused.lock().remove(key));
        let Some(paused) = paused.filter(|paused| paused.fingerprint == self.fingerprint(request)) else {
            let message = "`requestState` is unknown or used, or the call or the policy has changed; start the call again";
            return Err(error(code::INVALID_PARAMS, message));
        };
        let _ = paused.input.send(Ok(request.input_responses.clone().unwrap_or(json!({}))));
        Ok(paused.call)
    }

    /// Hashes everything that must stay the same between rounds for the first round's decision to hold.
    fn fingerprint(&self, request: &McpRequest) -> Digest {
        let active = self.context.guard.active();
        let handoff = self.context.guard.progress(&active, &self.context.task).handoff;
        let mut inputs = json!([active.policy.hash, handoff, request.method, request.params]);
        inputs.sort_all_objects();
        Digest::of(inputs.to_string())
    }
}

/// The client can cancel the request by its id until this is dropped.
struct CancellableRequest<'a> {
    session: &'a ClientSession,
    id: String,
}

impl Drop for CancellableRequest<'_> {
    fn drop(&mut self) {
        self.session.state.lock().in_progress.remove(&self.id);
    }
}
