//! The `oauth` settings of an MCP server that has a URL.

use hyper::header::AUTHORIZATION;
use taskgate_core::policy::OAUTH_SYNTAX;
use taskgate_core::yaml::{Node, Problem, Section};
use url::{Host, Url};

use super::http::http_url;
use super::variables::{Secrets, expand};

/// It may hold a client's secret, so it does not implement `Debug`.
#[derive(Clone, Default)]
pub(crate) struct OAuthSettings {
    /// Whether the policy has the key `oauth`. If not, a login is used if there is one, and is not required.
    pub(crate) is_required: bool,
    /// Whether the guard gets tokens with the client's own credentials, and not with a person's login.
    pub(crate) is_service: bool,
    pub(crate) issuer: Option<Url>,
    pub(crate) client_id: Option<String>,
    pub(crate) client_secret: Option<String>,
    /// Whether the secret goes in a header and not in the body, if the policy says.
    pub(crate) sends_secret_in_header: Option<bool>,
    pub(crate) scopes: Option<Vec<String>>,
    pub(crate) redirect_uri: Option<Url>,
    pub(crate) account: Option<String>,
}

/// Returns `None` for an upstream that has no `oauth`, and has `headers` or a certificate. Those may be a user's own
/// credentials, to which the operator's login must not be added.
pub(super) fn read(upstream: &Section, secrets: Secrets) -> Result<Option<OAuthSettings>, Problem> {
    let Some(node) = upstream.get("oauth") else {
        let has_credentials = !upstream.map("headers")?.is_empty() || upstream.get("client_cert").is_some();
        return Ok((!has_credentials).then(OAuthSettings::default));
    };
    if let Some((key, _)) = upstream.map("headers")?.iter().find(|(key, _)| AUTHORIZATION == *key.name) {
        return Err(key.at.problem("with `oauth`, the guard sets `Authorization` itself"));
    }
    let section = OAUTH_SYNTAX.read(node)?;
    let grants = [("authorization_code", false), ("client_credentials", true)];
    let is_service = section.read("grant", |node| node.choice(&grants))?.unwrap_or(false);
    if is_service {
        section.require("client_secret")?;
        section.forbid(&["redirect_uri", "account"], "is for a person's login")?;
    }
    if section.get("client_secret").is_some() {
        section.require("client_id")?;
        let why = "name the authorization server that gave out the secret, so that no other can ask for it";
        section.require("issuer").map_err(|problem| problem.help(why))?;
    }
    let expanded = |name| Ok::<_, Problem>(section.read(name, |node| expand(node, secrets))?.flatten());
    let text = |name| expanded(name)?.map(|node| node.text().map(str::to_owned)).transpose();
    let scopes = |node: &Node| {
        let lists = node.items().iter().map(Node::text).collect::<Result<Vec<_>, _>>()?;
        Ok(lists.iter().flat_map(|list| list.split_whitespace()).map(str::to_owned).collect())
    };
    let issuer = |node: Node| http_url(node.text()?).ok_or_else(|| node.at.problem("not an HTTP URL"));
    let redirect_uri = |node: Node| loopback_url(node.text()?).map_err(|why| node.at.problem(why));
    let methods = [("client_secret_basic", true), ("client_secret_post", false)];
    Ok(Some(OAuthSettings {
        is_required: true,
        is_service,
        issuer: expanded("issuer")?.map(issuer).transpose()?,
        client_id: text("client_id")?,
        client_secret: text("client_secret")?,
        sends_secret_in_header: section.read("token_endpoint_auth_method", |node| node.choice(&methods))?,
        scopes: section.read("scopes", scopes)?,
        redirect_uri: expanded("redirect_uri")?.map(redirect_uri).transpose()?,
        account: text("account")?,
    }))
}

/// Parses a URL at which `taskgate login` can listen for the browser.
pub(crate) fn loopback_url(text: &str) -> Result<Url, &'static str> {
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let url = http_url(text).filter(|url| url.scheme() == "http" && is_loopback(url));
    url.ok_or("not a loopback URL like `http://127.0.0.1:8123/callback`")
}
