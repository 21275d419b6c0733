//! `/mcp`: Streamable HTTP, for both eras.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use futures_util::future::{BoxFuture, FutureExt};
use futures_util::stream;
use hyper::header::ORIGIN;
use hyper::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use taskgate_core::{ParseError, Reason};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::desk::{Desk, QUEUE, Session};
use super::intake::{self, Garbled, Request};
use crate::server::agent;
use crate::server::guard::{Guard, Rejection, Task};
use crate::server::http::{self, Response};
use crate::server::run_to_completion::RunToCompletion;
use crate::upstream::mcp::protocol::{self as mcp, Era, Message, code, error, headers};

/// Keeps proxies from closing a quiet stream, and shows when its client has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(in crate::server) struct Endpoint {
    guard: Arc<Guard>,
    desks: Arc<DashMap<Arc<str>, Arc<Desk>>>,
    stopping: CancellationToken,
}

impl Endpoint {
    pub(in crate::server) fn new(guard: Arc<Guard>, stopping: CancellationToken) -> Self {
        Self { guard, desks: Arc::default(), stopping }
    }

    pub(in crate::server) async fn serve(&self, request: &mut http::Request) -> Response {
        if !request.headers().get_all(ORIGIN).iter().all(|origin| origin.to_str().is_ok_and(is_local)) {
            return fault(StatusCode::FORBIDDEN, "a web page of another origin may not use this endpoint");
        }
        let desk = match agent::task(&self.guard, http::bearer(request.headers())).await {
            Ok(task) => self.desk(task),
            Err(cause) => return agent::rejected(&self.guard, cause),
        };
        let id = request.headers().get(headers::SESSION).map(|id| id.to_str().unwrap_or_default().to_owned());
        let unrecorded = |_| agent::rejected(&self.guard, Rejection::Unrecorded);
        let session = match &id {
            Some(id) => match desk.find_session(id).await {
                Ok(session) => session,
                Err(error) => return unrecorded(error),
            },
            None => None,
        };
        match (request.method().clone(), id, session) {
            (Method::POST, id, session) => {
                post(&desk, request, id.map(|id| session.map(|session| (id, session)))).await
            }
            (Method::GET | Method::DELETE, Some(_), None) => lost_session(),
            (Method::GET, _, Some(session)) => {
                let (stream, messages) = mpsc::channel(QUEUE);
                session.state.lock().stream = Some(stream);
                events(
                    Bytes::from_static(b":\n\n"),
                    messages,
                    session.ended.clone().cancelled_owned().map(|()| None).boxed(),
                )
            }
            (Method::DELETE, Some(id), _) => {
                desk.end_session(&id);
                self.guard
                    .end_shared_session(&desk.task, &id)
                    .await
                    .map_or_else(unrecorded, |()| http::empty(StatusCode::OK))
            }
            _ => http::wrong_method("POST"),
        }
    }

    fn desk(&self, task: Arc<Task>) -> Arc<Desk> {
        if let Some(desk) = self.desks.get(&task.id) {
            return Arc::clone(&desk);
        }
        let desk = self.desks.entry(Arc::clone(&task.id)).or_insert_with(|| {
            let (desks, closing, task) =
                (Arc::clone(&self.desks), self.stopping.child_token(), Arc::clone(&task));
            let desk = Desk::new(Arc::clone(&self.guard), Arc::clone(&task), closing.clone());
            tokio::spawn(async move {
                closing.run_until_cancelled(task.ended().cancelled()).await;
                closing.cancel();
                desks.remove(&task.id);
            });
            desk
        });
        Arc::clone(&desk)
    }
}

/// `named` is `Some(None)` if the request names a session that is not known.
async fn post(
    desk: &Arc<Desk>,
    request: &mut http::Request,
    named: Option<Option<(String, Arc<Session>)>>,
) -> Response {
    let limits = desk.guard.active().policy.limits;
    let read = agent::json_body(request, limits.body).await.map_err(|unparsed| Box::new(unparsed.into()));
    let (id, method, params) = match read.and_then(|body| intake::read(&body, limits.depth)) {
        Ok(Message::Request { id, method, params }) => (id, method, params),
        Ok(message) => {
            let Some(session) = named.map_or_else(|| Some(Arc::clone(&desk.common)), |named| Some(named?.1))
            else {
                return lost_session();
            };
            Desk::hear(&session, message);
            return http::empty(StatusCode::ACCEPTED);
        }
        Err(garbled) => {
            let status = match (&garbled.sender, garbled.unparsed.reason) {
                (Some(_), _) => StatusCode::OK,
                (None, Reason::TooLarge) => StatusCode::PAYLOAD_TOO_LARGE,
                (None, _) => StatusCode::BAD_REQUEST,
            };
            return whole(status, &desk.refuse(*garbled).await);
        }
    };
    let version = request
        .headers()
        .get(headers::VERSION)
        .map(|_| http::single(request.headers(), &headers::VERSION).unwrap_or_default());
    let call = match Request::new(id, method, params, version.map(str::trim)) {
        Ok(call) => call,
        Err(response) => return whole(StatusCode::BAD_REQUEST, &response),
    };
    if let Err(unparsed) = mirrored(desk, request.headers(), &call) {
        let garbled =
            Garbled { unparsed, sender: Some((call.id, call.era, false)), code: code::HEADER_MISMATCH };
        return whole(StatusCode::BAD_REQUEST, &desk.refuse(garbled).await);
    }
    let is_new = call.era == Era::Legacy && call.method == "initialize";
    let (id, session) = match (call.era, named) {
        _ if is_new => match desk.open_session() {
            Some(opened) => opened,
            None => return fault(StatusCode::SERVICE_UNAVAILABLE, "no session can be made"),
        },
        (Era::Legacy, Some(None)) => return lost_session(),
        (Era::Legacy, Some(Some(named))) => named,
        _ => return respond(desk, Arc::clone(&desk.common), call).await,
    };
    let must_share = desk.must_share(&call.method);
    let mut response = respond(desk, Arc::clone(&session), call).await;
    if must_share && desk.share_session(&id, &session).await.is_err() {
        return agent::rejected(&desk.guard, Rejection::Unrecorded);
    }
    response.headers_mut().extend(
        id.parse::<hyper::header::HeaderValue>().ok().filter(|_| is_new).map(|id| (headers::SESSION, id)),
    );
    response
}

/// Plain JSON if the response is all that there is to say, and else a stream.
async fn respond(desk: &Arc<Desk>, session: Arc<Session>, call: Request) -> Response {
    let ((outbox, mut messages), era) = (mpsc::channel(QUEUE), call.era);
    let work = Arc::clone(desk).serve(session, call, outbox);
    // Only in the stateless era does a closed connection cancel the call.
    let mut work = if era == Era::Legacy { RunToCompletion::new(work).boxed() } else { work.boxed() };
    let (first, work) = tokio::select! {
        biased;
        Some(first) = messages.recv() => (first, work),
        last = &mut work => match (messages.try_recv(), last) {
            (Ok(first), last) => (first, std::future::ready(last).boxed()),
            (Err(_), Some(last)) => return whole(status_of(&last, era), &last),
            (Err(_), None) => return http::event_stream(stream::empty()),
        },
    };
    events(frame(&first), messages, work)
}

/// Streams `messages` until `work` ends, and then the response that it gives.
fn events(
    first: Bytes,
    messages: mpsc::Receiver<Message>,
    work: BoxFuture<'static, Option<Message>>,
) -> Response {
    let rest = stream::unfold(Some((messages, work)), |state| async {
        let (mut messages, mut work) = state?;
        let bytes = tokio::select! {
            biased;
            Some(message) = messages.recv() => frame(&message),
            last = &mut work => {
                let unsent = std::iter::from_fn(|| messages.try_recv().ok()).chain(last);
                return Some((unsent.map(|message| frame(&message)).collect::<Vec<_>>().concat().into(), None));
            }
            () = tokio::time::sleep(KEEP_ALIVE) => Bytes::from_static(b":\n\n"),
        };
        Some((bytes, Some((messages, work))))
    });
    http::event_stream(futures_util::StreamExt::chain(stream::iter([first]), rest))
}

fn frame(message: &Message) -> Bytes {
    crate::upstream::sse::frame(Some("message"), &message.to_bytes())
}

/// A header that disagrees with the body could get a call past a proxy that routes by it.
fn mirrored(desk: &Desk, sent: &HeaderMap, call: &Request) -> Result<(), ParseError> {
    let active = desk.guard.active();
    let name = call.params.get("name").and_then(Value::as_str).filter(|_| call.method == mcp::CALL);
    let tool = name
        .filter(|name| desk.guard.may_use(&active, &desk.task, name))
        .and_then(|name| Guard::last_listed(&active, name, call.era));
    let mut mirrors = headers::mirrors(
        &call.method,
        &call.params,
        tool.as_ref().and_then(|tool| tool.definition.get("inputSchema")),
    );
    mirrors.extend((call.era == Era::Modern).then(|| (headers::VERSION, Some(mcp::MODERN.to_owned()))));
    for (name, expected) in mirrors {
        let agrees =
            match (sent.get_all(&name).iter().map(headers::decode).collect::<Vec<_>>().as_slice(), &expected)
            {
                ([], expected) => expected.is_none() || call.era == Era::Legacy,
                ([Some(text)], Some(expected)) => {
                    text == expected
                        || (expected.parse::<i64>().is_ok() && text.strip_suffix(".0") == Some(expected))
                }
                _ => false,
            };
        if !agrees {
            return Err(ParseError::malformed(format!(
                "the header `{name}` is missing, or disagrees with the body"
            )));
        }
    }
    Ok(())
}

/// The handshake era answers every request with 200: its clients take a 404 for a lost session.
fn status_of(response: &Message, era: Era) -> StatusCode {
    let Message::Response { answer: Err(fault), .. } = response else { return StatusCode::OK };
    match fault.get("code").and_then(Value::as_i64).filter(|_| era == Era::Modern) {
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

fn whole(status: StatusCode, message: &Message) -> Response {
    http::reply(status, "application/json", message.to_bytes())
}

fn fault(status: StatusCode, why: &str) -> Response {
    whole(status, &Message::Response { id: Value::Null, answer: Err(error(code::INVALID_REQUEST, why)) })
}

fn lost_session() -> Response {
    fault(StatusCode::NOT_FOUND, "this session has ended; send `initialize` to start another")
}
