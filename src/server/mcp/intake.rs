//! Reads a client's message strictly, and works out in which era it speaks.

use serde_json::{Value, json};
use taskgate_core::ParseError;
use taskgate_core::json::StrictParser;

use crate::upstream::mcp::protocol::{self as mcp, Era, Message, Params, code, error, meta};

/// A call's arguments stand one level deeper in a message than in a proposal.
const ENVELOPE_DEPTH: usize = 1;

/// A request that is fit to be decided.
pub(super) struct Request {
    pub(super) id: Value,
    pub(super) era: Era,
    pub(super) method: String,
    /// Without `_meta`.
    pub(super) params: Params,
    pub(super) meta: Params,
    /// The client has cancelled it, and expects no response.
    pub(super) withdrawn: bool,
}

/// A message that the `parse` gate refuses.
pub(super) struct Garbled {
    pub(super) unparsed: ParseError,
    /// Its id and era, and whether it calls a tool, if a lenient reading shows them: a client that
    /// gets its answer goes on, where a bare error may end its connection.
    pub(super) sender: Option<(Value, Era, bool)>,
    pub(super) code: i64,
}

impl From<ParseError> for Garbled {
    fn from(unparsed: ParseError) -> Self {
        Self { unparsed, sender: None, code: code::INVALID_REQUEST }
    }
}

pub(super) fn read(bytes: &[u8], depth: usize) -> Result<Message, Box<Garbled>> {
    let strict = StrictParser { depth: depth + ENVELOPE_DEPTH };
    let value = taskgate_core::utf8(bytes).and_then(|text| Ok(strict.parse(text)?));
    let code = if value.is_err() { code::PARSE } else { code::INVALID_REQUEST };
    let message = value.and_then(|value| Message::read(value).map_err(ParseError::malformed));
    let message = message.and_then(|message| match &message {
        // Some servers would run it, and nobody would hear of the outcome.
        Message::Notice { method, .. } if !method.starts_with("notifications/") => {
            Err(ParseError::malformed("a request needs an `id`"))
        }
        _ => Ok(message),
    });
    message.map_err(|unparsed| Box::new(Garbled { unparsed, sender: sender(bytes), code }))
}

fn sender(bytes: &[u8]) -> Option<(Value, Era, bool)> {
    // Skipping `params` passes over whatever is wrong inside it, at any depth.
    #[derive(serde::Deserialize)]
    struct Envelope {
        id: Value,
        method: String,
    }
    let Envelope { id, method } =
        serde_json::from_slice(bytes).ok().filter(|_| bytes.trim_ascii().starts_with(b"{"))?;
    let era = if String::from_utf8_lossy(bytes).contains(meta::VERSION) { Era::Modern } else { Era::Legacy };
    (id.is_string() || id.is_number()).then_some((id, era, method == mcp::CALL))
}

impl Request {
    /// `header` is the revision that an HTTP client names beside the body. The error is the response.
    pub(super) fn new(
        id: Value,
        method: String,
        mut params: Params,
        header: Option<&str>,
    ) -> Result<Self, Box<Message>> {
        let meta = match params.shift_remove("_meta") {
            Some(Value::Object(meta)) => meta,
            _ => Params::new(),
        };
        match era(&method, &meta, header) {
            Ok(era) => Ok(Self { id, era, method, params, meta, withdrawn: false }),
            Err(fault) => Err(Box::new(Message::Response { id, answer: Err(fault) })),
        }
    }
}

fn era(method: &str, signed: &Params, header: Option<&str>) -> Result<Era, Value> {
    let version = signed.get(meta::VERSION).and_then(Value::as_str);
    let is_legacy = |version: &str| mcp::LEGACY.contains(&version);
    let unsupported = |requested: &str| {
        let data =
            json!({ "supported": [mcp::MODERN], "requested": taskgate_core::text::shorten(requested, 64) });
        json!({ "code": code::UNSUPPORTED_VERSION, "message": "this protocol version is not supported", "data": data })
    };
    match (version, header) {
        (Some(version), Some(header)) if version != header => {
            Err(error(code::HEADER_MISMATCH, "MCP-Protocol-Version disagrees with the body"))
        }
        (Some(version), _) if version != mcp::MODERN => Err(unsupported(version)),
        (None, Some(header)) if header != mcp::MODERN && !is_legacy(header) => Err(unsupported(header)),
        (None, _) if method != "server/discover" && header.is_none_or(is_legacy) => Ok(Era::Legacy),
        (Some(_), _) if signed.get(meta::CAPABILITIES).is_some_and(Value::is_object) => Ok(Era::Modern),
        _ => Err(error(
            code::INVALID_PARAMS,
            format!("`params._meta` needs {} and {}", meta::VERSION, meta::CAPABILITIES),
        )),
    }
}
