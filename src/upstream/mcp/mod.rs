//! Clients for the MCP servers behind the guard, whether reached by URL or run as a child process.

mod caller;
mod catalog;
mod child;
mod connection;
mod connector;
mod http;
pub(crate) mod protocol;
mod request;
mod router;
mod server;

pub(crate) use self::caller::{McpCaller, UpstreamSessions};
pub(crate) use self::catalog::ToolCatalog;
pub(crate) use self::request::{InputRequests, McpResponse, ServerEvent};
pub(crate) use self::server::McpServer;
