//! Tells text from binary data in a REST tool's result, and finds the charset of text.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use mime::Mime;
use regex::bytes::Regex;
use serde_json::Value;

use super::payload::Payload;
use super::response::UpstreamResponse;

/// An HTML or XML document names its charset within so many bytes of its start.
const DECLARATION_LENGTH: usize = 1024;
/// The subtypes of `application` that are binary even if their bytes happen to be valid text.
const BINARY_SUBTYPES: [&str; 7] = ["pdf", "zip", "gzip", "protobuf", "x-protobuf", "cbor", "msgpack"];

/// Works like [`Payload::of`] for text in any charset. Binary data becomes `{"media_type", "base64"}`, which is the only
/// object that this returns as a [`Payload::Value`].
pub(crate) fn read_result(response: &UpstreamResponse) -> Payload {
    let payload = Payload::of(response);
    if matches!(payload, Payload::Verbatim(_)) || response.body.is_empty() {
        return payload;
    }
    let label = response.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.parse::<Mime>().ok());
    match text_of(&response.body, label.as_ref()) {
        Some(Cow::Borrowed(_)) => payload,
        // Now that it is UTF-8, it may turn out to be JSON.
        Some(Cow::Owned(text)) => {
            drop(payload);
            let without_charset = label.and_then(|it| HeaderValue::try_from(it.essence_str()).ok());
            let headers = without_charset.map(|it| (CONTENT_TYPE, it)).into_iter().collect();
            Payload::of(&UpstreamResponse { status: response.status, headers, body: text.into() })
        }
        None => {
            drop(payload);
            let media_type = label.as_ref().map_or("application/octet-stream", Mime::essence_str).to_owned();
            let base64 = BASE64_STANDARD.encode(&response.body);
            Payload::Value(Value::from_iter([("media_type", media_type), ("base64", base64)]))
        }
    }
}

/// Returns `None` for binary data.
fn text_of<'a>(body: &'a [u8], label: Option<&Mime>) -> Option<Cow<'a, str>> {
    let is_text = label.is_some_and(is_text_type);
    if !is_text && label.is_some_and(is_binary_type) {
        return None;
    }
    let named = label
        .and_then(|it| Encoding::for_label_no_replacement(it.get_param(mime::CHARSET)?.as_str().as_bytes()));
    let charset = Encoding::for_bom(body).map(|(charset, _)| charset).or(named);
    let charset = charset.or_else(|| is_text.then(|| guess_charset(body))).unwrap_or(UTF_8);
    let (text, _, has_errors) = charset.decode(body);
    // One flaw does not make text binary, but a label can be wrong.
    let is_binary = if is_text {
        (has_errors || charset.is_single_byte()) && text.contains('\0')
    } else {
        has_errors || text.contains('\0')
    };
    (!is_binary).then_some(text)
}

fn is_text_type(label: &Mime) -> bool {
    let mut formats = [Some(label.subtype()), label.suffix()].into_iter().flatten();
    label.type_() == mime::TEXT
        || formats.any(|it| matches!(it.as_str(), "json" | "xml" | "yaml" | "javascript"))
}

fn is_binary_type(label: &Mime) -> bool {
    matches!(label.type_().as_str(), "image" | "audio" | "video" | "font")
        || BINARY_SUBTYPES.contains(&label.subtype().as_str())
}

/// The charset of text whose `Content-Type` names none.
fn guess_charset(body: &[u8]) -> &'static Encoding {
    static DECLARATION: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)<(?:\?xml[^>]*encoding|meta[^>]*charset)\s*=\s*["']?([\w:.-]+)"#).ok()
    });
    let declared = || {
        let start = body.get(..DECLARATION_LENGTH).unwrap_or(body);
        let charset =
            Encoding::for_label_no_replacement(DECLARATION.as_ref()?.captures(start)?.get(1)?.as_bytes());
        charset.filter(|charset| charset.is_ascii_compatible())
    };
    match (body, std::str::from_utf8(body)) {
        ([0, 1..=0x7f, 0, 1..=0x7f, ..], _) => UTF_16BE,
        ([1..=0x7f, 0, 1..=0x7f, 0, ..], _) => UTF_16LE,
        (_, Ok(_)) => UTF_8,
        // Text that has other characters of several bytes is UTF-8 with a flaw, such as a cut at its end.
        _ if body.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) => declared().unwrap_or(UTF_8),
        _ => declared().unwrap_or(WINDOWS_1252),
    }
}
