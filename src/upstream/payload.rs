//! Reads a response's body as a JSON value.

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use hyper::header::CONTENT_TYPE;
use serde::de::IgnoredAny;
use serde_json::Value;
use taskgate_core::json::{self, JsonError};

use super::response::UpstreamResponse;
use crate::resources::estimate;

#[derive(Clone)]
pub(crate) enum Payload {
    /// Valid JSON, kept as the tool wrote it, so that no number in it is rounded.
    Verbatim(Bytes),
    Value(Value),
}

impl Payload {
    /// An empty body is null. A body is JSON if it parses and is an object, a list or labelled as JSON.
    /// Any other body is a string, decoded with the charset that its `Content-Type` names.
    pub(crate) fn of(response: &UpstreamResponse) -> Self {
        let mime_type = || response.headers.get(CONTENT_TYPE)?.to_str().ok()?.parse::<mime::Mime>().ok();
        let is_labelled =
            || mime_type().is_some_and(|it| it.subtype() == mime::JSON || it.suffix() == Some(mime::JSON));
        let body = response.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&response.body).trim_ascii();
        let parses =
            || std::str::from_utf8(body).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
        match body.first() {
            None => Self::Value(Value::Null),
            Some(first) if (matches!(first, b'{' | b'[') || is_labelled()) && parses() => {
                Self::Verbatim(response.body.slice_ref(body))
            }
            Some(_) => {
                let charset = mime_type()
                    .and_then(|it| Encoding::for_label(it.get_param(mime::CHARSET)?.as_str().as_bytes()));
                Self::Value(charset.unwrap_or(UTF_8).decode(&response.body).0.into())
            }
        }
    }

    pub(crate) fn to_value(&self) -> Result<Value, JsonError> {
        match self {
            Self::Verbatim(bytes) => json::document(&String::from_utf8_lossy(bytes)),
            Self::Value(value) => Ok(value.clone()),
        }
    }

    /// Returns `None` if it does not parse, or has too many values for a result under this `limits.result`.
    pub(crate) fn to_value_within(&self, result_limit: usize) -> Option<Value> {
        (self.parsed_size() <= estimate::max_parsed(result_limit)).then(|| self.to_value().ok())?
    }

    /// About how much memory [`Self::to_value`] takes.
    pub(crate) fn parsed_size(&self) -> usize {
        match self {
            Self::Verbatim(bytes) => estimate::parsed_size(bytes),
            Self::Value(value) => estimate::of_value(value),
        }
    }

    /// How much memory this takes beyond the response's body, once it has been written.
    pub(crate) fn written_size(&self) -> usize {
        match self {
            Self::Verbatim(bytes) => bytes.len(),
            Self::Value(value) => estimate::of_value(value) + json::text_length(value) as usize,
        }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Verbatim(bytes) => {
                // The caller has a closing brace to add, for which the buffer would otherwise double.
                out.reserve_exact(bytes.len() + 1);
                out.extend_from_slice(bytes);
            }
            // Writing a `Value` to memory cannot fail.
            Self::Value(value) => drop(serde_json::to_writer(out, value)),
        }
    }
}
