//! MCP's Streamable HTTP transport, on the client's side.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::header::{ACCEPT, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::protocol::{self as mcp, ProtocolEra, RpcMessage, code, error, headers};
use super::request::{McpResponse, OutgoingRequest};
use super::router::ResponseReceiver;
use crate::resources::{Lease, estimate};
use crate::upstream::error::{SendError, TOO_LARGE};
use crate::upstream::response::StreamingResponse;
use crate::upstream::session_client::SessionClient;
use crate::upstream::sse::{EventTooLarge, SseDecoder};

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const NO_RESPONSE: SendError = SendError::Lost("the tool's server ended its reply without a response");
/// The time allowed for cleaning up, where a failure changes nothing.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(2);
/// No request pays for the memory of a message on the standalone stream, so it must be small.
const MAX_UNSOLICITED_MESSAGE: usize = 1 << 20;

/// Dropping this ends the session, if the server opened one.
pub(super) struct HttpTransport {
    client: Arc<SessionClient>,
    max_message_size: usize,
    session_id: OnceLock<HeaderValue>,
    version: OnceLock<HeaderValue>,
}

impl HttpTransport {
    pub(super) fn new(client: SessionClient, max_message_size: usize) -> Self {
        let (session_id, version) = Default::default();
        Self { client: Arc::new(client), max_message_size, session_id, version }
    }

    pub(super) fn set_version(&self, version: &'static str) {
        let _ = self.version.set(HeaderValue::from_static(version));
    }

    pub(super) fn has_session(&self) -> bool {
        self.session_id.get().is_some()
    }

    /// Posts a request, and passes each incoming message to `receive` until `response` yields the answer.
    pub(super) async fn exchange(
        &self,
        id: u64,
        OutgoingRequest { era, method, params, schema, origin }: OutgoingRequest<'_>,
        mut response: ResponseReceiver,
        was_sent: &AtomicBool,
        receive: impl Fn(&[u8]) + Sync,
    ) -> Result<McpResponse, SendError> {
        let mut sent_headers = self.headers();
        // A legacy session belongs to one task. In the modern era all tasks share a connection, so it keeps no cookies.
        if era == ProtocolEra::Legacy {
            self.client.keep_cookies();
        }
        if era == ProtocolEra::Modern {
            sent_headers.insert(headers::VERSION, HeaderValue::from_static(mcp::MODERN));
            let mirrors = headers::mirrors(method, &params, schema).into_iter();
            sent_headers.extend(mirrors.filter_map(|(name, text)| Some((name, headers::encode(&text?)?))));
        }
        let body = RpcMessage::Request { id: id.into(), method: method.to_owned(), params }.to_bytes();
        let request = self.client.request(Method::POST, String::new(), sent_headers, Some(body))?;
        let mut reply = self.client.open(request, was_sent).await?;
        if let Some(session_id) = reply.headers.get(headers::SESSION).filter(|_| method == "initialize") {
            let _ = self.session_id.set(session_id.clone());
        }
        let status = (!reply.status.is_success()).then(|| reply.status.as_u16());
        if status.is_some() || !reply.is_event_stream() {
            let body = reply.read_to_end(self.max_message_size, origin.lease).await?.body;
            deliver(&body, self.max_message_size, origin.lease, &receive).await.or(Err(TOO_LARGE))?;
            let answer = response.try_recv().ok();
            let Some(status) = status else { return answer.map(McpResponse::new).ok_or(NO_RESPONSE) };
            let fallback = || error(code::INTERNAL, format!("the tool's server answered HTTP {status}"));
            let answer = Err(answer.and_then(Result::err).unwrap_or_else(fallback));
            return Ok(McpResponse { answer, status: Some(status) });
        }
        let mut decoder = SseDecoder::default();
        let answer = loop {
            let ended = tokio::select! {
                biased;
                Ok(answer) = &mut response => break answer,
                ended = read_events(&mut reply, &mut decoder, self.max_message_size, origin.lease, &receive) => ended,
            };
            if let Ok(answer) = response.try_recv() {
                break answer;
            }
            ended.or(Err(TOO_LARGE))?;
            // Only a legacy server may close the stream and continue it on a GET request.
            if era == ProtocolEra::Modern || decoder.last_id.is_none() {
                return Err(NO_RESPONSE);
            }
            sleep(Duration::from_millis(decoder.retry_ms.unwrap_or(0).max(50))).await;
            reply = resume(&self.client, self.headers(), &mut decoder).await.ok_or(NO_RESPONSE)?;
        };
        reply.drain_in_background(CLEANUP_TIMEOUT);
        Ok(McpResponse::new(answer))
    }

    pub(super) async fn send_one_way(&self, message: &RpcMessage) {
        if let Some(reply) =
            try_send(&self.client, Method::POST, self.headers(), Some(message.to_bytes())).await
        {
            reply.drain_in_background(CLEANUP_TIMEOUT);
        }
    }

    /// Opens the server's standalone event stream, and keeps reopening it until `closed` is cancelled.
    pub(super) async fn listen(
        &self,
        closed: CancellationToken,
        receive: impl Fn(&[u8]) + Send + Sync + 'static,
    ) {
        let (client, headers, limit) =
            (Arc::clone(&self.client), self.headers(), self.max_message_size.min(MAX_UNSOLICITED_MESSAGE));
        let (opening, opened) = oneshot::channel::<()>();
        tokio::spawn(closed.run_until_cancelled_owned(async move {
            let (mut decoder, mut opening) = (SseDecoder::default(), Some(opening));
            while let Some(mut stream) = resume(&client, headers.clone(), &mut decoder).await {
                opening.take();
                let _ = read_events(&mut stream, &mut decoder, limit, None, &receive).await;
                sleep(Duration::from_millis(decoder.retry_ms.unwrap_or(0).max(1000))).await;
            }
        }));
        // Earlier messages are lost, so wait for the stream. Some servers delay its headers, so not for long.
        let _ = timeout(Duration::from_millis(100), opened).await;
    }

    fn headers(&self) -> HeaderMap {
        let mut all = HeaderMap::new();
        all.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        all.extend(self.session_id.get().map(|id| (headers::SESSION, id.clone())));
        all.extend(self.version.get().map(|version| (headers::VERSION, version.clone())));
        all
    }
}

impl Drop for HttpTransport {
    fn drop(&mut self) {
        if let (true, Ok(runtime)) = (self.has_session(), tokio::runtime::Handle::try_current()) {
            let (client, headers) = (Arc::clone(&self.client), self.headers());
            runtime.spawn(async move {
                let _ = timeout(CLEANUP_TIMEOUT, try_send(&client, Method::DELETE, headers, None)).await;
            });
        }
    }
}

async fn try_send(
    client: &SessionClient,
    method: Method,
    headers: HeaderMap,
    body: Option<Vec<u8>>,
) -> Option<StreamingResponse> {
    let request = client.request(method, String::new(), headers, body).ok()?;
    client.open(request, &AtomicBool::default()).await.ok()
}

/// Opens an event stream that continues after the last event that `decoder` saw.
async fn resume(
    client: &SessionClient,
    mut headers: HeaderMap,
    decoder: &mut SseDecoder,
) -> Option<StreamingResponse> {
    *decoder = decoder.resumed();
    headers.extend(decoder.last_id.as_ref().and_then(|id| id.parse().ok()).map(|id| (LAST_EVENT_ID, id)));
    let reply = try_send(client, Method::GET, headers, None).await?;
    (reply.status == StatusCode::OK && reply.is_event_stream()).then_some(reply)
}

/// Passes each event's data to `receive` until the stream ends or its connection breaks.
async fn read_events(
    reply: &mut StreamingResponse,
    decoder: &mut SseDecoder,
    limit: usize,
    lease: Option<&Lease>,
    receive: &(impl Fn(&[u8]) + Sync),
) -> Result<(), EventTooLarge> {
    let mut turn = None;
    while let Ok(Some(chunk)) = reply.chunk().await {
        decoder.feed(&chunk, limit)?;
        while let Some(event) = decoder.pop() {
            deliver(&event.data, limit, lease, receive).await?;
        }
        match lease.filter(|_| decoder.buffered() > estimate::SMALL) {
            Some(lease) => {
                if turn.is_none() {
                    turn = Some(lease.reading_turn().await);
                }
                lease.grow_to(estimate::for_length(decoder.buffered())).await;
            }
            None => turn = None,
        }
    }
    Ok(())
}

/// Passes one message to `receive`, which parses it, unless it has too many values for that.
async fn deliver(
    message: &[u8],
    limit: usize,
    lease: Option<&Lease>,
    receive: &(impl Fn(&[u8]) + Sync),
) -> Result<(), EventTooLarge> {
    if let Some(lease) = lease {
        lease.offload(estimate::upper_bound_beyond(message)).await;
    }
    estimate::can_parse(message, limit).then(|| receive(message)).ok_or(EventTooLarge)
}
