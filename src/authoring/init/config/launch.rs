//! Reads one server's entry: how to start or reach it, and which of its tools the client uses.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use taskgate_core::policy::Named;

use super::ConfigFile;
use super::expand::{home, required};
use crate::authoring::init::mcp::{Server, ServerLaunch};
use crate::authoring::init::setting::{Reference, Setting, SettingPart};
use crate::authoring::init::{Client, items, members, text};

const MAX_ENV_FILE: u64 = 1 << 20;

impl ConfigFile {
    /// Adds to `unset` the variables that Codex would pass on if they were set.
    pub(super) fn server(&self, entry: &Value, unset: &mut Vec<String>) -> Result<Server> {
        let launch = match field(entry, "command") {
            Some(program) => self.command(program, entry, unset)?,
            None => self.url(entry, unset)?,
        };
        // Gemini CLI also takes a tool's name with its arguments, as in `search(query)`.
        let tools = |keys: &[&str]| {
            let names =
                keys.iter().find_map(|key| entry.get(key)?.as_array())?.iter().filter_map(Value::as_str);
            Some(names.map(|name| name.split('(').next().unwrap_or(name).to_owned()).collect())
        };
        let milliseconds =
            if matches!(self.client, Client::Gemini | Client::ClaudeCode) { "timeout" } else { "" };
        let limits = [
            ("tool_timeout_sec", 1.0),
            ("startup_timeout_sec", 1.0),
            ("startup_timeout_ms", 1e3),
            (milliseconds, 1e3),
        ];
        let seconds =
            limits.iter().filter_map(|(key, per_second)| Some(entry.get(key)?.as_f64()? / per_second));
        Ok(Server {
            launch,
            timeout_seconds: seconds.map(|seconds| seconds.ceil() as u32).max(),
            only_tools: tools(&["enabled_tools", "includeTools"]),
            disabled_tools: tools(&["disabled_tools", "excludeTools", "disabledTools"]).unwrap_or_default(),
        })
    }

    fn command(&self, program: &Value, entry: &Value, unset: &mut Vec<String>) -> Result<ServerLaunch> {
        ensure!(field(entry, "args").is_none_or(Value::is_array), "`args` must be a list");
        let argv = std::iter::once(program).chain(items(entry.get("args"))).map(|word| self.word(word));
        let path =
            |key| field(entry, key).map(|it| anyhow::Ok(self.workspace.join(self.word(it)?.expanded())));
        let mut env = path("envFile").map(|file| read_env_file(&file?)).transpose()?.unwrap_or_default();
        for name in items(entry.get("env_vars")).filter_map(|it| it.as_str().or(text(it, "name"))) {
            env.extend(forward_if_set(name, unset)?.map(|setting| (name.to_owned(), setting)));
        }
        env.extend(self.pairs(entry, "env")?);
        // These clients start a server in the project's folder.
        let starts_in_workspace = !matches!(self.client, Client::ClaudeDesktop | Client::Other);
        let cwd = path("cwd").transpose()?.or(starts_in_workspace.then(|| self.workspace.clone()));
        Ok(ServerLaunch::Command { argv: argv.collect::<Result<_>>()?, env, cwd })
    }

    fn url(&self, entry: &Value, unset: &mut Vec<String>) -> Result<ServerLaunch> {
        let url = ["httpUrl", "url", "serverUrl"].iter().find_map(|key| field(entry, key));
        let url = self.setting(url.context("it has neither `command` nor `url`")?)?;
        let mut headers =
            self.pairs(entry, if self.client == Client::Codex { "http_headers" } else { "headers" })?;
        let mut set = |name: &str, setting| {
            headers.retain(|known, _| !known.eq_ignore_ascii_case(name));
            headers.insert(name.to_owned(), setting);
        };
        for (header, name) in members(entry.get("env_http_headers")) {
            let name = name.as_str().context("`env_http_headers` must hold the names of variables")?;
            forward_if_set(name, unset)?.into_iter().for_each(|setting| set(header, setting));
        }
        if let Some(name) = text(entry, "bearer_token_env_var") {
            let mut setting = Setting::plain("Bearer ");
            setting.parts.push(SettingPart::Reference(required(Reference::to(name))?));
            set("Authorization", setting);
        }
        Ok(ServerLaunch::Url { url, headers })
    }

    /// A word of a command, or a path. VS Code reads a leading `~/` in these as the home folder.
    fn word(&self, value: &Value) -> Result<Setting> {
        match value.as_str().and_then(|it| it.strip_prefix("~/")).filter(|_| self.client == Client::Vscode) {
            Some(rest) => self.setting(&format!("{}/{rest}", home()?).into()),
            None => self.setting(value),
        }
    }

    fn pairs(&self, entry: &Value, key: &str) -> Result<Named<Setting>> {
        ensure!(field(entry, key).is_none_or(Value::is_object), "`{key}` must be an object");
        let present = members(entry.get(key)).filter(|(_, value)| !value.is_null());
        present.map(|(name, value)| Ok((name.clone(), self.setting(value)?))).collect()
    }
}

/// A member that is null or empty counts as absent.
fn field<'a>(entry: &'a Value, key: &str) -> Option<&'a Value> {
    entry.get(key).filter(|value| !value.is_null() && *value != "")
}

fn forward_if_set(name: &str, unset: &mut Vec<String>) -> Result<Option<Setting>> {
    if Reference::to(name).value().is_none() {
        unset.push(name.to_owned());
        return Ok(None);
    }
    Ok(Some(Setting {
        parts: vec![SettingPart::Reference(required(Reference::to(name))?)],
        is_secret: false,
    }))
}

/// Reads lines of `NAME=VALUE`. People keep secrets in such a file, so every value is taken for one.
fn read_env_file(path: &Path) -> Result<Named<Setting>> {
    let file = path.display();
    let text =
        crate::files::read_text(path, MAX_ENV_FILE).with_context(|| format!("its `envFile` {file}"))?;
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines =
        (1..).zip(text.lines().map(str::trim)).filter(|(_, it)| !it.is_empty() && !it.starts_with('#'));
    let pairs = lines.map(|(number, line)| {
        let (name, value) =
            env_line(line).with_context(|| format!("{file}: line {number} is not `NAME=VALUE`"))?;
        Ok((name.to_owned(), Setting { is_secret: true, ..Setting::plain(&value) }))
    });
    pairs.collect()
}

fn env_line(line: &str) -> Option<(&str, String)> {
    let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=')?;
    let value = value.trim();
    let value = match value.chars().next() {
        Some('"') => value.get(1..)?.rsplit_once('"')?.0.replace("\\n", "\n").replace("\\r", "\r"),
        Some(quote @ ('\'' | '`')) => value.get(1..)?.split_once(quote)?.0.to_owned(),
        _ => value.split('#').next()?.trim_end().to_owned(),
    };
    Some((name.trim(), value))
}
