//! The places that `init` can read tools from.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use taskgate_core::policy::Named;

use super::document::{self};
use super::mcp::{self, ServerLaunch};
use super::{PolicyDraft, config, is_one_of, openapi, words};
use crate::upstream::config::http_url;

/// Words in a command or a host name that say how a server runs, and so make a poor name for it.
const GENERIC: &str = "npx uvx uv bunx pnpm dlx node deno bun python python3 docker run exec mcp server latest \
    index main dist build src bin js mjs ts py www api localhost";

pub(crate) enum ToolSource {
    Command(Vec<String>),
    Mcp(String),
    Config(PathBuf),
    /// A file or a URL.
    OpenApi(String),
}

/// The flags of `init` that apply to a source.
pub(crate) struct SourceOptions {
    pub(crate) env: Vec<(String, String)>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) servers: Vec<String>,
    pub(crate) url: Option<String>,
}

impl ToolSource {
    /// Works out what a file or a URL holds, and fails if that is not obvious.
    pub(crate) fn detect(text: String) -> anyhow::Result<Self> {
        if let Some(url) = http_url(&text) {
            let last = words(url.path()).pop().unwrap_or_default();
            return match &*last {
                "mcp" => Ok(Self::Mcp(text)),
                "json" | "yaml" | "yml" | "openapi" => Ok(Self::OpenApi(text)),
                _ => bail!("say what is at this URL: `--mcp URL` or `--openapi URL`"),
            };
        }
        ensure!(Path::new(&text).exists(), "there is no such file; a server's command goes after `--`");
        let document = document::read(Path::new(&text))?;
        if document.get("openapi").or(document.get("swagger")).is_some() {
            return Ok(Self::OpenApi(text));
        }
        ensure!(
            config::servers(&document).is_some(),
            "{text}: it has no `openapi`, `mcpServers` or `servers`; a server's command goes after `--`"
        );
        Ok(Self::Config(text.into()))
    }

    pub(super) fn read(self, options: &SourceOptions, draft: &mut PolicyDraft) -> anyhow::Result<()> {
        let (is_mcp, is_openapi) = (matches!(self, Self::Mcp(_)), matches!(self, Self::OpenApi(_)));
        ensure!(options.env.is_empty() || matches!(self, Self::Command(_)), "--env is for a command");
        ensure!(options.headers.is_empty() || is_mcp || is_openapi, "--header is for --mcp or --openapi");
        ensure!(options.servers.is_empty() || matches!(self, Self::Config(_)), "--server is for --config");
        ensure!(options.url.is_none() || is_openapi, "--url is for --openapi");
        let servers = match self {
            Self::OpenApi(place) => return openapi::read(&place, options, draft),
            Self::Config(path) => config::read(&path, &options.servers, &mut draft.notes)?,
            Self::Mcp(url) => {
                let host = http_url(&url).context("--mcp needs an http:// or https:// URL")?;
                let name = server_name(host.domain().unwrap_or_default().split('.'));
                Named::from_iter([(
                    name,
                    ServerLaunch::Url { url: (url, false), headers: options.headers.clone() },
                )])
            }
            Self::Command(argv) => {
                // By default the guard would start the command in the policy's folder.
                let here = std::env::current_dir()?;
                let is_elsewhere = std::path::absolute(&draft.path)?.parent() != Some(&here);
                let cwd = is_elsewhere.then(|| here.display().to_string());
                // Anything after a flag may be a secret, so it must not end up in the name.
                let leading =
                    argv.iter().filter(|word| *word != "-y").take_while(|word| !word.starts_with('-'));
                let name = server_name(leading.take(2).filter_map(|word| word.rsplit('/').next()));
                let argv = argv.into_iter().map(|word| (word, false)).collect();
                Named::from_iter([(name, ServerLaunch::Command { argv, env: options.env.clone(), cwd })])
            }
        };
        mcp::read(servers, draft)
    }
}

/// Picks a name for a server. For example, `npx @x/server-filesystem` becomes `filesystem`.
fn server_name<'a>(parts: impl Iterator<Item = &'a str>) -> String {
    let is_specific = |word: &String| !is_one_of(word, GENERIC) && word.chars().all(char::is_alphabetic);
    parts.flat_map(words).find(is_specific).unwrap_or_else(|| "server".to_owned())
}
