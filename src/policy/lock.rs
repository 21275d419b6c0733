//! Tools as MCP servers describe them, and the lock file that pins those descriptions.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{Named, Schema};
use crate::digest::Digest;

/// What a model reads of a tool, and so all that is pinned and all that the guard lists.
const PINNED: [&str; 7] =
    ["name", "title", "description", "inputSchema", "outputSchema", "annotations", "icons"];
pub(crate) const LOCK_VERSION: u64 = 1;

/// One server's tools, by the server's names for them.
pub(crate) type Listing = Named<Arc<Offered>>;
/// Listings by the name of their upstream.
pub(crate) type Listings = Named<Listing>;

pub(crate) struct Offered {
    pub(crate) definition: Value,
    /// Of the definition, whatever the order of its keys.
    pub(crate) digest: Digest,
    /// It differs from what this process first saw under that name.
    pub(crate) drifted: bool,
    schema: OnceLock<Option<Schema>>,
}

impl Offered {
    pub(crate) fn new(described: &Value) -> Self {
        let definition: Value = PINNED
            .iter()
            .filter_map(|key| Some((*key, described.get(key).filter(|it| !it.is_null())?.clone())))
            .collect();
        let mut sorted = definition.clone();
        sorted.sort_all_objects();
        Self { definition, digest: Digest::of(sorted.to_string()), drifted: false, schema: OnceLock::new() }
    }

    /// `None` if it does not compile; then no call can be checked against it.
    pub(crate) fn schema(&self) -> Option<&Schema> {
        self.schema
            .get_or_init(|| Schema::compile_foreign(self.definition.get("inputSchema")?.clone()))
            .as_ref()
    }
}

/// `tools.yaml` has its lock in `tools.lock.json`.
pub(crate) fn lock_path(policy: &Path) -> PathBuf {
    policy.with_extension("lock.json")
}

/// Reads `{"version": 1, "upstreams": {upstream: {tool: definition}}}`; `None` if there is no file.
pub(crate) fn read_lock(path: &Path) -> Result<Option<Listings>, String> {
    let text = match crate::text::read(path, 64 << 20) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|error| format!("cannot be read: {error}"))?,
    };
    let lock = crate::json::document(&text).map_err(|fault| format!("is not valid JSON: {fault}"))?;
    if lock.get("version").and_then(Value::as_u64) != Some(LOCK_VERSION) {
        return Err(format!(
            "is not a lock file of version {LOCK_VERSION}, which is what this taskgate reads"
        ));
    }
    let listing = |tools: &Value| {
        Some(
            tools
                .as_object()?
                .iter()
                .map(|(name, tool)| (name.clone(), Arc::new(Offered::new(tool))))
                .collect(),
        )
    };
    let upstreams = lock.get("upstreams").and_then(Value::as_object);
    let listings = upstreams
        .and_then(|all| all.iter().map(|(name, tools)| Some((name.clone(), listing(tools)?))).collect());
    listings.map(Some).ok_or_else(|| "has no `upstreams` with their tools".to_owned())
}
