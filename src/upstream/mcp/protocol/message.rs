//! One JSON-RPC message. Requests and notifications are always written anew. A result keeps its server's text.

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::object_or_absent;
use super::raw::{self, RawObject};

pub(crate) type Params = Map<String, Value>;
/// A result, or else an error object.
pub(crate) type RawAnswer = Result<RawObject, RawObject>;

pub(crate) mod code {
    pub(crate) const PARSE: i64 = -32700;
    pub(crate) const INVALID_REQUEST: i64 = -32600;
    pub(crate) const NO_METHOD: i64 = -32601;
    pub(crate) const INVALID_PARAMS: i64 = -32602;
    pub(crate) const INTERNAL: i64 = -32603;
    pub(crate) const LEGACY_NO_RESOURCE: i64 = -32002;
    pub(crate) const HEADER_MISMATCH: i64 = -32020;
    pub(crate) const MISSING_CAPABILITY: i64 = -32021;
    pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;
    /// The guard's own code, which is outside the reserved range.
    pub(crate) const REFUSED: i64 = -31403;
}

#[derive(Debug)]
pub(crate) enum RpcMessage {
    Request { id: Value, method: String, params: Params },
    Notice { method: String, params: Params },
    Response { id: Value, answer: RawAnswer },
}

pub(crate) fn error(code: i64, message: impl ToString) -> Value {
    json!({ "code": code, "message": message.to_string() })
}

pub(crate) fn raw_answer(answer: Result<Value, Value>) -> RawAnswer {
    answer.map(RawObject::from).map_err(RawObject::from)
}

impl RpcMessage {
    /// Reads a server's message. A response is not parsed any further than its envelope.
    pub(crate) fn from_server(text: &Bytes) -> Option<Self> {
        let message = RawObject::parse(text).filter(|it| it.get("jsonrpc").is_some_and(|it| it == "2.0"))?;
        if message.get("method").is_some_and(|method| method != "") {
            return Self::read(raw::parse_value(text)?).ok();
        }
        let answer = match (message.text("result"), message.text("error")) {
            (Some(result), None) if result != "[]" => Ok(RawObject::parse(result)?),
            (_, None) if message.has("result") => Ok(RawObject::default()),
            (None, Some(text)) => Err(RawObject::parse(text)
                .unwrap_or_else(|| error(code::INTERNAL, String::from_utf8_lossy(text)).into())),
            _ => return None,
        };
        Some(Self::Response { id: message.get("id").unwrap_or_default(), answer })
    }

    /// Reads a message that has been parsed whole. A member that is null counts as absent.
    pub(crate) fn read(value: Value) -> Result<Self, &'static str> {
        let mut object = match value {
            Value::Object(object) => object,
            Value::Array(_) => return Err("batches are not taken; send one message at a time"),
            _ => return Err("a JSON-RPC message is an object"),
        };
        if object.get("jsonrpc").and_then(Value::as_str) != Some("2.0") {
            return Err("`jsonrpc` must be \"2.0\"");
        }
        let has_result = object.contains_key("result");
        let mut take = |key| object.swap_remove(key).filter(|it| !it.is_null());
        let (id, method, result, error) = (take("id"), take("method"), take("result"), take("error"));
        let params = object_or_absent(take("params")).ok_or("`params` must be an object")?;
        match (id, method, result, error) {
            (None, Some(Value::String(method)), None, None) => Ok(Self::Notice { method, params }),
            (Some(id), Some(Value::String(method)), None, None)
                if id.is_string() || id.is_i64() || id.is_u64() =>
            {
                Ok(Self::Request { id, method, params })
            }
            (Some(id), None, result, None) if has_result => {
                Ok(Self::response(id, Ok(result.unwrap_or_default())))
            }
            (id, None, None, Some(error)) => Ok(Self::response(id.unwrap_or_default(), Err(error))),
            _ => Err("it is no request, notification or response"),
        }
    }

    pub(crate) fn response(id: Value, answer: Result<Value, Value>) -> Self {
        Self::Response { id, answer: raw_answer(answer) }
    }

    pub(crate) fn notice(method: &str, params: Value) -> Self {
        let params = if let Value::Object(params) = params { params } else { Params::new() };
        Self::Notice { method: method.to_owned(), params }
    }

    /// Returns JSON that never contains a line break.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        #[derive(Default, serde::Serialize)]
        struct RpcFields<'a> {
            jsonrpc: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            id: Option<&'a Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            method: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            params: Option<&'a Params>,
        }
        let bare = RpcFields { jsonrpc: "2.0", ..RpcFields::default() };
        let fields = match self {
            Self::Request { id, method, params } => {
                RpcFields { id: Some(id), method: Some(method), params: Some(params), ..bare }
            }
            Self::Notice { method, params } => {
                RpcFields { method: Some(method), params: Some(params), ..bare }
            }
            Self::Response { id, .. } => RpcFields { id: Some(id), ..bare },
        };
        let mut bytes = serde_json::to_vec(&fields).unwrap_or_default();
        if let Self::Response { answer: answer @ (Ok(object) | Err(object)), .. } = self {
            // The answer takes the place of the closing brace.
            bytes.pop();
            bytes.extend_from_slice(if answer.is_ok() { br#","result":"# } else { br#","error":"# });
            object.write(&mut bytes);
            bytes.push(b'}');
        }
        bytes
    }
}
