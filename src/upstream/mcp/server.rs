//! One MCP upstream, as the rest of the guard uses it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use taskgate_core::policy::{Policy, ToolDefinition};

use super::caller::McpCaller;
use super::catalog::{CatalogCache, ToolCatalog};
use super::connection::McpTransport;
use super::connector::McpConnector;
use super::protocol::{self as mcp, Params, ProtocolEra, code, error};
use super::request::{McpResponse, OutgoingRequest};
use crate::upstream::config::McpEndpoint;
use crate::upstream::error::SendError;

/// A server need not announce that its tools have changed, so no call is checked against an older list.
const MAX_CATALOG_AGE: Duration = Duration::from_secs(2);
/// How many times a server may answer one call by asking for more input.
const MAX_ROUNDS: usize = 32;
const DEFERRED: SendError =
    SendError::Lost("the tool's server put the result off, which the guard did not offer");

pub(crate) struct McpServer {
    connector: McpConnector,
    catalogs: CatalogCache,
}

impl McpServer {
    /// Does not contact the server. `previous` is this upstream before a reload. Its pinned tools are
    /// kept, and so is its child process if the settings have not changed.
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
        Ok(Arc::new(Self { connector, catalogs }))
    }

    /// Carries out one request. `tool` is the definition that a tool call was checked against.
    pub(crate) async fn call(
        &self,
        method: &str,
        params: Params,
        tool: Option<&ToolDefinition>,
        caller: &McpCaller,
    ) -> Result<McpResponse, SendError> {
        let schema = tool.and_then(|tool| tool.definition.get("inputSchema"));
        let mut connection = self.connector.connect(caller).await?;
        let is_modern = connection.era() == ProtocolEra::Modern;
        // A modern server is told the log level with each request instead.
        if method == mcp::SET_LEVEL && is_modern {
            return Ok(McpResponse::new(Ok(Params::new().into())));
        }
        let early_answers = caller.answers.clone().filter(|_| is_modern);
        let mut extra = Params::from_iter(early_answers.map(|it| ("inputResponses".to_owned(), it)));
        if let (McpTransport::Stdio(_), Some(client)) = (&connection.transport, &caller.sessions.unsolicited)
        {
            connection.router.lock().track_client(client, method, params.get("uri"));
        }
        for round in 0..MAX_ROUNDS {
            let params = params.clone().into_iter().chain(std::mem::take(&mut extra)).collect();
            let request =
                OutgoingRequest { era: connection.era(), method, params, schema, origin: caller.origin() };
            let mut response = match connection.request(request).await {
                // An earlier round of this call was sent.
                Err(SendError::NeverSent(why)) if round > 0 => return Err(SendError::Lost(why)),
                response => response?,
            };
            // The server had lost the session and did nothing. It may also have been replaced by another.
            let lost_session = matches!(response.status, Some(400 | 404)) && connection.closed.is_cancelled();
            if round == 0 && lost_session && self.still_offers(tool, caller.era).await {
                connection = self.connector.connect(caller).await?;
                continue;
            }
            let result = match &mut response.answer {
                Ok(Value::Object(result)) => result,
                Ok(_) => return Err(SendError::Lost("the tool's server gave a result that is no object")),
                Err(_) => {
                    return Ok(McpResponse { status: response.status.filter(|_| round == 0), ..response });
                }
            };
            match result.shift_remove("resultType").as_ref().and_then(Value::as_str) {
                None | Some("complete") => return Ok(response),
                Some("input_required") => extra.extend(result.swap_remove_entry("requestState")),
                Some(_) => return Err(DEFERRED),
            }
            let requests = input_requests(result);
            if !requests.is_empty() {
                let answers = connection.ask_client(caller.events.as_ref(), requests);
                match caller.cancel.run_until_cancelled(answers).await {
                    Some(Ok(answers)) => extra.insert("inputResponses".to_owned(), answers),
                    Some(Err(error)) => return Ok(McpResponse::new(Err(error))),
                    None => return Err(SendError::Lost("the client cancelled the call")),
                };
            }
        }
        Ok(McpResponse::new(Err(error(code::INTERNAL, "the tool's server keeps asking for input"))))
    }

    async fn still_offers(&self, tool: Option<&ToolDefinition>, era: ProtocolEra) -> bool {
        let Some(tool) = tool else { return true };
        self.catalog(era).await.is_ok_and(|catalog| catalog.tools.values().any(|it| it.digest == tool.digest))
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

    /// Stops the child process, if there is one, and waits until it has exited.
    pub(crate) async fn stop(&self) {
        self.connector.stop().await;
    }
}

fn input_requests(result: &Params) -> Vec<(String, String, Params)> {
    let read = |(key, request): (&String, &Value)| {
        let method = request.get("method").and_then(Value::as_str).unwrap_or_default().to_owned();
        (key.clone(), method, request.get("params").and_then(Value::as_object).cloned().unwrap_or_default())
    };
    result.get("inputRequests").and_then(Value::as_object).into_iter().flatten().map(read).collect()
}
