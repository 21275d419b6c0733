//! One JSON-RPC message. The guard never forwards the original bytes, and always writes a new message.

use serde_json::{Map, Value, json};

pub(crate) type Params = Map<String, Value>;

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
    Request {
        id: Value,
        method: String,
        params: Params,
    },
    Notice {
        method: String,
        params: Params,
    },
    /// The result, or the error object.
    Response {
        id: Value,
        answer: Result<Value, Value>,
    },
}

pub(crate) fn error(code: i64, message: impl ToString) -> Value {
    json!({ "code": code, "message": message.to_string() })
}

impl RpcMessage {
    pub(crate) fn read(value: Value) -> Result<Self, &'static str> {
        let mut object = match value {
            Value::Object(object) => object,
            Value::Array(_) => return Err("batches are not taken; send one message at a time"),
            _ => return Err("a JSON-RPC message is an object"),
        };
        if object.get("jsonrpc").and_then(Value::as_str) != Some("2.0") {
            return Err("`jsonrpc` must be \"2.0\"");
        }
        let mut take = |key| object.swap_remove(key);
        let (id, method, result, error) = (take("id"), take("method"), take("result"), take("error"));
        let params = match take("params") {
            None | Some(Value::Null) => Params::new(),
            Some(Value::Object(params)) => params,
            Some(_) => return Err("`params` must be an object"),
        };
        match (id, method, result, error) {
            (None, Some(Value::String(method)), None, None) => Ok(Self::Notice { method, params }),
            (Some(id), Some(Value::String(method)), None, None)
                if id.is_string() || id.is_i64() || id.is_u64() =>
            {
                Ok(Self::Request { id, method, params })
            }
            (Some(id), None, Some(result), None | Some(Value::Null)) => {
                Ok(Self::Response { id, answer: Ok(result) })
            }
            (id, None, None | Some(Value::Null), Some(error)) => {
                Ok(Self::Response { id: id.unwrap_or_default(), answer: Err(error) })
            }
            _ => Err("it is no request, notification or response"),
        }
    }

    pub(crate) fn notice(method: &str, params: Value) -> Self {
        let params = if let Value::Object(params) = params { params } else { Params::new() };
        Self::Notice { method: method.to_owned(), params }
    }

    /// Returns compact JSON, which never contains a line break.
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
            #[serde(skip_serializing_if = "Option::is_none")]
            result: Option<&'a Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            error: Option<&'a Value>,
        }
        let bare = RpcFields { jsonrpc: "2.0", ..RpcFields::default() };
        let fields = match self {
            Self::Request { id, method, params } => {
                RpcFields { id: Some(id), method: Some(method), params: Some(params), ..bare }
            }
            Self::Notice { method, params } => {
                RpcFields { method: Some(method), params: Some(params), ..bare }
            }
            Self::Response { id, answer } => {
                RpcFields { id: Some(id), result: answer.as_ref().ok(), error: answer.as_ref().err(), ..bare }
            }
        };
        serde_json::to_vec(&fields).unwrap_or_default()
    }
}
