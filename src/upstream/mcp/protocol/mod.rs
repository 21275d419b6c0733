//! The Model Context Protocol's messages and constants, for both the front door and the upstreams.

mod envelope;
pub(crate) mod headers;
mod message;
pub(crate) mod raw;

pub(crate) use envelope::{Envelope, EnvelopeScanner};
pub(crate) use message::{Params, RawAnswer, RpcMessage, code, error, raw_answer};
pub(crate) use raw::RawObject;
use serde_json::{Value, json};
pub(crate) use taskgate_core::policy::{is_grantable, is_method};

use crate::resources::estimate::can_parse;

/// The stateless protocol version.
pub(crate) const MODERN: &str = "2026-07-28";
pub(crate) const NEWEST_LEGACY: &str = "2025-11-25";
/// The protocol versions that start with a handshake.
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
    pub(crate) const TRACEPARENT: &str = "traceparent";
}

pub(crate) const CALL: &str = "tools/call";
pub(crate) const LISTEN: &str = "subscriptions/listen";
pub(crate) const SET_LEVEL: &str = "logging/setLevel";
pub(crate) const ELICIT: &str = "elicitation/create";
pub(crate) const PROGRESS: &str = "notifications/progress";
pub(crate) const LOG: &str = "notifications/message";
pub(crate) const CANCELLED: &str = "notifications/cancelled";
pub(crate) const RESOURCE_UPDATED: &str = "notifications/resources/updated";
pub(crate) const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// The requests that a server can send to a client, each as its capability and its method.
pub(crate) const ASKS: [(&str, &str); 3] =
    [("sampling", "sampling/createMessage"), ("elicitation", ELICIT), ("roots", "roots/list")];

/// The two families of protocol versions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ProtocolEra {
    /// A connection starts with the `initialize` handshake, and may have a session.
    Legacy,
    /// Each request is stateless, and carries its own version and capabilities.
    #[default]
    Modern,
}

impl ProtocolEra {
    pub(crate) fn other(self) -> Self {
        if self == Self::Modern { Self::Legacy } else { Self::Modern }
    }
}

/// Returns the guard's name and version, for `clientInfo` and `serverInfo`.
pub(crate) fn identity() -> Value {
    json!({ "name": "taskgate", "version": env!("CARGO_PKG_VERSION") })
}

pub(crate) fn is_ask(method: &str) -> bool {
    ASKS.iter().any(|(_, ask)| *ask == method)
}

/// Returns the value that `extract` and the journal read from a tool's result. This is its structured
/// content, or else its text, which is parsed if it is JSON and not too large to parse.
pub(crate) fn root(result: &RawObject) -> Option<Value> {
    if let Some(structured) = result.text("structuredContent") {
        return raw::parse_value(structured);
    }
    let content = result.text("content").map_or(Some(Value::Null), |text| raw::parse_value(text))?;
    let blocks = content.as_array().into_iter().flatten();
    let texts: Vec<_> = blocks.filter_map(|block| block.get("text")?.as_str()).collect();
    let text = texts.join("\n");
    let parsed = can_parse(text.as_bytes(), text.len()).then(|| raw::parse_value(text.as_bytes()));
    Some(parsed.flatten().unwrap_or(Value::String(text)))
}

/// Returns the number that the guard gave a request. Some servers send it back as a string or a float.
pub(crate) fn request_number(id: &Value) -> Option<u64> {
    let text = taskgate_core::json::scalar_text(id)?;
    text.strip_suffix(".0").unwrap_or(&text).parse().ok()
}

/// Reads params or arguments. Where there are none, some languages write null or an empty list.
pub(crate) fn object_or_absent(value: Option<Value>) -> Option<Params> {
    match value.unwrap_or_default() {
        Value::Object(object) => Some(object),
        Value::Null => Some(Params::new()),
        other => other.as_array().is_some_and(Vec::is_empty).then(Params::new),
    }
}
