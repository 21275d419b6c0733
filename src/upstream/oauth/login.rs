//! A person's login to an MCP server: the authorization code flow with PKCE.

use anyhow::{Context, bail, ensure};
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope};
use url::Url;

use super::callback::{CallbackListener, parameter};
use super::discovery::{AuthorizationServer, discover};
use super::fetch::Fetcher;
use super::grants::{Grant, TokenClient};
use super::login_file::{Login, LoginFile};
use super::registration::OAuthClient;
use crate::upstream::config::{HttpEndpoint, OAuthSettings};

/// Some authorization servers give a refresh token only for this scope.
const OFFLINE_ACCESS: &str = "offline_access";

/// A login that waits for the person.
pub(crate) struct PendingLogin {
    /// The page that the person opens.
    pub(crate) page: Url,
    pub(crate) file: LoginFile,
    fetcher: Fetcher,
    server: AuthorizationServer,
    source: TokenClient,
    listener: CallbackListener,
    state: CsrfToken,
    verifier: PkceCodeVerifier,
}

impl PendingLogin {
    pub(crate) async fn start(
        upstream: &str,
        endpoint: &HttpEndpoint,
        settings: &OAuthSettings,
    ) -> anyhow::Result<Self> {
        let file = LoginFile::of(&endpoint.url, settings.account.as_deref());
        let file = file.context("there is no home folder; set TASKGATE_LOGINS to a folder for logins")?;
        // Find out now, and not after the person has agreed, whether the login can be stored.
        drop(file.lock().await?);
        let fetcher = Fetcher::new(upstream, endpoint);
        let mut found = discover(&fetcher, settings).await?;
        let (server, issuer) = (&found.server, &found.server.issuer);
        let page = server
            .authorization_endpoint
            .clone()
            .with_context(|| format!("{issuer} has no login for people"))?;
        let has_pkce = server
            .code_challenge_methods_supported
            .as_ref()
            .is_none_or(|all| all.iter().any(|it| it == "S256"));
        ensure!(has_pkce, "{issuer} does not support PKCE with S256");
        let has_offline_access = |scopes: &Vec<String>| scopes.iter().any(|it| it == OFFLINE_ACCESS);
        // With no scope at all, the server grants its default ones, which naming one would switch off.
        if server.scopes_supported.as_ref().is_some_and(has_offline_access)
            && !found.scopes.is_empty()
            && !has_offline_access(&found.scopes)
        {
            found.scopes.push(OFFLINE_ACCESS.to_owned());
        }

        let listener = CallbackListener::bind(settings.redirect_uri.as_ref()).await?;
        let client = match OAuthClient::configured(settings, server) {
            Some(client) => client,
            None => OAuthClient::register(&fetcher, &found, listener.url.as_str()).await?,
        };
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (mut page, state) = BasicClient::new(ClientId::new(client.client_id.clone()))
            .set_auth_uri(AuthUrl::from_url(page))
            .set_redirect_uri(RedirectUrl::from_url(listener.url.clone()))
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(challenge)
            .add_scopes(found.scopes.iter().cloned().map(Scope::new))
            .add_extra_param("resource", &found.resource)
            .url();
        // OpenID Connect grants this scope only together with a consent page.
        if has_offline_access(&found.scopes) {
            page.query_pairs_mut().append_pair("prompt", "consent");
        }
        let source =
            TokenClient { token_endpoint: server.token_endpoint.clone(), resource: found.resource, client };
        Ok(Self { page, file, fetcher, server: found.server, source, listener, state, verifier })
    }

    /// Returns the URL with which a browser on this machine comes back.
    pub(crate) async fn wait_for_browser(&self) -> anyhow::Result<Url> {
        self.listener.wait(self.state.secret()).await
    }

    /// Whether this is the URL at which the browser ends this login.
    pub(crate) fn is_answered_by(&self, url: &Url) -> bool {
        url.path() == self.listener.url.path()
            && parameter(url, "state").as_ref() == Some(self.state.secret())
    }

    /// Gets the tokens and stores them. Returns whether the guard can renew them by itself.
    pub(crate) async fn finish(&self, answer: &Url) -> anyhow::Result<bool> {
        ensure!(self.is_answered_by(answer), "the answer belongs to another login");
        // RFC 9207: a code from one authorization server must not be sent to another.
        let is_from_issuer = match parameter(answer, "iss") {
            Some(issuer) => issuer == self.server.issuer,
            None => self.server.authorization_response_iss_parameter_supported != Some(true),
        };
        ensure!(is_from_issuer, "the answer does not come from {}", self.server.issuer);
        let Some(code) = parameter(answer, "code") else {
            let why: Vec<_> =
                ["error", "error_description"].iter().filter_map(|name| parameter(answer, name)).collect();
            bail!("the login was refused: {:.300}", why.join(": "));
        };
        let redirect_uri = &RedirectUrl::from_url(self.listener.url.clone());
        let grant = Grant::Code { code: &code, verifier: self.verifier.secret(), redirect_uri };
        let login = Login::new(self.source.clone(), self.source.request(&self.fetcher, grant).await?);
        self.file.lock().await?.write(&login).await?;
        Ok(login.tokens.refresh_token.is_some())
    }
}
