//! Asks an authorization server for tokens.

use std::io;

use anyhow::anyhow;
use futures_util::future::BoxFuture;
use hyper::StatusCode;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use jiff::{SignedDuration, Timestamp};
use oauth2::basic::{BasicClient, BasicErrorResponseType, BasicTokenResponse};
use oauth2::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClientId, ClientSecret, HttpRequest, HttpResponse,
    PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::Url;

use super::fetch::Fetcher;
use super::registration::OAuthClient;

/// A token is renewed so long before it expires, or halfway through its life if that is later.
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_secs(60);

/// Where tokens come from, who asks for them, and for which MCP server.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct TokenClient {
    pub(super) token_endpoint: Url,
    pub(super) resource: String,
    #[serde(flatten)]
    pub(super) client: OAuthClient,
}

pub(super) enum Grant<'a> {
    Code { code: &'a str, verifier: &'a str, redirect_uri: &'a RedirectUrl },
    Refresh(&'a str),
    ClientCredentials { scopes: &'a [String] },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) access_token: String,
    pub(super) refresh_token: Option<String>,
    /// This is `None` if the server did not say when the access token expires.
    pub(super) renew_at: Option<Timestamp>,
}

/// The authorization server has refused the grant or the client for good, so asking again cannot help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct GrantRefused(String);

impl TokenClient {
    pub(super) async fn request(&self, fetcher: &Fetcher, grant: Grant<'_>) -> anyhow::Result<Tokens> {
        let OAuthClient { client_id, client_secret, .. } = &self.client;
        let mut client = BasicClient::new(ClientId::new(client_id.clone()))
            .set_token_uri(TokenUrl::from_url(self.token_endpoint.clone()))
            .set_auth_type(if self.client.sends_secret_in_header() {
                AuthType::BasicAuth
            } else {
                AuthType::RequestBody
            });
        if let Some(secret) = client_secret {
            client = client.set_client_secret(ClientSecret::new(secret.clone()));
        }
        let (http, resource) = (TokenEndpoint { fetcher, url: &self.token_endpoint }, &self.resource);
        let (response, sent_secret) = match grant {
            Grant::Code { code, verifier, redirect_uri } => {
                let request = client
                    .exchange_code(AuthorizationCode::new(code.to_owned()))
                    .set_pkce_verifier(PkceCodeVerifier::new(verifier.to_owned()))
                    .set_redirect_uri(std::borrow::Cow::Borrowed(redirect_uri));
                (request.add_extra_param("resource", resource).request_async(&http).await, Some(code))
            }
            Grant::Refresh(token) => {
                let refresh_token = RefreshToken::new(token.to_owned());
                let request = client.exchange_refresh_token(&refresh_token);
                (request.add_extra_param("resource", resource).request_async(&http).await, Some(token))
            }
            Grant::ClientCredentials { scopes } => {
                let request = client
                    .exchange_client_credentials()
                    .add_scopes(scopes.iter().cloned().map(Scope::new).collect::<Vec<_>>());
                (request.add_extra_param("resource", resource).request_async(&http).await, None)
            }
        };
        match response {
            Ok(response) => Ok(Tokens::from(response)),
            Err(RequestTokenError::ServerResponse(refusal)) => {
                // A server may repeat in its description what it was sent.
                let secrets = sent_secret.into_iter().chain(client_secret.as_deref());
                let why = secrets.fold(refusal.to_string(), |text, secret| text.replace(secret, "***"));
                let why = format!("the authorization server refused: {why:.300}");
                let is_final = matches!(refusal.error(), BasicErrorResponseType::InvalidGrant);
                Err(if is_final { GrantRefused(why).into() } else { anyhow!(why) })
            }
            Err(RequestTokenError::Request(error)) => Err(error.into()),
            // These errors hold the answer, and so perhaps a token.
            Err(_) => Err(anyhow!("the authorization server's answer holds no token")),
        }
    }
}

/// Lets the `oauth2` crate send its requests through the guard's own client.
struct TokenEndpoint<'a> {
    fetcher: &'a Fetcher,
    url: &'a Url,
}

impl<'c> AsyncHttpClient<'c> for TokenEndpoint<'_> {
    type Error = io::Error;
    type Future = BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.post(request))
    }
}

impl TokenEndpoint<'_> {
    async fn post(&self, request: HttpRequest) -> io::Result<HttpResponse> {
        let (head, body) = request.into_parts();
        let response = self.fetcher.send(head.method, self.url, head.headers, Some(body)).await;
        let response = response.map_err(io::Error::other)?;
        let answer = serde_json::from_slice(&response.body).map(in_standard_form);
        let Some(answer) = answer.ok().filter(|_| !response.status.is_server_error()) else {
            return Err(io::Error::other(format!(
                "the authorization server gave no token, with {}",
                response.status
            )));
        };
        let mut standard = HttpResponse::new(serde_json::to_vec(&answer)?);
        // Some servers send an error with the status 200, and some a token with 201.
        if !response.status.is_success() || !answer.contains_key("access_token") {
            *standard.status_mut() = StatusCode::BAD_REQUEST;
        }
        standard.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(standard)
    }
}

/// Mends the common departures from RFC 6749. A token that cannot be read is lost, and with it perhaps the login.
fn in_standard_form(mut answer: Map<String, Value>) -> Map<String, Value> {
    answer.retain(|key, value| key != "scope" && !value.is_null() && *value != "");
    answer.entry("token_type").or_insert("Bearer".into());
    if let Some(lifetime) = answer.get_mut("expires_in") {
        let seconds = lifetime.as_f64().or_else(|| lifetime.as_str()?.parse().ok());
        *lifetime = seconds.filter(|seconds| *seconds >= 1.0).map(|seconds| seconds as u32).into();
    }
    answer
}

impl From<BasicTokenResponse> for Tokens {
    fn from(response: BasicTokenResponse) -> Self {
        let lifetime = response.expires_in().and_then(|it| SignedDuration::try_from(it).ok());
        Self {
            access_token: response.access_token().secret().clone(),
            refresh_token: response.refresh_token().map(|token| token.secret().clone()),
            renew_at: lifetime
                .and_then(|it| Timestamp::now().checked_add(it - RENEWAL_MARGIN.min(it / 2)).ok()),
        }
    }
}
