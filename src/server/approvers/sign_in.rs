//! Signs a person in at the provider's own login page, by OAuth's authorization code flow with PKCE.
//!
//! The browser keeps the state between the steps, so any replica can serve each of them.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method};
use serde::Deserialize;
use taskgate_core::Digest;
use taskgate_core::text::shorten;
use url::Url;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::jwt::TokenRules;
use super::principal::{AuthError, Principal};
use super::provider::{MAX_REPLY, Provider};

/// The console, as the provider knows it. It may hold a secret, so it does not implement `Debug`.
#[derive(Clone)]
pub(super) struct OidcClient {
    pub(super) id: String,
    pub(super) secret: Option<String>,
    pub(super) scopes: Vec<String>,
}

pub(crate) struct SignIn {
    pub(super) provider: Arc<Provider>,
    pub(super) rules: TokenRules,
    pub(super) client: OidcClient,
}

pub(crate) struct SignedIn {
    pub(crate) principal: Principal,
    /// The provider's ID token, which serves as the bearer token.
    pub(crate) token: String,
    pub(crate) refresh_token: Option<String>,
}

#[derive(Default, Deserialize)]
struct TokenReply {
    id_token: Option<String>,
    refresh_token: Option<String>,
    error: Option<String>,
}

impl SignIn {
    /// The address of the login page. The provider checks `redirect_uri` against those registered there.
    pub(crate) async fn login_url(
        &self,
        redirect_uri: &str,
        state: &str,
        verifier: &str,
    ) -> Result<Url, AuthError> {
        let endpoint = self.provider.endpoints().await?.authorization.clone();
        let mut url = endpoint.ok_or_else(|| unavailable("it has no login page"))?;
        let scopes = self.client.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid");
        let scopes: Vec<_> = std::iter::once("openid").chain(scopes).collect();
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
        url.query_pairs_mut()
            .extend_pairs([
                ("response_type", "code"),
                ("client_id", &self.client.id),
                ("redirect_uri", redirect_uri),
                ("scope", &scopes.join(" ")),
                ("state", state),
                ("nonce", &nonce(verifier)),
                ("code_challenge", &challenge),
                ("code_challenge_method", "S256"),
            ])
            // OpenID Connect has a provider ignore this scope unless consent is asked for.
            .extend_pairs(scopes.contains(&"offline_access").then_some(("prompt", "consent")));
        Ok(url)
    }

    pub(crate) async fn finish(
        &self,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<SignedIn, AuthError> {
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect_uri),
        ];
        self.exchange(&grant, Some(nonce(verifier))).await
    }

    pub(crate) async fn refresh(&self, refresh_token: String) -> Result<SignedIn, AuthError> {
        let grant = [("grant_type", "refresh_token"), ("refresh_token", &refresh_token)];
        let signed_in = self.exchange(&grant, None).await?;
        // A provider that sends no new refresh token means the old one to be used again.
        Ok(SignedIn { refresh_token: signed_in.refresh_token.or(Some(refresh_token)), ..signed_in })
    }

    async fn exchange(&self, grant: &[(&str, &str)], nonce: Option<String>) -> Result<SignedIn, AuthError> {
        let TokenReply { id_token, refresh_token, error } = self.ask_for_token(grant).await?;
        let token = match (error.as_deref(), id_token) {
            (None, Some(token)) => token,
            (None, None) => return Err(AuthError::Invalid("the identity provider sent no ID token")),
            (Some("invalid_grant" | "invalid_request"), _) => {
                return Err(AuthError::Invalid("this sign-in is wrong, used or too old; sign in again"));
            }
            (Some(error), _) => return Err(unavailable(&format!("it answered `{}`", shorten(error, 40)))),
        };
        let claims = self.rules.verify(&self.provider, &token).await?;
        if nonce.is_some() && claims.nonce() != nonce.as_deref() {
            return Err(AuthError::Invalid("the token belongs to another sign-in"));
        }
        Ok(SignedIn { principal: Principal::Approver(self.rules.approver(&claims)?), token, refresh_token })
    }

    async fn ask_for_token(&self, grant: &[(&str, &str)]) -> Result<TokenReply, AuthError> {
        let _permit =
            self.provider.sign_ins.try_acquire().map_err(|_| unavailable("too many sign-ins wait for it"))?;
        let endpoints = self.provider.endpoints().await?;
        let http = endpoints.token.as_ref().ok_or_else(|| unavailable("it has no token endpoint"))?;
        let (headers, form) = self.client.token_request(grant, endpoints.takes_secret_in_body);
        let no_answer = |_| unavailable("it does not answer");
        let request =
            http.request(Method::POST, String::new(), headers, Some(form.into())).map_err(no_answer)?;
        let response =
            http.exchange(request, |it| it.read_to_end(MAX_REPLY, None)).await.map_err(no_answer)?;
        let reply: TokenReply = serde_json::from_slice(&response.body).unwrap_or_default();
        if reply.error.is_none() && !response.status.is_success() {
            return Err(unavailable(&format!("it answered {}", response.status)));
        }
        Ok(reply)
    }
}

impl OidcClient {
    fn token_request(&self, grant: &[(&str, &str)], takes_secret_in_body: bool) -> (HeaderMap, String) {
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
            (ACCEPT, HeaderValue::from_static("application/json")),
        ]);
        let mut form = Serializer::new(String::new());
        form.extend_pairs(grant);
        if let Some(secret) = self.secret.as_ref().filter(|_| !takes_secret_in_body) {
            let pair = [&self.id, secret].map(|part| byte_serialize(part.as_bytes()).collect::<String>());
            let basic = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair.join(":"))));
            headers.extend(basic.map(|basic| (AUTHORIZATION, basic)));
        } else {
            form.append_pair("client_id", &self.id);
            form.extend_pairs(self.secret.iter().map(|secret| ("client_secret", secret)));
        }
        (headers, form.finish())
    }
}

/// Ties the ID token to the browser that has the verifier, even at a provider that ignores PKCE.
fn nonce(verifier: &str) -> String {
    Digest::of("nonce").chain(verifier.as_bytes()).to_string()
}

fn unavailable(why: &str) -> AuthError {
    AuthError::ProviderUnavailable(why.to_owned())
}
