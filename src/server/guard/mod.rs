//! The one path that every call takes: read facts, decide, record, send, settle, record.

mod admit;
mod approvals;
mod change;
mod host;
mod mcp;
mod metrics;
mod model;
mod overview;
mod rate;
mod repeats;
mod replica;
mod rest;
mod restore;
mod settle;
mod table;
mod tasks;
mod token;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use jiff::Timestamp;
use taskgate_core::event::{Event, PolicyRecord};
use taskgate_core::{Digest, Enforcement, TaskProgress};
use tokio_util::task::TaskTracker;

pub(crate) use self::admit::{Answer, Declined, Reply, Via};
pub(crate) use self::approvals::Approval;
pub(crate) use self::metrics::{Metrics, Rejection};
pub(crate) use self::model::{ClientResult, Judged, Released};
pub(crate) use self::overview::RecentCall;
use self::replica::Replica;
pub(crate) use self::rest::{Forward, Proxied};
pub(crate) use self::settle::Returned;
pub(crate) use self::table::Task;
use self::table::Tasks;
pub(crate) use self::tasks::TaskError;
pub(crate) use self::token::secret;
use crate::store::{DataFolder, Fsync, Journal};
pub(crate) use crate::upstream::ActivePolicy;
use crate::upstream::config::{PolicyFile, Secrets};

pub(crate) struct Settings {
    pub(crate) policy: PathBuf,
    /// Values for the policy's `${VAR}`s, in place of the environment.
    pub(crate) variables: Option<Vec<(String, String)>>,
    pub(crate) data: DataFolder,
    pub(crate) enforcement: Enforcement,
    pub(crate) fsync: Fsync,
    /// The size at which the journal starts a new file.
    pub(crate) segment_size: u64,
    /// The URL of the store that replicas share. It may hold a password.
    pub(crate) store: Option<String>,
}

pub(crate) struct Guard {
    settings: Arc<Settings>,
    active: ArcSwap<ActivePolicy>,
    /// Reloads take turns, so the last to read the file is the last to apply it.
    reloading: tokio::sync::Mutex<()>,
    reloaded: tokio::sync::watch::Sender<()>,
    /// Changes whenever a person decides.
    ruled: tokio::sync::watch::Sender<()>,
    /// Is cancelled when a shutdown begins.
    pub(crate) stopping: tokio_util::sync::CancellationToken,
    tasks: Tasks,
    journal: Arc<Journal>,
    replica: Option<Replica>,
    pub(crate) metrics: Metrics,
    /// The calls under way, which a shutdown waits for.
    calls: TaskTracker,
}

impl Settings {
    fn secrets(&self) -> Secrets<'_> {
        self.variables.as_deref().map_or(Secrets::Environment, Secrets::Given)
    }

    /// Loads the policy and lists the tools of its MCP servers. With no lock file, the policy's names are
    /// checked against those lists. A server that is down is asked again when a call needs it.
    async fn load(self: &Arc<Self>, previous: Option<Arc<ActivePolicy>>) -> anyhow::Result<ActivePolicy> {
        let settings = Arc::clone(self);
        let load = move || {
            ActivePolicy::new(PolicyFile::load(&settings.policy, settings.secrets())?, previous.as_deref())
        };
        let active = tokio::task::spawn_blocking(load).await.context("the policy could not be loaded")??;
        let (listings, failures) = active.listings().await;
        for failure in failures {
            tracing::warn!("{failure}; its calls fail until it answers");
        }
        if active.policy.lock.is_none() && !listings.is_empty() {
            PolicyFile::load_against(&self.policy, self.secrets(), &listings)?;
            tracing::info!(
                "there is no lock file, so tools are pinned as first seen; `taskgate lock` pins them for good"
            );
        }
        Ok(active)
    }
}

impl Guard {
    /// Loads the policy, and takes up the tasks that the journal left open.
    pub(crate) async fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let settings = Arc::new(settings);
        let active = Arc::new(settings.load(None).await?);
        let tasks = Tasks::default();
        let restore = |record| tasks.restore(record, &active.policy);
        let journal = Journal::open(settings.data.clone(), settings.fsync, settings.segment_size, restore)?;
        let mut replica = None;
        if let Some(url) = &settings.store {
            replica
                .insert(Replica::join(url, &settings.data).await?)
                .repair(&settings.data, &journal)
                .await?;
        }
        let guard = Self {
            replica,
            metrics: Metrics::new(settings.enforcement)?,
            settings,
            active: ArcSwap::new(Arc::clone(&active)),
            reloading: tokio::sync::Mutex::default(),
            reloaded: tokio::sync::watch::Sender::default(),
            ruled: tokio::sync::watch::Sender::default(),
            stopping: tokio_util::sync::CancellationToken::new(),
            tasks,
            journal: Arc::new(journal),
            calls: TaskTracker::new(),
        };
        guard.announce(&active);
        guard.settle_interrupted();
        guard.journal.checkpoint()?;
        let guard = Arc::new(guard);
        guard.start_upkeep();
        Ok(guard)
    }

    pub(crate) fn active(&self) -> Arc<ActivePolicy> {
        self.active.load_full()
    }

    pub(crate) fn enforcement(&self) -> Enforcement {
        self.settings.enforcement
    }

    pub(crate) fn standing(&self, active: &ActivePolicy, task: &Task) -> TaskProgress {
        task.inner.lock().state.standing(&active.policy, self.enforcement())
    }

    /// Changes at each reload.
    pub(crate) fn reloads(&self) -> tokio::sync::watch::Receiver<()> {
        self.reloaded.subscribe()
    }

    /// Applies the policy file as it is now, to open tasks too. A bad one changes nothing.
    pub(crate) async fn reload(&self) -> anyhow::Result<Digest> {
        let _turn = self.reloading.lock().await;
        let reloaded = self.settings.load(Some(self.active())).await.map(|active| {
            let hash = active.policy.hash;
            self.announce(&active);
            self.active.store(Arc::new(active));
            self.reloaded.send_replace(());
            hash
        });
        self.metrics.reloaded(reloaded.is_ok());
        match &reloaded {
            Ok(hash) => tracing::info!(%hash, "policy reloaded"),
            Err(error) => {
                tracing::error!("the policy was not reloaded, and the old one stays in force: {error:#}")
            }
        }
        reloaded
    }

    fn announce(&self, active: &ActivePolicy) {
        let Enforcement { off, shadow } = self.settings.enforcement;
        let in_force = PolicyRecord {
            hash: active.policy.hash,
            taskgate: env!("CARGO_PKG_VERSION").to_owned(),
            off,
            shadow,
        };
        self.journal.append(Timestamp::now(), None, None, &Event::Policy(in_force));
        self.metrics.declare(active);
    }

    /// Whether a call could be recorded now.
    pub(crate) fn is_ready(&self) -> bool {
        self.journal.ready().is_ok() && self.store_is_up()
    }

    pub(crate) fn store_is_up(&self) -> bool {
        self.replica.as_ref().is_none_or(Replica::is_up)
    }

    /// Closes the tasks that have expired and puts the journal on the disk. This blocks.
    pub(crate) fn tidy(&self) {
        let active = self.active();
        self.tasks.due(Timestamp::now()).iter().for_each(|task| self.expire(task, &active.policy));
        if let Ok(head) = self.journal.checkpoint() {
            self.metrics.synced(head.seq);
        }
    }

    /// Waits until every call under way has settled.
    pub(crate) async fn drained(&self) {
        self.calls.close();
        self.calls.wait().await;
        // The store may have come back since a result could not be recorded.
        self.tend_copies().await;
    }

    pub(crate) fn render_metrics(&self) -> String {
        let policy = &self.active().policy;
        let open = self.tasks.all().into_iter().map(|task| {
            let status = task.inner.lock().state.status(policy);
            (task, status)
        });
        self.metrics.render(policy, [self.journal.ready().is_ok(), self.store_is_up()], open)
    }
}
