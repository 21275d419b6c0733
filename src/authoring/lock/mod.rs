//! Builds a lock file from the tools that the servers offer now, and compares them with the pinned ones.

mod change;

use anyhow::ensure;
use serde_json::{Value, json};
use taskgate_core::policy::{LOCK_VERSION, ToolList, ToolLists};

pub(crate) use self::change::ToolChange;
use crate::upstream::config::PolicyFile;
use crate::upstream::{ActivePolicy, block_on};

/// Lists the tools of every MCP upstream, and stops the servers that it started. It fails if any server
/// does not answer, because that server's tools would look as if they had been removed.
pub(crate) fn list_tools(policy: PolicyFile) -> anyhow::Result<ToolLists> {
    block_on(async {
        let active = ActivePolicy::new(policy, None)?;
        let (listings, failures) = active.listings().await;
        active.stop().await;
        ensure!(failures.is_empty(), "{}\nnothing was written", failures.join("\n"));
        Ok(listings)
    })
}

/// The text of the lock file. Keys are sorted, so the order in which a server lists things does not matter.
pub(crate) fn to_text(listings: &ToolLists) -> String {
    let tools = |listing: &ToolList| -> Value {
        listing.iter().map(|(name, tool)| (name.clone(), tool.definition.clone())).collect()
    };
    let mut upstreams: Value =
        listings.iter().map(|(name, listing)| (name.clone(), tools(listing))).collect();
    upstreams.sort_all_objects();
    taskgate_core::text::pretty(&json!({ "version": LOCK_VERSION, "upstreams": upstreams }))
}
