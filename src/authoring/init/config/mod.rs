//! Reads the servers in an MCP client's configuration file, as that client would.

mod disabled;
mod expand;
mod launch;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use taskgate_core::policy::Named;
use taskgate_core::text::suggest;

use self::disabled::DisabledServers;
use super::mcp::Server;
use super::{Client, PolicyDraft, SourceOptions, document, members, text};

/// Codex uses `mcp_servers`. VS Code uses `servers`, which is under `mcp` in its settings.
const SERVER_LISTS: [&str; 4] = ["/mcpServers", "/mcp_servers", "/servers", "/mcp/servers"];

struct ConfigFile {
    client: Client,
    document: Value,
    /// The project that the client would have open.
    workspace: PathBuf,
}

pub(super) fn has_servers(document: &Value) -> bool {
    SERVER_LISTS.iter().chain(&["/projects"]).any(|at| document.pointer(at).is_some_and(Value::is_object))
}

/// Returns the servers that `options` names, or else all that are not disabled.
pub(super) fn read(path: &Path, options: &SourceOptions, draft: &mut PolicyDraft) -> Result<Named<Server>> {
    let (document, file, wanted) = (document::read(path)?, path.display(), &options.servers);
    ensure!(has_servers(&document), "{file}: it has no `mcpServers`, `mcp_servers` or `servers`");
    let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new(".")).canonicalize()?;
    let path = folder.join(path.file_name().unwrap_or_default());
    let client = *draft.client.get_or_insert_with(|| Client::of_file(&path, &document));
    let config = ConfigFile { client, workspace: workspace(&path, &folder)?, document };
    let (all, disabled) = (config.servers(), DisabledServers::read(&config)?);
    if let Some(name) = wanted.iter().find(|name| !all.contains_key(*name)) {
        bail!("{file}: no server named `{name}`; {}", suggest(name, all.keys().map(String::as_str)));
    }
    let mut servers = Named::default();
    for (name, entry) in all.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name)) {
        let is_disabled = wanted.is_empty() && disabled.contains(name, entry);
        if let Some(why) = is_disabled.then_some("it is disabled").or_else(|| reason_to_skip(entry)) {
            draft.notes.push(format!("the server `{name}`: {why}"));
            continue;
        }
        let mut unset = Vec::new();
        let server =
            config.server(entry, &mut unset).with_context(|| format!("{file}: the server `{name}`"))?;
        draft.notes.extend(unset.iter().map(|it| format!("the variable `{it}` of `{name}`: it is not set")));
        servers.insert(name.clone(), server);
    }
    ensure!(!servers.is_empty(), "{file}: it has no server to guard\n{}", draft.notes.join("\n"));
    Ok(servers)
}

impl ConfigFile {
    /// Claude Code also keeps each project's own servers in the user's file, and they override the others.
    fn servers(&self) -> Map<String, Value> {
        let common = SERVER_LISTS.iter().find_map(|at| self.document.pointer(at).filter(|it| it.is_object()));
        let local = self.project_in(&self.document).and_then(|project| project.get("mcpServers"));
        members(common).chain(members(local)).map(|(name, entry)| (name.clone(), entry.clone())).collect()
    }

    /// The part of Claude Code's user file that is about the workspace, or else about its git repository.
    fn project_in<'a>(&self, user_file: &'a Value) -> Option<&'a Value> {
        let repository = self.workspace.ancestors().find(|folder| folder.join(".git").exists());
        std::iter::once(&*self.workspace)
            .chain(repository)
            .find_map(|folder| user_file.get("projects")?.get(folder.to_str()?))
    }
}

/// A project's file belongs to that project. A user's file serves whichever is open, taken to be the current folder.
fn workspace(path: &Path, folder: &Path) -> Result<PathBuf> {
    let is_client_folder = [".vscode", ".cursor", ".gemini", ".codex"].iter().any(|it| folder.ends_with(it));
    let project = folder.parent().filter(|_| is_client_folder).unwrap_or(folder);
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let is_users_file = is_client_folder && home.as_deref() == Some(project)
        || path.ends_with(".claude.json")
        || folder.ends_with("User");
    Ok(if is_users_file { std::env::current_dir()? } else { project.to_owned() })
}

fn reason_to_skip(entry: &Value) -> Option<&'static str> {
    let transport = text(entry, "type").or(text(entry, "transport"));
    if transport == Some("sse") {
        Some("it uses the old HTTP+SSE transport, which the guard does not speak")
    } else if matches!(transport, Some("ws" | "sdk")) || entry.get("tcp").is_some() {
        Some("it uses neither stdio nor HTTP")
    } else if text(entry, "command").is_some_and(|program| Path::new(program).ends_with("taskgate")) {
        Some("it is already guarded")
    } else if entry.get("sandboxEnabled") == Some(&Value::Bool(true)) {
        Some("the client runs it in a sandbox, which the guard would not")
    } else if ["headersHelper", "http_headers_helper"].iter().any(|key| entry.get(key).is_some()) {
        Some("a program makes its headers, which the guard does not run")
    } else {
        None
    }
}
