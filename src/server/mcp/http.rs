//! `/mcp`: MCP's Streamable HTTP transport, for both protocol eras.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::{StreamExt, stream};
use hyper::header::{ACCEPT, HeaderValue, ORIGIN};
use hyper::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use taskgate_core::{ParseError, Reason};
use tokio::sync::{Notify, mpsc};

use super::methods;
use super::request::{self, InvalidMessage, McpRequest, RequestEnvelope};
use super::session::{ClientSession, McpClient, QUEUE_SIZE};
use super::sessions::McpSessions;
use super::task::TaskContext;
use crate::server::body::BodyFormat;
use crate::server::door::{self, DoorError};
use crate::server::guard::{Guard, RemoteParent, Task};
use crate::server::http::{self, Response};
use crate::server::listener::{ClientPresence, Request};
use crate::server::run_to_completion::RunToCompletion;
use crate::upstream::mcp::protocol::{self as mcp, ProtocolEra, RpcMessage, code, error, headers};

/// An empty comment stops proxies from closing a quiet stream, and reveals a client that has disconnected.
const KEEP_ALIVE: Bytes = Bytes::from_static(b":\n\n");
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(in crate::server) struct McpDoor {
    by_task: Arc<DashMap<Arc<str>, Arc<McpSessions>>>,
}

/// What a request's `Accept` header allows. Every client should accept a stream, but not all do.
#[derive(Clone, Copy, PartialEq)]
enum Accepts {
    Stream,
    /// It gets a stream if there is something to send, but not just to keep its request alive.
    Anything,
    /// It misses the notifications that come before its response.
    OnlyJson,
}

impl Accepts {
    fn of(headers: &HeaderMap) -> Self {
        let has =
            |text| headers.get_all(ACCEPT).iter().any(|it| it.to_str().is_ok_and(|it| it.contains(text)));
        if has("text/event-stream") {
            Self::Stream
        } else if has("application/json") && !has("*") {
            Self::OnlyJson
        } else {
            Self::Anything
        }
    }
}

impl McpDoor {
    pub(in crate::server) async fn serve(
        &self,
        guard: &Arc<Guard>,
        request: &mut Request,
    ) -> Result<Response, DoorError> {
        if !request.headers().get_all(ORIGIN).iter().all(|origin| origin.to_str().is_ok_and(is_local)) {
            let message = "a web page of another origin may not use this endpoint";
            return Ok(rpc_error(StatusCode::FORBIDDEN, message));
        }
        let task = door::authenticate(guard, request, http::bearer_token(request.headers())).await?.task;
        let sessions = self.sessions_of(guard, &task);
        let id = request.headers().get(headers::SESSION).filter(|id| !id.is_empty());
        let id = id.map(|id| id.to_str().unwrap_or_default().to_owned());
        let session = match &id {
            Some(id) => sessions.find(id).await?,
            None => Some(Arc::clone(&sessions.default)),
        };
        match (request.method(), id, session) {
            (&Method::POST, id, session) => post(&sessions, request, id, session).await,
            (&Method::GET | &Method::DELETE, Some(_), None) => Ok(unknown_session()),
            (&Method::GET, Some(_), Some(session)) => {
                let (sender, messages) = mpsc::channel(QUEUE_SIZE);
                session.state.lock().stream = Some(sender);
                let ended = session.ended.clone().cancelled_owned().map(|()| None);
                Ok(event_stream(KEEP_ALIVE, messages, Arc::default(), ended.boxed()))
            }
            (&Method::DELETE, Some(id), Some(_)) => {
                sessions.end(&id).await?;
                Ok(http::empty(StatusCode::OK))
            }
            _ => Ok(http::wrong_method("POST")),
        }
    }

    /// A task's sessions are created by its first request, and removed when the task ends.
    fn sessions_of(&self, guard: &Arc<Guard>, task: &Arc<Task>) -> Arc<McpSessions> {
        if let Some(sessions) = self.by_task.get(&task.id) {
            return Arc::clone(&sessions);
        }
        let sessions = self.by_task.entry(Arc::clone(&task.id)).or_insert_with(|| {
            let (task, closing) = (Arc::clone(task), guard.stopping.child_token());
            let context =
                TaskContext { guard: Arc::clone(guard), task: Arc::clone(&task), closing: closing.clone() };
            let by_task = Arc::clone(&self.by_task);
            tokio::spawn(async move {
                closing.run_until_cancelled(task.ended().cancelled()).await;
                closing.cancel();
                by_task.remove(&task.id);
            });
            McpSessions::new(context)
        });
        Arc::clone(&sessions)
    }
}

/// `session` is `None` if `session_id` names a session that does not exist.
async fn post(
    sessions: &Arc<McpSessions>,
    request: &mut Request,
    session_id: Option<String>,
    session: Option<Arc<ClientSession>>,
) -> Result<Response, DoorError> {
    let context = &sessions.context;
    let limits = context.guard.active().policy.limits;
    let body = match BodyFormat::of(request.headers()) {
        Ok(BodyFormat::Json) => door::read_body(request, limits.body).await?,
        Ok(_) => Err(ParseError::malformed("its Content-Type must be application/json")),
        Err(error) => Err(error),
    };
    let (id, method, params) = match request::parse(body, limits.depth) {
        Ok(RpcMessage::Request { id, method, params }) => (id, method, params),
        Ok(message) => {
            let Some(session) = session else { return Ok(unknown_session()) };
            if let (true, Some(id)) = (session.receive(message), &session_id) {
                sessions.save(id, &session).await?;
            }
            return Ok(http::empty(StatusCode::ACCEPTED));
        }
        Err(invalid) => {
            let status = match (&invalid.envelope, invalid.error.reason) {
                (Some(_), _) => StatusCode::OK,
                (None, Reason::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
                (None, _) => StatusCode::BAD_REQUEST,
            };
            return Ok(json(status, &context.refuse(*invalid).await));
        }
    };
    let sent = request.headers();
    let version = || http::single_header(sent, &headers::VERSION).unwrap_or_default().trim();
    let call = match McpRequest::new(id, method, params, sent.contains_key(headers::VERSION).then(version)) {
        Ok(call) => McpRequest {
            lease: request.body().permit.lease(),
            session_id: session_id.clone().filter(|_| call.era == ProtocolEra::Legacy),
            http_parent: RemoteParent::from_headers(sent),
            presence: ClientPresence::of(request),
            ..call
        },
        Err(response) => return Ok(json(StatusCode::BAD_REQUEST, &response)),
    };
    if let Err(error) = check_headers(context, sent, &call) {
        let envelope = Some(RequestEnvelope { id: call.id, era: call.era, as_tool: false });
        let invalid = InvalidMessage { error, envelope, code: code::HEADER_MISMATCH };
        return Ok(json(StatusCode::BAD_REQUEST, &context.refuse(invalid).await));
    }
    let accepts = Accepts::of(sent);
    let starts_session = call.era == ProtocolEra::Legacy && call.method == "initialize";
    let (session_id, session) = match (call.era, session_id, session) {
        _ if starts_session => match sessions.start() {
            Some(started) => started,
            None => return Ok(rpc_error(StatusCode::SERVICE_UNAVAILABLE, "no session can be made")),
        },
        (ProtocolEra::Legacy, Some(_), None) => return Ok(unknown_session()),
        (ProtocolEra::Legacy, Some(id), Some(session)) => (id, session),
        _ => return Ok(respond(sessions, Arc::clone(&sessions.default), call, accepts).await),
    };
    let changes_session = starts_session || call.method == mcp::SET_LEVEL;
    let mut response = respond(sessions, Arc::clone(&session), call, accepts).await;
    if changes_session {
        sessions.save(&session_id, &session).await?;
    }
    if starts_session && let Ok(id) = HeaderValue::try_from(session_id) {
        response.headers_mut().insert(headers::SESSION, id);
    }
    Ok(response)
}

/// Responds with plain JSON, or with an event stream if anything comes before the response.
async fn respond(
    sessions: &Arc<McpSessions>,
    session: Arc<ClientSession>,
    call: McpRequest,
    accepts: Accepts,
) -> Response {
    let keep_alive = if accepts == Accepts::Stream { Arc::clone(&call.keep_alive) } else { Arc::default() };
    let ((sender, mut messages), era) = (mpsc::channel(QUEUE_SIZE), call.era);
    let work = methods::dispatch(Arc::clone(sessions), McpClient { session, sender }, call);
    // Closing the connection cancels a stateless client's call, but not a legacy client's.
    let mut work = if era == ProtocolEra::Legacy { RunToCompletion::new(work).boxed() } else { work.boxed() };
    let starts_stream =
        |message: &RpcMessage| accepts != Accepts::OnlyJson || !matches!(message, RpcMessage::Notice { .. });
    let (first, work) = loop {
        tokio::select! {
            biased;
            Some(first) = messages.recv() => if starts_stream(&first) {
                break (sse_event(&first), work);
            },
            response = &mut work => match (messages.try_recv().ok().filter(starts_stream), response) {
                (Some(first), response) => break (sse_event(&first), std::future::ready(response).boxed()),
                (None, Some(response)) => return json(status_of(&response, era), &response),
                (None, None) => return http::event_stream(stream::empty()),
            },
            () = keep_alive.notified() => break (KEEP_ALIVE, work),
        }
    };
    event_stream(first, messages, keep_alive, work)
}

/// Streams `first`, then `messages` until `work` ends, and then the response that `work` returns.
fn event_stream(
    first: Bytes,
    messages: mpsc::Receiver<RpcMessage>,
    keep_alive: Arc<Notify>,
    work: BoxFuture<'static, Option<RpcMessage>>,
) -> Response {
    let rest = stream::unfold(Some((messages, keep_alive, work)), |state| async {
        let (mut messages, keep_alive, mut work) = state?;
        let bytes = tokio::select! {
            biased;
            Some(message) = messages.recv() => sse_event(&message),
            response = &mut work => {
                let unsent = std::iter::from_fn(|| messages.try_recv().ok()).chain(response);
                return Some((unsent.map(|message| sse_event(&message)).collect::<Vec<_>>().concat().into(), None));
            }
            _ = tokio::time::timeout(KEEP_ALIVE_INTERVAL, keep_alive.notified()) => KEEP_ALIVE,
        };
        Some((bytes, Some((messages, keep_alive, work))))
    });
    http::event_stream(stream::iter([first]).chain(rest))
}

fn sse_event(message: &RpcMessage) -> Bytes {
    crate::upstream::sse::frame(Some("message"), &message.to_bytes())
}

/// MCP repeats parts of the body in headers. A mismatch could get a call past a proxy that routes by them.
fn check_headers(context: &TaskContext, sent: &HeaderMap, call: &McpRequest) -> Result<(), ParseError> {
    let active = context.guard.active();
    let name = call.params.get("name").and_then(Value::as_str).filter(|_| call.method == mcp::CALL);
    let tools = context.guard.tools(&active, &context.task);
    let action = name.map(|name| active.policy.tools.action_of_tool(name));
    let tool = action.filter(|it| tools.may_use(it)).and_then(|it| tools.last_listed(&it, call.era));
    let schema = tool.as_ref().and_then(|tool| tool.definition.get("inputSchema"));
    let mut mirrors = headers::mirrors(&call.method, &call.params, schema);
    mirrors
        .extend((call.era == ProtocolEra::Modern).then(|| (headers::VERSION, Some(mcp::MODERN.to_owned()))));
    for (name, expected) in mirrors {
        let values: Vec<_> = sent.get_all(&name).iter().map(headers::decode).collect();
        let agrees = match (values.as_slice(), &expected) {
            ([], expected) => expected.is_none() || call.era == ProtocolEra::Legacy,
            ([Some(text)], Some(expected)) => {
                text == expected
                    || (expected.parse::<i64>().is_ok() && text.strip_suffix(".0") == Some(expected))
            }
            _ => false,
        };
        if !agrees {
            let message = format!("the header `{name}` is missing, or disagrees with the body");
            return Err(ParseError::malformed(message));
        }
    }
    Ok(())
}

/// A legacy client always gets 200, because it would take a 404 to mean that its session has ended.
fn status_of(response: &RpcMessage, era: ProtocolEra) -> StatusCode {
    let RpcMessage::Response { answer: Err(error), .. } = response else { return StatusCode::OK };
    match error.get("code").and_then(|code| code.as_i64()).filter(|_| era == ProtocolEra::Modern) {
        Some(code::NO_METHOD) => StatusCode::NOT_FOUND,
        Some(code::HEADER_MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    }
}

fn is_local(origin: &str) -> bool {
    url::Url::parse(origin)
        .is_ok_and(|url| matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")))
}

fn json(status: StatusCode, message: &RpcMessage) -> Response {
    http::reply(status, "application/json", message.to_bytes())
}

fn rpc_error(status: StatusCode, message: &str) -> Response {
    let answer = Err(error(code::INVALID_REQUEST, message));
    json(status, &RpcMessage::response(Value::Null, answer))
}

fn unknown_session() -> Response {
    rpc_error(StatusCode::NOT_FOUND, "this session has ended; send `initialize` to start another")
}
