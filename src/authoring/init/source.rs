//! The places that `init` can read tools from.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use taskgate_core::policy::Named;
use wildmatch::WildMatch;

use super::document::{self};
use super::mcp::{self, Server, ServerLaunch};
use super::setting::Setting;
use super::{Client, PolicyDraft, config, is_one_of, openapi, words};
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
    /// A file that was already read to tell what it is.
    ParsedOpenApi(serde_json::Value),
}

/// The flags of `init` that apply to a source.
pub(crate) struct SourceOptions {
    pub(crate) env: Vec<(String, String)>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) servers: Vec<String>,
    pub(crate) url: Option<String>,
    pub(crate) client: Option<Client>,
    pub(crate) tags: Vec<String>,
    pub(crate) filters: Vec<WildMatch>,
}

impl SourceOptions {
    /// Whether `--filter` takes the tool that has these names.
    pub(super) fn selects(&self, names: &[&str]) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|glob| names.iter().any(|name| glob.matches(name)))
    }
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
            return Ok(Self::ParsedOpenApi(document));
        }
        ensure!(
            config::has_servers(&document),
            "{text}: it has no `openapi`, `mcpServers`, `mcp_servers` or `servers`; a server's command goes after `--`"
        );
        Ok(Self::Config(text.into()))
    }

    pub(super) fn read(self, options: &SourceOptions, draft: &mut PolicyDraft) -> anyhow::Result<()> {
        let (is_mcp, is_openapi) =
            (matches!(self, Self::Mcp(_)), matches!(self, Self::OpenApi(_) | Self::ParsedOpenApi(_)));
        ensure!(options.env.is_empty() || matches!(self, Self::Command(_)), "--env is for a command");
        ensure!(options.headers.is_empty() || is_mcp || is_openapi, "--header is for --mcp or --openapi");
        ensure!(options.servers.is_empty() || matches!(self, Self::Config(_)), "--server is for --config");
        ensure!(options.url.is_none() || is_openapi, "--url is for --openapi");
        ensure!(options.tags.is_empty() || is_openapi, "--tag is for --openapi");
        let plain = |pairs: &[(String, String)]| {
            pairs.iter().map(|(name, it)| (name.clone(), Setting::plain(it))).collect()
        };
        let servers = match self {
            Self::OpenApi(place) => {
                let origin = http_url(&place);
                let root = match &origin {
                    Some(url) => document::fetch(url.clone(), &options.headers)?,
                    None => document::read(Path::new(&place))?,
                };
                return openapi::read(&root, origin, options, draft);
            }
            Self::ParsedOpenApi(root) => return openapi::read(&root, None, options, draft),
            Self::Config(path) => config::read(&path, options, draft)?,
            Self::Mcp(url) => {
                let host = http_url(&url).context("--mcp needs an http:// or https:// URL")?;
                let name = server_name(host.domain().unwrap_or_default().split('.'));
                let launch =
                    ServerLaunch::Url { url: Setting::plain(&url), headers: plain(&options.headers) };
                Named::from_iter([(name, Server::new(launch))])
            }
            Self::Command(argv) => {
                // Anything after a flag may be a secret, so it must not end up in the name.
                let leading =
                    argv.iter().filter(|word| *word != "-y").take_while(|word| !word.starts_with('-'));
                let name = server_name(leading.take(2).filter_map(|word| word.rsplit('/').next()));
                let argv = argv.iter().map(|word| Setting::plain(word)).collect();
                // `--env NAME` passes on a value that was never typed, so no value from that flag is printed.
                let mut env: Named<Setting> = plain(&options.env);
                env.values_mut().for_each(|setting| setting.is_secret = true);
                let launch = ServerLaunch::Command { argv, env, cwd: Some(std::env::current_dir()?) };
                Named::from_iter([(name, Server::new(launch))])
            }
        };
        mcp::read(servers, options, draft)
    }
}

/// Picks a name for a server. For example, `npx @x/server-filesystem` becomes `filesystem`.
fn server_name<'a>(parts: impl Iterator<Item = &'a str>) -> String {
    let is_specific = |word: &String| !is_one_of(word, GENERIC) && word.chars().all(char::is_alphabetic);
    parts.flat_map(words).find(is_specific).unwrap_or_else(|| "server".to_owned())
}
