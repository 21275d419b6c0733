//! Gives each caller a connection to one MCP server, and opens a new one when needed.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use taskgate_core::policy::Policy;

use super::caller::McpCaller;
use super::child::ChildLauncher;
use super::connection::{ConnectionSlot, McpConnection, McpTransport, ServerInfo};
use super::http::HttpTransport;
use super::protocol::{self as mcp, Params, ProtocolEra};
use crate::upstream::CallingTask;
use crate::upstream::client::HttpClient;
use crate::upstream::config::McpEndpoint;
use crate::upstream::error::SendError;
use crate::upstream::oauth::TokenSource;
use crate::upstream::session_client::SessionClient;

/// A child that exits at once is not restarted more often than this.
const RESTART_INTERVAL: Duration = Duration::from_millis(250);
const NO_COMMON_ERA: SendError =
    SendError::NeverSent("the tool's server speaks no MCP revision that the guard knows");

pub(super) struct McpConnector {
    pub(super) server: Arc<ServerInfo>,
    address: ServerAddress,
    /// This is set if each task has headers of its own. `address` then leaves those out.
    client_for_tasks: Option<HttpClient>,
    /// The guard itself, which lists the tools. It has the capabilities that any task lets this server use.
    own: McpCaller,
    /// All callers share the connection to a child process, or to a URL in the modern era.
    shared: ConnectionSlot,
    unsupported_era: Mutex<Option<ProtocolEra>>,
    last_start: Mutex<Option<Instant>>,
}

#[derive(Clone)]
enum ServerAddress {
    Url(Arc<HttpClient>, Option<Arc<TokenSource>>),
    Command(Arc<ChildLauncher>),
}

impl McpConnector {
    pub(super) fn new(name: &str, endpoint: &McpEndpoint, policy: &Policy) -> Result<Self, String> {
        let mut client_for_tasks = None;
        let (address, timeout) = match endpoint {
            McpEndpoint::Url(url, oauth) => {
                let client = HttpClient::new(name, url)?;
                let address = ServerAddress::Url(
                    Arc::new(client.without_task_headers()),
                    oauth.as_ref().map(|settings| TokenSource::new(name, url, settings)),
                );
                client_for_tasks = Some(client).filter(HttpClient::has_task_headers);
                (address, url.timeout)
            }
            McpEndpoint::Command(command) => {
                (ServerAddress::Command(Arc::new(ChildLauncher::new(name, command))), command.timeout)
            }
        };
        let server = ServerInfo::new(name, timeout, policy.limits.result);
        Ok(Self { client_for_tasks, ..Self::unconnected(server, address, may_ask(policy, name)) })
    }

    /// Returns a connector with the same settings, which starts a child process of its own.
    pub(super) fn for_another_child(&self) -> Self {
        let server = ServerInfo::new(&self.server.name, self.server.timeout, self.server.max_message_size);
        Self::unconnected(server, self.address.clone(), self.own.capabilities.clone())
    }

    pub(super) fn has_task_headers(&self) -> bool {
        self.client_for_tasks.is_some()
    }

    /// Returns a connector whose every request has this task's headers.
    pub(super) fn with_headers_of(&self, task: &dyn CallingTask) -> Result<Self, SendError> {
        let mut connector = self.for_another_child();
        if let (Some(client), ServerAddress::Url(own, _)) = (&self.client_for_tasks, &mut connector.address) {
            *own = Arc::new(client.for_task(task)?.into_owned());
        }
        Ok(connector)
    }

    fn unconnected(server: Arc<ServerInfo>, address: ServerAddress, capabilities: Params) -> Self {
        let own = McpCaller { capabilities, ..McpCaller::default() };
        let (shared, unsupported_era, last_start) = Default::default();
        Self { server, address, client_for_tasks: None, own, shared, unsupported_era, last_start }
    }

    /// Returns true if both would run the same command with the same settings.
    pub(super) fn runs_same_child(&self, other: &Self) -> bool {
        matches!((&self.address, &other.address), (ServerAddress::Command(a), ServerAddress::Command(b)) if a.command == b.command)
            && self.own.capabilities == other.own.capabilities
            && self.server.max_message_size == other.server.max_message_size
    }

    /// Returns the caller for the guard's own requests.
    pub(super) fn own_caller(&self, era: ProtocolEra) -> McpCaller {
        McpCaller { era, ..self.own.clone() }
    }

    /// Returns a connection in the caller's era if the server supports it, and otherwise in the other era.
    pub(super) async fn connect(&self, caller: &McpCaller) -> Result<Arc<McpConnection>, SendError> {
        self.server.wait_for_health_check().await?;
        let connect = async {
            let client = match &self.address {
                ServerAddress::Command(launcher) => return self.connect_to_child(launcher).await,
                ServerAddress::Url(client, tokens) => || SessionClient::new(client, tokens.as_ref()),
            };
            let first = self.unsupported_era.lock().map_or(caller.era, ProtocolEra::other);
            if let Some(connection) = self.connect_to_url(client, first, caller).await? {
                return Ok(connection);
            }
            let connection =
                self.connect_to_url(client, first.other(), caller).await?.ok_or(NO_COMMON_ERA)?;
            *self.unsupported_era.lock() = Some(first);
            Ok(connection)
        };
        match tokio::time::timeout(self.server.timeout, connect).await {
            Ok(Ok(connection)) => Ok(connection),
            // Whatever happened to the handshake, the call itself has not been sent.
            Ok(Err(SendError::NeverSent(why) | SendError::Lost(why))) => Err(SendError::NeverSent(why)),
            Err(_) => Err(SendError::NeverSent("the tool could not be reached in time")),
        }
    }

    async fn connect_to_url(
        &self,
        client: impl Fn() -> SessionClient,
        era: ProtocolEra,
        caller: &McpCaller,
    ) -> Result<Option<Arc<McpConnection>>, SendError> {
        let private_slot = (era == ProtocolEra::Legacy).then(|| caller.sessions.slot(&self.server.name));
        let mut slot = private_slot.as_deref().unwrap_or(&self.shared).lock().await;
        if slot.as_ref().is_some_and(|it| !it.closed.is_cancelled() && Arc::ptr_eq(&it.server, &self.server))
        {
            return Ok(slot.clone());
        }
        let transport = McpTransport::Http(HttpTransport::new(client(), self.server.max_message_size));
        let connection = McpConnection::new(&self.server, transport);
        if !Box::pin(connection.negotiate(era, &caller.capabilities)).await? {
            return Ok(None);
        }
        if era == ProtocolEra::Legacy {
            let unsolicited = caller.sessions.unsolicited.as_ref();
            connection.router.lock().only_client = unsolicited.map(|events| events.downgrade());
            let is_own = Arc::ptr_eq(&caller.sessions, &self.own.sessions);
            if unsolicited.is_some() || !caller.capabilities.is_empty() || is_own {
                connection.listen().await;
            }
        }
        Ok(Some(Arc::clone(slot.insert(connection))))
    }

    /// The legacy handshake is tried first, as some servers exit on any request that comes before it.
    async fn connect_to_child(&self, launcher: &ChildLauncher) -> Result<Arc<McpConnection>, SendError> {
        let mut slot = self.shared.lock().await;
        if let Some(connection) = slot.as_ref().filter(|it| !it.closed.is_cancelled()) {
            return Ok(Arc::clone(connection));
        }
        let pause = self.last_start.lock().map(|at| RESTART_INTERVAL.saturating_sub(at.elapsed()));
        tokio::time::sleep(pause.unwrap_or_default()).await;
        *self.last_start.lock() = Some(Instant::now());
        self.server.tools_version.fetch_add(1, Ordering::Relaxed);
        let connection = launcher.start(&self.server).await.map_err(|error| {
            let upstream = &self.server.name;
            tracing::warn!(upstream, "the `command` cannot be run, or its `cwd` entered: {error}");
            SendError::NeverSent("the tool's server could not be started")
        })?;
        for era in [ProtocolEra::Legacy, ProtocolEra::Modern] {
            if Box::pin(connection.negotiate(era, &self.own.capabilities)).await? {
                return Ok(Arc::clone(slot.insert(connection)));
            }
        }
        Err(NO_COMMON_ERA)
    }

    /// Whether the upstream has `isolate: task`.
    pub(super) fn isolates_tasks(&self) -> bool {
        matches!(&self.address, ServerAddress::Command(launcher) if launcher.command.isolates_tasks)
    }

    pub(super) fn is_url(&self) -> bool {
        matches!(self.address, ServerAddress::Url(..))
    }

    /// Returns false if a child would have to be started, as a new process may offer other tools.
    pub(super) fn is_running(&self) -> bool {
        let is_open =
            |slot: &Option<Arc<McpConnection>>| slot.as_ref().is_some_and(|it| !it.closed.is_cancelled());
        self.is_url() || self.shared.try_lock().map_or(true, |slot| is_open(&slot))
    }

    /// Drops the guard's own connections to a URL. Returns true if there were any, so that a retry may help.
    pub(super) async fn reset(&self) -> bool {
        if !self.is_url() {
            return false;
        }
        self.unsupported_era.lock().take();
        let own = self.own.sessions.slot(&self.server.name).lock().await.take();
        self.shared.lock().await.take().or(own).is_some()
    }

    pub(super) async fn stop(&self) {
        if let ServerAddress::Command(launcher) = &self.address {
            return launcher.stop().await;
        }
        if let Some(connection) = self.shared.lock().await.take() {
            connection.closed.cancel();
        }
        self.own.sessions.slot(&self.server.name).lock().await.take();
    }
}

/// The capabilities that some task lets this server use.
fn may_ask(policy: &Policy, upstream: &str) -> Params {
    let usable = mcp::ASKS.iter().filter(|(_, method)| {
        policy.tools.candidates(method).any(|tool| tool.upstream() == Some(upstream))
            && policy.tasks.values().any(|kind| kind.allow.contains_key(method))
    });
    usable.map(|(capability, _)| ((*capability).to_owned(), Params::new().into())).collect()
}
