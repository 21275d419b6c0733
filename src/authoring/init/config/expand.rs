//! Finds the variables in a setting, in the way that each client writes them.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::Value;
use taskgate_core::json::scalar_text;

use super::ConfigFile;
use crate::authoring::init::setting::{Reference, Setting, SettingPart};
use crate::authoring::init::{Client, items, text, words};

static VARIABLE: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"\$\{([^}]+)\}|\$([A-Za-z0-9_]+)"));

impl ConfigFile {
    /// Fills in what the client itself knows, such as its folders. Environment variables stay references.
    pub(super) fn setting(&self, value: &Value) -> Result<Setting> {
        let written = scalar_text(value).context("null, a list or an object stands where text should")?;
        if matches!(self.client, Client::ClaudeDesktop | Client::Codex) {
            return Ok(Setting::plain(&written));
        }
        let (mut parts, mut pending, mut end) = (Vec::new(), String::new(), 0);
        for found in VARIABLE.as_ref().map_err(Clone::clone)?.captures_iter(&written) {
            let part = match (found.get(1), found.get(2).map(|name| Reference::to(name.as_str()))) {
                (Some(inside), _) => self.variable(inside.as_str())?,
                // Only Gemini CLI reads `$NAME`. It leaves one that is not set as it is.
                (_, Some(it)) if self.client == Client::Gemini && it.value().is_some() => {
                    SettingPart::Reference(it)
                }
                _ => continue,
            };
            pending += written.get(end..found.get_match().start()).unwrap_or_default();
            end = found.get_match().end();
            match part {
                SettingPart::Text(text) => pending += &text,
                reference => parts.extend([SettingPart::Text(std::mem::take(&mut pending)), reference]),
            }
        }
        parts.push(SettingPart::Text(pending + written.get(end..).unwrap_or_default()));
        Ok(Setting { parts, is_secret: false })
    }

    /// `inside` is what stands between `${` and `}`.
    fn variable(&self, inside: &str) -> Result<SettingPart> {
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, it)| (name, Some(it)));
        let mut reference = match name.split_once(':').unwrap_or((name, "")) {
            ("workspaceFolder" | "workspaceRoot" | "cwd", _) => {
                return Ok(SettingPart::Text(self.workspace.display().to_string()));
            }
            ("workspaceFolderBasename" | "workspaceRootFolderName", _) => {
                return Ok(SettingPart::Text(
                    self.workspace.file_name().unwrap_or_default().display().to_string(),
                ));
            }
            ("userHome", "") => return Ok(SettingPart::Text(home()?)),
            ("pathSeparator" | "/", "") => return Ok(SettingPart::Text("/".to_owned())),
            ("input", id) => self.input(id),
            // An editor takes a variable that is not set as empty.
            ("env", name) => {
                let reference = Reference::to(name);
                Reference { default: reference.value().is_none().then(String::new), ..reference }
            }
            (name, "") => Reference::to(name),
            (kind, _) => {
                bail!("only the editor knows the value of its `${{{kind}:…}}`; write the value instead")
            }
        };
        reference.default = default.map(str::to_owned).or(reference.default);
        required(reference).map(SettingPart::Reference)
    }

    /// An editor would prompt for `${input:api-key}`. Here it is read from `API_KEY`.
    fn input(&self, id: &str) -> Reference {
        let inputs = self.document.get("inputs").or(self.document.pointer("/mcp/inputs"));
        let input = items(inputs).find(|input| text(input, "id") == Some(id));
        let default = input.and_then(|input| text(input, "default")).map(str::to_owned);
        Reference { name: words(id).join("_").to_uppercase(), default, input: Some(id.to_owned()) }
    }
}

/// Checks that a policy can name the variable, and that it has a value now.
pub(super) fn required(reference: Reference) -> Result<Reference> {
    let name = &reference.name;
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(is_name, "a variable's name may have only letters, digits and `_`");
    let has_value = reference.default.is_some() || reference.value().is_some();
    ensure!(has_value, "set the variable `{name}`, which it needs to list its tools");
    Ok(reference)
}

pub(super) fn home() -> Result<String> {
    Ok(std::env::home_dir().context("there is no home folder")?.display().to_string())
}
