//! Reads the three agents' events into one form. Their fields come and go, so unknown ones are ignored.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use taskgate_core::json::{MAX_DEPTH, StrictParser};

use super::{message, settings};
use crate::server::hook::{Agent, AgentEvent, EventKind, Surroundings, ToolCall};
use crate::upstream::mcp::protocol as mcp;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Start,
    Prompt,
    BeforeTool,
    AfterTool,
}

/// Reads only the event's name. Returns `None` for an event that the guard has no use for.
pub(super) fn stage_of(text: &[u8]) -> Result<Option<Stage>> {
    #[derive(Deserialize)]
    struct Named {
        hook_event_name: String,
    }
    ensure!(
        text.trim_ascii_start().starts_with(b"{"),
        "standard input is not a hook's event, which is a JSON object"
    );
    let event: Named = serde_json::from_slice(text).context("standard input is not a hook's event")?;
    Ok(match event.hook_event_name.as_str() {
        "SessionStart" => Some(Stage::Start),
        "UserPromptSubmit" | "BeforeAgent" => Some(Stage::Prompt),
        "PreToolUse" | "BeforeTool" => Some(Stage::BeforeTool),
        "PostToolUse" | "PostToolUseFailure" | "AfterTool" => Some(Stage::AfterTool),
        _ => None,
    })
}

pub(super) fn parse(
    agent: Agent,
    stage: Stage,
    text: &[u8],
    task_kind: Option<String>,
) -> Result<AgentEvent> {
    let mut event = match stage {
        Stage::BeforeTool => {
            let text = std::str::from_utf8(text).context("the event is not UTF-8")?;
            StrictParser { depth: MAX_DEPTH }.parse(text).context("the event is not strict JSON")?
        }
        _ => parse_leniently(text)?,
    };
    let session = required(&event, "session_id")?.to_owned();
    let (name, source) = (text_of(&event, "hook_event_name"), text_of(&event, "source"));
    let is_new_process = !matches!(source, Some("clear" | "compact"));
    let first_folder = match stage {
        Stage::Start if is_new_process => text_of(&event, "cwd").map(PathBuf::from),
        Stage::Start | Stage::Prompt => project_folder(agent).or(text_of(&event, "cwd").map(PathBuf::from)),
        _ => project_folder(agent),
    };
    let kind = match stage {
        Stage::Start => EventKind::Start {
            is_continued: !matches!(source, None | Some("startup" | "clear")),
            is_new_process,
        },
        Stage::Prompt => message::read(agent, &event),
        Stage::BeforeTool => EventKind::BeforeTool {
            call: tool_call(&event)?,
            // Codex, whose events have a `turn_id`, would run the call. This holds even if it is given the wrong hook.
            can_ask: agent == Agent::ClaudeCode
                && name == Some("PreToolUse")
                && event.get("turn_id").is_none(),
        },
        Stage::AfterTool => {
            let (call, has_failed) = (tool_call(&event)?, name == Some("PostToolUseFailure"));
            let field = if has_failed { "error" } else { "tool_response" };
            let response = event.get_mut(field).map(Value::take).unwrap_or_default();
            let says_so = |name| response.get(name).is_some_and(|it| !it.is_null() && *it != false);
            let ok = !(has_failed || says_so("isError") || agent == Agent::Gemini && says_so("error"));
            EventKind::AfterTool { ok, result: result_of(&call.name, response), call }
        }
    };
    let (home, settings) = (std::env::home_dir(), settings::protected_paths());
    let surroundings = Surroundings { task_kind, project: first_folder, home, settings };
    Ok(AgentEvent { agent, session, surroundings, kind })
}

/// A result may hold half of a character, where an agent has cut it short, or be nested too deeply to read. Its
/// event still says that a call has run.
fn parse_leniently(text: &[u8]) -> Result<Value> {
    let text = mcp::raw::with_valid_unicode(text);
    let text = String::from_utf8_lossy(&text);
    if let Ok(event) = (StrictParser { depth: MAX_DEPTH }).parse(&text) {
        return Ok(event);
    }
    #[derive(Deserialize, serde::Serialize)]
    struct WithoutResult {
        hook_event_name: Value,
        session_id: Value,
        cwd: Option<Value>,
        tool_name: Option<Value>,
        tool_input: Option<Value>,
        tool_use_id: Option<Value>,
    }
    Ok(json!(serde_json::from_str::<WithoutResult>(&text).context("the event cannot be parsed")?))
}

/// Where the agent says its project is, for a conversation whose start event the guard has not seen.
fn project_folder(agent: Agent) -> Option<PathBuf> {
    match agent {
        Agent::ClaudeCode => settings::path_in("CLAUDE_PROJECT_DIR"),
        Agent::Gemini => settings::path_in("GEMINI_PROJECT_DIR"),
        Agent::Codex => std::env::current_dir().ok(),
    }
}

fn tool_call(event: &Value) -> Result<ToolCall> {
    let input = event.get("tool_input").unwrap_or(&Value::Null);
    let name = required(event, "tool_name")?;
    Ok(ToolCall {
        id: text_of(event, "tool_use_id").map(str::to_owned),
        name: name.to_owned(),
        input: input.to_string(),
        folder: call_folder(event, name, input).map_err(str::to_owned),
    })
}

fn call_folder(event: &Value, tool: &str, input: &Value) -> Result<PathBuf, &'static str> {
    if input.is_null() {
        return Err("its event has no `tool_input`");
    }
    let cwd = text_of(event, "cwd").map(Path::new).filter(|it| it.is_absolute());
    let cwd = cwd.ok_or("its event has no absolute `cwd`")?;
    let Some(below) = input.get("dir_path").filter(|it| tool == "run_shell_command" && !it.is_null()) else {
        return Ok(cwd.to_owned());
    };
    let is_plain = |path: &&str| {
        !path.contains(['%', '\0'])
            && !path.starts_with(['@', '"', '\''])
            && !path.starts_with("file:")
            && path.trim() == *path
    };
    let below = below.as_str().filter(is_plain).ok_or(
        "Gemini CLI may read this `dir_path` otherwise than the guard does; leave it out, and use `cd` in the command",
    )?;
    // Gemini CLI takes `..` as undoing the name before it, even if that is a link.
    let mut folder = PathBuf::new();
    for part in cwd.join(below).components() {
        match part {
            Component::ParentDir => drop(folder.pop()),
            part => folder.push(part),
        }
    }
    Ok(folder)
}

/// An MCP tool's result is read as at the guard's MCP door, so that one `trusts` serves every agent.
fn result_of(tool: &str, mut response: Value) -> Value {
    if !tool.starts_with("mcp_") {
        return response;
    }
    // Gemini CLI gives the parts that its model sees, and Claude Code only the `content`.
    response = response.get_mut("llmContent").map(Value::take).unwrap_or(response);
    let result = match response {
        Value::Array(_) => json!({ "content": response }),
        Value::String(_) => json!({ "content": [{ "text": response }] }),
        _ if response.get("content").or(response.get("structuredContent")).is_some() => response,
        _ => return response,
    };
    mcp::root(&result.into()).unwrap_or_default()
}

fn text_of<'e>(event: &'e Value, field: &str) -> Option<&'e str> {
    event.get(field)?.as_str().filter(|text| !text.is_empty())
}

fn required<'e>(event: &'e Value, field: &str) -> Result<&'e str> {
    text_of(event, field).with_context(|| format!("the event has no `{field}`"))
}
