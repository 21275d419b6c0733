//! The `upstreams` of a policy. Their values may be secrets, so no message here repeats one.

use std::path::Path;
use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use taskgate_core::json::scalar_text;
use taskgate_core::policy::UPSTREAM_SYNTAX;
use taskgate_core::text::names;
use taskgate_core::yaml::{Key, Kind, Node, Problem, Section};
use url::Url;

use super::{ChildCommand, Secrets, commands};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MODEL_TIMEOUT: Duration = Duration::from_secs(600);
/// The guard frames each request itself.
const FRAMING: [&str; 5] =
    ["content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding"];

const KINDS: [&str; 5] = ["http", "mcp", "command", "openai", "anthropic"];
const MODELS: [(&str, ModelApi); 2] = [("openai", ModelApi::OpenAi), ("anthropic", ModelApi::Anthropic)];

pub(crate) enum UpstreamConfig {
    Http(Box<HttpEndpoint>),
    Mcp(McpEndpoint),
    Model(Box<ModelEndpoint>),
}

/// A server that is reached by URL. It holds credentials, so it does not implement `Debug`.
pub(crate) struct HttpEndpoint {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) timeout: Duration,
    pub(crate) roots: Option<Vec<CertificateDer<'static>>>,
    pub(crate) identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
}

pub(crate) enum McpEndpoint {
    Url(Box<HttpEndpoint>),
    Command(ChildCommand),
}

/// A model's API, which only `/llm` can reach.
pub(crate) struct ModelEndpoint {
    pub(crate) api: ModelApi,
    /// Whether values are captured from the tool results that the model's client sends.
    pub(crate) trust_client_results: bool,
    pub(crate) upstream: HttpEndpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModelApi {
    OpenAi,
    Anthropic,
}

/// `None` when secrets are not to be had; then only what needs none is checked.
pub(super) fn upstream(
    node: &Node,
    folder: &Path,
    secrets: Secrets,
) -> Result<Option<UpstreamConfig>, Problem> {
    let section = UPSTREAM_SYNTAX.read(node)?;
    if KINDS.iter().filter(|kind| section.get(kind).is_some()).count() != 1 {
        return Err(section.at.problem(format!("an upstream needs exactly one of {}", names(KINDS))));
    }
    if section.get("command").is_none() {
        section.forbid(&["env", "cwd"], "is for a `command`")?;
    }
    if let Some((kind, api)) = MODELS.into_iter().find(|(kind, _)| section.get(kind).is_some()) {
        let trust_client_results = section.read("trust_client_results", Node::flag)?.unwrap_or(false);
        return Ok(by_url(&section, kind, folder, secrets)?.map(|upstream| {
            UpstreamConfig::Model(Box::new(ModelEndpoint { api, trust_client_results, upstream }))
        }));
    }
    section.forbid(&["trust_client_results"], "is for an `openai` or `anthropic` upstream")?;
    Ok(match section.get("http") {
        Some(_) => by_url(&section, "http", folder, secrets)?
            .map(|upstream| UpstreamConfig::Http(Box::new(upstream))),
        None => commands::server(&section, folder, secrets)?.map(UpstreamConfig::Mcp),
    })
}

pub(super) fn timeout(section: &Section, secrets: Secrets) -> Result<Duration, Problem> {
    let timeout = section.read("timeout", |node| expand(node, secrets))?.flatten();
    let is_model = MODELS.iter().any(|(kind, _)| section.get(kind).is_some());
    let default = if is_model { MODEL_TIMEOUT } else { DEFAULT_TIMEOUT };
    Ok(timeout.map(|node| node.duration()).transpose()?.map_or(default, |it| it.unsigned_abs()))
}

pub(super) fn by_url(
    section: &Section,
    kind: &'static str,
    folder: &Path,
    secrets: Secrets,
) -> Result<Option<HttpEndpoint>, Problem> {
    let expanded = |name| Ok::<_, Problem>(section.read(name, |node| expand(node, secrets))?.flatten());
    // An MCP URL is used whole, so it may have a query; the others are a base for paths.
    let url = expanded(kind)?.map(|node| url(&node, kind == "mcp")).transpose()?;
    let timeout = timeout(section, secrets)?;
    let mut headers = HeaderMap::new();
    for (name, value) in section.map("headers")? {
        header(&mut headers, name, expand(value, secrets)?)?;
    }
    if section.get("client_cert").is_some() || section.get("client_key").is_some() {
        section.require("client_cert").and(section.require("client_key"))?;
    }
    let Some(url) = url.filter(|_| !matches!(secrets, Secrets::Unneeded)) else { return Ok(None) };
    if url.scheme() != "https" {
        section.forbid(&["ca_file", "client_cert"], "needs an `https://` URL")?;
    }
    let certificates =
        |name| expanded(name)?.map(|node| pem::<CertificateDer>(&node, folder, "certificate")).transpose();
    let key =
        expanded("client_key")?.map(|node| pem::<PrivateKeyDer>(&node, folder, "private key")).transpose()?;
    Ok(Some(HttpEndpoint {
        url,
        headers,
        timeout,
        roots: certificates("ca_file")?,
        identity: certificates("client_cert")?.zip(key.and_then(|keys| keys.into_iter().next())),
    }))
}

fn url(node: &Node, is_whole: bool) -> Result<Url, Problem> {
    let url = Url::parse(node.text()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| node.at.problem("not an HTTP URL").help("write it like `http://127.0.0.1:9000`"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(node.at.problem("the URL holds credentials").help("send them under `headers`"));
    }
    if (url.query().is_some() && !is_whole) || url.fragment().is_some() {
        return Err(node
            .at
            .problem("a base URL has no query or fragment")
            .help("a query goes in a tool's `request`"));
    }
    Ok(url)
}

fn header(headers: &mut HeaderMap, key: &Key, value: Option<Node>) -> Result<(), Problem> {
    let name = HeaderName::try_from(&key.name).map_err(|_| key.at.problem("not a header name"))?;
    if FRAMING.contains(&name.as_str()) {
        return Err(key.at.problem(format!("the guard sets `{name}` itself")));
    }
    let Some(node) = value else { return Ok(()) };
    let mut value = HeaderValue::try_from(node.text()?.trim())
        .map_err(|_| node.at.problem("a header's value cannot hold a line break or a control character"))?;
    value.set_sensitive(true);
    match headers.try_insert(name, value) {
        Ok(None) => Ok(()),
        _ => Err(key.at.problem(format!("the header `{}` is given twice", key.name))),
    }
}

fn pem<T: PemObject>(node: &Node, folder: &Path, what: &str) -> Result<Vec<T>, Problem> {
    let text = crate::files::read_text(&folder.join(node.text()?), 4 << 20)
        .map_err(|error| node.at.problem(format!("this file cannot be read: {error}")))?;
    let found =
        T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty());
    found.ok_or_else(|| node.at.problem(format!("this file holds no PEM {what}")))
}

/// Replaces `${VAR}` and `${VAR:-default}`; `$${` stands for `${`. `None` if a variable is needed
/// and secrets are not to be had.
pub(super) fn expand(node: &Node, secrets: Secrets) -> Result<Option<Node>, Problem> {
    expand_noting(node, secrets, &mut Vec::new())
}

/// As [`expand`], adding each variable's value to `used`.
pub(super) fn expand_noting(
    node: &Node,
    secrets: Secrets,
    used: &mut Vec<String>,
) -> Result<Option<Node>, Problem> {
    let value = node.to_value();
    let text = scalar_text(&value).ok_or_else(|| node.expected("text"))?;
    let (mut out, mut rest) = (String::new(), &*text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            out.extend([before, "${"]);
            rest = after;
            continue;
        }
        let malformed = || node.at.problem("a variable is written `${NAME}` or `${NAME:-default}`");
        let (inside, after) = after.split_once('}').ok_or_else(malformed)?;
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(malformed());
        }
        let set = match secrets {
            Secrets::Environment => std::env::var(name).ok(),
            Secrets::Given(pairs) => pairs.iter().find(|(known, _)| known == name).map(|(_, it)| it.clone()),
            Secrets::Unneeded => return Ok(None),
        };
        let value = set.as_deref().filter(|value| !value.is_empty()).or(default).ok_or_else(|| {
            let help = format!("set it, or give a default: `${{{name}:-…}}`");
            node.at.problem(format!("the variable `{name}` is not set")).help(help)
        })?;
        out.extend([before, value]);
        used.push(value.to_owned());
        rest = after;
    }
    Ok(Some(Node { at: node.at, kind: Kind::Text(out + rest) }))
}
