//! The Model Context Protocol's wire forms, as both the front door and the upstreams speak them.

pub(crate) mod headers;
mod message;

pub(crate) use message::{Message, Params, code, error};
use serde_json::{Value, json};
pub(crate) use taskgate_core::policy::{is_grantable, is_method};

/// The stateless revision.
pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const NEWEST_LEGACY: &str = "2025-11-25";
/// The revisions with a handshake.
pub(crate) const LEGACY: [&str; 4] = [NEWEST_LEGACY, "2025-06-18", "2025-03-26", "2024-11-05"];

/// Keys of `_meta`.
pub(crate) mod meta {
    pub(crate) const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
    pub(crate) const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
    pub(crate) const CLIENT: &str = "io.modelcontextprotocol/clientInfo";
    pub(crate) const SERVER: &str = "io.modelcontextprotocol/serverInfo";
    pub(crate) const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
    pub(crate) const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
    pub(crate) const PROGRESS: &str = "progressToken";
}

pub(crate) const CALL: &str = "tools/call";
pub(crate) const LISTEN: &str = "subscriptions/listen";
pub(crate) const SET_LEVEL: &str = "logging/setLevel";
pub(crate) const PROGRESS: &str = "notifications/progress";
pub(crate) const LOG: &str = "notifications/message";
pub(crate) const CANCELLED: &str = "notifications/cancelled";
pub(crate) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// What a server may ask of a client: the capability, and its method.
pub(crate) const ASKS: [(&str, &str); 3] =
    [("sampling", "sampling/createMessage"), ("elicitation", "elicitation/create"), ("roots", "roots/list")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Era {
    Legacy,
    Modern,
}

/// How the guard names itself to either side.
pub(crate) fn identity() -> Value {
    json!({ "name": "taskgate", "version": env!("CARGO_PKG_VERSION") })
}

pub(crate) fn is_ask(method: &str) -> bool {
    ASKS.iter().any(|(_, ask)| *ask == method)
}

/// What `extract` and the journal read of a tool's result: its structured content, or else its
/// text, parsed if that is JSON.
pub(crate) fn root(result: &Value) -> Value {
    if let Some(structured) = result.get("structuredContent").filter(|it| !it.is_null()) {
        return structured.clone();
    }
    let blocks = result.get("content").and_then(Value::as_array).into_iter().flatten();
    let texts: Vec<_> = blocks.filter_map(|block| block.get("text")?.as_str()).collect();
    let text = texts.join("\n");
    taskgate_core::json::document(&text).unwrap_or(Value::String(text))
}
