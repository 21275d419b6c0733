//! Gives an MCP client the binary result of a REST tool.

use serde_json::{Map, Value, json};

/// Models refuse other kinds of image, and a client would then fail on every later turn.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

/// `binary` has the result's `media_type` and its bytes in `base64`.
pub(super) fn tool_result(mut binary: Map<String, Value>, is_error: bool) -> Value {
    let [media_type, data] = ["media_type", "base64"].map(|key| binary.swap_remove(key).unwrap_or_default());
    let name = media_type.as_str().unwrap_or_default();
    let block = if IMAGE_TYPES.contains(&name) || name.starts_with("audio/") {
        let kind = name.split('/').next().into();
        Value::from_iter([("type", kind), ("mimeType", media_type), ("data", data)])
    } else {
        let resource = [("uri", json!("taskgate:result")), ("mimeType", media_type), ("blob", data)];
        Value::from_iter([("type", json!("resource")), ("resource", Value::from_iter(resource))])
    };
    Value::from_iter([("content", Value::Array(vec![block])), ("isError", is_error.into())])
}
