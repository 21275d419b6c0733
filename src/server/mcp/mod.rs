//! The MCP front door, over HTTP and over stdio.
//!
//! The client sees the guard as its MCP server. The guard answers some `methods` itself and `relay`s the
//! others, rebuilding every message that goes to an upstream. Clients belong to one of two protocol eras:
//! legacy clients start a session with `initialize`, and modern clients are stateless.

mod binary;
mod held;
mod http;
mod methods;
mod question;
mod relay;
mod request;
mod response;
mod server_requests;
mod session;
mod sessions;
pub(crate) mod stdio;
mod task;

pub(super) use self::http::McpDoor;
