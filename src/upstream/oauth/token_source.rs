//! Keeps a usable access token for one MCP server.
//!
//! A refresh token often works only once, and a server may end the login if it sees one twice. So calls take turns to
//! renew, processes do the same through the login file's lock, and each first looks whether another has already done it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use hyper::header::HeaderValue;
use jiff::Timestamp;
use taskgate_core::text::visible;

use super::challenge::Challenge;
use super::discovery::discover;
use super::fetch::Fetcher;
use super::grants::{Grant, GrantRefused, TokenClient, Tokens};
use super::login_file::{Login, LoginFile};
use super::registration::OAuthClient;
use crate::upstream::config::{HttpEndpoint, OAuthSettings};
use crate::upstream::error::SendError;

/// After a failure, the authorization server is left alone and the log stays quiet for so long.
const PAUSE: Duration = Duration::from_secs(2);
const NEEDS_LOGIN: SendError = SendError::NeverSent(
    "the tool's server needs a login, which the guard's operator gives with `taskgate login`",
);
const NO_TOKEN: SendError = SendError::NeverSent("the guard could not get a token for the tool's server");

pub(in crate::upstream) struct TokenSource {
    fetcher: Fetcher,
    settings: OAuthSettings,
    file: Option<LoginFile>,
    current: ArcSwapOption<AccessToken>,
    /// Whether the login file has been looked for. If there was none, only a 401 makes the guard look again.
    has_looked: AtomicBool,
    renewal: tokio::sync::Mutex<Renewal>,
    warned_at: parking_lot::Mutex<Option<Instant>>,
}

pub(in crate::upstream) struct AccessToken {
    pub(in crate::upstream) header: HeaderValue,
    secret: String,
    renew_at: Option<Timestamp>,
}

#[derive(Default)]
struct Renewal {
    login: Option<Login>,
    /// The access token that the file held when it was last read. `login` is newer than that if a write has failed.
    token_in_file: Option<String>,
    /// For client credentials: what discovery found, with the scopes to ask for.
    service: Option<(TokenClient, Vec<String>)>,
    failed_at: Option<Instant>,
}

#[derive(Debug, thiserror::Error)]
enum LoginNeeded {
    #[error("nobody has logged in")]
    Missing,
    #[error("the login has ended")]
    Ended,
}

impl TokenSource {
    pub(in crate::upstream) fn new(
        upstream: &str,
        server: &HttpEndpoint,
        settings: &OAuthSettings,
    ) -> Arc<Self> {
        let (current, has_looked, renewal, warned_at) = Default::default();
        let (fetcher, file) =
            (Fetcher::new(upstream, server), LoginFile::of(&server.url, settings.account.as_deref()));
        Arc::new(Self { fetcher, settings: settings.clone(), file, current, has_looked, renewal, warned_at })
    }

    pub(in crate::upstream) fn is_required(&self) -> bool {
        self.settings.is_required
    }

    pub(in crate::upstream) fn last(&self) -> Option<Arc<AccessToken>> {
        self.current.load_full()
    }

    /// Returns the token for the next request. If an old one cannot be renewed, the server decides whether it still works.
    pub(in crate::upstream) async fn current(
        self: &Arc<Self>,
    ) -> Result<Option<Arc<AccessToken>>, SendError> {
        let token = self.current.load_full();
        let is_settled = match &token {
            Some(token) => !token.is_due(),
            None => !self.is_required() && self.has_looked.load(Ordering::Acquire),
        };
        if is_settled {
            return Ok(token);
        }
        let renewed = self.renew(token, self.is_required()).await;
        self.has_looked.store(true, Ordering::Release);
        match (renewed, self.current.load_full()) {
            (Err(error), None) if self.is_required() => Err(error),
            (_, token) => Ok(token),
        }
    }

    /// Returns a token other than `stale`. With `is_needed`, the lack of a login is logged.
    pub(in crate::upstream) async fn renew(
        self: &Arc<Self>,
        stale: Option<Arc<AccessToken>>,
        is_needed: bool,
    ) -> Result<Arc<AccessToken>, SendError> {
        let source = Arc::clone(self);
        // This goes on if the caller gives up, because the old refresh token may be used up by then.
        let renewing = tokio::spawn(async move {
            let mut renewal = source.renewal.lock().await;
            let stale = stale.as_ref().map(|token| token.secret());
            match source.other_than(stale) {
                Some(token) => Ok(token),
                None if source.settings.is_service => source.renew_service(&mut renewal).await,
                None => source.renew_login(&mut renewal, stale).await,
            }
        });
        renewing.await.or(Err(NO_TOKEN))?.map_err(|error| self.report(&error, is_needed))
    }

    /// The server has rejected a token that was new, so a newer one would not help for now.
    pub(in crate::upstream) async fn note_rejected(&self) {
        self.renewal.lock().await.failed_at = Some(Instant::now());
        self.warn("the MCP server rejects a new OAuth token; check the `oauth` settings, or run `taskgate login` again");
    }

    pub(in crate::upstream) fn note_missing_scope(&self, challenge: &Challenge) {
        if challenge.error.as_deref() == Some("insufficient_scope") {
            let scope = challenge.scope.as_deref().unwrap_or("not named");
            let login = if self.settings.is_service { "" } else { ", and run `taskgate login` again" };
            self.warn(&format!(
                "the MCP server wants more scopes ({scope:.300}); add them to `oauth.scopes`{login}"
            ));
        }
    }

    fn other_than(&self, stale: Option<&str>) -> Option<Arc<AccessToken>> {
        self.current.load_full().filter(|token| Some(token.secret()) != stale && !token.is_due())
    }

    async fn renew_service(&self, renewal: &mut Renewal) -> anyhow::Result<Arc<AccessToken>> {
        renewal.check_pause()?;
        let request = async {
            let (source, scopes) = match renewal.service.take() {
                Some(known) => known,
                None => {
                    let found = discover(&self.fetcher, &self.settings).await?;
                    let client = OAuthClient::configured(&self.settings, &found.server)
                        .context("there is no `client_id`")?;
                    (
                        TokenClient {
                            token_endpoint: found.server.token_endpoint,
                            resource: found.resource,
                            client,
                        },
                        found.scopes,
                    )
                }
            };
            let tokens = source.request(&self.fetcher, Grant::ClientCredentials { scopes: &scopes }).await?;
            renewal.service = Some((source, scopes));
            self.use_from_now(&tokens)
        };
        request.await.inspect_err(|_| renewal.failed_at = Some(Instant::now()))
    }

    async fn renew_login(
        &self,
        renewal: &mut Renewal,
        stale: Option<&str>,
    ) -> anyhow::Result<Arc<AccessToken>> {
        let file = self.file.as_ref().ok_or(LoginNeeded::Missing)?;
        self.read_login(file, renewal).await?;
        if let Some(token) = self.other_than(stale) {
            return Ok(token);
        }
        renewal.refresh_token().and(renewal.check_pause())?;
        let lock = file.lock().await?;
        self.read_login(file, renewal).await?;
        if let Some(token) = self.other_than(stale) {
            return Ok(token);
        }
        let refresh_token = renewal.refresh_token()?;
        let login = renewal.login.as_mut().ok_or(LoginNeeded::Missing)?;
        if self.settings.client_secret.is_some()
            && self.settings.client_id.as_ref() == Some(&login.source.client.client_id)
        {
            login.source.client.client_secret.clone_from(&self.settings.client_secret);
        }
        login.tokens = match login.source.request(&self.fetcher, Grant::Refresh(&refresh_token)).await {
            Ok(tokens) => Tokens { refresh_token: tokens.refresh_token.or(Some(refresh_token)), ..tokens },
            Err(error) if error.is::<GrantRefused>() => {
                login.tokens.refresh_token = None;
                return Err(error.context(LoginNeeded::Ended));
            }
            Err(error) => {
                renewal.failed_at = Some(Instant::now());
                return Err(error);
            }
        };
        match lock.write(login).await {
            Ok(()) => renewal.token_in_file = Some(login.tokens.access_token.clone()),
            Err(error) => tracing::error!(
                upstream = self.fetcher.upstream,
                "only this process has the renewed login: {error:#}"
            ),
        }
        self.use_from_now(&login.tokens)
    }

    /// Takes over what the file holds, if another process has changed or removed it.
    async fn read_login(&self, file: &LoginFile, renewal: &mut Renewal) -> anyhow::Result<()> {
        let login = file.read().await?;
        let token = login.as_ref().map(|login| login.tokens.access_token.clone());
        if token != renewal.token_in_file {
            match &login {
                Some(login) => drop(self.use_from_now(&login.tokens)?),
                None => self.current.store(None),
            }
            *renewal = Renewal { login, token_in_file: token, ..Renewal::default() };
        }
        Ok(())
    }

    fn use_from_now(&self, tokens: &Tokens) -> anyhow::Result<Arc<AccessToken>> {
        let header = HeaderValue::try_from(format!("Bearer {}", tokens.access_token));
        let mut header = header.context("the token cannot be sent in a header")?;
        header.set_sensitive(true);
        let renew_at = tokens.renew_at.filter(|_| self.settings.is_service || tokens.refresh_token.is_some());
        let token = Arc::new(AccessToken { header, secret: tokens.access_token.clone(), renew_at });
        self.current.store(Some(Arc::clone(&token)));
        Ok(token)
    }

    /// Logs the cause for the operator, and returns what the agent may see.
    fn report(&self, error: &anyhow::Error, is_needed: bool) -> SendError {
        let command = format!("`taskgate login {} --policy FILE`", self.fetcher.upstream);
        match error.downcast_ref() {
            Some(LoginNeeded::Missing) if !is_needed => {}
            Some(_) => self.warn(&format!(
                "the MCP server needs a login, and {error:#}; run {command}, or `taskgate login URL` if there is no policy yet"
            )),
            None => {
                self.warn(&format!("there is no new OAuth token for the MCP server: {error:#}"));
                return NO_TOKEN;
            }
        }
        NEEDS_LOGIN
    }

    fn warn(&self, message: &str) {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() >= PAUSE) {
            *warned_at = Some(Instant::now());
            tracing::warn!(upstream = self.fetcher.upstream, "{}", visible(message));
        }
    }
}

impl Renewal {
    fn refresh_token(&self) -> anyhow::Result<String> {
        let login = self.login.as_ref().ok_or(LoginNeeded::Missing)?;
        Ok(login.tokens.refresh_token.clone().ok_or(LoginNeeded::Ended)?)
    }

    fn check_pause(&self) -> anyhow::Result<()> {
        ensure!(self.failed_at.is_none_or(|at| at.elapsed() >= PAUSE), "the last try has only just failed");
        Ok(())
    }
}

impl AccessToken {
    pub(in crate::upstream) fn secret(&self) -> &str {
        &self.secret
    }

    fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= Timestamp::now())
    }
}
