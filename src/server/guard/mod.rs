//! The guard drives a `Session` for each task. It reads facts from the upstreams, keeps events in the task
//! store, takes the time from the clock, and sends the calls that are allowed.
//!
//! This file starts it and keeps it running. `calls` has what an agent can do, and `tasks` what a host can.

mod approvals;
mod calls;
mod decisions;
mod download;
mod holding;
mod hooked;
mod idempotency;
mod metrics;
pub(crate) mod model;
mod result;
pub(crate) mod sealing;
mod secrets;
mod send;
mod tasks;
mod telemetry;
mod tools;
mod webhook;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use arc_swap::ArcSwap;
use jiff::Timestamp;
use taskgate_core::event::{Event, PolicyRecord};
use taskgate_core::policy::{Limits, Policy};
use taskgate_core::{Digest, Enforcement, SessionContext};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::approvals::{Approval, id as approval_id, parse_id as parse_approval_id};
pub(crate) use self::calls::{CallAnswer, CallReply, Caller};
pub(crate) use self::decisions::{ApprovalFilter, CannotRun, DecisionError, stored_call};
pub(crate) use self::metrics::{Metrics, Rejection};
pub(crate) use self::result::ToolResult;
pub(crate) use self::secrets::TaskSecrets;
pub(crate) use self::send::{CallSource, Forward, ProxyRequest};
pub(crate) use self::tasks::{IssuedTask, TaskError, new_secret};
use self::telemetry::Telemetry;
pub(crate) use self::telemetry::{CallOrigin, FrontDoor, RemoteParent, TRACEPARENT};
pub(crate) use self::tools::{TaskTools, allowed_actions, shorten_allowed};
use self::webhook::Webhook;
use crate::resources::{DEFAULT_MEMORY, Lease, MemoryBudget, TaskShare, estimate};
pub(crate) use crate::store::Task;
use crate::store::{StoreSettings, TaskStore};
pub(crate) use crate::upstream::ActivePolicy;
use crate::upstream::config::{PolicyFile, Secrets};

pub(crate) struct Guard {
    pub(crate) settings: Arc<Settings>,
    pub(crate) store: Arc<TaskStore>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) telemetry: Telemetry,
    pub(crate) memory: Arc<MemoryBudget>,
    webhook: Webhook,
    origin_key: OnceLock<Digest>,
    /// This is cancelled when a shutdown begins.
    pub(crate) stopping: CancellationToken,
    active: ArcSwap<ActivePolicy>,
    /// Reloads take turns, so the last one to read the file is the last one to apply it.
    reloading: tokio::sync::Mutex<()>,
    reloaded: watch::Sender<()>,
    /// This changes whenever a person decides an approval in this process.
    approval_decided: watch::Sender<()>,
    /// The calls under way, which a shutdown waits for.
    calls: TaskTracker,
}

pub(crate) struct Settings {
    pub(crate) policy: PathBuf,
    /// Values for the policy's `${VAR}`s, in place of the environment. A guard that has these sends no spans.
    pub(crate) variables: Option<Vec<(String, String)>>,
    pub(crate) enforcement: Enforcement,
    pub(crate) store: StoreSettings,
}

impl Guard {
    /// Loads the policy, and takes up the tasks that the journal left open.
    pub(crate) async fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let settings = Arc::new(settings);
        let active = Arc::new(load_policy(&settings, None).await?);
        let memory = MemoryBudget::new(DEFAULT_MEMORY);
        let metrics = Arc::new(Metrics::new(settings.enforcement, Arc::clone(&memory))?);
        let store = TaskStore::start(&settings.store, Arc::clone(&active.policy), metrics.clone()).await?;
        let (stopping, reloading, reloaded, approval_decided, calls, webhook) = Default::default();
        let active = ArcSwap::new(active);
        let telemetry = if settings.variables.is_none() {
            Telemetry::from_environment(&metrics)
        } else {
            Telemetry::default()
        };
        let guard = Self {
            settings,
            store,
            metrics,
            telemetry,
            memory,
            webhook,
            origin_key: OnceLock::new(),
            stopping,
            active,
            reloading,
            reloaded,
            approval_decided,
            calls,
        };
        guard.announce(&guard.active());
        guard.store.end_interrupted().await;
        let (journal, retention) =
            (Arc::clone(&guard.store.journal), guard.active().policy.journal.retention);
        tokio::task::spawn_blocking(move || journal.flush_at_start(retention)).await??;
        Ok(Arc::new(guard))
    }

    pub(crate) fn active(&self) -> Arc<ActivePolicy> {
        self.active.load_full()
    }

    pub(crate) fn enforcement(&self) -> Enforcement {
        self.settings.enforcement
    }

    fn context<'p>(&self, policy: &'p Policy, now: Timestamp) -> SessionContext<'p> {
        let origin_key = self.origin_key.get().copied().unwrap_or_default();
        SessionContext { enforcement: self.enforcement(), origin_key, ..SessionContext::new(policy, now) }
    }

    /// Keys the index of origins with a secret that replicas share, and that no journal or store holds.
    pub(crate) fn key_origins_with(&self, secret: &str) {
        self.origin_key.get_or_init(|| Digest::of("origins").chain(secret.as_bytes()));
    }

    pub(crate) fn tools<'a>(&self, active: &'a ActivePolicy, task: &'a Task) -> TaskTools<'a> {
        TaskTools { active, task, enforcement: self.enforcement() }
    }

    pub(crate) fn share_of(&self, task: &Task) -> Arc<TaskShare> {
        Arc::clone(task.share().get_or_init(|| TaskShare::new(&self.memory)))
    }

    /// A caller for work that the task's agent did not request over HTTP, so that it takes no request slot.
    pub(crate) fn caller(&self, task: &Arc<Task>) -> Caller {
        Caller { task: Arc::clone(task), lease: Lease::new(self.share_of(task)), origin: None }
    }

    /// A receiver that changes at each reload.
    pub(crate) fn reloads(&self) -> watch::Receiver<()> {
        self.reloaded.subscribe()
    }

    /// Applies the policy file as it is now, to open tasks too. A file that does not load changes nothing.
    pub(crate) async fn reload(&self) -> anyhow::Result<Digest> {
        let _turn = self.reloading.lock().await;
        let loaded = load_policy(&self.settings, Some(self.active())).await;
        self.metrics.reloaded(loaded.is_ok());
        let active = loaded.inspect_err(|error| {
            tracing::error!("the policy was not reloaded, and the old one stays in force: {error:#}");
        })?;
        let hash = active.policy.hash;
        self.announce(&active);
        self.store.set_policy(Arc::clone(&active.policy));
        self.active.store(Arc::new(active));
        self.reloaded.send_replace(());
        tracing::info!(%hash, "policy reloaded");
        Ok(hash)
    }

    fn announce(&self, active: &ActivePolicy) {
        let Enforcement { off, shadow } = self.enforcement();
        let record = PolicyRecord {
            hash: active.policy.hash,
            taskgate: env!("CARGO_PKG_VERSION").into(),
            off,
            shadow,
        };
        self.store.journal.append(Timestamp::now(), None, None, &Event::Policy(record));
        self.metrics.declare(active);
        // A task's share must have room for the largest body and the largest result that the policy allows.
        let Limits { body, model_body, result, .. } = active.policy.limits;
        let room_for = |body| estimate::for_length(body).saturating_mul(5) / 2;
        self.memory.require(room_for(body).max(result.saturating_mul(4)));
        self.memory.prefer(if active.models.is_empty() { 0 } else { room_for(model_body) });
    }

    /// Whether a call could be recorded now.
    pub(crate) fn is_ready(&self) -> bool {
        self.store.journal.is_up() && self.store.is_up()
    }

    /// Closes the tasks that have expired, puts the journal on the disk, and applies its retention. This blocks.
    pub(crate) fn tidy(&self) {
        self.store.expire_due(Timestamp::now());
        if let Ok(head) = self.store.journal.flush() {
            self.metrics.synced(head.seq);
        }
        if !self.stopping.is_cancelled() {
            let retention = self.active.load().policy.journal.retention;
            self.store.journal.maintain(retention, || self.store.open_calls());
        }
    }

    /// Waits until every call under way has its result recorded.
    pub(crate) async fn drained(&self) {
        self.calls.close();
        self.calls.wait().await;
        self.store.flush().await;
    }
}

/// Loads the policy and lists the tools of its MCP servers. With no lock file, the policy's names are checked
/// against those lists. A server that is down is asked again when a call needs it.
async fn load_policy(
    settings: &Arc<Settings>,
    previous: Option<Arc<ActivePolicy>>,
) -> anyhow::Result<ActivePolicy> {
    fn secrets(settings: &Settings) -> Secrets<'_> {
        settings.variables.as_deref().map_or(Secrets::Environment, Secrets::Given)
    }
    let own = Arc::clone(settings);
    let load = move || ActivePolicy::new(PolicyFile::load(&own.policy, secrets(&own))?, previous.as_deref());
    let active = tokio::task::spawn_blocking(load).await.context("the policy could not be loaded")??;
    let (listings, failures) = active.listings().await;
    for failure in failures {
        tracing::warn!("{failure}; its calls fail until it answers");
    }
    if active.policy.lock.is_none() && !listings.is_empty() {
        PolicyFile::load_against(&settings.policy, secrets(settings), &listings)?;
        tracing::info!(
            "there is no lock file, so tools are pinned as first seen; `taskgate lock` pins them for good"
        );
    }
    Ok(active)
}
