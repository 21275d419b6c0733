//! Parses a client's message strictly, and works out which protocol era it belongs to.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::{Value, json};
use taskgate_core::json::{StrictParser, same_folded};
use taskgate_core::text::shorten;
use taskgate_core::{Call, ParseError};
use tokio::sync::Notify;

use crate::resources::Lease;
use crate::server::guard::{CallOrigin, RemoteParent};
use crate::server::listener::ClientPresence;
use crate::upstream::mcp::protocol::{self as mcp, Params, ProtocolEra, RpcMessage, code, error, meta};

pub(super) struct McpRequest {
    pub(super) id: Value,
    pub(super) era: ProtocolEra,
    pub(super) method: String,
    /// The parameters, without the two that have their own fields below.
    pub(super) params: Params,
    pub(super) meta: Params,
    /// A stateless client's answers to the server's requests, when it resumes a paused call.
    pub(super) input_responses: Option<Value>,
    /// The client has cancelled the request and expects no response.
    pub(super) cancelled: bool,
    /// This is set if the request came over HTTP.
    pub(super) lease: Option<Arc<Lease>>,
    /// This is set if the request came over HTTP, in a session.
    pub(super) session_id: Option<String>,
    /// The trace context in the headers, if the request came over HTTP.
    pub(super) http_parent: Option<RemoteParent>,
    pub(super) presence: ClientPresence,
    /// Asks the transport to show the client that the request is alive, if it has a way to.
    pub(super) keep_alive: Arc<Notify>,
}

/// A message that the `parse` gate refuses.
pub(super) struct InvalidMessage {
    pub(super) error: ParseError,
    /// What a lenient parse could recover. A client that gets a response to its id carries on, while an
    /// error without an id may make it disconnect.
    pub(super) envelope: Option<RequestEnvelope>,
    pub(super) code: i64,
}

pub(super) struct RequestEnvelope {
    pub(super) id: Value,
    pub(super) era: ProtocolEra,
    /// Whether the method is `tools/call`.
    pub(super) as_tool: bool,
}

pub(super) fn parse(
    bytes: Result<Bytes, ParseError>,
    depth: usize,
) -> Result<RpcMessage, Box<InvalidMessage>> {
    let bytes =
        bytes.map_err(|error| InvalidMessage { error, envelope: None, code: code::INVALID_REQUEST })?;
    let invalid = |code, error| Box::new(InvalidMessage { error, envelope: recover_envelope(&bytes), code });
    let malformed = |why| invalid(code::INVALID_REQUEST, ParseError::malformed(why));
    // A call's arguments are one level deeper in an MCP message than in a proposal.
    let parser = StrictParser { depth: depth + 1 };
    let value = taskgate_core::utf8(&bytes).and_then(|text| Ok(parser.parse(text)?));
    match RpcMessage::read(value.map_err(|error| invalid(code::PARSE, error))?).map_err(malformed)? {
        // Some servers would run such a request, and nobody would learn its outcome.
        RpcMessage::Notice { method, .. } if !method.starts_with("notifications/") => {
            Err(malformed("a request needs an `id`"))
        }
        message => Ok(message),
    }
}

fn recover_envelope(bytes: &[u8]) -> Option<RequestEnvelope> {
    // Leaving out `params` makes the parser skip whatever is wrong inside it, at any depth.
    #[derive(serde::Deserialize)]
    struct IdAndMethod {
        id: Value,
        method: String,
    }
    let IdAndMethod { id, method } =
        serde_json::from_slice(bytes).ok().filter(|_| bytes.trim_ascii().starts_with(b"{"))?;
    let era = if String::from_utf8_lossy(bytes).contains(meta::VERSION) {
        ProtocolEra::Modern
    } else {
        ProtocolEra::Legacy
    };
    (id.is_string() || id.is_number()).then_some(RequestEnvelope { id, era, as_tool: method == mcp::CALL })
}

impl McpRequest {
    /// `header` is an HTTP client's `MCP-Protocol-Version`. The error is the response to send.
    pub(super) fn new(
        id: Value,
        method: String,
        mut params: Params,
        header: Option<&str>,
    ) -> Result<Self, Box<RpcMessage>> {
        let mut meta = match params.shift_remove("_meta") {
            Some(Value::Object(meta)) => meta,
            _ => Params::new(),
        };
        meta.retain(|_, value| !value.is_null());
        let input_responses = params.shift_remove("inputResponses").filter(|it| !it.is_null());
        match detect_era(&method, &meta, header) {
            Ok(era) => {
                let (cancelled, lease, session_id, http_parent, presence, keep_alive) = Default::default();
                Ok(Self {
                    id,
                    era,
                    method,
                    params,
                    meta,
                    input_responses,
                    cancelled,
                    lease,
                    session_id,
                    http_parent,
                    presence,
                    keep_alive,
                })
            }
            Err(error) => Err(Box::new(RpcMessage::response(id, Err(error)))),
        }
    }

    /// The trace context in `_meta` belongs to this message, so it comes before that of the HTTP request.
    pub(super) fn remote_parent(&self) -> Option<RemoteParent> {
        RemoteParent::from_meta(&self.meta).or_else(|| self.http_parent.clone())
    }

    pub(super) fn add_span_attributes(&self, origin: CallOrigin) -> CallOrigin {
        let id = self.id.as_str().map_or_else(|| Cow::Owned(self.id.to_string()), Cow::Borrowed);
        let transport = if self.lease.is_some() { "tcp" } else { "pipe" };
        origin.with_attribute("jsonrpc.request.id", &id).with_attribute("network.transport", transport)
    }

    /// The action of a `tools/call` is its tool. The action of any other request is its method.
    pub(super) fn to_call(&self) -> Result<Call, ParseError> {
        if self.method != mcp::CALL {
            return Ok(Call { action: self.method.clone(), args: self.params.clone().into() });
        }
        let Some(Value::String(tool)) = self.params.get("name") else {
            return Err(ParseError::malformed("`name` must be a string"));
        };
        if self.params.keys().any(|key| key != "arguments" && same_folded(key, "arguments")) {
            return Err(ParseError::malformed("`arguments` must be written in exactly that letter case"));
        }
        let args = mcp::object_or_absent(self.params.get("arguments").cloned());
        let args = args.ok_or_else(|| ParseError::malformed("`arguments` must be an object"))?;
        Ok(Call { action: tool.clone(), args: args.into() })
    }
}

fn detect_era(method: &str, request_meta: &Params, header: Option<&str>) -> Result<ProtocolEra, Value> {
    let version = request_meta.get(meta::VERSION).and_then(Value::as_str);
    let is_legacy = |version: &str| mcp::LEGACY.contains(&version);
    let unsupported = |requested: &str| {
        let data = json!({ "supported": [mcp::MODERN], "requested": shorten(requested, 64) });
        json!({ "code": code::UNSUPPORTED_VERSION, "message": "this protocol version is not supported", "data": data })
    };
    match (version, header) {
        (Some(version), Some(header)) if version != header => {
            Err(error(code::HEADER_MISMATCH, "MCP-Protocol-Version disagrees with the body"))
        }
        (Some(version), _) if version != mcp::MODERN => Err(unsupported(version)),
        (None, Some(header)) if header != mcp::MODERN && !is_legacy(header) => Err(unsupported(header)),
        (None, _) if method != "server/discover" && header.is_none_or(is_legacy) => Ok(ProtocolEra::Legacy),
        (Some(_), _) if request_meta.get(meta::CAPABILITIES).is_some_and(Value::is_object) => {
            Ok(ProtocolEra::Modern)
        }
        _ => Err(error(
            code::INVALID_PARAMS,
            format!("`params._meta` needs {} and {}", meta::VERSION, meta::CAPABILITIES),
        )),
    }
}
