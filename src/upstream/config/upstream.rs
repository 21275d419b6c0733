//! One entry under a policy's `upstreams`.

use std::path::Path;

use taskgate_core::policy::UPSTREAM_SYNTAX;
use taskgate_core::text::names;
use taskgate_core::yaml::{Node, Problem};

use super::command::{self, ChildCommand};
use super::http::{self, HttpEndpoint};
use super::oauth::{self, OAuthSettings};
use super::variables::Secrets;

const KINDS: [&str; 5] = ["http", "mcp", "command", "openai", "anthropic"];

pub(crate) enum UpstreamConfig {
    Http(HttpEndpoint),
    Mcp(McpEndpoint),
    Model(ModelEndpoint),
}

pub(crate) enum McpEndpoint {
    /// The settings are `None` if the server is never sent an OAuth token.
    Url(HttpEndpoint, Option<Box<OAuthSettings>>),
    Command(ChildCommand),
}

/// A model's API, which only `/llm` can reach.
pub(crate) struct ModelEndpoint {
    pub(crate) api: ModelApi,
    /// Whether values are captured from the tool results that the model's client sends.
    pub(crate) trust_client_results: bool,
    /// Whether a provider's own tool that the task does not grant is left out, and the request is not refused.
    pub(crate) omit_hosted_tools: bool,
    pub(crate) upstream: HttpEndpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModelApi {
    OpenAi,
    Anthropic,
}

/// Returns `None` under [`Secrets::Unneeded`], after checking the settings that need no secret.
pub(super) fn read(node: &Node, folder: &Path, secrets: Secrets) -> Result<Option<UpstreamConfig>, Problem> {
    let section = UPSTREAM_SYNTAX.read(node)?;
    let kinds: Vec<_> = KINDS.into_iter().filter(|kind| section.get(kind).is_some()).collect();
    let [kind] = kinds[..] else {
        return Err(section.at.problem(format!("an upstream needs exactly one of {}", names(KINDS))));
    };
    if kind != "command" {
        section.forbid(&["env", "cwd", "isolate"], "is for a `command`")?;
    }
    if kind != "mcp" {
        section.forbid(&["oauth"], "is for an `mcp` upstream")?;
    }
    let endpoint = || http::read(&section, kind, folder, secrets);
    if matches!(kind, "openai" | "anthropic") {
        let api = if kind == "openai" { ModelApi::OpenAi } else { ModelApi::Anthropic };
        let trust_client_results = section.read("trust_client_results", Node::flag)?.unwrap_or(false);
        let omit_hosted_tools = section.read("omit_hosted_tools", Node::flag)?.unwrap_or(false);
        let model = endpoint()?.map(|upstream| ModelEndpoint {
            api,
            trust_client_results,
            omit_hosted_tools,
            upstream,
        });
        return Ok(model.map(UpstreamConfig::Model));
    }
    section.forbid(
        &["trust_client_results", "omit_hosted_tools"],
        "is for an `openai` or `anthropic` upstream",
    )?;
    Ok(match kind {
        "http" => endpoint()?.map(UpstreamConfig::Http),
        "mcp" => {
            let oauth = oauth::read(&section, secrets)?.map(Box::new);
            endpoint()?.map(|url| UpstreamConfig::Mcp(McpEndpoint::Url(url, oauth)))
        }
        _ => command::read(&section, folder, secrets)?.map(McpEndpoint::Command).map(UpstreamConfig::Mcp),
    })
}
