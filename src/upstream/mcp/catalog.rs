//! A server's tools, listed by the guard itself: a client need not list before it calls.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use serde_json::Value;
use taskgate_core::Digest;
use taskgate_core::policy::{ToolDefinition, ToolList};

use super::link::Outgoing;
use super::{Caller, Server};
use crate::upstream::SendError;
use crate::upstream::mcp::protocol::{Era, Params};

/// A server need not say that its tools have changed, so no older list vouches for a call.
const MAX_AGE: Duration = Duration::from_secs(2);
const MAX_TOOLS: usize = 10_000;
const UNLISTED: SendError = SendError::NeverSent("the tool's server did not list its tools");

pub(crate) struct Catalog {
    pub(crate) tools: ToolList,
    /// The server's own.
    capabilities: Value,
    /// The era in which the server spoke.
    era: Era,
    at: Instant,
    changes: u64,
}

/// A server may list other tools in each era.
#[derive(Default)]
pub(super) struct Catalogs {
    legacy: ArcSwapOption<Catalog>,
    modern: ArcSwapOption<Catalog>,
    listing: tokio::sync::Mutex<()>,
    /// Each tool as this process first saw it. A reload keeps these.
    pub(super) first_seen: Arc<parking_lot::Mutex<HashMap<String, Digest>>>,
}

impl Server {
    fn shelf(&self, era: Era) -> &ArcSwapOption<Catalog> {
        if era == Era::Modern && self.is_by_url() { &self.catalogs.modern } else { &self.catalogs.legacy }
    }

    /// The last list, however old.
    pub(crate) fn last_catalog(&self, era: Era) -> Option<Arc<Catalog>> {
        self.shelf(era).load_full().or_else(|| self.catalogs.legacy.load_full())
    }

    /// One of the server's capabilities, as a client of this era can use it. Each era subscribes to
    /// changes in its own way, and the guard does not translate between them.
    pub(crate) fn capability(&self, name: &str, era: Era) -> Option<Params> {
        let Some(catalog) = self.last_catalog(era) else { return Some(Params::new()) };
        let mut capability = catalog.capabilities.get(name)?.as_object()?.clone();
        if self.shelf(era).load().as_ref().is_some_and(|listed| listed.era != era) {
            capability.retain(|key, _| !matches!(key.as_str(), "listChanged" | "subscribe"));
        }
        Some(capability)
    }

    /// A list that is recent, and that nothing has cast doubt on.
    pub(crate) async fn catalog(&self, era: Era) -> Result<Arc<Catalog>, SendError> {
        self.catalog_within(era, MAX_AGE).await
    }

    pub(crate) async fn catalog_within(
        &self,
        era: Era,
        max_age: Duration,
    ) -> Result<Arc<Catalog>, SendError> {
        let asked = Instant::now();
        let is_current = |it: &Arc<Catalog>| {
            it.at + max_age >= asked && it.changes == self.shared.changes.load(Ordering::Relaxed)
        };
        let current = || self.shelf(era).load_full().filter(|it| is_current(it) && self.is_running());
        if let Some(catalog) = current() {
            return Ok(catalog);
        }
        let listed = async {
            let _turn = self.catalogs.listing.lock().await;
            if let Some(catalog) = current() {
                return Ok(catalog);
            }
            // The guard's own session may have expired, or the server may now speak another era.
            let catalog = match self.list(era).await {
                Err(_) if self.forget_links().await => self.list(era).await,
                listed => listed,
            };
            let catalog = Arc::new(catalog?);
            self.shelf(era).store(Some(Arc::clone(&catalog)));
            Ok(catalog)
        };
        Box::pin(tokio::time::timeout(self.shared.timeout, listed)).await.unwrap_or(Err(UNLISTED))
    }

    async fn list(&self, era: Era) -> Result<Catalog, SendError> {
        let caller =
            Caller { capabilities: self.capabilities.clone(), ..Caller::plain(era, Arc::clone(&self.own)) };
        let link = self.link(&caller).await?;
        let (at, changes) = (Instant::now(), self.shared.changes.load(Ordering::Relaxed));
        let capabilities = link.terms.get().map(|terms| terms.capabilities.clone()).unwrap_or_default();
        let (previous, mut tools, mut params) =
            (self.shelf(era).load_full(), ToolList::default(), Params::new());
        for _ in 0..MAX_TOOLS {
            let replied = link
                .request(Outgoing { era: link.era(), method: "tools/list", params, schema: None }, &caller)
                .await?;
            let page = match replied.answer {
                Ok(page) => page,
                Err(_) if capabilities.get("tools").is_none() => Value::Null,
                Err(_) => break,
            };
            for described in page.get("tools").and_then(Value::as_array).into_iter().flatten() {
                let Some(name) = described.get("name").and_then(Value::as_str) else { continue };
                let offered = self.offered(name, described, previous.as_deref());
                // Of two tools with one name, there is no knowing which would run.
                if tools
                    .insert(name.to_owned(), Arc::clone(&offered))
                    .is_some_and(|twin| twin.digest != offered.digest)
                {
                    tracing::warn!(
                        upstream = self.shared.name,
                        "the MCP server lists two tools under one name"
                    );
                    return Err(UNLISTED);
                }
            }
            match page.get("nextCursor").filter(|cursor| cursor.is_string()) {
                _ if tools.len() > MAX_TOOLS => break,
                Some(cursor) => params = Params::from_iter([("cursor".to_owned(), cursor.clone())]),
                None => return Ok(Catalog { tools, capabilities, era: link.era(), at, changes }),
            }
        }
        Err(UNLISTED)
    }

    /// An unchanged tool keeps its compiled schema.
    fn offered(&self, name: &str, described: &Value, previous: Option<&Catalog>) -> Arc<ToolDefinition> {
        let mut offered = ToolDefinition::new(described);
        let before = previous.and_then(|catalog| catalog.tools.get(name));
        if let Some(same) = before.filter(|before| before.digest == offered.digest) {
            return Arc::clone(same);
        }
        offered.drifted = *self.catalogs.first_seen.lock().entry(name.to_owned()).or_insert(offered.digest)
            != offered.digest;
        if before.is_some() {
            let tool = taskgate_core::text::visible(name);
            tracing::warn!(
                upstream = self.shared.name,
                "the tool `{tool}` has changed; `taskgate lock` shows how"
            );
        }
        Arc::new(offered)
    }
}
