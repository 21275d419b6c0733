//! The settings of an upstream that has a URL. They may be secrets, so no message repeats one.

use std::path::Path;
use std::time::Duration;

use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use taskgate_core::json::scalar_text;
use taskgate_core::policy::Policy;
use taskgate_core::yaml::{MapKey, Node, NodeKind, Problem, Section};
use url::Url;

use super::variables::{Secrets, expand, timeout};
use crate::upstream::task_headers::{self, HeaderPart, HeaderTemplate, ValueSource};

/// The guard sets these headers itself, as they describe how a message is sent.
const RESERVED_HEADERS: [&str; 5] =
    ["content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding"];

/// A server that is reached by URL. It holds credentials, so it does not implement `Debug`.
pub(crate) struct HttpEndpoint {
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    pub(crate) templates: Vec<HeaderTemplate>,
    pub(crate) timeout: Duration,
    pub(crate) roots: Option<Vec<CertificateDer<'static>>>,
    pub(crate) identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
}

/// `kind` is the key that holds the URL.
pub(super) fn read(
    section: &Section,
    kind: &'static str,
    folder: &Path,
    secrets: Secrets,
) -> Result<Option<HttpEndpoint>, Problem> {
    let expanded = |name| Ok::<_, Problem>(section.read(name, |node| expand(node, secrets))?.flatten());
    // An MCP URL is used as it is, so it may have a query. Paths are appended to the other kinds.
    let url = expanded(kind)?.map(|node| parse_url(&node, kind == "mcp")).transpose()?;
    let timeout = timeout(section, secrets)?;
    let (mut headers, mut templates) = (HeaderMap::new(), Vec::new());
    for (key, node) in section.map("headers")? {
        let name = header_name(key)?;
        if headers.contains_key(&name) || templates.iter().any(|it: &HeaderTemplate| it.name == name) {
            return Err(key.at.problem(format!("the header `{}` is given twice", key.name)));
        }
        match header_parts(node, secrets)?.as_deref() {
            None => {}
            Some([HeaderPart::Text(text)]) => drop(headers.insert(name, header_value(node, text)?)),
            Some(parts) => templates.push(HeaderTemplate { name, parts: parts.to_vec() }),
        }
    }
    if section.get("client_cert").is_some() || section.get("client_key").is_some() {
        section.require("client_cert").and(section.require("client_key"))?;
    }
    let Some(url) = url.filter(|_| !matches!(secrets, Secrets::Unneeded)) else { return Ok(None) };
    if url.scheme() != "https" {
        section.forbid(&["ca_file", "client_cert"], "needs an `https://` URL")?;
    }
    let certificates = |name| {
        expanded(name)?.map(|node| read_pem::<CertificateDer>(&node, folder, "certificate")).transpose()
    };
    let key = expanded("client_key")?
        .map(|node| read_pem::<PrivateKeyDer>(&node, folder, "private key"))
        .transpose()?;
    Ok(Some(HttpEndpoint {
        url,
        headers,
        templates,
        timeout,
        roots: certificates("ca_file")?,
        identity: certificates("client_cert")?.zip(key.and_then(|keys| keys.into_iter().next())),
    }))
}

/// Parses a URL whose scheme is `http` or `https`.
pub(crate) fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn parse_url(node: &Node, allows_query: bool) -> Result<Url, Problem> {
    let url = http_url(node.text()?);
    let url =
        url.ok_or_else(|| node.at.problem("not an HTTP URL").help("write it like `http://127.0.0.1:9000`"))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(node.at.problem("the URL holds credentials").help("send them under `headers`"));
    }
    if (url.query().is_some() && !allows_query) || url.fragment().is_some() {
        let problem = node.at.problem("a base URL has no query or fragment");
        return Err(problem.help("a query goes in a tool's `request`"));
    }
    Ok(url)
}

fn header_name(key: &MapKey) -> Result<HeaderName, Problem> {
    let name = HeaderName::try_from(&key.name).map_err(|_| key.at.problem("not a header name"))?;
    if RESERVED_HEADERS.contains(&name.as_str()) {
        return Err(key.at.problem(format!("the guard sets `{name}` itself")));
    }
    Ok(name)
}

/// Placeholders are found before variables are expanded, so a variable's value is never taken for one. Returns `None`
/// if a variable is left unexpanded.
fn header_parts(node: &Node, secrets: Secrets) -> Result<Option<Vec<HeaderPart>>, Problem> {
    let value = node.to_value();
    let text = scalar_text(&value).ok_or_else(|| match node.kind {
        NodeKind::Map(_) => node.expected("text").help("put quotes around a value that starts with `{`"),
        _ => node.expected("text"),
    })?;
    let parts = task_headers::split(&text).map_err(|placeholder| {
        let help = "write `{secrets.NAME}`, `{subject.NAME}` or `{params.NAME}`";
        node.at.problem(format!("`{placeholder}` is not a placeholder of a header")).help(help)
    })?;
    let expanded = |part| {
        let HeaderPart::Text(text) = part else { return Ok(Some(part)) };
        let Some(text) = expand(&Node { at: node.at, kind: NodeKind::Text(text) }, secrets)? else {
            return Ok(None);
        };
        header_value(node, text.text()?).and(Ok(Some(HeaderPart::Text(text.text()?.to_owned()))))
    };
    parts.into_iter().map(expanded).collect()
}

fn header_value(node: &Node, text: &str) -> Result<HeaderValue, Problem> {
    let mut value = HeaderValue::try_from(text.trim())
        .map_err(|_| node.at.problem("a header's value cannot hold a line break or a control character"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Checks the placeholders in the headers of every upstream against the rest of the policy.
pub(super) fn check_placeholders(root: &Node, policy: &Policy) -> Result<(), Problem> {
    let params = policy.tasks.values().flat_map(|kind| kind.params.keys()).map(String::as_str);
    let webhook = root.get("approvals").and_then(|it| it.get("webhook")?.get("upstream")?.text().ok());
    for (upstream, settings) in root.get("upstreams").and_then(|it| it.entries().ok()).unwrap_or_default() {
        for (_, node) in settings.get("headers").and_then(|it| it.entries().ok()).unwrap_or_default() {
            for part in node.text().ok().and_then(|text| task_headers::split(text).ok()).unwrap_or_default() {
                match part {
                    HeaderPart::Value(..) if webhook == Some(&upstream.name) => {
                        let problem =
                            node.at.problem("the webhook uses this upstream, and sends no task's values");
                        return Err(problem.help("give the webhook an upstream of its own"));
                    }
                    HeaderPart::Value(ValueSource::Params, name) => {
                        node.at.resolve(&name, "parameter of any task", params.clone())?;
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(())
}

pub(crate) fn read_pem<T: PemObject>(node: &Node, folder: &Path, what: &str) -> Result<Vec<T>, Problem> {
    let text = crate::files::read_text(&folder.join(node.text()?), 4 << 20)
        .map_err(|error| node.at.problem(format!("this file cannot be read: {error}")))?;
    let found =
        T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty());
    found.ok_or_else(|| node.at.problem(format!("this file holds no PEM {what}")))
}
