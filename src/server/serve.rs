//! Starts a guard and its listeners, and shuts them down in good order.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustix::process::Signal;
use taskgate_core::Digest;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::control::Control;
use super::doors::Agents;
use super::listener::{Allowance, Files, Identity, Listener};
use crate::server::guard::{Guard, Settings};
use crate::store::{Addresses, DataFolder};

/// Twice a second, so that with the sync's own time a record is on the disk within one.
const TIDY_EVERY: Duration = Duration::from_millis(500);
const MIN_TOKEN: usize = 16;

/// Where and how a guard listens.
pub(crate) struct Listeners {
    /// With none, agents have no listener.
    pub(crate) agents: Option<String>,
    pub(crate) agents_tls: Option<Arc<Identity>>,
    pub(crate) control: String,
    pub(crate) control_tls: Option<Arc<Identity>>,
    pub(crate) allowance: Allowance,
}

/// A guard that is listening.
pub(crate) struct Server {
    pub(crate) guard: Arc<Guard>,
    pub(crate) addresses: Addresses,
    pub(crate) control_token: String,
    folder: DataFolder,
    stopping: CancellationToken,
    stopped: CancellationToken,
    agents: Option<JoinHandle<()>>,
    hosts: JoinHandle<()>,
}

impl Server {
    /// [`Self::start_on`] without TLS, and with the default allowance.
    pub(crate) async fn start(
        settings: Settings,
        listen: Option<&str>,
        control: &str,
        control_token: Option<String>,
    ) -> anyhow::Result<Self> {
        let (agents, control, allowance) = (listen.map(String::from), control.into(), Allowance::default());
        let listeners = Listeners { agents, agents_tls: None, control, control_tls: None, allowance };
        Self::start_on(settings, listeners, control_token).await
    }

    /// With no `control_token`, the one in the data folder is used, and made if need be.
    pub(crate) async fn start_on(
        settings: Settings,
        listeners: Listeners,
        control_token: Option<String>,
    ) -> anyhow::Result<Self> {
        // With a handler, a write past `ulimit -f` fails like one to a full disk, and kills nothing.
        drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
        let files = Files::raise();
        let folder = settings.data.clone();
        let guard = Guard::start(settings).await?;
        let control_token = control_token.map_or_else(|| stored_token(&folder), Ok)?;
        anyhow::ensure!(!control_token.trim().is_empty(), "the control token is empty");
        if control_token.len() < MIN_TOKEN {
            tracing::warn!("the control token has fewer than {MIN_TOKEN} characters, and could be guessed");
        }
        let Listeners { agents, agents_tls, control, control_tls, allowance } = listeners;
        let agents = match agents {
            Some(address) => Some(Listener::bind(&address, agents_tls, ("--listen", "--tls-cert")).await?),
            None => None,
        };
        let hosts = Listener::bind(&control, control_tls, ("--control", "--control-tls-cert")).await?;
        let addresses = Addresses {
            agent: agents.as_ref().map(|agents| agents.url.clone()).unwrap_or_default(),
            control: hosts.url.clone(),
        };

        let (stopping, stopped) = (guard.stopping.clone(), CancellationToken::new());
        let control = Control {
            guard: Arc::clone(&guard),
            token: Digest::of(control_token.trim()),
            stopping: stopping.clone(),
        };
        let agents = agents.map(|listener| {
            let room = files.for_agents(guard.active().policy.limits.connections);
            tokio::spawn(listener.run(Agents::new(&guard), allowance, room, stopping.clone()))
        });
        let hosts = tokio::spawn(hosts.run(control, allowance, files.for_control(), stopped.clone()));
        tokio::spawn(stopped.clone().run_until_cancelled_owned(keep_tidy(Arc::clone(&guard))));
        folder.set_addresses(Some(&addresses)).context("the data folder cannot be written")?;
        Ok(Self { guard, addresses, control_token, folder, stopping, stopped, agents, hosts })
    }

    /// Takes no new calls, and gives those under way `grace` to settle. Any that do not are
    /// `unknown` from the next start. The control listener answers until then.
    pub(crate) async fn stop(self, grace: Duration) {
        self.stopping.cancel();
        let drained = async {
            if let Some(agents) = self.agents {
                let _ = agents.await;
            }
            self.guard.drained().await;
        };
        if tokio::time::timeout(grace, drained).await.is_err() {
            tracing::warn!("calls were still under way when the time to stop ran out");
        }
        self.guard.active().stop().await;
        self.stopped.cancel();
        let _ = tokio::time::timeout(Duration::from_secs(1), self.hosts).await;
        let _ = self.folder.set_addresses(None);
        let _ = tokio::task::spawn_blocking(move || self.guard.tidy()).await;
    }
}

fn stored_token(folder: &DataFolder) -> anyhow::Result<String> {
    match folder.control_token() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            let token = crate::server::guard::secret().map_err(anyhow::Error::msg)?;
            folder.set_control_token(&token).context("the control token cannot be stored")?;
            Ok(token)
        }
        stored => stored.with_context(|| format!("{} cannot be read", folder.token_path().display())),
    }
}

async fn keep_tidy(guard: Arc<Guard>) {
    loop {
        tokio::time::sleep(TIDY_EVERY).await;
        let guard = Arc::clone(&guard);
        let _ = tokio::task::spawn_blocking(move || guard.tidy()).await;
    }
}
