//! Parses a `multipart/form-data` body whose parts are all text fields.

use mime::Mime;
use taskgate_core::{ParseError, utf8};

use super::target::FormPairs;

/// `label` is the request's `Content-Type`.
pub(super) fn parse(label: &str, body: &[u8]) -> Result<FormPairs, ParseError> {
    let label = label.parse::<Mime>().map_err(|_| broken())?;
    let boundary = label.get_param(mime::BOUNDARY).ok_or_else(broken)?;
    let text = utf8(body).map_err(|_| not_text())?;
    let parts = text.strip_prefix(&format!("--{boundary}")).ok_or_else(broken)?;
    let separator = format!("\r\n--{boundary}");
    let mut parts: Vec<_> = parts.split(&separator).collect();
    if !matches!(parts.pop(), Some("--" | "--\r\n")) {
        return Err(broken());
    }
    parts.into_iter().map(field).collect()
}

fn field(part: &str) -> Result<(String, String), ParseError> {
    let (headers, value) =
        part.strip_prefix("\r\n").and_then(|it| it.split_once("\r\n\r\n")).ok_or_else(broken)?;
    let mut name = None;
    for line in headers.split("\r\n") {
        let (header, setting) = line.split_once(':').ok_or_else(broken)?;
        let setting = setting.trim();
        match &*header.to_ascii_lowercase() {
            "content-disposition" if name.is_none() => name = Some(field_name(setting)?),
            "content-disposition" => return Err(broken()),
            "content-type" if is_plain_text(setting) => {}
            "content-transfer-encoding" if matches!(setting, "7bit" | "8bit" | "binary") => {}
            "content-length" => {}
            _ => return Err(not_text()),
        }
    }
    Ok((name.ok_or_else(broken)?.to_owned(), value.to_owned()))
}

fn field_name(disposition: &str) -> Result<&str, ParseError> {
    let parameters = disposition.strip_prefix("form-data;").ok_or_else(broken)?;
    // A second parameter is a file's name.
    if parameters.contains(';') {
        return Err(not_text());
    }
    let name = parameters.trim_start().strip_prefix("name=").ok_or_else(broken)?;
    Ok(name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name))
}

fn is_plain_text(label: &str) -> bool {
    label.parse::<Mime>().is_ok_and(|it| {
        it.essence_str() == "text/plain"
            && it
                .get_param(mime::CHARSET)
                .is_none_or(|charset| charset.as_str().eq_ignore_ascii_case("utf-8"))
    })
}

fn broken() -> ParseError {
    ParseError::malformed("its body is not a well-formed multipart form")
}

fn not_text() -> ParseError {
    ParseError::malformed("each part of its form must be a field of UTF-8 text, and not a file")
}
