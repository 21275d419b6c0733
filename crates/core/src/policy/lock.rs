//! Tools as MCP servers describe them, and the lock file that pins those descriptions.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{Named, Schema};
use crate::digest::Digest;

/// A model reads these keys of a tool, so they are the ones that the guard pins and lists.
const PINNED: [&str; 7] =
    ["name", "title", "description", "inputSchema", "outputSchema", "annotations", "icons"];
pub const LOCK_VERSION: u64 = 1;

/// One server's tools, by the server's names for them.
pub type ToolList = Named<Arc<ToolDefinition>>;
/// The tools of each MCP server, by the name of its upstream.
pub type ToolLists = Named<ToolList>;

pub struct ToolDefinition {
    pub definition: Value,
    /// The digest of the definition. The order of its keys does not count.
    pub digest: Digest,
    /// Whether it differs from what this process first saw under the same name.
    pub drifted: bool,
    schema: OnceLock<Option<Schema>>,
}

impl ToolDefinition {
    pub fn new(described: &Value) -> Self {
        let definition: Value = PINNED
            .iter()
            .filter_map(|key| Some((*key, described.get(key).filter(|it| !it.is_null())?.clone())))
            .collect();
        let mut sorted = definition.clone();
        sorted.sort_all_objects();
        Self { definition, digest: Digest::of(sorted.to_string()), drifted: false, schema: OnceLock::new() }
    }

    /// Returns `None` if the schema does not compile, and then no call can be checked against it.
    pub fn schema(&self) -> Option<&Schema> {
        self.schema
            .get_or_init(|| Schema::compile_foreign(self.definition.get("inputSchema")?.clone()))
            .as_ref()
    }
}

/// Reads the text of a lock file: `{"version": 1, "upstreams": {upstream: {tool: definition}}}`.
pub fn parse_lock(text: &str) -> Result<ToolLists, String> {
    let lock = crate::json::document(text).map_err(|fault| format!("is not valid JSON: {fault}"))?;
    if lock.get("version").and_then(Value::as_u64) != Some(LOCK_VERSION) {
        return Err(format!(
            "is not a lock file of version {LOCK_VERSION}, which is what this taskgate reads"
        ));
    }
    let listing = |tools: &Value| {
        let tools = tools.as_object()?.iter();
        Some(tools.map(|(name, tool)| (name.clone(), Arc::new(ToolDefinition::new(tool)))).collect())
    };
    let upstreams = lock.get("upstreams").and_then(Value::as_object);
    let listings = upstreams
        .and_then(|all| all.iter().map(|(name, tools)| Some((name.clone(), listing(tools)?))).collect());
    listings.ok_or_else(|| "has no `upstreams` with their tools".to_owned())
}
