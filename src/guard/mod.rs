//! The one path that every call takes: read facts, decide, record, send, settle, record.

mod admit;
mod approvals;
mod change;
mod host;
mod live;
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

use arc_swap::ArcSwap;
use jiff::Timestamp;
use tokio_util::task::TaskTracker;

pub(crate) use self::admit::{Answer, Declined, Reply, Via};
pub(crate) use self::approvals::Approval;
pub(crate) use self::live::Live;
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
use crate::digest::Digest;
use crate::engine::event::{Event, InForce};
use crate::engine::{Enforcement, Standing};

use crate::policy::{Policy, Secrets};
use crate::store::{Folder, Fsync, Journal};

pub(crate) struct Settings {
    pub(crate) policy: PathBuf,
    /// Values for the policy's `${VAR}`s, in place of the environment.
    pub(crate) variables: Option<Vec<(String, String)>>,
    pub(crate) data: Folder,
    pub(crate) enforcement: Enforcement,
    pub(crate) fsync: Fsync,
    /// The size at which the journal starts a new file.
    pub(crate) segment_size: u64,
    /// The URL of the store that replicas share. It may hold a password.
    pub(crate) store: Option<String>,
}

pub(crate) struct Guard {
    settings: Arc<Settings>,
    live: ArcSwap<Live>,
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
}

impl Guard {
    /// Loads the policy, and takes up the tasks that the journal left open.
    pub(crate) async fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let settings = Arc::new(settings);
        let live = Arc::new(Live::load(&settings, None).await?);
        let tasks = Tasks::default();
        let restore = |record| tasks.restore(record, &live.policy);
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
            live: ArcSwap::new(Arc::clone(&live)),
            reloading: tokio::sync::Mutex::default(),
            reloaded: tokio::sync::watch::Sender::default(),
            ruled: tokio::sync::watch::Sender::default(),
            stopping: tokio_util::sync::CancellationToken::new(),
            tasks,
            journal: Arc::new(journal),
            calls: TaskTracker::new(),
        };
        guard.announce(&live.policy);
        guard.settle_interrupted();
        guard.journal.checkpoint()?;
        let guard = Arc::new(guard);
        guard.start_upkeep();
        Ok(guard)
    }

    pub(crate) fn live(&self) -> Arc<Live> {
        self.live.load_full()
    }

    pub(crate) fn enforcement(&self) -> Enforcement {
        self.settings.enforcement
    }

    pub(crate) fn standing(&self, live: &Live, task: &Task) -> Standing {
        task.inner.lock().state.standing(&live.policy, self.enforcement())
    }

    /// Changes at each reload.
    pub(crate) fn reloads(&self) -> tokio::sync::watch::Receiver<()> {
        self.reloaded.subscribe()
    }

    /// Applies the policy file as it is now, to open tasks too. A bad one changes nothing.
    pub(crate) async fn reload(&self) -> anyhow::Result<Digest> {
        let _turn = self.reloading.lock().await;
        let reloaded = Live::load(&self.settings, Some(self.live())).await.map(|live| {
            let hash = live.policy.hash;
            self.announce(&live.policy);
            self.live.store(Arc::new(live));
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

    fn announce(&self, policy: &Policy) {
        let Enforcement { off, shadow } = self.settings.enforcement;
        let in_force =
            InForce { hash: policy.hash, taskgate: env!("CARGO_PKG_VERSION").to_owned(), off, shadow };
        self.journal.append(Timestamp::now(), None, None, &Event::Policy(in_force));
        self.metrics.declare(policy);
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
        let live = self.live();
        self.tasks.due(Timestamp::now()).iter().for_each(|task| self.expire(task, &live.policy));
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
        let policy = &self.live().policy;
        let open = self.tasks.all().into_iter().map(|task| {
            let status = task.inner.lock().state.status(policy);
            (task, status)
        });
        self.metrics.render(policy, [self.journal.ready().is_ok(), self.store_is_up()], open)
    }
}
