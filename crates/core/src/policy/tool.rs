//! A tool of the policy, and where its calls go.

use super::{Glob, GlobMap, Request, Schema, ToolLists, Trusts};

/// With neither `request` nor `mcp`, the guard only rules on it, and the caller acts.
pub struct Tool {
    pub request: Option<Request>,
    pub mcp: Option<McpTool>,
    pub schema: Option<Schema>,
    pub description: Option<String>,
    pub trusts: Trusts,
}

pub struct McpTool {
    pub upstream: String,
    pub naming: Naming,
}

/// How the agent's name for a tool stands to its server's.
pub enum Naming {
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
    /// The server's name for the tool that the agent calls `action`.
    pub fn remote<'a>(&'a self, action: &'a str) -> &'a str {
        match &self.naming {
            Naming::Same => action,
            Naming::Is(name) => name,
            Naming::Prefixed(prefix) => action.strip_prefix(prefix).unwrap_or(action),
        }
    }
}

impl GlobMap<Tool> {
    /// The agent's names for the listed tools that this table's globs take in.
    pub fn offered_names(&self, listings: &ToolLists) -> Vec<String> {
        let mut names = Vec::new();
        for (glob, mcp) in self.iter().filter_map(|(key, tool)| Some((Glob::of(key)?, tool.mcp.as_ref()?))) {
            let prefix = if let Naming::Prefixed(prefix) = &mcp.naming { prefix } else { "" };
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
