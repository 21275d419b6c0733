//! What the guard needs to know about a request to a model, in any of the three APIs.

use std::collections::HashSet;

use bytes::Bytes;
use serde_json::Value;
use taskgate_core::{Call, Digest, json};

use super::inspect::{HostedTools, RequestError, reject_lookalikes, tool_type};
use super::json::{content_text, field, list, member, set, text};
use super::responses::chain;
use super::{chat, messages, responses};
use crate::server::guard::model::ClientResult;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LlmApi {
    Chat,
    Responses,
    Messages,
}

pub(crate) struct ModelRequest {
    pub(crate) api: LlmApi,
    pub(crate) streamed: bool,
    /// Each tool that the provider would run itself, with its configuration as the arguments.
    pub(crate) hosted_tools: Vec<Call>,
    /// The whole request, including every field that the guard does not know.
    pub(super) body: Value,
}

impl ModelRequest {
    pub(crate) fn parse(api: LlmApi, body: &[u8]) -> Result<Self, RequestError> {
        let text = std::str::from_utf8(body).map_err(|_| RequestError::malformed("it is not UTF-8"))?;
        let mut body = json::document(text).map_err(RequestError::malformed)?;
        if !body.is_object() {
            return Err(RequestError::malformed("it must be a JSON object"));
        }
        reject_lookalikes(&body, "stream tools")?;
        let streamed = field(&body, "stream").map_or(Some(false), Value::as_bool);
        let streamed = streamed.ok_or_else(|| RequestError::malformed("`stream` must be true or false"))?;
        let mut hosted = HostedTools::default();
        match api {
            LlmApi::Chat => chat::request::inspect(&body, &mut hosted)?,
            LlmApi::Messages => messages::request::inspect(&body, &mut hosted)?,
            LlmApi::Responses => {
                responses::request::inspect(&body, &mut hosted)?;
                chain::restore_provider_ids(&mut body);
            }
        }
        Ok(Self { api, streamed, hosted_tools: hosted.0, body })
    }

    pub(crate) fn to_bytes(&self) -> Bytes {
        serde_json::to_vec(&self.body).unwrap_or_default().into()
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
        let previous = std::str::from_utf8(previous_response).ok().and_then(|text| json::document(text).ok());
        chain::answer_open_calls(&mut self.body, &previous.unwrap_or_default())
            .map_err(RequestError::Unguarded)
    }

    /// The names of the tools and namespaces that the request offers the model, in any API's way of declaring them.
    pub(crate) fn tool_names(&self) -> HashSet<String> {
        let declared = list(&self.body, "tools").iter().chain(list(&self.body, "functions"));
        let mut names = HashSet::new();
        for tool in declared {
            let holders = [tool, member(tool, "function"), member(tool, "custom")];
            names.extend(holders.map(|it| text(it, "name").to_owned()));
            names.extend(tool_type(tool).map(str::to_owned));
        }
        names
    }

    /// The Responses API's `input` may be a text, which counts as one message.
    pub(crate) fn history_length(&self) -> usize {
        if member(&self.body, self.history_key()).is_string() { 1 } else { self.history().len() }
    }

    /// A digest of what comes just before this position in the conversation. It leaves out whatever a client may
    /// change from one request to the next, such as the marks for a cache.
    pub(crate) fn anchor(&self, position: usize) -> Digest {
        if let Some(id) = self.previous_response_id() {
            return Digest::of(id);
        }
        let before = position.checked_sub(1).and_then(|at| self.history().get(at));
        let content = before.map_or(member(&self.body, self.history_key()), |it| member(it, "content"));
        Digest::of(content_text(content))
    }

    /// Adds a text in the user's role after the first `position` entries of the history. It joins a user message
    /// that ends there, since some servers require the roles to alternate.
    pub(crate) fn insert_note(&mut self, position: usize, note: &str) {
        if self.api == LlmApi::Responses {
            let input = chain::take_input(&mut self.body);
            set(&mut self.body, "input", input);
        }
        let (key, part_type) =
            (self.history_key(), if self.api == LlmApi::Responses { "input_text" } else { "text" });
        let Some(Value::Array(history)) = self.body.get_mut(key) else { return };
        let before = position.checked_sub(1).and_then(|at| history.get_mut(at));
        match before.filter(|it| text(it, "role") == "user").and_then(|it| it.get_mut("content")) {
            Some(Value::String(content)) => content.extend(["\n\n", note]),
            Some(Value::Array(parts)) => parts.push(serde_json::json!({ "type": part_type, "text": note })),
            _ => history
                .insert(position.min(history.len()), serde_json::json!({ "role": "user", "content": note })),
        }
    }

    fn history(&self) -> &[Value] {
        list(&self.body, self.history_key())
    }

    fn history_key(&self) -> &'static str {
        if self.api == LlmApi::Responses { "input" } else { "messages" }
    }
}
