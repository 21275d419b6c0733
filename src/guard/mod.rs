//! The one path that every call takes: read facts, decide, record, send, settle, record.

mod admit;
mod metrics;
mod rate;
mod restore;
mod settle;
mod tasks;
mod token;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use jiff::Timestamp;
use tokio_util::task::TaskTracker;

pub(crate) use self::admit::{Answer, Declined, Reply};
pub(crate) use self::metrics::{Metrics, Rejection};
use self::tasks::Tasks;
pub(crate) use self::tasks::{Task, TaskError};
pub(crate) use self::token::secret;
use crate::digest::Digest;
use crate::engine::Enforcement;
use crate::engine::event::{Event, InForce};
use crate::facts::Readers;
use crate::policy::{Named, Policy, Secrets};
use crate::store::{Folder, Fsync, Journal};
use crate::upstream::Client;

pub(crate) struct Settings {
    pub(crate) policy: PathBuf,
    /// Values for the policy's `${VAR}`s, in place of the environment.
    pub(crate) variables: Option<Vec<(String, String)>>,
    pub(crate) data: Folder,
    pub(crate) enforcement: Enforcement,
    pub(crate) fsync: Fsync,
    /// The size at which the journal starts a new file.
    pub(crate) segment_size: u64,
}

pub(crate) struct Guard {
    settings: Settings,
    live: ArcSwap<Live>,
    /// Reloads take turns, so the last to read the file is the last to apply it.
    reloading: parking_lot::Mutex<()>,
    tasks: Tasks,
    journal: Arc<Journal>,
    pub(crate) metrics: Metrics,
    /// The calls under way, which a shutdown waits for.
    calls: TaskTracker,
}

/// A policy with its connections and fact readers. A reload replaces it whole.
pub(crate) struct Live {
    pub(crate) policy: Policy,
    clients: Named<Client>,
    readers: Readers,
}

impl Live {
    pub(crate) fn new(policy: Policy) -> anyhow::Result<Self> {
        let clients = policy.upstreams.iter().map(|(name, upstream)| {
            let client = Client::new(name, upstream).map_err(anyhow::Error::msg);
            Ok((name.clone(), client.with_context(|| format!("the upstream `{name}` cannot be used"))?))
        });
        Ok(Self { clients: clients.collect::<anyhow::Result<_>>()?, readers: Readers::new(&policy), policy })
    }

    fn load(settings: &Settings) -> anyhow::Result<Self> {
        let secrets = settings.variables.as_deref().map_or(Secrets::Environment, Secrets::Given);
        Self::new(Policy::load(&settings.policy, secrets)?)
    }
}

impl Guard {
    /// Loads the policy, and takes up the tasks that the journal left open. This blocks.
    pub(crate) fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let live = Arc::new(Live::load(&settings)?);
        let tasks = Tasks::default();
        let restore = |record| tasks.restore(record, &live.policy);
        let journal = Journal::open(settings.data.clone(), settings.fsync, settings.segment_size, restore)?;
        let guard = Self {
            metrics: Metrics::new(settings.enforcement)?,
            settings,
            live: ArcSwap::new(Arc::clone(&live)),
            reloading: parking_lot::Mutex::default(),
            tasks,
            journal: Arc::new(journal),
            calls: TaskTracker::new(),
        };
        guard.announce(&live.policy);
        guard.settle_interrupted();
        guard.journal.checkpoint()?;
        Ok(Arc::new(guard))
    }

    pub(crate) fn live(&self) -> Arc<Live> {
        self.live.load_full()
    }

    /// Applies the policy file as it is now, to open tasks too. A bad one changes nothing.
    pub(crate) async fn reload(self: &Arc<Self>) -> anyhow::Result<Digest> {
        let guard = Arc::clone(self);
        let reloaded = tokio::task::spawn_blocking(move || {
            let _turn = guard.reloading.lock();
            let live = Live::load(&guard.settings)?;
            let hash = live.policy.hash;
            guard.announce(&live.policy);
            guard.live.store(Arc::new(live));
            anyhow::Ok(hash)
        })
        .await?;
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
        self.journal.append(Timestamp::now(), None, &Event::Policy(in_force));
        self.metrics.declare(policy);
    }

    /// Whether a call could be recorded now.
    pub(crate) fn is_ready(&self) -> bool {
        self.journal.ready().is_ok()
    }

    /// Closes the tasks that have expired and puts the journal on the disk. This blocks.
    pub(crate) fn tidy(&self) {
        self.expire(Timestamp::now());
        if let Ok(head) = self.journal.checkpoint() {
            self.metrics.synced(head.seq);
        }
    }

    /// Waits until every call under way has settled.
    pub(crate) async fn drained(&self) {
        self.calls.close();
        self.calls.wait().await;
    }

    pub(crate) fn render_metrics(&self) -> String {
        let policy = &self.live().policy;
        let open = self.tasks.all().into_iter().map(|task| {
            let status = task.inner.lock().state.status(policy);
            (task, status)
        });
        self.metrics.render(policy, self.is_ready(), open)
    }
}
