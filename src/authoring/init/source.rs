//! What a starter is made from.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};

use super::document::{self, as_url};
use super::mcp::{self, Reach, Server};
use super::{Draft, config, is_among, openapi, words};

/// Words of a command or a host that say how a server is run, not what it is.
const GENERIC: &str = "npx uvx uv bunx pnpm dlx node deno bun python python3 docker run exec mcp server latest \
    index main dist build src bin js mjs ts py www api localhost";

pub(crate) enum Source {
    Command(Vec<String>),
    Mcp(String),
    Config(PathBuf),
    /// A file or a URL.
    OpenApi(String),
}

/// What the command line adds to a source.
pub(crate) struct Given {
    pub(crate) env: Vec<(String, String)>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) servers: Vec<String>,
    pub(crate) url: Option<String>,
}

impl Source {
    /// The kind of a file or a URL, where that is plain.
    pub(crate) fn of(text: String) -> anyhow::Result<Self> {
        if let Some(url) = as_url(&text) {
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

    pub(super) fn read(self, given: &Given, policy: &Path, draft: &mut Draft) -> anyhow::Result<()> {
        for (is_unused, fits, message) in [
            (given.env.is_empty(), matches!(self, Self::Command(_)), "--env is for a command"),
            (
                given.headers.is_empty(),
                matches!(self, Self::Mcp(_) | Self::OpenApi(_)),
                "--header is for --mcp or --openapi",
            ),
            (given.servers.is_empty(), matches!(self, Self::Config(_)), "--server is for --config"),
            (given.url.is_none(), matches!(self, Self::OpenApi(_)), "--url is for --openapi"),
        ] {
            ensure!(is_unused || fits, message);
        }
        let servers = match self {
            Self::OpenApi(place) => return openapi::read(&place, given, draft),
            Self::Config(path) => config::read(&path, &given.servers, &mut draft.notes)?,
            Self::Mcp(url) => {
                let host = as_url(&url).context("--mcp needs an http:// or https:// URL")?;
                let name = name_in(host.domain().unwrap_or_default().split('.'));
                vec![Server { name, reach: Reach::Url { url: (url, false), headers: given.headers.clone() } }]
            }
            Self::Command(argv) => {
                // A command runs in its policy's folder unless it is told otherwise.
                let here = std::env::current_dir()?;
                let cwd = (std::path::absolute(policy)?.parent() != Some(&here))
                    .then(|| here.display().to_string());
                // What follows a flag may be a secret, and must not become a name.
                let leading =
                    argv.iter().filter(|word| *word != "-y").take_while(|word| !word.starts_with('-'));
                let name = name_in(leading.take(2).filter_map(|word| word.rsplit('/').next()));
                let argv = argv.into_iter().map(|word| (word, false)).collect();
                vec![Server { name, reach: Reach::Command { argv, env: given.env.clone(), cwd } }]
            }
        };
        mcp::read(servers, policy, draft)
    }
}

/// `npx @x/server-filesystem` is `filesystem`.
fn name_in<'a>(parts: impl Iterator<Item = &'a str>) -> String {
    let is_telling = |word: &String| !is_among(word, GENERIC) && word.chars().all(char::is_alphabetic);
    parts.flat_map(words).find(is_telling).unwrap_or_else(|| "server".to_owned())
}
