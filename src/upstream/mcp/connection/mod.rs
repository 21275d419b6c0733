//! One connection to an MCP server: its handshake and its requests.

mod health;
mod incoming;
mod session;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(super) use self::incoming::IncomingMessage;
use super::http::HttpTransport;
use super::protocol::{self as mcp, Params, ProtocolEra, RawObject, RpcMessage};
use super::request::{McpResponse, OutgoingRequest, RequestOrigin};
use super::router::{MessageRouter, ResponseReceiver};
use crate::upstream::error::SendError;

const UNREADABLE: SendError = SendError::Lost("the tool's server gave a response that cannot be read");
pub(super) const TURNED_AWAY: &str = "the tool's server turned the guard away";
/// Progress restarts a request's timeout only for this long.
const MAX_PROGRESS_TIME: Duration = Duration::from_secs(3600);

pub(super) struct McpConnection {
    pub(super) server: Arc<ServerInfo>,
    pub(super) transport: McpTransport,
    /// Set once the handshake or discovery has succeeded.
    pub(super) negotiated: OnceLock<Negotiated>,
    pub(super) router: Mutex<MessageRouter>,
    /// Cancelled when the child exits, the session expires or the connection is dropped.
    pub(super) closed: CancellationToken,
    /// Cancelled when the processes of a child have been stopped.
    pub(super) exited: CancellationToken,
    /// Each of the server's own requests holds a permit for every byte that it takes, until it is answered.
    request_memory: Arc<Semaphore>,
    sharing_warning: Once,
    /// When the server last answered with an HTTP status of success.
    last_success: Mutex<Option<Instant>>,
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
    /// This is true while the guard finds out whether the server's child process has hung.
    is_being_checked: watch::Sender<bool>,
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
struct Registration<'a> {
    connection: &'a Arc<McpConnection>,
    id: u64,
    /// Whether the lack of a response suggests that the server has hung.
    expects_response: bool,
}

impl ServerInfo {
    pub(super) fn new(name: &str, timeout: Duration, max_message_size: usize) -> Arc<Self> {
        let (tools_version, is_being_checked) = Default::default();
        Arc::new(Self { name: name.to_owned(), timeout, max_message_size, tools_version, is_being_checked })
    }
}

impl McpConnection {
    pub(super) fn new(server: &Arc<ServerInfo>, transport: McpTransport) -> Arc<Self> {
        let (negotiated, router, closed, exited, last_success) = Default::default();
        let request_memory = Arc::new(Semaphore::new(incoming::REQUEST_MEMORY));
        let (server, sharing_warning) = (Arc::clone(server), Once::new());
        Arc::new(Self {
            server,
            transport,
            negotiated,
            router,
            closed,
            exited,
            request_memory,
            sharing_warning,
            last_success,
        })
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
            return Err(SendError::NeverSent(TURNED_AWAY));
        }
        let Ok(result) = response.answer else { return Ok(false) };
        let Some(version) = common_version(era, &result) else { return Ok(false) };
        if let McpTransport::Http(http) = &self.transport {
            http.set_version(version);
        }
        let capabilities = result.get("capabilities").unwrap_or_default();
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
        let (era, is_subscription) = (request.era, request.method == mcp::LISTEN);
        let (id, response) = self.router.lock().register(request.origin, is_subscription, &awaiting_input);
        let mut registration = Registration { connection: self, id, expects_response: !is_subscription };
        let cancel = request.origin.cancel.cloned().unwrap_or_default();
        request.write_meta(id);
        let mut exchange = std::pin::pin!(self.exchange(id, request, response, &was_sent));
        let (idle_count, mut was_paused) = (Arc::strong_count(&awaiting_input), false);
        let started = Instant::now();
        let mut quiet_since = started;
        let why = loop {
            tokio::select! {
                biased;
                () = cancel.cancelled() => break "the client cancelled the call",
                response = &mut exchange => return response,
                () = tokio::time::sleep(self.server.timeout.saturating_sub(quiet_since.elapsed())) => {
                    let progress = self.router.lock().last_progress(id);
                    if let Some(at) = progress.filter(|at| *at > quiet_since && *at - started < MAX_PROGRESS_TIME) {
                        quiet_since = at;
                        continue;
                    }
                    quiet_since = Instant::now();
                    // The time that the client takes to give input does not count against the server.
                    let is_paused = Arc::strong_count(&awaiting_input) > idle_count;
                    if !(std::mem::replace(&mut was_paused, is_paused) || is_paused || is_subscription) {
                        break "the tool did not answer in time";
                    }
                }
            }
        };
        // A server does not respond to a request that was cancelled.
        registration.expects_response &= !cancel.is_cancelled();
        if !was_sent.load(Ordering::Relaxed) {
            return Err(SendError::NeverSent(why));
        }
        // Over HTTP in the modern era, closing the request's stream already cancels it.
        if era == ProtocolEra::Legacy || matches!(self.transport, McpTransport::Stdio(_)) {
            let connection = Arc::clone(self);
            let notice = RpcMessage::notice(mcp::CANCELLED, json!({ "requestId": id, "reason": why }));
            tokio::spawn(async move { connection.send_one_way(notice).await });
        }
        if is_subscription {
            Ok(McpResponse::new(Ok(RawObject::default())))
        } else {
            Err(SendError::Lost(why))
        }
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
                *self.last_success.lock() = response.status.is_none().then(Instant::now);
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
            answer = response => {
                answer.map(McpResponse::new).map_err(|_| self.router.lock().take_failure(id).unwrap_or(UNREADABLE))
            }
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
}

/// Returns the protocol version that both sides support, given the result of a handshake or discovery.
fn common_version(era: ProtocolEra, result: &RawObject) -> Option<&'static str> {
    if era == ProtocolEra::Modern {
        let supported = result.get("supportedVersions")?;
        return supported.as_array()?.iter().any(|version| version == mcp::MODERN).then_some(mcp::MODERN);
    }
    let chosen = result.get("protocolVersion")?;
    mcp::LEGACY.into_iter().find(|version| chosen == *version)
}

impl Drop for McpConnection {
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let is_unanswered = self.connection.router.lock().unregister(self.id);
        if is_unanswered && self.expects_response {
            self.connection.check_health();
        }
    }
}
