//! The MCP clients whose configuration files `init` reads, and the entry that starts the guard in each.

use std::path::Path;

use serde_json::{Map, Value, json};
use taskgate_core::text::{is_hidden, pretty};

use super::variables::{Variable, VariableSource};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    Gemini,
    Vscode,
    /// Any other client whose file has `mcpServers`
    Other,
}

impl Client {
    /// Recognizes a client by the keys in its file, and then by the file's place.
    pub(super) fn of_file(path: &Path, document: &Value) -> Self {
        let is_in = |folder| path.parent().is_some_and(|parent| parent.ends_with(folder));
        let is_named = |names: &[&str]| names.iter().any(|name| path.ends_with(name));
        if document.get("mcp_servers").is_some() {
            Self::Codex
        } else if document.get("mcpServers").is_none() && document.get("projects").is_none() {
            Self::Vscode
        } else if is_named(&["claude_desktop_config.json"]) {
            Self::ClaudeDesktop
        } else if is_named(&[".mcp.json", ".claude.json"]) || document.get("projects").is_some() {
            Self::ClaudeCode
        } else if is_in(".gemini") || is_named(&["settings.json"]) {
            Self::Gemini
        } else if is_in(".cursor") || document.to_string().contains("${env:") {
            Self::Cursor
        } else {
            Self::Other
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Codex => "Codex",
            Self::Cursor => "Cursor",
            Self::Gemini => "Gemini CLI",
            Self::Vscode => "VS Code",
            Self::Other => "an MCP client",
        }
    }

    /// The text to paste into the client's file, which makes it run `command` with the policy's variables.
    pub(crate) fn entry(
        self,
        command: &str,
        args: &[&str],
        variables: &[Variable],
        show_secrets: bool,
    ) -> String {
        let (mut env, mut forwarded) = (Map::new(), Vec::new());
        for variable in variables {
            match variable.printable_value(show_secrets) {
                Some(value) => drop(env.insert(variable.name.clone(), value.into())),
                None if self == Self::Codex => forwarded.push(variable.name.as_str()),
                None => env.extend(self.reference(variable).map(|it| (variable.name.clone(), it.into()))),
            }
        }
        if self == Self::Codex {
            return codex_entry(command, args, &forwarded, &env);
        }
        let mut entry = Map::new();
        if matches!(self, Self::ClaudeCode | Self::Cursor | Self::Vscode) {
            entry.insert("type".into(), "stdio".into());
        }
        entry.extend([("command".into(), command.into()), ("args".into(), args.into())]);
        entry.extend((!env.is_empty()).then(|| ("env".into(), env.into())));
        let key = if self == Self::Vscode { "servers" } else { "mcpServers" };
        pretty(&json!({ key: { "taskgate": entry } }))
    }

    /// What makes the client pass a variable on to the guard. An empty text is for the user to fill in.
    fn reference(self, Variable { name, source, .. }: &Variable) -> Option<String> {
        Some(match (self, source) {
            (_, VariableSource::Input(id)) => format!("${{input:{id}}}"),
            (Self::Cursor | Self::Vscode, _) => format!("${{env:{name}}}"),
            // Gemini CLI keeps some of its environment from a server, unless the entry names it.
            (Self::Gemini, VariableSource::Optional) => format!("${{{name}:-}}"),
            (_, VariableSource::Optional) => return None,
            (Self::ClaudeCode | Self::Gemini, _) | (_, VariableSource::Required) => format!("${{{name}}}"),
            _ => String::new(),
        })
    }
}

fn codex_entry(command: &str, args: &[&str], forwarded: &[&str], env: &Map<String, Value>) -> String {
    let list = |items: &[&str]| items.iter().map(|it| toml_string(it)).collect::<Vec<_>>().join(", ");
    let mut out =
        format!("[mcp_servers.taskgate]\ncommand = {}\nargs = [{}]\n", toml_string(command), list(args));
    // The guard has to start its own servers before it can list their tools.
    out += "startup_timeout_sec = 60\n";
    if !forwarded.is_empty() {
        out += &format!("env_vars = [{}]\n", list(forwarded));
    }
    if !env.is_empty() {
        out += "\n[mcp_servers.taskgate.env]\n";
    }
    let line = |(name, value): (&String, &Value)| {
        format!("{} = {}\n", toml_string(name), toml_string(value.as_str().unwrap_or_default()))
    };
    out + &env.iter().map(line).collect::<String>()
}

fn toml_string(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_hidden(c) => format!("\\U{:08x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
