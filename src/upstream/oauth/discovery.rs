//! Finds an MCP server's authorization server, from the metadata of RFC 9728 and RFC 8414.

use anyhow::{Context, bail, ensure};
use hyper::header::{ACCEPT, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::{Position, Url};

use super::challenge::Challenge;
use super::fetch::Fetcher;
use crate::upstream::config::{OAuthSettings, http_url};
use crate::upstream::proxy::is_loopback;

/// A request that changes nothing, and that a protected server answers with its challenge.
const PING: &str = r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#;

pub(super) struct Discovery {
    /// The MCP server's name in the `resource` parameter, which keeps a token from working at any other server.
    pub(super) resource: String,
    pub(super) scopes: Vec<String>,
    pub(super) server: AuthorizationServer,
}

#[derive(Deserialize)]
pub(super) struct AuthorizationServer {
    pub(super) issuer: String,
    pub(super) token_endpoint: Url,
    pub(super) authorization_endpoint: Option<Url>,
    pub(super) registration_endpoint: Option<Url>,
    pub(super) scopes_supported: Option<Vec<String>>,
    pub(super) code_challenge_methods_supported: Option<Vec<String>>,
    pub(super) token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub(super) authorization_response_iss_parameter_supported: Option<bool>,
}

#[derive(Deserialize)]
struct ProtectedResource {
    resource: String,
    authorization_servers: Option<Vec<Url>>,
    scopes_supported: Option<Vec<String>>,
}

pub(super) async fn discover(fetcher: &Fetcher, settings: &OAuthSettings) -> anyhow::Result<Discovery> {
    let url = &fetcher.server.url;
    let accept =
        HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"))]);
    let refusal = fetcher.send(Method::POST, url, accept, Some(PING.into())).await?;
    let challenge = Challenge::of(&refusal.headers).unwrap_or_default();
    let check = |other: &Url| check_transport(other, url, settings);

    let named = challenge.resource_metadata.and_then(|it| url.join(&it).ok());
    named.iter().try_for_each(check)?;
    let well_known = "/.well-known/oauth-protected-resource";
    let usual = [format!("{well_known}{}", url.path().trim_end_matches('/')), well_known.to_owned()];
    let places = named.into_iter().chain(usual.iter().filter_map(|path| with_path(url, path))).collect();
    // A server of MCP's revision 2025-03-26 has no such metadata, and is its own authorization server.
    let metadata = first_document(fetcher, places).await?.unwrap_or_else(|| ProtectedResource {
        resource: url[..Position::AfterPath].trim_end_matches('/').to_owned(),
        authorization_servers: None,
        scopes_supported: None,
    });
    ensure!(
        covers(&metadata.resource, url),
        "the server's metadata describes another server: {}",
        metadata.resource
    );

    let issuer = settings.issuer.clone().or(metadata.authorization_servers.into_iter().flatten().next());
    let issuer =
        issuer.or_else(|| with_path(url, "/")).context("the server names no authorization server")?;
    check(&issuer)?;
    let server = authorization_server(fetcher, &issuer).await?;
    let endpoints = [
        Some(&server.token_endpoint),
        server.authorization_endpoint.as_ref(),
        server.registration_endpoint.as_ref(),
    ];
    endpoints.into_iter().flatten().try_for_each(check)?;

    let asked_for = challenge.scope.map(|list| list.split_whitespace().map(str::to_owned).collect());
    let scopes = settings.scopes.clone().or(asked_for).or(metadata.scopes_supported).unwrap_or_default();
    Ok(Discovery { resource: metadata.resource, scopes, server })
}

async fn authorization_server(fetcher: &Fetcher, issuer: &Url) -> anyhow::Result<AuthorizationServer> {
    let path = issuer.path().trim_end_matches('/');
    let paths = [
        format!("/.well-known/oauth-authorization-server{path}"),
        format!("/.well-known/openid-configuration{path}"),
        format!("{path}/.well-known/openid-configuration"),
    ];
    let places = paths.iter().filter_map(|path| with_path(issuer, path)).collect();
    let Some(server) = first_document::<AuthorizationServer>(fetcher, places).await? else {
        bail!("{issuer} has no OAuth metadata; if the server takes a fixed key, give that under `headers`");
    };
    let is_same = |named: Url| named.as_str().trim_end_matches('/') == issuer.as_str().trim_end_matches('/');
    ensure!(
        http_url(&server.issuer).is_some_and(is_same),
        "the metadata of {issuer} is that of {}",
        server.issuer
    );
    Ok(server)
}

async fn first_document<T: DeserializeOwned>(
    fetcher: &Fetcher,
    mut places: Vec<Url>,
) -> anyhow::Result<Option<T>> {
    places.dedup();
    for place in &places {
        let response = fetcher.send(Method::GET, place, HeaderMap::new(), None).await?;
        ensure!(!response.status.is_server_error(), "a request for OAuth metadata got {}", response.status);
        if let (StatusCode::OK, Ok(document)) = (response.status, serde_json::from_slice(&response.body)) {
            return Ok(Some(document));
        }
    }
    Ok(None)
}

fn with_path(url: &Url, path: &str) -> Option<Url> {
    http_url(&format!("{}{path}", url.origin().ascii_serialization()))
}

/// Whether `resource` is the server's URL or a parent of it. Otherwise the server could ask for another server's tokens.
fn covers(resource: &str, server: &Url) -> bool {
    let folder = |url: &Url| format!("{}/", url.path().trim_end_matches('/'));
    http_url(resource)
        .is_some_and(|it| it.origin() == server.origin() && folder(server).starts_with(&folder(&it)))
}

/// A URL that metadata names must be HTTPS and not on this machine, unless the policy itself names such a place.
fn check_transport(url: &Url, server: &Url, settings: &OAuthSettings) -> anyhow::Result<()> {
    let is_like = |chosen: &Url| url.origin() == chosen.origin() || (is_loopback(url) && is_loopback(chosen));
    let is_chosen = is_like(server) || settings.issuer.as_ref().is_some_and(is_like);
    let is_safe = (url.scheme() == "https" && !is_loopback(url))
        || (matches!(url.scheme(), "http" | "https") && is_chosen);
    ensure!(is_safe, "the OAuth metadata names {url}, which is not a remote https:// URL");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metadata_can_name_neither_another_resource_nor_an_unprotected_place() {
        let server = Url::parse("https://a.test/team/mcp?key=1").unwrap();
        for resource in ["https://a.test", "https://A.test:443/team/", "https://a.test/team/mcp"] {
            assert!(covers(resource, &server), "{resource}");
        }
        for resource in
            ["https://b.test/team/mcp", "http://a.test", "https://a.test/te", "https://a.test/other", "urn:a"]
        {
            assert!(!covers(resource, &server), "{resource}");
        }
        let check = |url: &str| check_transport(&url.parse().unwrap(), &server, &OAuthSettings::default());
        check("https://login.test/token").unwrap();
        for url in ["http://login.test", "http://a.test", "https://localhost", "file:///x", "javascript:x"] {
            assert!(check(url).is_err(), "{url}");
        }
    }
}
