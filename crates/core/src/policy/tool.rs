//! A tool of the policy, and where its calls go.

use super::{Glob, GlobMap, Schema, ToolLists, TrustedFields, UpstreamRoute};

/// If a tool has neither `request` nor `mcp`, the guard only decides its calls, and the caller runs them.
pub struct Tool {
    pub request: Option<UpstreamRoute>,
    pub mcp: Option<McpTool>,
    pub schema: Option<Schema>,
    pub description: Option<String>,
    pub trusts: TrustedFields,
    pub labels: Vec<String>,
    /// Calls that differ only in these arguments are one request for approval.
    pub approval_ignores: Vec<String>,
}

pub struct McpTool {
    pub upstream: String,
    pub naming: ToolNaming,
}

/// How the agent's name for a tool relates to the server's name for it.
pub enum ToolNaming {
    Same,
    Is(String),
    Prefixed(String),
}

impl Tool {
    pub fn upstream(&self) -> Option<&str> {
        self.request
            .as_ref()
            .map(|request| &*request.upstream)
            .or(self.mcp.as_ref().map(|mcp| &*mcp.upstream))
    }
}

impl McpTool {
    /// Returns the server's name for the tool that the agent calls `action`.
    pub fn remote<'a>(&'a self, action: &'a str) -> &'a str {
        match &self.naming {
            ToolNaming::Same => action,
            ToolNaming::Is(name) => name,
            ToolNaming::Prefixed(prefix) => action.strip_prefix(prefix).unwrap_or(action),
        }
    }
}

impl GlobMap<Tool> {
    /// Returns the agent's name for each listed tool that one of this map's globs matches.
    pub fn offered_names(&self, listings: &ToolLists) -> Vec<String> {
        let mut names = Vec::new();
        for (glob, mcp) in self.iter().filter_map(|(key, tool)| Some((Glob::of(key)?, tool.mcp.as_ref()?))) {
            let prefix = if let ToolNaming::Prefixed(prefix) = &mcp.naming { prefix } else { "" };
            let listed = listings.get(&mcp.upstream).into_iter().flat_map(|listing| listing.keys());
            names.extend(
                listed
                    .map(|name| format!("{prefix}{name}"))
                    .filter(|name| glob.matches(name) && !crate::policy::is_method(name)),
            );
        }
        names
    }
}
