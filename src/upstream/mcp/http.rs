//! Streamable HTTP towards a server.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use hyper::header::{ACCEPT, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use serde_json::Value;
use tokio::sync::oneshot;

use super::link::{Link, Outgoing, Replied, Transport};
use crate::upstream::mcp::protocol::{self as mcp, Era, Message, code, error, headers};
use crate::upstream::sse::Decoder;
use crate::upstream::{Client, Incoming, SendError, TOO_LARGE};

const LAST_EVENT: HeaderName = HeaderName::from_static("last-event-id");

const NO_RESPONSE: SendError = SendError::Lost("the tool's server ended its reply without a response");
/// For requests whose failure changes nothing.
const COURTESY: Duration = Duration::from_secs(2);

pub(super) struct Endpoint {
    client: Arc<Client>,
    session: OnceLock<HeaderValue>,
}

impl Endpoint {
    pub(super) fn new(client: &Arc<Client>) -> Self {
        Self { client: Arc::clone(client), session: OnceLock::new() }
    }

    fn headers(&self, link: &Link) -> HeaderMap {
        let mut all = HeaderMap::new();
        all.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        all.extend(self.session.get().map(|id| (headers::SESSION, id.clone())));
        all.extend(
            link.terms.get().and_then(|terms| terms.version.parse().ok()).map(|it| (headers::VERSION, it)),
        );
        all
    }

    async fn open(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Option<Vec<u8>>,
        left: &AtomicBool,
    ) -> Result<Incoming, SendError> {
        self.client.open(self.client.request(method, String::new(), headers, body)?, left).await
    }

    pub(super) async fn exchange(
        &self,
        link: &Arc<Link>,
        id: u64,
        Outgoing { era, method, params, schema }: Outgoing<'_>,
        mut arrival: oneshot::Receiver<Result<Value, Value>>,
        left: &AtomicBool,
    ) -> Result<Replied, SendError> {
        let mut all = self.headers(link);
        if era == Era::Modern {
            all.insert(headers::VERSION, HeaderValue::from_static(mcp::MODERN));
            let mirrors = headers::mirrors(method, &params, schema).into_iter();
            all.extend(mirrors.filter_map(|(name, text)| Some((name, headers::encode(&text?)?))));
        }
        let body = Message::Request { id: id.into(), method: method.to_owned(), params }.to_bytes();
        let mut reply = self.open(Method::POST, all, Some(body), left).await?;
        if let Some(session) = reply.headers.get(headers::SESSION).filter(|_| method == "initialize") {
            let _ = self.session.set(session.clone());
        }
        let status = (!reply.status.is_success()).then(|| reply.status.as_u16());
        if status.is_some() || !reply.is_event_stream() {
            link.receive(&reply.whole(link.shared.limit).await?.body, Some(id));
            let answer = arrival.try_recv().ok();
            let Some(status) = status else {
                return answer.map(|answer| Replied { answer, status }).ok_or(NO_RESPONSE);
            };
            // Servers built on the older SDKs answer 400, not 404, for a session that they have lost.
            if matches!(status, 400 | 404) && self.session.get().is_some() {
                link.shared.changes.fetch_add(1, Ordering::Relaxed);
                link.ended.cancel();
            }
            let fault = answer.and_then(Result::err).unwrap_or_else(|| {
                error(code::INTERNAL, format!("the tool's server answered HTTP {status}"))
            });
            return Ok(Replied { answer: Err(fault), status: Some(status) });
        }
        let mut events = Decoder::default();
        let answer = loop {
            let ended = tokio::select! {
                biased;
                Ok(answer) = &mut arrival => break answer,
                ended = pump(&mut reply, &mut events, link.shared.limit, |data| link.receive(data, Some(id))) => ended,
            };
            if let Ok(answer) = arrival.try_recv() {
                break answer;
            }
            // A server of the handshake era may close the stream and go on with it on a GET.
            if era == Era::Modern || events.last_id.is_none() || matches!(ended, Err(Broke::TooLarge)) {
                return Err(if matches!(ended, Err(Broke::TooLarge)) { TOO_LARGE } else { NO_RESPONSE });
            }
            tokio::time::sleep(Duration::from_millis(events.retry_ms.unwrap_or(0).max(50))).await;
            reply = self.reopen(self.headers(link), &mut events).await.ok_or(NO_RESPONSE)?;
        };
        reply.finish_quietly(COURTESY);
        Ok(Replied { answer, status: None })
    }

    /// A GET stream that goes on after the last event that `events` saw.
    async fn reopen(&self, mut all: HeaderMap, events: &mut Decoder) -> Option<Incoming> {
        *events = events.resumed();
        all.extend(events.last_id.as_ref().and_then(|id| id.parse().ok()).map(|id| (LAST_EVENT, id)));
        let reply = self.open(Method::GET, all, None, &AtomicBool::default()).await.ok()?;
        (reply.status == StatusCode::OK && reply.is_event_stream()).then_some(reply)
    }

    pub(super) async fn tell(&self, link: &Link, message: &Message) {
        if let Ok(reply) = self
            .open(Method::POST, self.headers(link), Some(message.to_bytes()), &AtomicBool::default())
            .await
        {
            reply.finish_quietly(COURTESY);
        }
    }

    pub(super) fn end_session(&self, link: &Link) {
        if let (Some(_), Ok(runtime)) = (self.session.get(), tokio::runtime::Handle::try_current()) {
            let (endpoint, all) = (Self::new(&self.client), self.headers(link));
            runtime.spawn(async move {
                tokio::time::timeout(
                    COURTESY,
                    endpoint.open(Method::DELETE, all, None, &AtomicBool::default()),
                )
                .await
                .is_ok()
            });
        }
    }
}

/// Opens the stream on which a server of the handshake era speaks outside any request, and follows
/// it for as long as the link is wanted.
pub(super) async fn watch(link: &Arc<Link>) {
    let Transport::Http(own) = &link.transport else { return };
    let (endpoint, all, limit) = (Endpoint::new(&own.client), own.headers(link), link.shared.limit);
    let (weak, (opened, is_open)) = (Arc::downgrade(link), oneshot::channel::<()>());
    tokio::spawn(link.ended.clone().run_until_cancelled_owned(async move {
        let (mut events, mut opened) = (Decoder::default(), Some(opened));
        while let Some(mut stream) = endpoint.reopen(all.clone(), &mut events).await {
            opened.take();
            let receive = |data: &[u8]| Weak::upgrade(&weak).map_or((), |link| link.receive(data, None));
            let _ = pump(&mut stream, &mut events, limit, receive).await;
            tokio::time::sleep(Duration::from_millis(events.retry_ms.unwrap_or(0).max(1000))).await;
        }
    }));
    // What the server sends before the stream is open is lost; but some hold back its head.
    let _ = tokio::time::timeout(Duration::from_millis(100), is_open).await;
}

enum Broke {
    TooLarge,
    Connection,
}

/// Hands on each event's data until the stream ends.
async fn pump(
    reply: &mut Incoming,
    events: &mut Decoder,
    limit: usize,
    receive: impl Fn(&[u8]),
) -> Result<(), Broke> {
    while let Some(chunk) = reply.chunk().await.map_err(|_| Broke::Connection)? {
        events.feed(&chunk, limit).map_err(|_| Broke::TooLarge)?;
        while let Some(event) = events.pop() {
            receive(&event.data);
        }
    }
    Ok(())
}
