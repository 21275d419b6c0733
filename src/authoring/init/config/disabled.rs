//! Finds the servers that a client would not start. Some clients note that in other files.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::ConfigFile;
use crate::authoring::init::{Client, document, items, members, text};

#[derive(Default)]
pub(super) struct DisabledServers {
    names: Vec<String>,
    /// A server must be in each of these lists.
    allow_lists: Vec<Vec<String>>,
}

impl DisabledServers {
    pub(super) fn read(config: &ConfigFile) -> Result<Self> {
        let (mut disabled, workspace) = (Self::default(), &config.workspace);
        let folder = |variable| std::env::var_os(variable).filter(|it| !it.is_empty()).map(PathBuf::from);
        let home = std::env::home_dir().unwrap_or_else(|| workspace.clone());
        disabled.add(&config.document);
        let others = match config.client {
            Client::ClaudeCode => {
                let moved = folder("CLAUDE_CONFIG_DIR");
                vec![
                    moved.as_ref().unwrap_or(&home).join(".claude.json"),
                    moved.unwrap_or(home.join(".claude")).join("settings.json"),
                    workspace.join(".claude/settings.json"),
                    workspace.join(".claude/settings.local.json"),
                ]
            }
            Client::Gemini => {
                let user = folder("GEMINI_CLI_HOME").unwrap_or(home).join(".gemini");
                let states = read_if_present(user.join("mcp-server-enablement.json"))?;
                let off = members(Some(&states)).filter(|(_, state)| is_switched_off(state));
                disabled.names.extend(off.map(|(name, _)| normalize(name)));
                vec![user.join("settings.json"), workspace.join(".gemini/settings.json")]
            }
            _ => Vec::new(),
        };
        let others = others.into_iter().map(read_if_present).collect::<Result<Vec<_>>>()?;
        others.iter().for_each(|settings| disabled.add(settings));
        let projects = others.iter().chain([&config.document]).filter_map(|it| config.project_in(it));
        projects.for_each(|project| disabled.add(project));
        Ok(disabled)
    }

    pub(super) fn contains(&self, name: &str, entry: &Value) -> bool {
        let name = normalize(name);
        is_switched_off(entry)
            || self.names.contains(&name)
            || self.allow_lists.iter().any(|allowed| !allowed.contains(&name))
    }

    fn add(&mut self, settings: &Value) {
        let names = |at: &str| -> Vec<_> {
            items(settings.pointer(at))
                .filter_map(|it| it.as_str().or(text(it, "serverName")))
                .map(normalize)
                .collect()
        };
        let denying =
            ["/disabledMcpServers", "/disabledMcpjsonServers", "/deniedMcpServers", "/mcp/excluded"];
        self.names.extend(denying.into_iter().flat_map(names));
        self.allow_lists.extend(Some(names("/mcp/allowed")).filter(|list| !list.is_empty()));
    }
}

fn is_switched_off(entry: &Value) -> bool {
    entry.get("disabled") == Some(&Value::Bool(true)) || entry.get("enabled") == Some(&Value::Bool(false))
}

/// Gemini CLI ignores letter case in these names.
fn normalize(name: &str) -> String {
    name.trim().to_lowercase()
}

fn read_if_present(path: PathBuf) -> Result<Value> {
    if path.is_file() { document::read(&path) } else { Ok(Value::Null) }
}
