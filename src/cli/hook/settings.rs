//! Where each agent keeps its hooks, and what this program's entries there look like.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jsonc_parser::ParseOptions;
use serde_json::{Value, json};

use super::client::DEADLINE;
use crate::files::read_text;
use crate::server::hook::Agent;

const MAX_SETTINGS: u64 = 16 << 20;
const TIMEOUT_SECONDS: u64 = DEADLINE.as_secs() + 10;

/// JSON with comments and trailing commas. No agent reads anything looser.
pub(super) const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(super) fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|it| !it.is_empty()).and_then(|it| std::path::absolute(it).ok())
}

/// The user's settings folder, if a variable has moved it.
fn moved_folder(agent: Agent) -> Option<PathBuf> {
    match agent {
        Agent::ClaudeCode => path_in("CLAUDE_CONFIG_DIR"),
        Agent::Codex => path_in("CODEX_HOME"),
        Agent::Gemini => Some(path_in("GEMINI_CLI_HOME")?.join(".gemini")),
    }
}

/// The user's file that holds the agent's hooks.
pub(super) fn user_file(agent: Agent) -> Result<PathBuf> {
    let (folder, file) = match agent {
        Agent::ClaudeCode => (".claude", "settings.json"),
        Agent::Codex => (".codex", "hooks.json"),
        Agent::Gemini => (".gemini", "settings.json"),
    };
    let folder = moved_folder(agent).or_else(|| Some(std::env::home_dir()?.join(folder)));
    Ok(folder.context("there is no home folder")?.join(file))
}

/// The settings that a policy cannot know by their names, since a variable or a link may put them anywhere.
pub(super) fn protected_paths() -> Vec<PathBuf> {
    let own = Agent::ALL.into_iter().flat_map(|agent| [moved_folder(agent), user_file(agent).ok()]);
    let others = [
        user_file(Agent::Codex).ok().map(|file| file.with_file_name("config.toml")),
        path_in("GEMINI_CLI_SYSTEM_SETTINGS_PATH"),
    ];
    own.chain(others).flatten().collect()
}

pub(super) fn before_tool_event(agent: Agent) -> &'static str {
    if agent == Agent::Gemini { "BeforeTool" } else { "PreToolUse" }
}

/// The events that the guard needs.
pub(super) fn events(agent: Agent) -> &'static [&'static str] {
    match agent {
        Agent::ClaudeCode => {
            &["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure"]
        }
        Agent::Codex => &["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"],
        Agent::Gemini => &["SessionStart", "BeforeAgent", "BeforeTool", "AfterTool"],
    }
}

/// The entry that runs `command` for an event. Before a tool, a program that is missing or killed blocks the call.
/// Anywhere else, a failure must not drop a prompt or hide a result.
pub(super) fn entry(agent: Agent, event: &str, command: &str) -> Value {
    let timeout = if agent == Agent::Gemini { TIMEOUT_SECONDS * 1000 } else { TIMEOUT_SECONDS };
    let (or_refuse, or_go_on) = (format!("{command} || exit 2"), format!("{command} || true"));
    match (event == before_tool_event(agent), agent) {
        (false, _) => json!({ "type": "command", "command": or_go_on, "timeout": timeout }),
        (true, Agent::Gemini) => json!({ "type": "command", "command": or_refuse, "timeout": timeout }),
        (true, _) => {
            json!({ "type": "command", "command": or_refuse, "timeout": timeout, "onFailure": "block" })
        }
    }
}

/// The words of a command that runs taskgate's hook for this agent, without what follows `||`.
pub(super) fn own_words(agent: Agent, command: &str) -> Option<Vec<String>> {
    let words: Vec<_> = shlex::split(command)?.into_iter().take_while(|word| word != "||").collect();
    let [program, hook, name, ..] = &words[..] else { return None };
    let is_taskgate = program.rsplit('/').next().is_some_and(|name| name.starts_with("taskgate"))
        || std::env::current_exe().is_ok_and(|own| own == Path::new(program));
    (is_taskgate && hook == "hook" && name == agent.name()).then_some(words)
}

/// A file that does not exist is empty.
pub(super) fn read(path: &Path) -> Result<String> {
    match read_text(path, MAX_SETTINGS) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        text => text.with_context(|| format!("{} cannot be read", path.display())),
    }
}

pub(super) fn parse(text: &str, path: &Path) -> Result<Value> {
    let settings: Option<Value> = jsonc_parser::parse_to_serde_value(text, &SYNTAX)
        .with_context(|| format!("{} is not valid JSON", path.display()))?;
    let settings = settings.unwrap_or_else(|| json!({}));
    ensure!(settings.is_object(), "{} does not hold a JSON object", path.display());
    Ok(settings)
}

/// One of taskgate's entries in an agent's settings.
pub(super) struct OwnEntry<'s> {
    /// The object that lists it, and that may have a `matcher`.
    pub(super) group: &'s Value,
    pub(super) entry: &'s Value,
    pub(super) words: Vec<String>,
    /// The index of its group, and its index in that.
    pub(super) place: (usize, usize),
}

pub(super) fn own_entries<'s>(agent: Agent, settings: &'s Value, event: &str) -> Vec<OwnEntry<'s>> {
    let items = |list: Option<&'s Value>| list.and_then(Value::as_array).into_iter().flatten().enumerate();
    let mut found = Vec::new();
    for (group_index, group) in items(settings.get("hooks").and_then(|hooks| hooks.get(event))) {
        for (index, entry) in items(group.get("hooks")) {
            let words = entry.get("command").and_then(Value::as_str).and_then(|it| own_words(agent, it));
            found.extend(words.map(|words| OwnEntry { group, entry, words, place: (group_index, index) }));
        }
    }
    found
}
