//! Making a lock file: what the servers offer now, and how that differs from what is pinned.

mod change;

use anyhow::ensure;
use serde_json::{Value, json};
use taskgate_core::policy::{LOCK_VERSION, ToolList, ToolLists};

pub(crate) use self::change::Change;
use crate::upstream::ActivePolicy;
use crate::upstream::config::PolicyFile;

/// Lists every MCP upstream of the policy, and stops those that it had to start. One that does not
/// answer fails the whole, as its tools would otherwise look removed.
pub(crate) fn survey(policy: PolicyFile) -> anyhow::Result<ToolLists> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let active = ActivePolicy::new(policy, None)?;
        let (listings, failures) = active.listings().await;
        active.stop().await;
        ensure!(failures.is_empty(), "{}\nnothing was written", failures.join("\n"));
        Ok(listings)
    })
}

/// The file's text. Every key is sorted, so the order in which a server lists things changes nothing.
pub(crate) fn text(listings: &ToolLists) -> String {
    let tools = |listing: &ToolList| -> Value {
        listing.iter().map(|(name, tool)| (name.clone(), tool.definition.clone())).collect()
    };
    let mut upstreams: Value =
        listings.iter().map(|(name, listing)| (name.clone(), tools(listing))).collect();
    upstreams.sort_all_objects();
    taskgate_core::text::pretty(&json!({ "version": LOCK_VERSION, "upstreams": upstreams }))
}
