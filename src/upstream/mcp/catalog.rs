//! A server's tools. The guard lists them itself, because a client need not list before it calls.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use serde_json::Value;
use taskgate_core::Digest;
use taskgate_core::policy::{ToolDefinition, ToolList};
use taskgate_core::text::visible;

use super::connector::McpConnector;
use super::protocol::{Params, ProtocolEra, code, raw};
use super::request::OutgoingRequest;
use crate::upstream::error::SendError;

const MAX_TOOLS: usize = 10_000;
/// A list is taken to have ended after this many pages in a row that bring no new tool.
const MAX_EMPTY_PAGES: usize = 16;
const NOT_LISTED: SendError = SendError::NeverSent("the tool's server did not list its tools");

#[derive(Clone)]
pub(crate) struct ToolCatalog {
    pub(crate) tools: ToolList,
    /// The server's capabilities, and the era in which it reported them.
    pub(super) capabilities: Value,
    pub(super) era: ProtocolEra,
    listed_at: Instant,
    tools_version: u64,
}

/// The last catalog of each era, as a server may list different tools in each.
#[derive(Default)]
pub(super) struct CatalogCache {
    legacy: ArcSwapOption<ToolCatalog>,
    modern: ArcSwapOption<ToolCatalog>,
    refresh_lock: tokio::sync::Mutex<()>,
    /// Each tool as this process first saw it.
    pins: Arc<parking_lot::Mutex<HashMap<String, Arc<ToolDefinition>>>>,
}

impl CatalogCache {
    /// Returns an empty cache that keeps this one's pins.
    pub(super) fn after_reload(&self) -> Self {
        Self { pins: Arc::clone(&self.pins), ..Self::default() }
    }

    /// Returns the cache for one task's own child process. It starts with a copy of the pins, so that what
    /// one task makes its process list never affects another. Its catalog is out of date from the start.
    pub(super) fn for_another_child(&self) -> Self {
        let outdated = self
            .legacy
            .load_full()
            .map(|catalog| Arc::new(ToolCatalog { tools_version: u64::MAX, ..ToolCatalog::clone(&catalog) }));
        let pins = Arc::new(self.pins.lock().clone().into());
        Self { legacy: outdated.into(), pins, ..Self::default() }
    }

    pub(super) fn slot(&self, connector: &McpConnector, era: ProtocolEra) -> &ArcSwapOption<ToolCatalog> {
        if era == ProtocolEra::Modern && connector.is_url() { &self.modern } else { &self.legacy }
    }

    /// Returns the cached catalog, or a new one if it is older than `max_age` or the tools may have changed.
    pub(super) async fn get(
        &self,
        connector: &McpConnector,
        era: ProtocolEra,
        max_age: Duration,
    ) -> Result<Arc<ToolCatalog>, SendError> {
        let (now, slot) = (Instant::now(), self.slot(connector, era));
        let is_current = |catalog: &Arc<ToolCatalog>| {
            catalog.listed_at + max_age >= now
                && catalog.tools_version == connector.server.tools_version.load(Ordering::Relaxed)
                && connector.is_running()
        };
        if let Some(catalog) = slot.load_full().filter(is_current) {
            return Ok(catalog);
        }
        connector.server.wait_for_health_check().await?;
        let refresh = async {
            let _lock = self.refresh_lock.lock().await;
            if let Some(catalog) = slot.load_full().filter(is_current) {
                return Ok(catalog);
            }
            // The guard's own session may have expired, or the server may now use another era. Listing
            // changes nothing, so it is safe to ask again.
            let catalog = Arc::new(match self.list(connector, era).await {
                Err(_) if connector.reset().await => self.list(connector, era).await?,
                listed => listed?,
            });
            slot.store(Some(Arc::clone(&catalog)));
            Ok(catalog)
        };
        Box::pin(tokio::time::timeout(connector.server.timeout, refresh)).await.unwrap_or(Err(NOT_LISTED))
    }

    async fn list(&self, connector: &McpConnector, era: ProtocolEra) -> Result<ToolCatalog, SendError> {
        let (caller, upstream) = (connector.own_caller(era), &connector.server.name);
        let connection = connector.connect(&caller).await?;
        let previous = self.slot(connector, era).load_full();
        let (era, origin, listed_at) = (connection.era(), caller.origin(), Instant::now());
        let tools_version = connector.server.tools_version.load(Ordering::Relaxed);
        let capabilities = connection.negotiated.get().map(|it| it.capabilities.clone()).unwrap_or_default();
        let (mut tools, mut ambiguous) = (ToolList::default(), HashSet::new());
        let (mut cursor, mut cursors, mut empty_pages) = (None::<Value>, HashSet::new(), 0);
        while empty_pages < MAX_EMPTY_PAGES {
            let params = Params::from_iter(cursor.clone().map(|cursor| ("cursor".to_owned(), cursor)));
            let request = OutgoingRequest { era, method: "tools/list", params, schema: None, origin };
            let response = connection.request(request).await?;
            let page = match response.answer {
                Ok(page) => page,
                // An empty cursor is a valid one, but some servers mean by it that there is no next page.
                Err(_) if cursor.is_some_and(|cursor| cursor == "") => break,
                Err(error) => {
                    let is_refused =
                        response.status.is_none() || error.get("code") == Some(code::NO_METHOD.into());
                    if is_refused && capabilities.get("tools").is_none_or(Value::is_null) {
                        break;
                    }
                    return Err(NOT_LISTED);
                }
            };
            let count = tools.len();
            let descriptions = page.text("tools").and_then(raw::items).unwrap_or_default();
            for description in descriptions.iter().filter_map(|text| raw::parse_value(text)) {
                let Some(name) = description.get("name").and_then(Value::as_str) else { continue };
                let before = previous.as_ref().and_then(|catalog| catalog.tools.get(name));
                let tool = self.definition(upstream, name, &description, before);
                let digest = tool.digest;
                if tools.insert(name.to_owned(), tool).is_some_and(|other| other.digest != digest) {
                    ambiguous.insert(name.to_owned());
                }
                if tools.len() > MAX_TOOLS {
                    return Err(NOT_LISTED);
                }
            }
            empty_pages = if tools.len() == count { empty_pages + 1 } else { 0 };
            cursor = page.get("nextCursor").filter(|next| next.is_string() || next.is_number());
            if !cursor.as_ref().is_some_and(|next| cursors.insert(Digest::of(next.to_string()))) {
                break;
            }
        }
        // If two tools have one name, the guard cannot know which of them would run.
        for name in &ambiguous {
            tracing::warn!(upstream, "two tools are named `{}`, so neither is offered", visible(name));
        }
        tools.retain(|name, _| !ambiguous.contains(name));
        Ok(ToolCatalog { tools, capabilities, era, listed_at, tools_version })
    }

    /// Reads a tool's description. An unchanged tool keeps its definition, and so its compiled schema.
    fn definition(
        &self,
        upstream: &str,
        name: &str,
        description: &Value,
        before: Option<&Arc<ToolDefinition>>,
    ) -> Arc<ToolDefinition> {
        let mut tool = ToolDefinition::new(description);
        match before {
            Some(before) if before.definition == tool.definition => return Arc::clone(before),
            Some(before) if before.digest != tool.digest => tracing::warn!(
                upstream,
                "the tool `{}` has changed; `taskgate lock` shows how",
                visible(name)
            ),
            _ => {}
        }
        let mut pins = self.pins.lock();
        tool.first_seen = pins.get(name).cloned();
        let tool = Arc::new(tool);
        pins.entry(name.to_owned()).or_insert_with(|| Arc::clone(&tool));
        tool
    }
}
