//! Who may use the control listener: the host, and approvers who sign in as themselves.
//!
//! `file` reads the approvers file. For OIDC, `provider` fetches the provider's keys, `jwt` checks a token
//! against them, and `sign_in` sends a person to the provider's login page.

mod file;
mod jwt;
mod principal;
mod provider;
mod sign_in;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwap;
use taskgate_core::Digest;

pub(crate) use self::file::ApproversFile;
use self::jwt::TokenRules;
use self::principal::Approver;
pub(super) use self::principal::AuthError;
pub(crate) use self::principal::{Principal, check_name};
use self::provider::Provider;
use self::sign_in::OidcClient;
pub(super) use self::sign_in::{SignIn, SignedIn};

/// Turns a bearer token into a [`Principal`].
pub(crate) struct Authenticator {
    control_token: Digest,
    file: Option<PathBuf>,
    current: ArcSwap<Approvers>,
    /// Reloads take turns, so the last one to read the file is the last one to apply it.
    reloading: tokio::sync::Mutex<()>,
}

/// What one reading of the approvers file allows.
#[derive(Default)]
struct Approvers {
    by_token: HashMap<Digest, Approver>,
    oidc: Option<Oidc>,
}

struct Oidc {
    provider: Arc<Provider>,
    rules: TokenRules,
    client: Option<OidcClient>,
}

impl Authenticator {
    /// A provider that is down does not stop the start. Its tokens are refused until it answers.
    pub(super) async fn start(control_token: &str, file: Option<PathBuf>) -> anyhow::Result<Self> {
        let (control_token, (current, reloading)) = (Digest::of(control_token), Default::default());
        let authenticator = Self { control_token, file, current, reloading };
        authenticator.load().await?;
        Ok(authenticator)
    }

    /// Applies the approvers file as it is now. A file that does not load changes nothing.
    pub(crate) async fn reload(&self) -> anyhow::Result<()> {
        self.load().await.inspect_err(|error| {
            tracing::error!("the approvers file was not reloaded, and the old one stays in force: {error:#}");
        })
    }

    async fn load(&self) -> anyhow::Result<()> {
        let Some(path) = self.file.clone() else { return Ok(()) };
        let _turn = self.reloading.lock().await;
        let ApproversFile { by_token, oidc } =
            tokio::task::spawn_blocking(move || ApproversFile::load(&path)).await??;
        if let Some(approver) = by_token.get(&self.control_token) {
            anyhow::bail!(
                "the approver `{}` has the control token, and needs one of their own",
                approver.name
            );
        }
        let previous = self.current.load_full();
        let oidc = oidc.map(|settings| {
            // Keeping the provider keeps its keys, so a reload while it is down signs nobody out.
            let kept = previous.oidc.as_ref().filter(|it| *it.provider.settings() == settings.provider);
            let provider =
                kept.map_or_else(|| Provider::start(settings.provider), |it| Arc::clone(&it.provider));
            Oidc { provider, rules: settings.rules, client: settings.client }
        });
        tracing::info!(tokens = by_token.len(), oidc = oidc.is_some(), "approvers loaded");
        self.current.store(Arc::new(Approvers { by_token, oidc }));
        Ok(())
    }

    pub(super) async fn authenticate(&self, token: &str) -> Result<Principal, AuthError> {
        // Digests are compared, so the time that this takes reveals nothing about a token.
        let digest = Digest::of(token);
        if digest == self.control_token {
            return Ok(Principal::Host);
        }
        let current = self.current.load_full();
        match (current.by_token.get(&digest), &current.oidc) {
            (Some(approver), _) => Ok(Principal::Approver(approver.clone())),
            (None, Some(oidc)) => {
                let claims = oidc.rules.verify(&oidc.provider, token).await?;
                oidc.rules.approver(&claims).map(Principal::Approver)
            }
            (None, None) => Err(AuthError::UnknownToken),
        }
    }

    /// Returns `None` unless the file names a provider and a `client_id`.
    pub(super) fn sign_in(&self) -> Option<SignIn> {
        let current = self.current.load();
        let oidc = current.oidc.as_ref()?;
        let client = oidc.client.clone()?;
        Some(SignIn { provider: Arc::clone(&oidc.provider), rules: oidc.rules.clone(), client })
    }
}
