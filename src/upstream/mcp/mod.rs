//! Clients for the MCP servers behind the guard, whether reached by URL or run as a child process.

mod caller;
mod catalog;
mod child;
mod connection;
mod connector;
mod http;
mod isolation;
pub(crate) mod protocol;
mod request;
mod router;
mod server;
mod subscribers;

pub(crate) use self::caller::{McpCaller, UpstreamSessions};
pub(crate) use self::catalog::ToolCatalog;
pub(crate) use self::child::watchdog;
pub(crate) use self::request::{CallerTask, InputRequests, McpResponse, Notification, ServerEvent};
pub(crate) use self::server::{MAX_CATALOG_AGE, McpServer};
