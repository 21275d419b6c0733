//! The settings with which an agent turns its user's hooks off.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::settings;
use crate::server::hook::Agent;

/// What could turn the guard off, for a user who wants to keep it on.
pub(super) fn possible(agent: Agent) -> &'static str {
    match agent {
        Agent::ClaudeCode => "`\"disableAllHooks\": true` in a project's settings, or `claude --bare`",
        Agent::Codex => {
            "`[features] hooks = false` in a project's settings, or a change to the hook that you have not trusted"
        }
        Agent::Gemini => {
            "`\"hooksConfig\": {\"enabled\": false}` in a project's settings, or a hook that times out"
        }
    }
}

/// A sentence for each setting that turns hooks off in this folder. It reads the user's settings, the
/// administrator's, and those of the folder and the folders above it.
pub(super) fn turned_off(agent: Agent, user_file: &Path, folder: &Path) -> Vec<String> {
    let (user_file, project_files, system_files): (_, &[_], &[_]) = match agent {
        Agent::ClaudeCode => (
            user_file.to_owned(),
            &[".claude/settings.json", ".claude/settings.local.json"],
            &[
                "/etc/claude-code/managed-settings.json",
                "/Library/Application Support/ClaudeCode/managed-settings.json",
            ],
        ),
        Agent::Codex => (
            user_file.with_file_name("config.toml"),
            &[".codex/config.toml"],
            &["/etc/codex/config.toml", "/etc/codex/requirements.toml"],
        ),
        Agent::Gemini => (
            user_file.to_owned(),
            &[".gemini/settings.json"],
            &["/etc/gemini-cli/settings.json", "/Library/Application Support/GeminiCli/settings.json"],
        ),
    };
    let mut files = vec![user_file];
    files.extend(folder.ancestors().flat_map(|folder| project_files.iter().map(|name| folder.join(name))));
    files.extend(system_files.iter().map(PathBuf::from));
    files.extend(settings::path_in("GEMINI_CLI_SYSTEM_SETTINGS_PATH").filter(|_| agent == Agent::Gemini));
    files.sort();
    files.dedup();
    let describe = |path: &PathBuf| {
        Some(format!("{} turns hooks off with `{}`", path.display(), switch_in(agent, path)?))
    };
    files.iter().filter_map(describe).collect()
}

fn switch_in(agent: Agent, path: &Path) -> Option<&'static str> {
    let switches: &[_] = match agent {
        Agent::ClaudeCode => &[("disableAllHooks", true), ("allowManagedHooksOnly", true)],
        Agent::Codex => {
            &[("features.hooks", false), ("features.codex_hooks", false), ("allow_managed_hooks_only", true)]
        }
        Agent::Gemini => &[("hooksConfig.enabled", false)],
    };
    let settings = read(path)?;
    let value = |name: &str| name.split('.').try_fold(&settings, |value, key| value.get(key));
    let disabled = value("hooksConfig.disabled").and_then(Value::as_array).into_iter().flatten();
    if disabled.filter_map(Value::as_str).any(|command| settings::own_words(agent, command).is_some()) {
        return Some("hooksConfig.disabled");
    }
    switches.iter().find(|(name, off)| value(name).is_some_and(|it| it == off)).map(|(name, _)| *name)
}

fn read(path: &Path) -> Option<Value> {
    let text = settings::read(path).ok()?;
    match path.extension() {
        Some(extension) if extension == "toml" => toml::from_str(&text).ok(),
        _ => settings::parse(&text, path).ok(),
    }
}

/// Whether Codex's user has trusted the hook at this place of `hooks.json`, and left it on. Codex also compares a
/// hash of the hook, which this does not.
pub(super) fn is_trusted_by_codex(hooks_file: &Path, event: &str, (group, index): (usize, usize)) -> bool {
    let snake_case =
        |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
    let event: String = event.chars().flat_map(snake_case).skip(1).collect();
    let settings = read(&hooks_file.with_file_name("config.toml")).unwrap_or_default();
    settings.pointer("/hooks/state").and_then(Value::as_object).into_iter().flatten().any(|(key, state)| {
        let file = key.strip_suffix(&format!(":{event}:{group}:{index}")).map(Path::new);
        file.is_some_and(|file| file.canonicalize().ok() == hooks_file.canonicalize().ok())
            && state.get("trusted_hash").is_some()
            && state.get("enabled").and_then(|it| it.as_bool()) != Some(false)
    })
}
