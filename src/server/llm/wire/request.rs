//! What the guard needs to know of a request, in any of the three APIs.

use serde_json::{Value, json};
use taskgate_core::Call;
use taskgate_core::json::{self, MAX_DEPTH, StrictParser};
use taskgate_core::text::shorten;

use super::value::{field, is_among, lookalike, prose, text};
use super::{Api, chat, messages, responses};

/// These would put a secret in the journal, or say nothing about what a tool may do.
const NOT_ARGUMENTS: &str = "type authorization authorization_token headers cache_control";
const MAX_HOSTED: usize = 128;

pub(in crate::server::llm) struct Asked {
    pub(in crate::server::llm) body: Value,
    pub(in crate::server::llm) streamed: bool,
    /// Each tool that the provider would run, with its configuration as the arguments.
    pub(in crate::server::llm) hosted: Vec<Call>,
    api: Api,
}

/// A request that is not sent.
#[derive(Debug, PartialEq)]
pub(in crate::server::llm) enum Unfit {
    Malformed(String),
    /// It asks for something by which a call could pass unchecked.
    Unguarded(&'static str),
}

/// A tool's result in a request's history: the call's id, whether it succeeded, and its content.
pub(super) type Reported<'a> = (&'a str, bool, Option<&'a Value>);

impl Asked {
    pub(in crate::server::llm) fn read(api: Api, body: &[u8]) -> Result<Self, Unfit> {
        let text = std::str::from_utf8(body).map_err(|_| Unfit::Malformed("it is not UTF-8".to_owned()))?;
        let mut body = json::document(text).map_err(|fault| Unfit::Malformed(fault.to_string()))?;
        if !body.is_object() {
            return Err(Unfit::Malformed("it must be a JSON object".to_owned()));
        }
        plain(&body, "stream tools")?;
        let streamed = match field(&body, "stream") {
            None => false,
            Some(Value::Bool(streamed)) => *streamed,
            Some(_) => return Err(Unfit::Malformed("`stream` must be true or false".to_owned())),
        };
        let mut hosted = Hosted::default();
        match api {
            Api::Chat => chat::request::inspect(&body, &mut hosted)?,
            Api::Responses => responses::request::inspect(&body, &mut hosted)?,
            Api::Messages => messages::request::inspect(&body, &mut hosted)?,
        }
        if api == Api::Responses {
            responses::chain::restore(&mut body);
        }
        Ok(Self { body, streamed, hosted: hosted.0, api })
    }

    /// Whether it asks for a choice of replies.
    pub(in crate::server::llm) fn wants_several(&self) -> bool {
        self.api == Api::Chat && field(&self.body, "n").is_some_and(|n| n != 1)
    }

    /// A turn that holds only tool results is not the user's.
    pub(in crate::server::llm) fn last_user_message(&self) -> String {
        if let (Api::Responses, Some(Value::String(input))) = (self.api, self.body.get("input")) {
            return input.clone();
        }
        let from_user = self.history().iter().rev().filter(|message| text(message, "role") == "user");
        let mut said = from_user.map(|message| (message, prose(message.get("content"))));
        let found = said
            .find(|(message, said)| !said.is_empty() || messages::request::results(message).next().is_none());
        found.map(|(_, said)| said).unwrap_or_default()
    }

    /// The tool results that the client sends: the call's id, whether it succeeded, and the value.
    pub(in crate::server::llm) fn results(&self) -> Vec<(String, bool, Value)> {
        let history = self.history().iter();
        let reported: Vec<Reported> = match self.api {
            Api::Chat => history.filter_map(chat::request::result).collect(),
            Api::Responses => history.filter_map(responses::request::result).collect(),
            Api::Messages => history.flat_map(messages::request::results).collect(),
        };
        let named = reported.into_iter().filter(|(id, ..)| !id.is_empty());
        named.map(|(id, ok, content)| (id.to_owned(), ok, structured(prose(content)))).collect()
    }

    fn history(&self) -> &[Value] {
        super::value::list(&self.body, if self.api == Api::Responses { "input" } else { "messages" })
    }
}

/// The value that a result's text spells, or else the text. A long number stays text.
fn structured(text: String) -> Value {
    let spelt = |it: &Value| it.is_object() || it.is_array() || it.to_string().as_str() == text.trim();
    json::document(&text).ok().filter(spelt).unwrap_or(Value::String(text))
}

/// Refuses an object in which the provider might read one of `keys` where the guard sees none.
pub(super) fn plain(object: &Value, keys: &str) -> Result<(), Unfit> {
    lookalike(object, keys).map_or(Ok(()), |key| {
        Err(Unfit::Malformed(format!(
            "the key `{}` differs from a known one only in letter case",
            shorten(key, 64)
        )))
    })
}

/// The list under `key`. Any other value could hide what the guard looks for.
pub(super) fn items<'a>(object: &'a Value, key: &str) -> Result<&'a [Value], Unfit> {
    match field(object, key) {
        None => Ok(&[]),
        Some(Value::Array(items)) => Ok(items),
        Some(_) => Err(Unfit::Malformed(format!("`{key}` must be a list"))),
    }
}

/// A tool's `type`, without its version: `web_search_20250305` and `web_search_preview` are `web_search`.
pub(super) fn kind(tool: &Value) -> Result<&str, Unfit> {
    plain(tool, "type")?;
    if !tool.is_object() || field(tool, "type").is_some_and(|kind| !kind.is_string()) {
        return Err(Unfit::Malformed("a tool must be an object whose `type` is a string".to_owned()));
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

#[derive(Default)]
pub(super) struct Hosted(Vec<Call>);

impl Hosted {
    pub(super) fn add(&mut self, action: &str, configuration: &Value) -> Result<(), Unfit> {
        let args = match configuration {
            Value::Object(members) => members
                .iter()
                .filter(|(key, value)| !(is_among(key, NOT_ARGUMENTS) || *key == "name" && *value == action))
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            other => json!({ "value": other }),
        };
        plain(configuration, NOT_ARGUMENTS)?;
        let args = StrictParser { depth: MAX_DEPTH }.parse(&args.to_string());
        let call =
            Call { action: action.to_owned(), args: args.map_err(|it| Unfit::Malformed(it.to_string()))? };
        if self.0.len() >= MAX_HOSTED {
            return Err(Unfit::Malformed(format!("it declares over {MAX_HOSTED} of the provider's tools")));
        }
        if !self.0.contains(&call) {
            self.0.push(call);
        }
        Ok(())
    }
}
