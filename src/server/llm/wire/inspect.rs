//! Helpers that each API uses to find the hosted tools and the tool results in a request.

use serde_json::{Value, json};
use taskgate_core::Call;
use taskgate_core::json::{self, MAX_DEPTH, StrictParser};
use taskgate_core::text::shorten;

use super::json::{content_text, field, is_one_of, lookalike_key, text};
use crate::server::guard::model::ClientResult;

/// These keys of a hosted tool would put a secret in the journal, or say nothing about what it may do.
const NOT_ARGUMENTS: &str = "type authorization authorization_token headers cache_control";
const MAX_HOSTED_TOOLS: usize = 128;

/// Why a request is not sent to the provider.
#[derive(Debug, PartialEq)]
pub(crate) enum RequestError {
    Malformed(String),
    /// The request uses a feature through which a call could pass unchecked.
    Unguarded(&'static str),
}

/// The tools that the provider would run itself. Each is a call with its configuration as the arguments.
#[derive(Default)]
pub(crate) struct HostedTools(pub(super) Vec<Call>);

impl RequestError {
    pub(crate) fn malformed(why: impl ToString) -> Self {
        Self::Malformed(why.to_string())
    }
}

impl HostedTools {
    pub(super) fn add(&mut self, action: &str, configuration: &Value) -> Result<(), RequestError> {
        reject_lookalikes(configuration, NOT_ARGUMENTS)?;
        let mut args = configuration.clone();
        match &mut args {
            Value::Object(members) => members
                .retain(|key, value| !(is_one_of(key, NOT_ARGUMENTS) || key == "name" && *value == action)),
            other => *other = json!({ "value": other }),
        }
        let args =
            StrictParser { depth: MAX_DEPTH }.parse(&args.to_string()).map_err(RequestError::malformed)?;
        if self.0.len() >= MAX_HOSTED_TOOLS {
            return Err(RequestError::malformed(format!(
                "it declares over {MAX_HOSTED_TOOLS} of the provider's tools"
            )));
        }
        let call = Call { action: action.to_owned(), args };
        if !self.0.contains(&call) {
            self.0.push(call);
        }
        Ok(())
    }
}

/// The value is the content's text, parsed if it is JSON. A number that would be rounded stays text.
pub(super) fn client_result(id: &str, ok: bool, content: &Value) -> Option<ClientResult> {
    let text = content_text(content);
    let is_faithful = |it: &Value| it.is_object() || it.is_array() || it.to_string().as_str() == text.trim();
    let value = json::document(&text).ok().filter(is_faithful).unwrap_or(Value::String(text));
    (!id.is_empty()).then(|| ClientResult { id: id.to_owned(), ok, value })
}

/// Rejects an object in which the provider might read one of `keys` where the guard sees none.
pub(super) fn reject_lookalikes(object: &Value, keys: &str) -> Result<(), RequestError> {
    let Some(key) = lookalike_key(object, keys).map(|key| shorten(key, 64)) else { return Ok(()) };
    Err(RequestError::malformed(format!("the key `{key}` differs from a known one only in letter case")))
}

/// Returns the list under `key`. Any other value is rejected, as it could hide what the guard looks for.
pub(super) fn strict_list<'a>(object: &'a Value, key: &str) -> Result<&'a [Value], RequestError> {
    match field(object, key) {
        None => Ok(&[]),
        Some(Value::Array(items)) => Ok(items),
        Some(_) => Err(RequestError::malformed(format!("`{key}` must be a list"))),
    }
}

/// Returns a tool's `type` without its version: `web_search_20250305` and `web_search_preview` lose theirs.
pub(super) fn tool_type(tool: &Value) -> Result<&str, RequestError> {
    reject_lookalikes(tool, "type")?;
    if !tool.is_object() || field(tool, "type").is_some_and(|kind| !kind.is_string()) {
        return Err(RequestError::malformed("a tool must be an object whose `type` is a string"));
    }
    let mut kind = text(tool, "type");
    while let Some((stem, last)) = kind.rsplit_once('_')
        && !stem.is_empty()
        && (last == "preview" || last.bytes().all(|byte| byte.is_ascii_digit()))
    {
        kind = stem;
    }
    Ok(kind)
}
