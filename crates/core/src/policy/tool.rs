//! A tool of the policy, and where its calls go.

use std::borrow::Cow;

use super::methods::{is_method, is_standard};
use super::{Glob, GlobMap, Schema, ToolLists, TrustedFields, UpstreamRoute, escape_name, unescape_name};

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
    pub fn remote<'a>(&'a self, action: &'a str) -> Cow<'a, str> {
        match &self.naming {
            ToolNaming::Same => unescape_name(action),
            ToolNaming::Is(name) => name.into(),
            ToolNaming::Prefixed(prefix) => unescape_name(action.strip_prefix(prefix).unwrap_or(action)),
        }
    }
}

impl GlobMap<Tool> {
    /// Returns the action for the name by which an MCP client calls a tool.
    pub fn action_of_tool<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let is_action =
            unescape_name(name) != name || ((**self).contains_key(name) && Glob::of(name).is_none());
        Some(escape_name(name))
            .filter(|escaped| !is_action && self.contains_key(escaped))
            .unwrap_or(name.into())
    }

    /// A name with a slash stands for a tool only if the policy has exactly that key, and MCP has no such method.
    pub fn may_be_tool(&self, action: &str) -> bool {
        !is_method(action) || ((**self).contains_key(action) && !is_standard(action))
    }

    /// Returns the agent's name for each listed tool that one of this map's globs matches.
    pub fn offered_names(&self, listings: &ToolLists) -> Vec<String> {
        let mut names = Vec::new();
        for (glob, mcp) in self.iter().filter_map(|(key, tool)| Some((Glob::of(key)?, tool.mcp.as_ref()?))) {
            let prefix = if let ToolNaming::Prefixed(prefix) = &mcp.naming { prefix } else { "" };
            let listed = listings.get(&mcp.upstream).into_iter().flat_map(|listing| listing.keys());
            names.extend(
                listed
                    .map(|name| format!("{prefix}{}", escape_name(name)))
                    .filter(|name| glob.matches(name) && !is_method(name)),
            );
        }
        names
    }
}
