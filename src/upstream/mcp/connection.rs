//! One connection to an MCP server: its handshake, its requests and its incoming messages.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::http::HttpTransport;
use super::protocol::{self as mcp, Params, ProtocolEra, RpcMessage, code, error, meta};
use super::request::{InputRequests, McpResponse, OutgoingRequest, RequestOrigin, ServerEvent};
use super::router::{MessageRouter, ResponseReceiver};
use crate::upstream::error::SendError;

/// How long a server waits for input from a client, which may have to ask a person.
const INPUT_TIMEOUT: Duration = Duration::from_secs(600);
const UNREADABLE: SendError = SendError::Lost("the tool's server gave a response that cannot be read");
const NO_INPUT: &str = "the client gave no answer";

pub(super) struct McpConnection {
    pub(super) server: Arc<ServerInfo>,
    pub(super) transport: McpTransport,
    /// Set once the handshake or discovery has succeeded.
    pub(super) negotiated: OnceLock<Negotiated>,
    pub(super) router: Mutex<MessageRouter>,
    /// Cancelled when the child exits, the session expires or the connection is dropped.
    pub(super) closed: CancellationToken,
}

/// The first caller that finds the slot empty connects, while the others wait for the lock.
pub(super) type ConnectionSlot = tokio::sync::Mutex<Option<Arc<McpConnection>>>;

/// What all connections to one server have in common.
pub(super) struct ServerInfo {
    pub(super) name: String,
    pub(super) timeout: Duration,
    pub(super) max_message_size: usize,
    /// Increases at every sign that the server's tools may have changed.
    pub(super) tools_version: AtomicU64,
}

pub(super) enum McpTransport {
    Http(HttpTransport),
    /// Takes lines for a child process's standard input.
    Stdio(mpsc::Sender<Vec<u8>>),
}

pub(super) struct Negotiated {
    era: ProtocolEra,
    pub(super) capabilities: Value,
}

/// Removes a request from the router when it is dropped, however the wait ended.
struct Registration<'a>(&'a McpConnection, u64);

impl McpConnection {
    pub(super) fn new(server: &Arc<ServerInfo>, transport: McpTransport) -> Arc<Self> {
        let (negotiated, router, closed) = Default::default();
        Arc::new(Self { server: Arc::clone(server), transport, negotiated, router, closed })
    }

    pub(super) fn era(&self) -> ProtocolEra {
        self.negotiated.get().map_or(ProtocolEra::Legacy, |negotiated| negotiated.era)
    }

    /// Runs the handshake or discovery of one era. Returns false if the server does not support that era.
    pub(super) async fn negotiate(
        self: &Arc<Self>,
        era: ProtocolEra,
        capabilities: &Params,
    ) -> Result<bool, SendError> {
        let mut params = Params::new();
        let method = if era == ProtocolEra::Legacy {
            params.insert("protocolVersion".to_owned(), mcp::NEWEST_LEGACY.into());
            params.insert("capabilities".to_owned(), capabilities.clone().into());
            params.insert("clientInfo".to_owned(), mcp::identity());
            "initialize"
        } else {
            "server/discover"
        };
        let origin = RequestOrigin { capabilities: Some(capabilities), ..RequestOrigin::default() };
        let response = self.request(OutgoingRequest { era, method, params, schema: None, origin }).await?;
        if let Some(status @ (401 | 403 | 407 | 429 | 502..)) = response.status {
            tracing::warn!(upstream = self.server.name, "the MCP server answered HTTP {status}");
            return Err(SendError::NeverSent("the tool's server turned the guard away"));
        }
        let Ok(result) = response.answer else { return Ok(false) };
        let Some(version) = common_version(era, &result) else { return Ok(false) };
        if let McpTransport::Http(http) = &self.transport {
            http.set_version(version);
        }
        let capabilities = result.get("capabilities").cloned().unwrap_or_default();
        let _ = self.negotiated.set(Negotiated { era, capabilities });
        if era == ProtocolEra::Legacy {
            self.send_one_way(RpcMessage::notice("notifications/initialized", Value::Null)).await;
        }
        Ok(true)
    }

    /// Sends a request once, and waits for its response, its timeout or its cancellation.
    pub(super) async fn request(
        self: &Arc<Self>,
        mut request: OutgoingRequest<'_>,
    ) -> Result<McpResponse, SendError> {
        let (awaiting_input, was_sent) = (Arc::default(), AtomicBool::new(false));
        let (id, response) = self.router.lock().register(request.origin, &awaiting_input);
        let _registration = Registration(self, id);
        let (era, is_subscription) = (request.era, request.method == mcp::LISTEN);
        let cancel = request.origin.cancel.cloned().unwrap_or_default();
        request.write_meta(id);
        let mut exchange = std::pin::pin!(self.exchange(id, request, response, &was_sent));
        let (idle_count, mut was_paused) = (Arc::strong_count(&awaiting_input), false);
        let why = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => break "the client cancelled the call",
                response = &mut exchange => return response,
                () = tokio::time::sleep(self.server.timeout) => {
                    // The time that the client takes to give input does not count against the server.
                    let is_paused = Arc::strong_count(&awaiting_input) > idle_count;
                    if !(std::mem::replace(&mut was_paused, is_paused) || is_paused || is_subscription) {
                        break "the tool did not answer in time";
                    }
                }
            }
        };
        if !was_sent.load(Ordering::Relaxed) {
            return Err(SendError::NeverSent(why));
        }
        // Over HTTP in the modern era, closing the request's stream already cancels it.
        if era == ProtocolEra::Legacy || matches!(self.transport, McpTransport::Stdio(_)) {
            let connection = Arc::clone(self);
            let notice = RpcMessage::notice(mcp::CANCELLED, json!({ "requestId": id, "reason": why }));
            tokio::spawn(async move { connection.send_one_way(notice).await });
        }
        if is_subscription { Ok(McpResponse::new(Ok(json!({})))) } else { Err(SendError::Lost(why)) }
    }

    async fn exchange(
        self: &Arc<Self>,
        id: u64,
        request: OutgoingRequest<'_>,
        response: ResponseReceiver,
        was_sent: &AtomicBool,
    ) -> Result<McpResponse, SendError> {
        let stdin = match &self.transport {
            McpTransport::Stdio(stdin) => stdin,
            McpTransport::Http(http) => {
                let receive = |bytes: &[u8]| self.receive(bytes, Some(id));
                let response = http.exchange(id, request, response, was_sent, receive).await?;
                // Servers built on the older SDKs answer 400, not 404, for a session that they have lost.
                if matches!(response.status, Some(400 | 404)) && http.has_session() {
                    self.server.tools_version.fetch_add(1, Ordering::Relaxed);
                    self.closed.cancel();
                }
                return Ok(response);
            }
        };
        let (method, params) = (request.method.to_owned(), request.params);
        let line = RpcMessage::Request { id: id.into(), method, params }.to_bytes();
        if self.closed.is_cancelled() || stdin.send(line).await.is_err() {
            return Err(SendError::NeverSent("the tool's server is not running"));
        }
        was_sent.store(true, Ordering::Relaxed);
        tokio::select! {
            biased;
            answer = response => answer.map(McpResponse::new).or(Err(UNREADABLE)),
            () = self.closed.cancelled() => Err(SendError::Lost("the tool's server stopped")),
        }
    }

    /// Sends a notification or a response. A failure is ignored, as nothing depends on its arrival.
    async fn send_one_way(&self, message: RpcMessage) {
        let send = async {
            match &self.transport {
                McpTransport::Http(http) => http.send_one_way(&message).await,
                McpTransport::Stdio(stdin) => drop(stdin.send(message.to_bytes()).await),
            }
        };
        let _ = tokio::time::timeout(self.server.timeout, send).await;
    }

    /// Receives what a legacy HTTP server sends outside any request, until the connection closes.
    pub(super) async fn listen(self: &Arc<Self>) {
        let McpTransport::Http(http) = &self.transport else { return };
        let connection = Arc::downgrade(self);
        let receive = move |bytes: &[u8]| connection.upgrade().map_or((), |it| it.receive(bytes, None));
        http.listen(self.closed.clone(), receive).await;
    }

    /// Handles one message from the server. `stream_of` is the request whose response stream carried it.
    pub(super) fn receive(self: &Arc<Self>, bytes: &[u8], stream_of: Option<u64>) {
        let value = std::str::from_utf8(bytes).ok().and_then(|text| taskgate_core::json::document(text).ok());
        match value.and_then(|value| RpcMessage::read(value).ok()) {
            None => {
                tracing::debug!(upstream = self.server.name, "ignored output that is not a JSON-RPC message");
                // On stdio, no stream ends to show that a usable response is not coming.
                if let (McpTransport::Stdio(_), Some(id)) = (&self.transport, RpcMessage::response_id(bytes))
                {
                    self.router.lock().unregister(id);
                }
            }
            Some(RpcMessage::Response { id, answer }) => {
                // An error about a request that the server could not read has no id.
                let id = id.as_u64().or(stream_of.filter(|_| answer.is_err()));
                self.router.lock().respond(id, answer);
            }
            Some(RpcMessage::Notice { method, mut params }) => {
                if method == mcp::TOOLS_CHANGED {
                    self.server.tools_version.fetch_add(1, Ordering::Relaxed);
                    // Every task receives this notification, so it must carry none of the server's text.
                    let id = params.get("_meta").and_then(|fields| fields.get(meta::SUBSCRIPTION));
                    let kept = id.map(|id| ("_meta".to_owned(), json!({ meta::SUBSCRIPTION: id })));
                    params = Params::from_iter(kept);
                }
                self.router.lock().notify(method, params, stream_of);
            }
            Some(RpcMessage::Request { id, method, params }) => {
                let (connection, recipient) = (Arc::clone(self), self.router.lock().recipient(stream_of));
                tokio::spawn(async move {
                    let answer = if method == "ping" {
                        Ok(json!({}))
                    } else {
                        let events = recipient.as_ref().map(|recipient| &recipient.events);
                        let requests = vec![("request".to_owned(), method, params)];
                        connection.ask_client(events, requests).await.and_then(|mut answers| {
                            let answer = answers.get_mut("request").map(Value::take);
                            answer.ok_or_else(|| error(code::INTERNAL, NO_INPUT))
                        })
                    };
                    drop(recipient);
                    connection.send_one_way(RpcMessage::Response { id, answer }).await;
                });
            }
        }
    }

    /// Passes a server's requests to the front door, which checks them before the client sees them.
    pub(super) async fn ask_client(
        &self,
        events: Option<&mpsc::Sender<ServerEvent>>,
        requests: Vec<(String, String, Params)>,
    ) -> Result<Value, Value> {
        let (reply, answers) = oneshot::channel();
        let event = ServerEvent::Ask(InputRequests { upstream: self.server.name.clone(), requests, reply });
        if events.is_none_or(|events| events.try_send(event).is_err()) {
            return Err(error(code::REFUSED, "the guard has no client to put this request to"));
        }
        let answers = tokio::time::timeout(INPUT_TIMEOUT, answers).await.ok().and_then(Result::ok);
        answers.unwrap_or_else(|| Err(error(code::INTERNAL, NO_INPUT)))
    }
}

/// Returns the protocol version that both sides support, given the result of a handshake or discovery.
fn common_version(era: ProtocolEra, result: &Value) -> Option<&'static str> {
    if era == ProtocolEra::Modern {
        let supported = result.get("supportedVersions")?.as_array()?;
        return supported.iter().any(|version| version == mcp::MODERN).then_some(mcp::MODERN);
    }
    let chosen = result.get("protocolVersion")?;
    mcp::LEGACY.into_iter().find(|version| chosen == version)
}

impl Drop for McpConnection {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.router.lock().unregister(self.1);
    }
}
