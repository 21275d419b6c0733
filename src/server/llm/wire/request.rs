//! What the guard needs to know about a request to a model, in any of the three APIs.

use std::collections::HashSet;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::inspect::{HOSTED_OPTIONS, HostedTool, HostedTools, RequestError, reject_lookalikes, tool_type};
use super::json::{content_text, field, list, list_mut, member, remove, set, take_list, text};
use super::responses::chain;
use super::{chat, lossless, messages, responses};
use crate::server::guard::model::ClientResult;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LlmApi {
    Chat,
    Responses,
    Messages,
}

pub(crate) struct ModelRequest {
    pub(crate) api: LlmApi,
    pub(crate) streamed: bool,
    pub(crate) hosted_tools: Vec<HostedTool>,
    /// The whole request, including every field that the guard does not know.
    pub(super) body: Value,
}

impl ModelRequest {
    pub(crate) fn parse(api: LlmApi, body: &[u8]) -> Result<Self, RequestError> {
        let text = std::str::from_utf8(body).map_err(|_| RequestError::malformed("it is not UTF-8"))?;
        let mut body = lossless::parse(text).map_err(RequestError::malformed)?;
        if !body.is_object() {
            return Err(RequestError::malformed("it must be a JSON object"));
        }
        reject_lookalikes(&body, "stream tools")?;
        let streamed = field(&body, "stream").map_or(Some(false), Value::as_bool);
        let streamed = streamed.ok_or_else(|| RequestError::malformed("`stream` must be true or false"))?;
        if api == LlmApi::Responses {
            chain::remove_guard_ids(&mut body);
        }
        Ok(Self { api, streamed, hosted_tools: find_hosted_tools(api, &body)?, body })
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        lossless::to_text(&self.body).into()
    }

    /// Takes one of the provider's tools out of the request. Returns false if the request cannot do without it.
    pub(crate) fn omit(&mut self, tool: &HostedTool) -> bool {
        let (declaration, choice) = (&tool.declaration, member(&self.body, "tool_choice"));
        let names = |it: &Value| {
            ["type", "name"].iter().any(|key| field(it, key).is_some_and(|it| it == member(declaration, key)))
        };
        // An `mcp_toolset` refers to its server, so that must stay.
        if names(choice)
            || list(choice, "tools").iter().any(names)
            || list(&self.body, "mcp_servers").contains(declaration)
        {
            return false;
        }
        let remove_from = |holder: &mut Value, key: &str| {
            let Some(entries) = list_mut(holder, key).filter(|entries| entries.contains(declaration)) else {
                return false;
            };
            entries.retain(|entry| entry != declaration);
            entries.is_empty()
        };
        for (key, _) in HOSTED_OPTIONS.iter().filter(|(_, action)| *action == tool.call.action) {
            if remove_from(&mut self.body, key) || member(&self.body, key) == declaration {
                remove(&mut self.body, key);
            }
        }
        if remove_from(&mut self.body, "tools") {
            // Some providers reject an empty list of tools, or a choice among none.
            ["tools", "tool_choice", "parallel_tool_calls"]
                .iter()
                .for_each(|key| drop(remove(&mut self.body, key)));
        }
        for item in list_mut(&mut self.body, "input").into_iter().flatten() {
            remove_from(item, "tools");
        }
        // INVARIANT: the request is searched again, so a tool that is declared in some other place is not missed.
        let Ok(left) = find_hosted_tools(self.api, &self.body) else { return false };
        self.hosted_tools = left;
        !self.hosted_tools.contains(tool)
    }

    pub(crate) fn is_stored(&self) -> bool {
        member(&self.body, "store") != false
    }

    pub(crate) fn wants_alternatives(&self) -> bool {
        self.api == LlmApi::Chat && field(&self.body, "n").is_some_and(|n| n != 1)
    }

    /// A message that holds only tool results does not count as the user's.
    pub(crate) fn last_user_message(&self) -> String {
        if let (LlmApi::Responses, Some(Value::String(input))) = (self.api, self.body.get("input")) {
            return input.clone();
        }
        let written_by_user = |message: &Value| {
            let written = content_text(member(message, "content"));
            let has_results = messages::request::result_blocks(message).next().is_some();
            (!written.is_empty() || !has_results).then_some(written)
        };
        let mut from_user = self.history().iter().rev().filter(|message| text(message, "role") == "user");
        from_user.find_map(written_by_user).unwrap_or_default()
    }

    pub(crate) fn tool_results(&self) -> Vec<ClientResult> {
        let history = self.history().iter();
        match self.api {
            LlmApi::Chat => history.filter_map(chat::request::result).collect(),
            LlmApi::Responses => history.filter_map(responses::request::result).collect(),
            LlmApi::Messages => history
                .flat_map(messages::request::result_blocks)
                .filter_map(messages::request::result)
                .collect(),
        }
    }

    /// Returns the id of the stored response that this request continues, if it is safe to put in a URL.
    pub(crate) fn previous_response_id(&self) -> Option<&str> {
        let id = text(&self.body, "previous_response_id");
        let is_safe = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-=".contains(&byte));
        (self.api == LlmApi::Responses && !id.is_empty() && is_safe).then_some(id)
    }

    /// Adds an output for each call of the previous response that has none. Returns false if all had one.
    pub(crate) fn answer_open_calls(&mut self, previous_response: &[u8]) -> Result<bool, RequestError> {
        let previous =
            std::str::from_utf8(previous_response).ok().and_then(|text| lossless::parse(text).ok());
        chain::answer_open_calls(&mut self.body, &previous.unwrap_or_default())
            .map_err(RequestError::Unguarded)
    }

    /// The names of the tools and namespaces that the request offers the model, in any API's way of declaring them.
    pub(crate) fn tool_names(&self) -> HashSet<String> {
        let types = self.declared_tools().filter_map(|tool| tool_type(tool).ok());
        self.declared_tools().flat_map(names_of).chain(types).map(str::to_owned).collect()
    }

    /// Whether the request declares a tool of this name that the client runs.
    pub(crate) fn has_client_tool(&self, name: &str) -> bool {
        let is_hosted = |tool: &Value| self.hosted_tools.iter().any(|hosted| hosted.declaration == *tool);
        self.declared_tools().any(|tool| names_of(tool).contains(&name) && !is_hosted(tool))
    }

    fn declared_tools(&self) -> impl Iterator<Item = &Value> {
        // An `mcp_list_tools` only repeats what a server offered to the provider.
        let items = self.history().iter().filter(|item| text(item, "type") != "mcp_list_tools");
        let in_history = items.flat_map(|item| list(item, "tools"));
        let tools = list(&self.body, "tools").iter().chain(list(&self.body, "functions")).chain(in_history);
        tools.flat_map(|tool| list(tool, "tools").iter().chain([tool]))
    }

    /// This is empty if the Responses API's `input` is a text.
    pub(super) fn history(&self) -> &[Value] {
        list(&self.body, self.history_key())
    }

    /// Changes the history, after making it a list if it is a text.
    pub(super) fn edit_history<T>(&mut self, edit: impl FnOnce(&mut Vec<Value>) -> T) -> T {
        let key = self.history_key();
        let mut history = match self.api {
            LlmApi::Responses => chain::take_input(&mut self.body),
            _ => take_list(&mut self.body, key),
        };
        let output = edit(&mut history);
        set(&mut self.body, key, history);
        output
    }

    fn history_key(&self) -> &'static str {
        if self.api == LlmApi::Responses { "input" } else { "messages" }
    }
}

fn find_hosted_tools(api: LlmApi, body: &Value) -> Result<Vec<HostedTool>, RequestError> {
    let mut hosted = HostedTools::default();
    hosted.add_options(body)?;
    match api {
        LlmApi::Chat => chat::request::inspect(body, &mut hosted)?,
        LlmApi::Messages => messages::request::inspect(body, &mut hosted)?,
        LlmApi::Responses => responses::request::inspect(body, &mut hosted)?,
    }
    Ok(hosted.0)
}

fn names_of(tool: &Value) -> [&str; 3] {
    [tool, member(tool, "function"), member(tool, "custom")].map(|holder| text(holder, "name"))
}
