//! One MCP upstream, as the rest of the guard uses it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use taskgate_core::Digest;
use taskgate_core::policy::{Policy, ToolDefinition};

use super::caller::McpCaller;
use super::catalog::{CatalogCache, ToolCatalog};
use super::connection::{McpConnection, McpTransport};
use super::connector::McpConnector;
use super::isolation::{MAX_TASK_SERVERS, TaskServers};
use super::protocol::{self as mcp, Params, ProtocolEra, RawObject, code, error};
use super::request::{CallerTask, McpResponse, OutgoingRequest};
use crate::upstream::CallingTask;
use crate::upstream::config::McpEndpoint;
use crate::upstream::error::SendError;

/// A server need not announce that its tools have changed, so no call is checked against an older list.
pub(crate) const MAX_CATALOG_AGE: Duration = Duration::from_secs(2);
/// How many times a server may answer one call by asking for more input.
const MAX_ROUNDS: usize = 32;
const DEFERRED: SendError =
    SendError::Lost("the tool's server put the result off, which the guard did not offer");
const SESSION_LOST: SendError = SendError::Lost("the tool's server lost its session during the call");
const NOT_AS_PINNED: SendError =
    SendError::NeverSent("the tool's server no longer offers the tool as it was pinned");

pub(crate) struct McpServer {
    connector: McpConnector,
    catalogs: CatalogCache,
    /// With `isolate: task`, or headers of each task's own, calls go to these servers, and this one only lists the tools.
    by_task: Option<TaskServers<Self>>,
}

impl McpServer {
    /// Does not contact the server. `previous` is this upstream before a reload. Its pinned tools are
    /// kept, and so are its child processes if the settings have not changed.
    pub(crate) fn new(
        name: &str,
        endpoint: &McpEndpoint,
        policy: &Policy,
        previous: Option<&Arc<Self>>,
    ) -> Result<Arc<Self>, String> {
        let connector = McpConnector::new(name, endpoint, policy)?;
        if let Some(unchanged) = previous.filter(|previous| previous.connector.runs_same_child(&connector)) {
            return Ok(Arc::clone(unchanged));
        }
        let catalogs = previous.map(|previous| previous.catalogs.after_reload()).unwrap_or_default();
        let by_task = (connector.isolates_tasks() || connector.has_task_headers()).then(TaskServers::new);
        Ok(Arc::new(Self { connector, catalogs, by_task }))
    }

    /// Returns the server whose list of tools applies to a task. That is the task's own, if it has one yet.
    pub(crate) fn for_task(self: &Arc<Self>, task: &dyn CallingTask) -> Arc<Self> {
        let own = self.by_task.as_ref().and_then(|servers| servers.get(task.id()));
        own.or_else(|| self.with_headers_of(task).ok()).unwrap_or_else(|| Arc::clone(self))
    }

    /// Returns the server that takes this task's calls. Unless each task has headers of its own, that is this one.
    pub(crate) fn with_headers_of(self: &Arc<Self>, task: &dyn CallingTask) -> Result<Arc<Self>, SendError> {
        let Some(by_task) = self.by_task.as_ref().filter(|_| self.connector.has_task_headers()) else {
            return Ok(Arc::clone(self));
        };
        // These start no process, so only the limit on open tasks bounds their number.
        by_task.get_or_insert(
            &CallerTask { id: Arc::clone(task.id()), ended: task.ended() },
            usize::MAX,
            || {
                let connector = self.connector.with_headers_of(task)?;
                Ok(Self { connector, catalogs: self.catalogs.for_another_child(), by_task: None })
            },
        )
    }

    /// Carries out one request. `tool` is the definition that a tool call was checked against.
    pub(crate) async fn call(
        &self,
        method: &str,
        params: Params,
        tool: Option<&ToolDefinition>,
        caller: &McpCaller,
    ) -> Result<McpResponse, SendError> {
        let Some(by_task) = &self.by_task else { return self.send(method, params, tool, caller).await };
        let task = caller
            .task
            .as_ref()
            .filter(|_| self.connector.isolates_tasks())
            .ok_or(SendError::NeverSent("the call belongs to no task"))?;
        let server = by_task.get_or_insert(task, MAX_TASK_SERVERS, || {
            let (connector, catalogs) =
                (self.connector.for_another_child(), self.catalogs.for_another_child());
            Ok(Self { connector, catalogs, by_task: None })
        })?;
        // A task's first call was checked against the list of another process.
        if !server.offers(tool, caller.era).await.map_err(before_sending)? {
            return Err(SendError::NeverSent(
                "the task's own server does not offer the tool as it was pinned",
            ));
        }
        Box::pin(server.send(method, params, tool, caller)).await
    }

    /// INVARIANT: a request is sent again only if its server has answered it by asking for another round.
    async fn send(
        &self,
        method: &str,
        params: Params,
        tool: Option<&ToolDefinition>,
        caller: &McpCaller,
    ) -> Result<McpResponse, SendError> {
        let schema = tool.and_then(|tool| tool.definition.get("inputSchema"));
        let mut connection = self.connector.connect(caller).await?;
        if connection.has_expired().await {
            if !self.offers(tool, caller.era).await.map_err(before_sending)? {
                return Err(NOT_AS_PINNED);
            }
            connection = self.connector.connect(caller).await?;
        }
        let is_modern = connection.era() == ProtocolEra::Modern;
        if !self.prepare(&connection, method, &params, caller)? {
            return Ok(McpResponse::new(Ok(RawObject::default())));
        }
        let early_answers = caller.answers.clone().filter(|_| is_modern);
        let mut extra = Params::from_iter(early_answers.map(|it| ("inputResponses".to_owned(), it)));
        for round in 0..MAX_ROUNDS {
            let params = params.clone().into_iter().chain(std::mem::take(&mut extra)).collect();
            let request =
                OutgoingRequest { era: connection.era(), method, params, schema, origin: caller.origin() };
            let mut response = match connection.request(request).await {
                // An earlier round of this call was sent.
                Err(SendError::NeverSent(why)) if round > 0 => return Err(SendError::Lost(why)),
                response => response?,
            };
            if connection.was_lost_with(&response).await {
                return Err(SESSION_LOST);
            }
            let Ok(result) = &mut response.answer else {
                return Ok(McpResponse { status: response.status.filter(|_| round == 0), ..response });
            };
            // The member means nothing to a legacy server, but a modern client would act on it.
            let result_type = result.get("resultType").filter(|_| is_modern);
            result.remove("resultType");
            match result_type.as_ref().and_then(Value::as_str) {
                None | Some("complete") => return Ok(response),
                Some("input_required") => {
                    extra.extend(result.get("requestState").map(|state| ("requestState".to_owned(), state)));
                }
                Some(_) => return Err(DEFERRED),
            }
            let requests = input_requests(&result.get("inputRequests").unwrap_or_default());
            if requests.is_empty() && extra.is_empty() {
                // The next round would be the very same call.
                return Err(SendError::Lost("the tool's server asked for input, and did not say which"));
            }
            if !requests.is_empty() {
                let answers = connection.ask_client(caller.events.as_ref(), requests);
                match caller.cancel.run_until_cancelled(answers).await {
                    Some(Ok(answers)) => extra.insert("inputResponses".to_owned(), answers),
                    Some(Err(error)) => return Ok(McpResponse::new(Err(error.into()))),
                    None => return Err(SendError::Lost("the client cancelled the call")),
                };
            }
        }
        Ok(McpResponse::new(Err(error(code::INTERNAL, "the tool's server keeps asking for input").into())))
    }

    /// Notes which of a child's notifications the caller wants. Returns false if the server must not get
    /// the request, because it would change a setting for other clients.
    fn prepare(
        &self,
        connection: &McpConnection,
        method: &str,
        params: &Params,
        caller: &McpCaller,
    ) -> Result<bool, SendError> {
        // A modern server is told the log level with each request instead.
        if method == mcp::SET_LEVEL && connection.era() == ProtocolEra::Modern {
            return Ok(false);
        }
        let McpTransport::Stdio(_) = connection.transport else { return Ok(true) };
        let subscribed = params.get("uri").filter(|_| method.ends_with("subscribe"));
        let (origin, uri) = (caller.origin(), subscribed.and_then(Value::as_str).map(Digest::of));
        let mut router = connection.router.lock();
        if let Some(events) = &caller.sessions.unsolicited {
            router.subscribers.add_client(origin.client_id, events);
            if self.connector.isolates_tasks() {
                router.only_client = Some(events.downgrade());
            }
        }
        match (method, uri) {
            ("resources/subscribe", Some(uri)) => {
                router.subscribers.subscribe(origin.client_id, uri).map(|()| true)
            }
            ("resources/unsubscribe", Some(uri)) => Ok(router.subscribers.unsubscribe(origin.client_id, uri)),
            (mcp::SET_LEVEL, _) => Ok(origin.task.is_some_and(|task| router.has_served_only(task))),
            _ => Ok(true),
        }
    }

    /// Whether the server lists the very definition that a call was checked against.
    async fn offers(&self, tool: Option<&ToolDefinition>, era: ProtocolEra) -> Result<bool, SendError> {
        let Some(tool) = tool else { return Ok(true) };
        Ok(self.catalog(era).await?.tools.values().any(|it| it.digest == tool.digest))
    }

    /// Returns a list of the server's tools that is recent enough to check a call against.
    pub(crate) async fn catalog(&self, era: ProtocolEra) -> Result<Arc<ToolCatalog>, SendError> {
        self.catalog_within(era, MAX_CATALOG_AGE).await
    }

    pub(crate) async fn catalog_within(
        &self,
        era: ProtocolEra,
        max_age: Duration,
    ) -> Result<Arc<ToolCatalog>, SendError> {
        self.catalogs.get(&self.connector, era, max_age).await
    }

    /// Returns the last list of tools, however old it is.
    pub(crate) fn last_catalog(&self, era: ProtocolEra) -> Option<Arc<ToolCatalog>> {
        let last = |era| self.catalogs.slot(&self.connector, era).load_full();
        last(era).or_else(|| last(ProtocolEra::Legacy))
    }

    /// Returns one of the server's capabilities, as a client of this era can use it. Each era
    /// subscribes to changes in its own way, and the guard does not translate between them.
    pub(crate) fn capability(&self, name: &str, era: ProtocolEra) -> Option<Params> {
        let Some(catalog) = self.last_catalog(era) else { return Some(Params::new()) };
        let mut capability = catalog.capabilities.get(name)?.as_object()?.clone();
        if self.catalogs.slot(&self.connector, era).load().as_ref().is_some_and(|it| it.era != era) {
            capability.retain(|key, _| !matches!(key.as_str(), "listChanged" | "subscribe"));
        }
        Some(capability)
    }

    /// Stops the child processes, if there are any, and waits until they have exited.
    pub(crate) async fn stop(&self) {
        self.connector.stop().await;
    }
}

/// Whatever happened to a request that prepares a call, the call itself has not been sent.
fn before_sending(error: SendError) -> SendError {
    let (SendError::NeverSent(why) | SendError::Lost(why)) = error;
    SendError::NeverSent(why)
}

fn input_requests(requests: &Value) -> Vec<(String, String, Params)> {
    let read = |(key, request): (&String, &Value)| {
        let method = request.get("method").and_then(Value::as_str).unwrap_or_default().to_owned();
        (key.clone(), method, request.get("params").and_then(Value::as_object).cloned().unwrap_or_default())
    };
    requests.as_object().into_iter().flatten().map(read).collect()
}
