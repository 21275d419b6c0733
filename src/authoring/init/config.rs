//! Reads the servers in an MCP client's configuration file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use taskgate_core::json::scalar_text;
use taskgate_core::policy::Named;
use taskgate_core::text::suggest;

use super::mcp::ServerLaunch;
use super::{document, items, members, text};

/// Claude and Cursor use `mcpServers`. VS Code uses `servers`, which is under `mcp` in its settings.
pub(super) fn servers(document: &Value) -> Option<&Map<String, Value>> {
    ["/mcpServers", "/servers", "/mcp/servers"].iter().find_map(|at| document.pointer(at)?.as_object())
}

/// Returns the `wanted` servers, or all of them if `wanted` is empty.
pub(super) fn read(path: &Path, wanted: &[String], notes: &mut Vec<String>) -> Result<Named<ServerLaunch>> {
    let (document, file) = (document::read(path)?, path.display());
    let all = servers(&document).with_context(|| format!("{file}: it has no `mcpServers` or `servers`"))?;
    if let Some(name) = wanted.iter().find(|name| !all.contains_key(*name)) {
        bail!("{file}: no server named `{name}`; {}", suggest(name, all.keys().map(String::as_str)));
    }
    let path = std::path::absolute(path)?;
    let is_editor_folder = |folder: &&Path| folder.ends_with(".vscode") || folder.ends_with(".cursor");
    let workspace = path.ancestors().skip(1).find(|folder| !is_editor_folder(folder)).unwrap_or(&path);
    let mut servers = Named::default();
    for (name, entry) in all.iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(name)) {
        if let Some(why) = reason_to_skip(entry, wanted.is_empty()) {
            notes.push(format!("the server `{name}`: {why}"));
            continue;
        }
        let launch = read_launch(entry, workspace).with_context(|| format!("{file}: the server `{name}`"))?;
        servers.insert(name.clone(), launch);
    }
    ensure!(!servers.is_empty(), "{file}: it has no server to guard\n{}", notes.join("\n"));
    Ok(servers)
}

fn reason_to_skip(entry: &Value, skip_disabled: bool) -> Option<&'static str> {
    if skip_disabled && entry.get("disabled") == Some(&Value::Bool(true)) {
        Some("it is disabled")
    } else if text(entry, "type") == Some("sse") {
        Some("it uses the old HTTP+SSE transport, which the guard does not speak")
    } else if text(entry, "command").is_some_and(|program| Path::new(program).ends_with("taskgate")) {
        Some("it is already guarded")
    } else if entry.get("envFile").is_some() {
        Some("its `envFile` is not read; name those variables under `env`")
    } else {
        None
    }
}

fn read_launch(entry: &Value, workspace: &Path) -> Result<ServerLaunch> {
    let expanded = |value: &Value| {
        expand(&scalar_text(value).context("null, a list or an object stands where text should")?, workspace)
    };
    let pairs = |key| -> Result<Vec<_>> {
        ensure!(entry.get(key).is_none_or(|it| it.is_object() || it.is_null()), "`{key}` must be an object");
        let present = members(entry.get(key)).filter(|(_, value)| !value.is_null());
        present.map(|(name, value)| Ok((name.clone(), expanded(value)?.0))).collect()
    };
    if let Some(program) = entry.get("command") {
        ensure!(entry.get("args").is_none_or(|it| it.is_array() || it.is_null()), "`args` must be a list");
        let argv = std::iter::once(program).chain(items(entry.get("args"))).map(expanded);
        let cwd = entry.get("cwd").map(expanded).transpose()?;
        let cwd = cwd.map(|(cwd, _)| workspace.join(cwd).display().to_string());
        return Ok(ServerLaunch::Command { argv: argv.collect::<Result<_, _>>()?, env: pairs("env")?, cwd });
    }
    let url = ["url", "serverUrl", "httpUrl"].iter().find_map(|key| entry.get(key));
    let url = expanded(url.context("it has neither `command` nor `url`")?)?;
    Ok(ServerLaunch::Url { url, headers: pairs("headers")? })
}

/// Expands `${…}` as the client would. Also returns whether a variable was used, since it may be a secret.
fn expand(text: &str, workspace: &Path) -> Result<(String, bool)> {
    let (mut out, mut rest, mut is_secret) = (String::new(), text, false);
    while let Some((before, rest_of_text)) = rest.split_once("${") {
        let Some((inside, after)) = rest_of_text.split_once('}') else { break };
        out += before;
        out += &match inside {
            "workspaceFolder" => workspace.display().to_string(),
            "userHome" => std::env::home_dir().context("there is no home folder")?.display().to_string(),
            "pathSeparator" | "/" => "/".to_owned(),
            _ => {
                is_secret = true;
                read_variable(inside)?
            }
        };
        rest = after;
    }
    Ok((out + rest, is_secret))
}

/// An editor would prompt for `${input:api-key}`. Here it is read from `API_KEY`.
fn read_variable(inside: &str) -> Result<String> {
    let (name, default) =
        inside.split_once(":-").map_or((inside, None), |(name, it)| (name, Some(it.to_owned())));
    let name = match name.strip_prefix("input:") {
        Some(id) => super::words(id).join("_").to_uppercase(),
        None => name.strip_prefix("env:").unwrap_or(name).to_owned(),
    };
    let value = std::env::var(&name).ok().or(default);
    value.with_context(|| format!("set the variable `{name}`, which it needs to list its tools"))
}
