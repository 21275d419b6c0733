//! A tool of the policy, and where its calls go.

use super::{Glob, Listings, Named, Patterned, Route, Schema};
use crate::json::Selector;

/// With neither `request` nor `mcp`, the guard only rules on it, and the caller acts.
pub(crate) struct Tool {
    pub(crate) request: Option<Request>,
    pub(crate) mcp: Option<McpTool>,
    pub(crate) schema: Option<Schema>,
    pub(crate) description: Option<String>,
    pub(crate) trusts: Trusts,
}

/// The fields of a tool's results that an outsider cannot write, by the names they are captured under.
pub(crate) type Trusts = Named<Vec<Take>>;

pub(crate) enum Take {
    Values(Selector),
    /// The keys of the selected objects.
    Keys(Selector),
    Keyed {
        each: Selector,
        key: Selector,
        value: Selector,
    },
}

pub(crate) struct Request {
    pub(crate) upstream: String,
    pub(crate) route: Route,
}

pub(crate) struct McpTool {
    pub(crate) upstream: String,
    pub(crate) naming: Naming,
}

/// How the agent's name for a tool stands to its server's.
pub(crate) enum Naming {
    Same,
    Is(String),
    Prefixed(String),
}

impl Tool {
    pub(crate) fn upstream(&self) -> Option<&str> {
        self.request
            .as_ref()
            .map(|request| &*request.upstream)
            .or(self.mcp.as_ref().map(|mcp| &*mcp.upstream))
    }
}

impl McpTool {
    /// The server's name for the tool that the agent calls `action`.
    pub(crate) fn remote<'a>(&'a self, action: &'a str) -> &'a str {
        match &self.naming {
            Naming::Same => action,
            Naming::Is(name) => name,
            Naming::Prefixed(prefix) => action.strip_prefix(prefix).unwrap_or(action),
        }
    }
}

impl Patterned<Tool> {
    /// The agent's names for the listed tools that this table's globs take in.
    pub(crate) fn offered_names(&self, listings: &Listings) -> Vec<String> {
        let mut names = Vec::new();
        for (glob, mcp) in self.iter().filter_map(|(key, tool)| Some((Glob::of(key)?, tool.mcp.as_ref()?))) {
            let prefix = if let Naming::Prefixed(prefix) = &mcp.naming { prefix } else { "" };
            let listed = listings.get(&mcp.upstream).into_iter().flat_map(|listing| listing.keys());
            names.extend(
                listed
                    .map(|name| format!("{prefix}{name}"))
                    .filter(|name| glob.matches(name) && !crate::mcp::is_method(name)),
            );
        }
        names
    }
}
