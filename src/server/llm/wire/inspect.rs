//! Helpers that each API uses to find the hosted tools and the tool results in a request.

use serde_json::{Value, json};
use taskgate_core::Call;
use taskgate_core::json::{self, MAX_DEPTH, StrictParser};
use taskgate_core::text::shorten;

use super::json::{content_text, field, is_blank, is_one_of, lookalike_key, member, retain, text};
use super::lossless;
use crate::server::guard::model::ClientResult;

/// These keys of a hosted tool say nothing about what it may do.
const NOT_ARGUMENTS: &str = "type cache_control";
/// These keys, at any depth, would put a secret in the journal.
const CREDENTIALS: &str = "authorization authorization_token authentication headers api_key";
/// The options of a request that make some provider act, each with the action that a task must grant.
pub(super) const HOSTED_OPTIONS: [(&str, &str); 8] = [
    ("multi_agent", "multi_agent"),
    ("web_search_options", "web_search"),
    ("search_parameters", "web_search"),
    ("enable_search", "web_search"),
    ("data_sources", "data_sources"),
    ("plugins", "plugins"),
    ("compound_custom", "compound_custom"),
    ("mcp_servers", "mcp"),
];
const MAX_HOSTED_TOOLS: usize = 128;

/// Why a request is not sent to the provider.
#[derive(Debug, PartialEq)]
pub(crate) enum RequestError {
    Malformed(String),
    /// The request uses a feature through which a call could pass unchecked.
    Unguarded(&'static str),
}

/// A tool that the provider would run itself.
#[derive(Clone, PartialEq)]
pub(crate) struct HostedTool {
    /// The arguments are the tool's configuration.
    pub(crate) call: Call,
    /// The tool or the option as the request has it.
    pub(super) declaration: Value,
}

#[derive(Default)]
pub(crate) struct HostedTools(pub(super) Vec<HostedTool>);

impl RequestError {
    pub(crate) fn malformed(why: impl ToString) -> Self {
        Self::Malformed(why.to_string())
    }
}

impl HostedTools {
    /// Adds the request's options that make the provider act. Compatible servers take them in any of the APIs.
    pub(super) fn add_options(&mut self, body: &Value) -> Result<(), RequestError> {
        for (key, action) in HOSTED_OPTIONS {
            reject_lookalikes(body, key)?;
            let option = member(body, key);
            reject_lookalikes(option, "enabled mode")?;
            let is_off = match key {
                "multi_agent" => member(option, "enabled") == false,
                "search_parameters" => member(option, "mode") == "off",
                _ => false,
            };
            if is_turned_on(body, key) && !is_off {
                json::items(option).iter().try_for_each(|entry| self.add(action, entry))?;
            }
        }
        Ok(())
    }

    pub(super) fn add(&mut self, action: &str, declaration: &Value) -> Result<(), RequestError> {
        reject_lookalikes(declaration, NOT_ARGUMENTS)?;
        let mut args =
            if declaration.is_object() { declaration.clone() } else { json!({ "value": declaration }) };
        retain(&mut args, |key, value| !(is_one_of(key, NOT_ARGUMENTS) || key == "name" && *value == action));
        remove_credentials(&mut args)?;
        let args = StrictParser { depth: MAX_DEPTH }
            .parse(&lossless::to_text(&args))
            .map_err(RequestError::malformed)?;
        if self.0.len() >= MAX_HOSTED_TOOLS {
            return Err(RequestError::malformed(format!(
                "it declares over {MAX_HOSTED_TOOLS} of the provider's tools"
            )));
        }
        let tool =
            HostedTool { call: Call { action: action.to_owned(), args }, declaration: declaration.clone() };
        if !self.0.contains(&tool) {
            self.0.push(tool);
        }
        Ok(())
    }
}

fn remove_credentials(value: &mut Value) -> Result<(), RequestError> {
    reject_lookalikes(value, CREDENTIALS)?;
    retain(value, |key, _| !is_one_of(key, CREDENTIALS));
    match value {
        Value::Object(members) => members.values_mut().try_for_each(remove_credentials),
        Value::Array(items) => items.iter_mut().try_for_each(remove_credentials),
        _ => Ok(()),
    }
}

/// Clients also write an absent option as `null`, `false`, `""` or `[]`. An empty object turns it on with its defaults.
pub(super) fn is_turned_on(body: &Value, key: &str) -> bool {
    match member(body, key) {
        Value::Object(_) => true,
        Value::Array(entries) => !entries.is_empty(),
        other => !is_blank(other),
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
        Some(other) if other == "" || *other == json!({}) => Ok(&[]),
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
