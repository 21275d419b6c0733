//! A policy with its connections and fact readers. A reload replaces it whole.

use std::sync::Arc;

use futures_util::future::join_all;
use taskgate_core::policy::{Named, Policy, ToolLists};

use super::HttpClient;
use super::config::{ModelEndpoint, PolicyFile, UpstreamConfig, WebhookKeys};
use super::facts::FactReaders;
use super::mcp::McpServer;
use super::mcp::protocol::ProtocolEra;

pub(crate) struct ActivePolicy {
    pub(crate) policy: Arc<Policy>,
    pub(crate) clients: Named<Arc<HttpClient>>,
    /// These are kept apart from `clients`, so that no tool, fact or proxied request can reach a model.
    pub(crate) models: Named<Arc<ModelClient>>,
    pub(crate) servers: Named<Arc<McpServer>>,
    pub(crate) readers: FactReaders,
    pub(crate) webhook_keys: WebhookKeys,
}

pub(crate) struct ModelClient {
    pub(crate) endpoint: ModelEndpoint,
    pub(crate) client: HttpClient,
}

impl ActivePolicy {
    /// Prepares the clients without contacting anything. `previous` is what was in force before a reload.
    pub(crate) fn new(file: PolicyFile, previous: Option<&Self>) -> anyhow::Result<Self> {
        let PolicyFile { policy, upstreams, webhook_keys } = file;
        let (mut clients, mut models, mut servers) = (Named::default(), Named::default(), Named::default());
        for (name, config) in upstreams {
            let unusable = |why: String| anyhow::anyhow!("the upstream `{name}` cannot be used: {why}");
            match config {
                UpstreamConfig::Http(endpoint) => {
                    clients.insert(name.clone(), HttpClient::new(&name, &endpoint).map_err(unusable)?.into());
                }
                UpstreamConfig::Model(endpoint) => {
                    let client = HttpClient::new(&name, &endpoint.upstream).map_err(unusable)?;
                    models.insert(name, Arc::new(ModelClient { endpoint, client }));
                }
                UpstreamConfig::Mcp(endpoint) => {
                    let previous = previous.and_then(|active| active.servers.get(&name));
                    let server = McpServer::new(&name, &endpoint, &policy, previous).map_err(unusable)?;
                    servers.insert(name, server);
                }
            }
        }
        let readers = FactReaders::new(&policy, &clients);
        Ok(Self { clients, models, servers, readers, webhook_keys, policy: Arc::new(policy) })
    }

    pub(crate) fn upstream_names(&self) -> impl Iterator<Item = &String> {
        self.clients.keys().chain(self.servers.keys()).chain(self.models.keys())
    }

    /// What each MCP upstream offers now, and a sentence for each that could not be asked.
    pub(crate) async fn listings(&self) -> (ToolLists, Vec<String>) {
        let asked =
            self.servers.iter().map(async |(name, server)| (name, server.catalog(ProtocolEra::Legacy).await));
        let (mut listings, mut failures) = (ToolLists::default(), Vec::new());
        for (name, catalog) in join_all(asked).await {
            match catalog {
                Ok(catalog) => drop(listings.insert(name.clone(), catalog.tools.clone())),
                Err(why) => {
                    failures.push(format!("the tools of the upstream `{name}` could not be listed: {why}"))
                }
            }
        }
        (listings, failures)
    }

    /// Stops the servers that the guard runs itself.
    pub(crate) async fn stop(&self) {
        join_all(self.servers.values().map(|server| server.stop())).await;
    }
}
