//! The settings with which an agent turns its user's hooks off.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use taskgate_core::json::canonical_digest;

use super::settings::{self, OwnEntry};
use crate::server::hook::Agent;

/// What could turn the guard off, for a user who wants to keep it on.
pub(super) fn possible(agent: Agent) -> &'static str {
    match agent {
        Agent::ClaudeCode => "`\"disableAllHooks\": true` in a project's settings, or `claude --bare`",
        Agent::Codex => {
            "`[features] hooks = false` in a project's settings, or a change to the hook that you have not trusted"
        }
        Agent::Gemini => {
            "`\"hooksConfig\": {\"enabled\": false}` in a project's settings, a folder that you do not trust, or a timeout"
        }
    }
}

/// A sentence for each setting that turns hooks off in this folder. It reads the user's settings, the
/// administrator's, and those of the folder and the folders above it.
pub(super) fn turned_off(agent: Agent, user_file: &Path, folder: &Path) -> Vec<String> {
    let distrust = distrust(user_file, folder).filter(|_| agent == Agent::Gemini);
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
    files.iter().filter_map(describe).chain(distrust).collect()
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

/// Gemini CLI runs no hook, not even its user's, in a folder that they have chosen not to trust. The rule with the
/// longest path counts.
fn distrust(user_file: &Path, folder: &Path) -> Option<String> {
    let file = settings::path_in("GEMINI_CLI_TRUSTED_FOLDERS_PATH");
    let file = file.unwrap_or_else(|| user_file.with_file_name("trustedFolders.json"));
    let rules = read(&file)?;
    let applies = |(path, level): &(&String, &Value)| {
        let top = Path::new(path).ancestors().nth(usize::from(*level == "TRUST_PARENT"));
        top.and_then(|top| top.canonicalize().ok()).is_some_and(|top| folder.starts_with(top))
    };
    let (_, level) = rules.as_object()?.iter().filter(applies).max_by_key(|(path, _)| path.len())?;
    (level == "DO_NOT_TRUST")
        .then(|| format!("{} does not trust this folder, so Gemini CLI runs no hook in it", file.display()))
}

/// Whether Codex's user has trusted this entry of `hooks.json` as it is now, and has left it on.
pub(super) fn is_trusted_by_codex(hooks_file: &Path, event: &str, own: &OwnEntry) -> bool {
    let snake_case =
        |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
    let event: String = event.chars().flat_map(snake_case).skip(1).collect();
    // Codex knows an entry by its place, and keeps a hash of it with the defaults filled in.
    let ((group, index), mut entry) = (own.place, own.entry.clone());
    entry.as_object_mut().map(|fields| fields.entry("async").or_insert(false.into()));
    let hash = format!("sha256:{}", canonical_digest(&json!({ "event_name": event, "hooks": [entry] })).0);
    let settings = read(&hooks_file.with_file_name("config.toml")).unwrap_or_default();
    settings.pointer("/hooks/state").and_then(Value::as_object).into_iter().flatten().any(|(key, state)| {
        let file = key.strip_suffix(&format!(":{event}:{group}:{index}")).map(Path::new);
        file.is_some_and(|file| file.canonicalize().ok() == hooks_file.canonicalize().ok())
            && state.get("trusted_hash").is_some_and(|it| *it == *hash)
            && state.get("enabled").is_none_or(|it| it == true)
    })
}
