//! Finds the user's own words in a prompt event. Agents add piped input, files and sub-agents' results to those.

use std::fs;
use std::os::unix::fs::FileTypeExt;

use serde_json::Value;

use crate::server::hook::{Agent, EventKind};

/// Of a longer message, only the start and the end vouch.
const MAX_MESSAGE: usize = 32 << 10;
const FILES_START: &str = "--- Content from referenced";
const FILES_END: &str = "--- End of content ---";
/// With one of these arguments, an agent reads an editor's protocol on its standard input, and no prompt.
const PROTOCOL_ARGUMENTS: [&str; 5] =
    ["stream-json", "--acp", "--experimental-acp", "app-server", "mcp-server"];

/// What the agent's process has as its standard input.
enum AgentInput {
    /// A terminal, nothing, or an editor's protocol.
    NotPiped,
    /// A pipe or a file. What the user typed is then one of these command-line arguments.
    Piped(Vec<String>),
    Unknown,
}

pub(super) fn read(agent: Agent, event: &Value) -> EventKind {
    // A sub-agent's prompt and a scheduled one are a model's words.
    let source = event.get("source").and_then(Value::as_str);
    let is_users =
        event.get("agent_id").is_none_or(Value::is_null) && matches!(source, None | Some("user" | "sdk"));
    let prompt = event.get("prompt").and_then(Value::as_str).filter(|_| is_users).unwrap_or_default();
    let own = before_additions(prompt);
    let if_first = match agent_input(agent) {
        AgentInput::Piped(arguments) => {
            let is_an_end = |it: &&String| own.starts_with(it.trim()) || own.ends_with(it.trim());
            arguments.iter().filter(is_an_end).max_by_key(|it| it.len()).map_or("", |it| it.trim()).to_owned()
        }
        AgentInput::Unknown if may_hold_piped_input(agent, prompt) => String::new(),
        AgentInput::NotPiped | AgentInput::Unknown => own.to_owned(),
    };
    EventKind::Prompt { if_first: shortened(&if_first), otherwise: shortened(own) }
}

/// The text before the first thing that an agent has added. What it adds can imitate its own end, so nothing
/// after that counts.
fn before_additions(prompt: &str) -> &str {
    let starts_a_line = |at: usize| prompt.get(..at).is_some_and(|it| it.is_empty() || it.ends_with('\n'));
    let tags = prompt.match_indices('<').map(|(at, _)| at).filter(|at| {
        let rest = prompt.get(at + 1..).unwrap_or_default();
        let name =
            rest.split(|c: char| !c.is_ascii_lowercase() && !"-_".contains(c)).next().unwrap_or_default();
        // The agents' tags have names like `system-reminder` and `hook_context`, which few tags of HTML have.
        let is_agents = name.contains(['-', '_']) && !name.starts_with("pasted") || name == "channel";
        ["task-notification", "stdin"].contains(&name) || is_agents && starts_a_line(*at)
    });
    let end = tags.take(1).chain(prompt.find(FILES_START)).min().unwrap_or(prompt.len());
    prompt.get(..end).unwrap_or_default().trim()
}

/// Whether the text has the line breaks with which this agent joins piped input to a prompt. Codex marks that input.
fn may_hold_piped_input(agent: Agent, prompt: &str) -> bool {
    match agent {
        Agent::ClaudeCode => {
            prompt.contains('\n')
                && std::env::var_os("CLAUDE_CODE_ENTRYPOINT").is_some_and(|it| it == "sdk-cli")
        }
        Agent::Codex => false,
        Agent::Gemini => match prompt.split_once(FILES_START) {
            Some((start, files)) if files.trim_end().ends_with(FILES_END) && !files.contains(FILES_START) => {
                start.trim_end().contains("\n\n")
            }
            _ => prompt.contains("\n\n"),
        },
    }
}

/// Looks for the agent among this process's nearest ancestors. Only Linux shows them.
fn agent_input(agent: Agent) -> AgentInput {
    let parent_of = |pid: &String| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
    };
    let program = agent.name().trim_end_matches("-code");
    for pid in std::iter::successors(Some("self".to_owned()), parent_of).skip(1).take(3) {
        let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let words: Vec<_> = String::from_utf8_lossy(&command).split('\0').map(str::to_owned).collect();
        // An interpreter and its options may come before the program.
        let names = words.iter().filter(|word| !word.starts_with('-')).take(2);
        let is_agent = names
            .filter_map(|word| word.rsplit('/').next())
            .any(|name| name.split('.').next() == Some(program))
            || agent == Agent::ClaudeCode && std::env::var("CLAUDE_PID").is_ok_and(|it| it == pid);
        let Some(input) = fs::metadata(format!("/proc/{pid}/fd/0")).ok().filter(|_| is_agent) else {
            continue;
        };
        let is_protocol = |pair: &[String]| match pair {
            [flag, word] => {
                flag != "--output-format" && flag != "-o" && PROTOCOL_ARGUMENTS.contains(&word.as_str())
            }
            _ => false,
        };
        if input.file_type().is_char_device() || words.windows(2).any(is_protocol) {
            return AgentInput::NotPiped;
        }
        return AgentInput::Piped(words);
    }
    AgentInput::Unknown
}

/// It cuts between words, since a part of a link or a path would name something else.
fn shortened(text: &str) -> String {
    if text.len() <= MAX_MESSAGE {
        return text.to_owned();
    }
    let start = text.get(..text.floor_char_boundary(MAX_MESSAGE / 2)).unwrap_or_default();
    let end = text.get(text.ceil_char_boundary(text.len() - MAX_MESSAGE / 2)..).unwrap_or_default();
    let start = start.rsplit_once(char::is_whitespace).unwrap_or_default().0;
    format!("{start}\n…\n{}", end.split_once(char::is_whitespace).unwrap_or_default().1)
}
