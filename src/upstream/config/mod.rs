//! Loads a policy file together with its lock file, and the addresses and credentials of its upstreams.

mod command;
mod http;
mod oauth;
mod upstream;
mod variables;
mod webhook;

use std::path::{Path, PathBuf};

use taskgate_core::policy::{CODING_AGENT, Includes, Named, Policy, ToolLists, parse_lock};
use taskgate_core::yaml::{Node, Position, Problems};

pub(crate) use self::command::ChildCommand;
pub(crate) use self::http::{HttpEndpoint, http_url, read_pem};
pub(crate) use self::oauth::{OAuthSettings, loopback_url};
pub(crate) use self::upstream::{McpEndpoint, ModelApi, ModelEndpoint, UpstreamConfig};
pub(crate) use self::variables::{Secrets, expand};
pub(crate) use self::webhook::WebhookKeys;
use crate::files::read_text;

pub(crate) const MAX_POLICY: u64 = 16 << 20;
const MAX_LOCK: u64 = 64 << 20;

/// A policy, and how to reach its upstreams. Credentials are kept here and never in the [`Policy`].
pub(crate) struct PolicyFile {
    pub(crate) policy: Policy,
    /// This is empty if the file was loaded with [`Secrets::Unneeded`].
    pub(crate) upstreams: Named<UpstreamConfig>,
    pub(crate) webhook_keys: WebhookKeys,
}

/// Loads a policy for a job that contacts no upstream.
pub(crate) fn load_policy(path: &Path) -> Result<Policy, Problems> {
    Ok(PolicyFile::load(path, Secrets::Unneeded)?.policy)
}

impl PolicyFile {
    /// Reads a policy, and the lock file beside it if there is one.
    pub(crate) fn load(path: &Path, secrets: Secrets) -> Result<Self, Problems> {
        let lock_path = lock_path(path);
        let lock = read_lock(&lock_path).map_err(|why| whole_file_problem(&lock_path, why))?;
        let mut file = Self::load_against(path, secrets, lock.as_ref().unwrap_or(&ToolLists::default()))?;
        file.policy.lock = lock;
        Ok(file)
    }

    /// Checks the names of MCP tools and their arguments against `listings`, and reads no lock file.
    pub(crate) fn load_against(
        path: &Path,
        secrets: Secrets,
        listings: &ToolLists,
    ) -> Result<Self, Problems> {
        let text = policy_text(path)
            .map_err(|error| whole_file_problem(path, format!("cannot be read: {error}")))?;
        Self::parse(&text, path, secrets, listings)
    }

    /// `path` names the text in messages, and relative paths start at its folder.
    pub(crate) fn parse(
        text: &str,
        path: &Path,
        secrets: Secrets,
        listings: &ToolLists,
    ) -> Result<Self, Problems> {
        let root = Node::parse(text).map_err(|problem| Problems::new(path, text, vec![problem]))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let (mut upstreams, mut problems) = (Named::default(), Vec::new());
        for (key, node) in root.get("upstreams").and_then(|node| node.entries().ok()).unwrap_or_default() {
            match upstream::read(node, folder, secrets) {
                Ok(config) => upstreams.extend(config.map(|config| (key.name.clone(), config))),
                Err(problem) => problems.push(problem),
            }
        }
        let webhook_keys =
            WebhookKeys::read(&root, secrets).map_err(|it| problems.push(it)).unwrap_or_default();
        let mut includes = Includes::default();
        let read_file = &mut |path: &Path| read_text(path, MAX_POLICY).map_err(|error| error.to_string());
        let included = includes.read(&root, folder, read_file).map_err(|problem| vec![problem]);
        let policy = included.and_then(|()| Policy::parse_with(text, &root, &includes, folder, listings));
        problems
            .extend(policy.as_ref().ok().and_then(|policy| http::check_placeholders(&root, policy).err()));
        match policy {
            Ok(policy) if problems.is_empty() => Ok(Self { policy, upstreams, webhook_keys }),
            policy => {
                problems.extend(policy.err().into_iter().flatten());
                Err(Problems::new(path, text, problems).with_included(includes.files))
            }
        }
    }

    pub(crate) fn has_mcp_servers(&self) -> bool {
        self.upstreams.values().any(|config| matches!(config, UpstreamConfig::Mcp(_)))
    }
}

/// The name of the built-in policy for coding agents stands for a policy that only includes it.
pub(crate) fn policy_text(path: &Path) -> std::io::Result<String> {
    if path == Path::new(CODING_AGENT) {
        return Ok(format!("version: 1\ninclude: [{CODING_AGENT}]\n"));
    }
    read_text(path, MAX_POLICY)
}

/// The lock file of `tools.yaml` is `tools.lock.json`.
pub(crate) fn lock_path(policy: &Path) -> PathBuf {
    policy.with_extension("lock.json")
}

/// Returns `None` if there is no such file.
pub(crate) fn read_lock(path: &Path) -> Result<Option<ToolLists>, String> {
    match read_text(path, MAX_LOCK) {
        Ok(text) => parse_lock(&text).map(Some),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(format!("cannot be read: {error}")),
    }
}

fn whole_file_problem(path: &Path, message: String) -> Problems {
    Problems::new(path, "", vec![Position::default().problem(message)])
}
