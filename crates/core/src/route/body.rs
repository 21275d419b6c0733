//! The media types in which a tool's request body can be written.

use http::HeaderValue;
use serde_json::Value;

use super::{append, flat_texts};
use crate::digest::Digest;
use crate::text::shorten;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// How the arguments are written into a body.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum BodyEncoding {
    Json,
    Form,
    Multipart,
}

/// A media type that the guard can write.
#[derive(Clone, PartialEq)]
pub struct ContentType {
    pub encoding: BodyEncoding,
    header: HeaderValue,
}

/// The body of a request, which is written anew from the checked arguments.
pub struct RequestBody {
    /// `None` for plain JSON that the tool did not declare, for which the upstream's `headers` may name a type.
    pub content_type: Option<HeaderValue>,
    pub bytes: Vec<u8>,
}

impl ContentType {
    /// What a tool takes if it declares nothing.
    pub(super) fn defaults() -> Vec<Self> {
        [JSON, FORM].into_iter().filter_map(|text| Self::parse(text).ok()).collect()
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let (lower, text) = (text.to_ascii_lowercase(), text.trim());
        let mut parts = lower.split(';').map(str::trim);
        let essence = parts.next().unwrap_or_default();
        let is_token = |word: &str| {
            !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "!#$&^_.+-".contains(c))
        };
        let encoding = match essence.split_once('/').filter(|(kind, sub)| is_token(kind) && is_token(sub)) {
            Some((_, subtype)) if subtype == "json" || subtype.ends_with("+json") => BodyEncoding::Json,
            _ if essence == FORM => BodyEncoding::Form,
            _ if essence == MULTIPART => BodyEncoding::Multipart,
            _ => return Err(format!("the guard writes {JSON}, a `+json` type, {FORM} or {MULTIPART}")),
        };
        for (name, value) in parts.filter_map(|parameter| parameter.split_once('=')) {
            match name.trim() {
                "charset" if value.trim_matches([' ', '"']) != "utf-8" => {
                    return Err("the guard writes only UTF-8".into());
                }
                "boundary" => return Err("the guard chooses the boundary".into()),
                _ => {}
            }
        }
        let header = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii());
        Ok(Self { encoding, header: header.ok_or("a header cannot hold it")? })
    }

    pub fn as_str(&self) -> &str {
        self.header.to_str().unwrap_or_default()
    }

    /// The type without its parameters.
    pub fn essence(&self) -> &str {
        self.as_str().split(';').next().unwrap_or_default().trim()
    }

    /// Labels JSON text with this type.
    pub(super) fn label(&self, bytes: Vec<u8>) -> RequestBody {
        RequestBody { content_type: Some(self.header.clone()), bytes }
    }

    /// Writes a form of either encoding.
    pub(super) fn form<'a>(
        &self,
        fields: impl Iterator<Item = (&'a String, &'a Value)>,
    ) -> Result<RequestBody, String> {
        let (mut text, mut parts) = (String::new(), Vec::new());
        for (name, value) in fields {
            check_field(self.encoding, name, value)?;
            if self.encoding == BodyEncoding::Form {
                append(&mut text, name, value, usize::MAX)?;
            } else {
                let part =
                    |item| format!("Content-Disposition: form-data; name=\"{name}\"\r\n\r\n{item}\r\n");
                parts.extend(flat_texts(name, value)?.into_iter().map(part));
            }
        }
        if self.encoding == BodyEncoding::Form {
            return Ok(self.label(text.into()));
        }
        // No value can hold a digest of itself, so none can end its part early and add a field.
        let digest = Digest::of("").chain_parts(parts.iter().map(String::as_bytes));
        let boundary = const_hex::encode(digest.start());
        text.extend(parts.iter().flat_map(|part| ["--", &boundary, "\r\n", part]));
        text.extend(["--", &boundary, "--\r\n"]);
        let header = HeaderValue::try_from(format!("{}; boundary={boundary}", self.as_str()));
        Ok(RequestBody { content_type: Some(header.map_err(|error| error.to_string())?), bytes: text.into() })
    }
}

/// Checks that an argument can be a field of a form.
pub(super) fn check_field(encoding: BodyEncoding, name: &str, value: &Value) -> Result<(), String> {
    let fault = |why: &str| Err(format!("`{}` {why}", shorten(name, 64)));
    if name.eq_ignore_ascii_case("_method") {
        return fault("would make some servers run another method");
    }
    // Servers do not agree on how these are escaped in the header of a part.
    let needs_escape = |c: char| c.is_control() || "\"\\;%".contains(c);
    if encoding == BodyEncoding::Multipart && (name.is_empty() || name.contains(needs_escape)) {
        return fault("cannot be the name of a field in a multipart form");
    }
    flat_texts(name, value).map(drop)
}
