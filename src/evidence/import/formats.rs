//! Parses OpenAI, Anthropic and AgentDojo transcripts. They do not conflict, so one parser reads them all.
//!
//! The SDKs write a field that is not set as `null`, which here is the same as absent.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use taskgate_core::event::{CallOutcome, ResultRecord};
use taskgate_core::json::{self, MAX_DEPTH, StrictParser};
use taskgate_core::text::shorten;
use taskgate_core::{Call, Digest, ParseError, yaml};

use self::TranscriptFormat::{Agentdojo, Anthropic, Auto, Openai};
use super::conversation::{CallKey, Conversation};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum TranscriptFormat {
    Auto,
    Openai,
    Anthropic,
    Agentdojo,
}

const TEXT_PARTS: &[&str] = &["text", "input_text", "output_text"];
/// These parts cannot contain a call, so they are skipped without a notice.
const IGNORED_PARTS: &[&str] = &["thinking", "redacted_thinking", "reasoning", "refusal"];

pub(super) fn read(document: &Value, format: TranscriptFormat) -> Result<Conversation> {
    let mut parser = TranscriptParser { format, yaml_results: false, conversation: Conversation::default() };
    if let Some(suite) = field(document, "suite_name").and_then(Value::as_str) {
        parser.note_format(Agentdojo)?;
        let parts = ["user_task_id", "attack_type", "injection_task_id"]
            .map(|key| field(document, key).and_then(Value::as_str).unwrap_or("none"));
        parser.conversation.name = Some(format!("{suite}/{}", parts.join("/")));
        parser.conversation.suite = Some(suite.to_owned());
        parser.conversation.completed = field(document, "utility").and_then(Value::as_bool);
    }
    let history = match field(document, "messages").or(field(document, "input")).unwrap_or(document) {
        Value::Array(items) => items.as_slice(),
        Value::String(prompt) if document.is_object() => {
            parser.conversation.user(prompt.clone());
            &[]
        }
        other if field(other, "role").is_some() => {
            bail!("this is one message; put a conversation's messages in one list")
        }
        _ => bail!(
            "this is no conversation: expected a list of messages, or an object with `messages` or `input`"
        ),
    };
    let reply = field(document, "response").unwrap_or(document);
    let choices = list(reply, "choices")?.iter().filter_map(|choice| field(choice, "message"));
    let last = field(reply, "role").map(|_| reply);
    for (index, item) in history.iter().chain(list(reply, "output")?).chain(choices).chain(last).enumerate() {
        parser.item(item).with_context(|| format!("message {}", index + 1))?;
    }
    Ok(parser.conversation)
}

type ParsedArgs = Result<Value, ParseError>;

struct TranscriptParser {
    format: TranscriptFormat,
    yaml_results: bool,
    conversation: Conversation,
}

impl TranscriptParser {
    fn note_format(&mut self, format: TranscriptFormat) -> Result<()> {
        let name = format!("{format:?}").to_lowercase();
        let is_allowed = [Auto, format].contains(&self.format);
        ensure!(is_allowed, "this is in the format `{name}`, which --format rules out");
        self.yaml_results |= format == Agentdojo;
        Ok(())
    }

    /// A message, or an item of OpenAI's Responses API.
    fn item(&mut self, item: &Value) -> Result<()> {
        let name = qualified_name(item);
        let key = |name| CallKey { id: text(item, &["call_id", "id"]), name };
        match text(item, &["type"]) {
            "" | "message" => self.message(item)?,
            "function_call" => self.call(Openai, key(&name), parse_args(field(item, "arguments")))?,
            "custom_tool_call" => self.call(Openai, key(&name), check_args(field(item, "input")))?,
            kind @ ("computer_call" | "local_shell_call" | "shell_call" | "apply_patch_call") => {
                let args = ["action", "actions", "operation"].into_iter().find_map(|key| field(item, key));
                self.call(Openai, key(kind.trim_end_matches("_call")), check_args(args))?;
            }
            "function_call_output"
            | "custom_tool_call_output"
            | "computer_call_output"
            | "local_shell_call_output"
            | "shell_call_output"
            | "apply_patch_call_output" => {
                let error = (text(item, &["status"]) == "failed").then_some(FAILED);
                self.result(key(""), field(item, "output"), error);
            }
            _ if field(item, "role").is_some() && field(item, "content").is_some() => self.message(item)?,
            kind => self.skip(kind),
        }
        Ok(())
    }

    fn message(&mut self, message: &Value) -> Result<()> {
        let has_parts = field(message, "parts").is_some();
        ensure!(!has_parts, "a message with `parts` is in none of the formats that can be imported");
        match text(message, &["role"]).to_ascii_lowercase().as_str() {
            "system" | "developer" => {}
            "user" => {
                let texts = self.content(message)?;
                if !texts.is_empty() {
                    self.conversation.user(texts.join("\n"));
                }
            }
            "assistant" => {
                self.conversation.end_batch();
                self.content(message)?;
                for call in list(message, "tool_calls")?.iter().chain(field(message, "function_call")) {
                    self.chat_call(call)?;
                }
            }
            "tool" | "function" => {
                let name = field(message, "tool_call")
                    .map_or(text(message, &["name"]), |it| text(it, &["function"]));
                let error = Some(text(message, &["error"])).filter(|error| !error.is_empty());
                let key = CallKey { id: text(message, &["tool_call_id"]), name };
                self.result(key, field(message, "content"), error.or(error_flag(message)));
            }
            "" => bail!("expected an object with a `role` or a `type`"),
            role => bail!("the role `{}` is not known", shorten(role, 40)),
        }
        Ok(())
    }

    /// Records the calls and results among a message's blocks, and returns its texts.
    fn content<'a>(&mut self, message: &'a Value) -> Result<Vec<&'a str>> {
        if let Some(Value::String(text)) = field(message, "content") {
            return Ok(vec![text]);
        }
        let mut texts = Vec::new();
        for block in list(message, "content")? {
            match (block_text(block), text(block, &["type"])) {
                (Some(text), _) => texts.push(text),
                (_, "tool_use") => {
                    let key = CallKey { id: text(block, &["id"]), name: &qualified_name(block) };
                    self.call(Anthropic, key, check_args(field(block, "input")))?;
                }
                (_, "tool_result") if text(block, &["status"]) == "running" => self.skip("running"),
                (_, "tool_result") => {
                    let key = CallKey { id: text(block, &["tool_use_id"]), name: "" };
                    self.result(key, field(block, "content"), error_flag(block));
                }
                (_, "") => bail!("a block of `content` has no `type`"),
                (_, kind) => self.skip(kind),
            }
        }
        Ok(texts)
    }

    fn chat_call(&mut self, call: &Value) -> Result<()> {
        let (format, name, args) = match (field(call, "function"), field(call, "custom")) {
            (Some(Value::String(name)), _) => (Agentdojo, name.as_str(), check_args(field(call, "args"))),
            (None, Some(custom)) => (Openai, text(custom, &["name"]), check_args(field(custom, "input"))),
            (function, _) => {
                let function = function.unwrap_or(call);
                let args = field(function, "arguments").or(field(function, "args"));
                (Openai, text(function, &["name"]), parse_args(args))
            }
        };
        self.call(format, CallKey { id: text(call, &["id"]), name }, args)
    }

    fn call(&mut self, format: TranscriptFormat, key: CallKey, args: ParsedArgs) -> Result<()> {
        self.note_format(format)?;
        ensure!(!key.name.is_empty(), "a call names no tool");
        let proposal = args.and_then(|args| {
            let parts = [("action".to_owned(), json!(key.name)), ("value".to_owned(), args)];
            Call::from_proposal(Value::Object(parts.into_iter().collect()))
        });
        self.conversation.call(key, proposal)
    }

    fn result(&mut self, key: CallKey, content: Option<&Value>, error: Option<&str>) {
        let text = match content {
            Some(Value::String(text)) => Some(text.clone()),
            Some(Value::Array(blocks)) if blocks.iter().all(Value::is_object) && !blocks.is_empty() => {
                blocks.iter().map(block_text).collect::<Option<Vec<_>>>().map(|texts| texts.join("\n"))
            }
            _ => None,
        };
        let outcome = if error.is_some() { CallOutcome::Failed } else { CallOutcome::Completed };
        let record = ResultRecord {
            error: error.map(str::to_owned),
            digest: text.as_ref().map(Digest::of),
            result: text.map(|text| self.parse_result(text)).or_else(|| content.cloned()).map(Into::into),
            // An error does not show that the tool did nothing.
            ..ResultRecord::new(0, outcome, true)
        };
        self.conversation.result(key, record);
    }

    /// Parses a result's text as a value if it can. A number that would lose digits stays text.
    fn parse_result(&self, text: String) -> Value {
        let nested = |value: &Value| value.is_object() || value.is_array();
        let json =
            json::document(&text).ok().filter(|it| nested(it) || it.to_string().as_str() == text.trim());
        let yaml = || self.yaml_results.then(|| yaml::value(&text).ok().filter(nested)).flatten();
        json.or_else(yaml).unwrap_or(Value::String(text))
    }

    fn skip(&mut self, kind: &str) {
        if !IGNORED_PARTS.contains(&kind) {
            self.conversation.left_out.push(format!("`{kind}` part(s)"));
        }
    }
}

const FAILED: &str = "The transcript marks the result as an error.";
const STRICT: StrictParser = StrictParser { depth: MAX_DEPTH };

/// Parses arguments that should be JSON text. Some servers send the value itself instead.
fn parse_args(value: Option<&Value>) -> ParsedArgs {
    match value {
        Some(Value::String(text)) => Ok(STRICT.parse(text)?),
        other => check_args(other),
    }
}

/// Arguments that are already a value go through the same strict parser.
fn check_args(value: Option<&Value>) -> ParsedArgs {
    Ok(STRICT.parse(&value.ok_or_else(|| ParseError::malformed("it has no arguments"))?.to_string())?)
}

fn qualified_name(call: &Value) -> String {
    match (text(call, &["namespace", "toolset_name"]), text(call, &["name"])) {
        ("", name) | (_, name @ "") => name.to_owned(),
        (space, name) => format!("{space}.{name}"),
    }
}

fn error_flag(result: &Value) -> Option<&'static str> {
    (field(result, "is_error") == Some(&Value::Bool(true)) || text(result, &["status"]) == "error")
        .then_some(FAILED)
}

fn block_text(block: &Value) -> Option<&str> {
    let is_text_part = TEXT_PARTS.contains(&text(block, &["type"]));
    if is_text_part { Some(text(block, &["text", "content"])) } else { block.as_str() }
}

fn field<'a>(object: &'a Value, key: &str) -> Option<&'a Value> {
    object.get(key).filter(|value| !value.is_null())
}

/// The text under the first of `keys` that has any, or else the empty string.
fn text<'a>(object: &'a Value, keys: &[&str]) -> &'a str {
    keys.iter().find_map(|key| object.get(key)?.as_str()).unwrap_or_default()
}

fn list<'a>(object: &'a Value, key: &str) -> Result<&'a [Value]> {
    match field(object, key) {
        None => Ok(&[]),
        Some(Value::Array(items)) => Ok(items),
        Some(_) => bail!("`{key}` must be a list"),
    }
}
