//! Starts a guard and its listeners, and shuts them down gracefully.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use rustix::process::Signal;
use taskgate_core::policy::Policy;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::approvers::Authenticator;
use super::control::ControlApi;
use super::guard::{self, Guard, Settings};
use super::listener::{Listener, ListenerLimits, TlsCertificate, open_files};
use super::router::AgentRouter;
use crate::resources::{MemoryBudget, TaskShare};
use crate::store::{Addresses, DataFolder};

/// The journal is synced twice a second, so a record reaches the disk within one second.
const MAINTENANCE_INTERVAL: Duration = Duration::from_millis(500);
const MIN_TOKEN_LEN: usize = 16;

#[derive(Default)]
pub(crate) struct ListenerSettings {
    /// The address for agents. It is `None` when the only agent is on standard input.
    pub(crate) agents: Option<String>,
    pub(crate) agents_tls: Option<Arc<TlsCertificate>>,
    pub(crate) control: String,
    pub(crate) control_tls: Option<Arc<TlsCertificate>>,
    /// If this is `None`, the token in the data folder is used, and is created if it is missing.
    pub(crate) control_token: Option<String>,
    /// The approvers file. Without one, only the control token can decide.
    pub(crate) approvers: Option<PathBuf>,
    pub(crate) limits: ListenerLimits,
}

impl ListenerSettings {
    /// Both listeners on free loopback ports, without TLS.
    pub(crate) fn loopback() -> Self {
        Self { agents: Some("127.0.0.1:0".into()), control: "127.0.0.1:0".into(), ..Self::default() }
    }
}

/// A guard that is listening.
pub(crate) struct GuardServer {
    pub(crate) guard: Arc<Guard>,
    pub(crate) addresses: Addresses,
    pub(crate) control_token: String,
    authenticator: Arc<Authenticator>,
    /// Stops the control listener, which keeps answering while the agents' calls finish.
    stop_control: CancellationToken,
    agent_task: Option<JoinHandle<()>>,
    control_task: JoinHandle<()>,
}

impl GuardServer {
    pub(crate) async fn start(settings: Settings, listeners: ListenerSettings) -> anyhow::Result<Self> {
        // With a signal handler, a write past `ulimit -f` returns an error instead of killing the process.
        drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);
        let files = open_files::raise_limit();
        let ListenerSettings { agents, agents_tls, control, control_tls, control_token, approvers, limits } =
            listeners;
        let folder = settings.store.data.clone();
        let guard = Guard::start(settings).await?;
        guard.memory.configure(limits.body_memory);
        let control_token = control_token.map_or_else(|| load_or_create_token(&folder), Ok)?;
        anyhow::ensure!(!control_token.trim().is_empty(), "the control token is empty");
        if control_token.len() < MIN_TOKEN_LEN {
            tracing::warn!(
                "the control token has fewer than {MIN_TOKEN_LEN} characters, and could be guessed"
            );
        }
        if let Some(role) = first_role(&guard.active().policy).filter(|_| approvers.is_none()) {
            tracing::warn!(role, "the policy asks for a role, but nobody has one without --approvers");
        }
        let authenticator = Arc::new(Authenticator::start(control_token.trim(), approvers).await?);
        let agents = match agents {
            Some(address) => Some(Listener::bind(&address, agents_tls, "--listen", "--tls-cert").await?),
            None => None,
        };
        let control = Listener::bind(&control, control_tls, "--control", "--control-tls-cert").await?;
        let addresses = Addresses {
            agent: agents.as_ref().map(|agents| agents.url.clone()).unwrap_or_default(),
            control: control.url.clone(),
        };

        let (stopping, stop_control) = (guard.stopping.clone(), CancellationToken::new());
        guard.key_origins_with(control_token.trim());
        // One share can take half of its budget.
        let share = TaskShare::new(&MemoryBudget::new(limits.body_memory.saturating_mul(2)));
        let control_api = ControlApi {
            guard: Arc::clone(&guard),
            authenticator: Arc::clone(&authenticator),
            stopping: stopping.clone(),
            share,
        };
        let agent_task = agents.map(|listener| {
            let capacity = open_files::agent_capacity(files, guard.active().policy.limits.connections);
            tokio::spawn(listener.run(AgentRouter::new(&guard), limits, capacity, stopping.clone()))
        });
        let capacity = open_files::control_capacity(files);
        let control_task = tokio::spawn(control.run(control_api, limits, capacity, stop_control.clone()));
        tokio::spawn(stop_control.clone().run_until_cancelled_owned(run_maintenance(Arc::clone(&guard))));
        folder.set_addresses(Some(&addresses)).context("the data folder cannot be written")?;
        Ok(Self { guard, addresses, control_token, authenticator, stop_control, agent_task, control_task })
    }

    /// Reads the approvers file and the policy again. One that does not load is logged, and the old one stays.
    pub(crate) async fn reload(&self) {
        drop(self.authenticator.reload().await);
        drop(self.guard.reload().await);
    }

    /// Stops taking calls, and waits up to `grace` for those in progress. The next start records any
    /// call that is still unfinished as `unknown`.
    pub(crate) async fn stop(self, grace: Duration) {
        self.guard.stopping.cancel();
        let drained = async {
            if let Some(agents) = self.agent_task {
                let _ = agents.await;
            }
            self.guard.drained().await;
        };
        if tokio::time::timeout(grace, drained).await.is_err() {
            tracing::warn!("calls were still under way when the time to stop ran out");
        }
        let active = self.guard.active();
        tokio::join!(active.stop(), self.guard.telemetry.stop());
        self.stop_control.cancel();
        let _ = tokio::time::timeout(Duration::from_secs(1), self.control_task).await;
        let _ = self.guard.settings.store.data.set_addresses(None);
        let _ = tokio::task::spawn_blocking(move || self.guard.tidy()).await;
    }
}

fn first_role(policy: &Policy) -> Option<&str> {
    let actions = policy.tasks.values().flat_map(|kind| kind.allow.values());
    actions.flat_map(|action| &action.grants).find_map(|grant| grant.role.as_deref())
}

fn load_or_create_token(folder: &DataFolder) -> anyhow::Result<String> {
    match folder.control_token() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            let token = guard::new_secret().map_err(anyhow::Error::msg)?;
            folder.set_control_token(&token).context("the control token cannot be stored")?;
            Ok(token)
        }
        stored => stored.with_context(|| format!("{} cannot be read", folder.token_path().display())),
    }
}

async fn run_maintenance(guard: Arc<Guard>) {
    loop {
        tokio::time::sleep(MAINTENANCE_INTERVAL).await;
        guard.free_expired_approvals();
        let guard = Arc::clone(&guard);
        let _ = tokio::task::spawn_blocking(move || guard.tidy()).await;
    }
}
