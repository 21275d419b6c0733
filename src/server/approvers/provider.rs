//! Fetches an OIDC provider's signing keys and endpoints, and keeps them fresh.
//!
//! One background task does all the fetching, so no number of requests can start two fetches at once, and a
//! request that is cancelled cannot interrupt one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use hyper::{HeaderMap, Method};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{DecodingKey, Header};
use rustls::pki_types::CertificateDer;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use taskgate_core::text::shorten;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use url::{Host, Url};

use super::principal::AuthError;
use crate::upstream::HttpClient;
use crate::upstream::config::{HttpEndpoint, http_url};

const TIMEOUT: Duration = Duration::from_secs(5);
/// The shortest pause between two fetches, however many tokens name an unknown key.
const MIN_PAUSE: Duration = Duration::from_secs(2);
/// The longest pause after a fetch that failed.
const RETRY_PAUSE: Duration = Duration::from_secs(30);
pub(super) const MAX_REPLY: usize = 1 << 20;
/// How many sign-ins may wait for the provider at once. Anyone can start one.
const MAX_SIGN_INS: usize = 16;

#[derive(Clone, PartialEq)]
pub(super) struct ProviderSettings {
    pub(super) issuer: String,
    pub(super) jwks_url: Option<Url>,
    pub(super) needs_discovery: bool,
    pub(super) roots: Option<Vec<CertificateDer<'static>>>,
    pub(super) refresh_keys: Duration,
    pub(super) max_key_age: Duration,
}

pub(super) struct Provider {
    settings: ProviderSettings,
    known: watch::Receiver<Fetched>,
    fetch_now: Arc<Notify>,
    pub(super) sign_ins: Semaphore,
    _fetcher: AbortOnDropHandle<()>,
}

/// What the fetches so far have brought. A failed fetch leaves the earlier values.
#[derive(Clone, Default)]
struct Fetched {
    keys: Vec<(Jwk, DecodingKey)>,
    /// When the fetch that brought `keys` began.
    keys_at: Option<Instant>,
    endpoints: Option<Arc<Endpoints>>,
    /// When the last fetch began.
    tried_at: Option<Instant>,
}

/// What discovery has found.
pub(super) struct Endpoints {
    jwks: Url,
    /// A provider that only issues tokens to programs has neither of these two.
    pub(super) authorization: Option<Url>,
    pub(super) token: Option<HttpClient>,
    /// Whether a client's secret goes in the body, because the provider does not take it in a header.
    pub(super) takes_secret_in_body: bool,
}

impl Provider {
    pub(super) fn start(settings: ProviderSettings) -> Arc<Self> {
        let ((sender, known), fetch_now) = (watch::channel(Fetched::default()), Arc::new(Notify::new()));
        let fetcher = tokio::spawn(keep_fresh(settings.clone(), sender, Arc::clone(&fetch_now)));
        let (sign_ins, _fetcher) = (Semaphore::new(MAX_SIGN_INS), AbortOnDropHandle::new(fetcher));
        Arc::new(Self { settings, known, fetch_now, sign_ins, _fetcher })
    }

    pub(super) fn settings(&self) -> &ProviderSettings {
        &self.settings
    }

    /// The keys that may have signed a token. If there is none, the provider has just said so.
    pub(super) async fn keys_for(&self, header: &Header) -> Result<Vec<DecodingKey>, AuthError> {
        let asked_at = Instant::now();
        let find = |known: &Fetched| {
            let fits = |(jwk, key): &&(Jwk, DecodingKey)| {
                (header.kid.is_none() || jwk.common.key_id == header.kid)
                    && key.family() == header.alg.family()
                    && jwk.common.key_algorithm.is_none_or(|only| only == header.alg.into())
            };
            let keys: Vec<_> = known.keys.iter().filter(fits).map(|(_, key)| key.clone()).collect();
            let fetched_at = known.keys_at.filter(|at| at.elapsed() < self.settings.max_key_age)?;
            (!keys.is_empty() || fetched_at >= asked_at).then_some(keys)
        };
        self.find_or_fetch(asked_at, find, "its keys cannot be fetched").await
    }

    pub(super) async fn endpoints(&self) -> Result<Arc<Endpoints>, AuthError> {
        let find = |known: &Fetched| known.endpoints.clone();
        self.find_or_fetch(Instant::now(), find, "its discovery document cannot be fetched").await
    }

    /// If `find` gives nothing, this waits for a fetch that began after `asked_at`. All who wait share it.
    async fn find_or_fetch<T>(
        &self,
        asked_at: Instant,
        find: impl Fn(&Fetched) -> Option<T>,
        failure: &str,
    ) -> Result<T, AuthError> {
        let mut known = self.known.clone();
        if find(&known.borrow()).is_none() {
            self.fetch_now.notify_one();
            let is_answered = |it: &Fetched| find(it).is_some() || it.tried_at >= Some(asked_at);
            drop(known.wait_for(is_answered).await);
        }
        find(&known.borrow()).ok_or_else(|| AuthError::ProviderUnavailable(failure.to_owned()))
    }
}

async fn keep_fresh(settings: ProviderSettings, known: watch::Sender<Fetched>, fetch_now: Arc<Notify>) {
    let mut last_failure = None;
    loop {
        let mut next = Fetched { tried_at: Some(Instant::now()), ..known.borrow().clone() };
        let failure = fetch(&settings, &mut next).await.err().map(|error| format!("{error:#}"));
        known.send_replace(next);
        match &failure {
            _ if failure == last_failure => {}
            Some(why) => tracing::error!(why, "the identity provider cannot be asked"),
            None => tracing::info!("the identity provider answers again"),
        }
        last_failure = failure;
        let pause =
            settings.refresh_keys.min(if last_failure.is_some() { RETRY_PAUSE } else { Duration::MAX });
        sleep(MIN_PAUSE).await;
        let _ = timeout(pause.saturating_sub(MIN_PAUSE), fetch_now.notified()).await;
    }
}

/// The keys are fetched even if discovery fails, as long as their address is known.
async fn fetch(settings: &ProviderSettings, known: &mut Fetched) -> anyhow::Result<()> {
    #[derive(Deserialize)]
    struct KeySet {
        keys: Vec<Value>,
    }
    let mut discovered = Ok(());
    if settings.needs_discovery {
        discovered = discover(settings).await.map(|found| known.endpoints = Some(Arc::new(found)));
    }
    if let Some(url) = settings.jwks_url.as_ref().or(known.endpoints.as_ref().map(|it| &it.jwks)) {
        let KeySet { keys } = get(settings, url).await.context("its key set")?;
        // A set may also hold keys for encryption, and kinds of key that are not supported here.
        let signing_key = |key| {
            let jwk: Jwk = serde_json::from_value(key).ok()?;
            let signs = jwk.common.public_key_use.as_ref().is_none_or(|it| *it == PublicKeyUse::Signature);
            DecodingKey::from_jwk(&jwk).ok().filter(|_| signs).map(|key| (jwk, key))
        };
        (known.keys, known.keys_at) = (keys.into_iter().filter_map(signing_key).collect(), known.tried_at);
    }
    discovered.context("its discovery document")
}

async fn discover(settings: &ProviderSettings) -> anyhow::Result<Endpoints> {
    #[derive(Deserialize)]
    struct Document {
        issuer: String,
        jwks_uri: String,
        authorization_endpoint: Option<String>,
        token_endpoint: Option<String>,
        token_endpoint_auth_methods_supported: Option<Vec<String>>,
    }
    let url = |text: &str| secure_url(text).context("it names an endpoint that is not an `https://` URL");
    let address = format!("{}/.well-known/openid-configuration", settings.issuer.trim_end_matches('/'));
    let found: Document = get(settings, &url(&address)?).await?;
    ensure!(found.issuer == settings.issuer, "`issuer` must be exactly {:?}", shorten(&found.issuer, 200));
    let token = match found.token_endpoint {
        Some(endpoint) => Some(client(settings, url(&endpoint)?).await?),
        None => None,
    };
    let methods = found.token_endpoint_auth_methods_supported;
    Ok(Endpoints {
        jwks: url(&found.jwks_uri)?,
        authorization: found.authorization_endpoint.as_deref().map(url).transpose()?,
        token,
        takes_secret_in_body: methods.is_some_and(|it| !it.iter().any(|it| it == "client_secret_basic")),
    })
}

async fn get<T: DeserializeOwned>(settings: &ProviderSettings, url: &Url) -> anyhow::Result<T> {
    let sent = client(settings, url.clone()).await?.send(Method::GET, String::new(), None, MAX_REPLY).await;
    let response = sent.map_err(|_| anyhow!("no whole reply of at most 1 MiB came from {url}"))?;
    ensure!(response.status.is_success(), "{url} answered {}", response.status);
    serde_json::from_slice(&response.body).with_context(|| format!("{url} answered with something else"))
}

/// Making a client may read the system's certificates from the disk.
async fn client(settings: &ProviderSettings, url: Url) -> anyhow::Result<HttpClient> {
    let roots = settings.roots.clone();
    let endpoint = HttpEndpoint {
        url,
        headers: HeaderMap::new(),
        templates: Vec::new(),
        timeout: TIMEOUT,
        roots,
        identity: None,
    };
    let client = tokio::task::spawn_blocking(move || HttpClient::new("oidc", &endpoint)).await?;
    client.map_err(anyhow::Error::msg)
}

/// Parses a URL that has TLS or stays on this machine. Whoever can change the keys on their way can approve.
pub(super) fn secure_url(text: &str) -> Option<Url> {
    let url = http_url(text).filter(|url| url.username().is_empty() && url.password().is_none())?;
    let is_loopback = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    (url.scheme() == "https" || is_loopback).then_some(url)
}
