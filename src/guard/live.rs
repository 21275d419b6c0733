//! A policy with its connections and fact readers. A reload replaces it whole.

use std::sync::Arc;

use anyhow::Context;
use futures_util::future::join_all;

use super::{Settings, Task};
use crate::facts::Readers;
use crate::mcp::{self, Era, Params};
use crate::policy::{Listings, ModelUpstream, Named, Policy, ReplyContract};
use crate::upstream::Client;
use crate::upstream::mcp::Server;

pub(crate) struct Live {
    pub(crate) policy: Policy,
    pub(super) clients: Named<Client>,
    /// Apart from `clients`, so that no tool, fact or proxied request can reach one.
    models: Named<Client>,
    pub(super) servers: Named<Arc<Server>>,
    pub(super) readers: Readers,
}

impl Live {
    /// Contacts nothing. `previous` is what was in force before a reload.
    pub(crate) fn new(policy: Policy, previous: Option<&Self>) -> anyhow::Result<Self> {
        let unusable =
            |name: &str, why: String| anyhow::anyhow!("the upstream `{name}` cannot be used: {why}");
        let clients = policy.upstreams.iter().map(|(name, upstream)| {
            Ok((name.clone(), Client::new(name, upstream).map_err(|why| unusable(name, why))?))
        });
        let servers = policy.servers.iter().map(|(name, upstream)| {
            let previous = previous.and_then(|live| live.servers.get(name));
            let server = Server::new(name, upstream, may_ask(&policy, name), policy.limits.result, previous);
            Ok((name.clone(), server.map_err(|why| unusable(name, why))?))
        });
        let models = policy.models.iter().map(|(name, model)| {
            Ok((name.clone(), Client::new(name, &model.upstream).map_err(|why| unusable(name, why))?))
        });
        let models = models.collect::<anyhow::Result<_>>()?;
        let (clients, servers) =
            (clients.collect::<anyhow::Result<_>>()?, servers.collect::<anyhow::Result<_>>()?);
        Ok(Self { clients, models, servers, readers: Readers::new(&policy), policy })
    }

    pub(crate) fn model(&self, name: &str) -> Option<(&ModelUpstream, &Client)> {
        self.policy.models.get(name).zip(self.models.get(name))
    }

    pub(crate) fn reply_contract(&self, task: &Task) -> Option<&ReplyContract> {
        self.policy.reply_contract(&task.opened.kind)
    }

    /// Loads the policy and lists its MCP servers' tools. With no lock file, the policy's names are
    /// checked against those lists; a server that is down is asked again when a call needs it.
    pub(super) async fn load(settings: &Arc<Settings>, previous: Option<Arc<Self>>) -> anyhow::Result<Self> {
        let own = Arc::clone(settings);
        let load = move || Self::new(Policy::load(&own.policy, own.secrets())?, previous.as_deref());
        let live = tokio::task::spawn_blocking(load).await.context("the policy could not be loaded")??;
        let (listings, failures) = live.listings().await;
        for failure in failures {
            tracing::warn!("{failure}; its calls fail until it answers");
        }
        if live.policy.lock.is_none() && !listings.is_empty() {
            Policy::load_against(&settings.policy, settings.secrets(), &listings)?;
            tracing::info!(
                "there is no lock file, so tools are pinned as first seen; `taskgate lock` pins them for good"
            );
        }
        Ok(live)
    }

    /// What each MCP upstream offers now, and a sentence for each that could not be asked.
    pub(crate) async fn listings(&self) -> (Listings, Vec<String>) {
        let asked = self.servers.iter().map(async |(name, server)| (name, server.catalog(Era::Legacy).await));
        let (mut listings, mut failures) = (Listings::default(), Vec::new());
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

/// The capabilities that some task lets this server use.
fn may_ask(policy: &Policy, upstream: &str) -> Params {
    let usable = mcp::ASKS.iter().filter(|(_, method)| {
        policy.tools.candidates(method).any(|tool| tool.upstream() == Some(upstream))
            && policy.tasks.values().any(|kind| kind.allow.contains_key(method))
    });
    usable.map(|(capability, _)| ((*capability).to_owned(), Params::new().into())).collect()
}
