//! Tools as MCP servers describe them, and the lock file that pins those descriptions.

use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value, json};

use super::{Named, Schema};
use crate::digest::Digest;

/// These fields tell a model what a tool is, so a tool that differs from its pin in one of them is refused.
/// Clients get any other field as it was pinned. Older lock files hold only these.
const IDENTITY: [&str; 7] =
    ["name", "title", "description", "inputSchema", "outputSchema", "annotations", "icons"];
pub const LOCK_VERSION: u64 = 1;

/// One server's tools, by the server's names for them.
pub type ToolList = Named<Arc<ToolDefinition>>;
/// The tools of each MCP server, by the name of its upstream.
pub type ToolLists = Named<ToolList>;

pub struct ToolDefinition {
    /// Every field that the server lists, except those that are null.
    pub definition: Value,
    /// The digest of the fields that tell a model what the tool is. The order of their keys does not count.
    pub digest: Digest,
    /// What this process first saw under the same name, unless that is this definition.
    pub first_seen: Option<Arc<Self>>,
    schema: OnceLock<Option<Schema>>,
}

impl ToolDefinition {
    pub fn new(described: &Value) -> Self {
        let mut fields = described.as_object().cloned().unwrap_or_default();
        fields.retain(|_, field| !field.is_null());
        let mut identity: Value =
            IDENTITY.iter().filter_map(|key| Some((*key, fields.get(*key)?.clone()))).collect();
        identity.sort_all_objects();
        let digest = Digest::of(identity.to_string());
        Self { definition: fields.into(), digest, first_seen: None, schema: OnceLock::new() }
    }

    /// Returns `None` if the schema does not compile, and then no call can be checked against it.
    pub fn schema(&self) -> Option<&Schema> {
        let source = || self.definition.get("inputSchema").cloned().unwrap_or_else(|| json!({}));
        self.schema.get_or_init(|| Schema::compile_foreign(source())).as_ref()
    }

    /// Returns the fields of a tool that matches `pin`, with nothing in them that the pin does not hold.
    pub fn as_pinned(&self, pin: &Self) -> Map<String, Value> {
        let mut fields = pin.definition.as_object().cloned().unwrap_or_default();
        // These equal the pin's, but a lock file does not keep the order in which the server lists arguments.
        fields.extend(
            IDENTITY.iter().filter_map(|key| Some(((*key).to_owned(), self.definition.get(key)?.clone()))),
        );
        fields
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
