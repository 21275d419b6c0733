//! The HTTP headers that repeat parts of a request's body. The guard decides on the body alone: it
//! refuses a client's header that disagrees, and writes its own for the server.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{HeaderName, HeaderValue};
use serde_json::Value;
use taskgate_core::json::scalar_text;

use super::message::Params;

pub(crate) const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub(crate) const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub(crate) const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// Returns each header that repeats a part of this request, with its text, or with `None` if the header
/// must be absent. `schema` is the input schema of the tool that is called.
pub(crate) fn mirrors(
    method: &str,
    params: &Params,
    schema: Option<&Value>,
) -> Vec<(HeaderName, Option<String>)> {
    let text = |value: Option<&Value>| value.and_then(scalar_text).map(String::from);
    let mut mirrors = vec![(METHOD, Some(method.to_owned()))];
    match method {
        "tools/call" | "prompts/get" => mirrors.push((NAME, text(params.get("name")))),
        "resources/read" => mirrors.push((NAME, text(params.get("uri")))),
        _ => {}
    }
    let mut pending = Vec::from_iter(schema.map(|schema| (schema, params.get("arguments"))));
    while let Some((schema, value)) = pending.pop() {
        for (key, property) in schema.get("properties").and_then(Value::as_object).into_iter().flatten() {
            let inner = value.and_then(|value| value.get(key));
            let name = property.get("x-mcp-header").and_then(Value::as_str);
            let header = name.and_then(|name| format!("mcp-param-{name}").parse().ok());
            mirrors.extend(header.map(|header| (header, text(inner))));
            pending.push((property, inner));
        }
    }
    mirrors
}

pub(crate) fn encode(text: &str) -> Option<HeaderValue> {
    let is_safe = text.trim() == text
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && base64_part(text).is_none();
    if is_safe { text.parse().ok() } else { format!("=?base64?{}?=", STANDARD.encode(text)).parse().ok() }
}

pub(crate) fn decode(value: &HeaderValue) -> Option<String> {
    let text = value.to_str().ok()?.trim();
    base64_part(text)
        .map_or(Some(text.to_owned()), |coded| String::from_utf8(STANDARD.decode(coded).ok()?).ok())
}

fn base64_part(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_a_header() {
        for text in ["plain", " padded ", "a\r\nx-other: 1", "Zürich", "=?base64?QQ==?="] {
            assert_eq!(decode(&encode(text).unwrap()).unwrap(), text);
        }
    }
}
