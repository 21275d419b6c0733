//! The guard as a client of an authorization server: one that the policy names, or one that registers itself (RFC 7591).

use anyhow::{Context, ensure};
use hyper::{HeaderMap, Method};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::discovery::{AuthorizationServer, Discovery};
use super::fetch::Fetcher;
use crate::upstream::config::OAuthSettings;

const NO_SECRET: &str = "none";
const SECRET_IN_HEADER: &str = "client_secret_basic";
const SECRET_IN_BODY: &str = "client_secret_post";

/// The fields have the names that they have in the answer to a registration.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct OAuthClient {
    pub(super) client_id: String,
    pub(super) client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

impl OAuthClient {
    pub(super) fn configured(settings: &OAuthSettings, server: &AuthorizationServer) -> Option<Self> {
        let method = match settings.sends_secret_in_header {
            Some(true) => SECRET_IN_HEADER,
            Some(false) => SECRET_IN_BODY,
            None => first_supported(server, &[SECRET_IN_HEADER, SECRET_IN_BODY]),
        };
        Some(Self {
            client_id: settings.client_id.clone()?,
            client_secret: settings.client_secret.clone(),
            token_endpoint_auth_method: Some(method.to_owned()),
        })
    }

    pub(super) async fn register(
        fetcher: &Fetcher,
        found: &Discovery,
        redirect_uri: &str,
    ) -> anyhow::Result<Self> {
        let advice = "register a client there by hand, and give its id as `oauth.client_id` or --client-id";
        let endpoint = found.server.registration_endpoint.as_ref();
        let endpoint = endpoint
            .with_context(|| format!("{} lets no client register itself; {advice}", found.server.issuer))?;
        let method = first_supported(&found.server, &[NO_SECRET, SECRET_IN_HEADER, SECRET_IN_BODY]);
        let mut request = serde_json::Map::from_iter(
            [
                ("client_name", json!("taskgate")),
                ("application_type", json!("native")),
                ("redirect_uris", json!([redirect_uri])),
                ("grant_types", json!(["authorization_code", "refresh_token"])),
                ("response_types", json!(["code"])),
                ("token_endpoint_auth_method", json!(method)),
            ]
            .map(|(key, value)| (key.to_owned(), value)),
        );
        if !found.scopes.is_empty() {
            request.insert("scope".to_owned(), found.scopes.join(" ").into());
        }
        let body = serde_json::to_vec(&request)?;
        let response = fetcher.send(Method::POST, endpoint, HeaderMap::new(), Some(body)).await?;
        let answer: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let why = answer
            .get("error_description")
            .or(answer.get("error"))
            .and_then(Value::as_str)
            .unwrap_or("no reason");
        ensure!(
            response.status.is_success(),
            "the registration was refused with {} ({why:.300}); {advice}",
            response.status
        );
        let mut client =
            Self::deserialize(answer).ok().context("the answer to the registration names no client")?;
        client.token_endpoint_auth_method.get_or_insert_with(|| method.to_owned());
        client.client_secret.take_if(|secret| secret.is_empty());
        Ok(client)
    }

    pub(super) fn sends_secret_in_header(&self) -> bool {
        self.token_endpoint_auth_method.as_deref() == Some(SECRET_IN_HEADER)
    }
}

/// Returns the first of `methods` that the server lists, or else the very first.
fn first_supported(server: &AuthorizationServer, methods: &[&'static str]) -> &'static str {
    let is_listed = |method: &&&str| {
        server.token_endpoint_auth_methods_supported.iter().flatten().any(|it| it == **method)
    };
    methods.iter().find(is_listed).or(methods.first()).unwrap_or(&NO_SECRET)
}
