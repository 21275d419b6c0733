//! `taskgate serve`.

use std::io::IsTerminal;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use taskgate_core::Gate;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use crate::server::guard::Settings;
use crate::server::{GuardServer, ListenerLimits, ListenerSettings, TlsCertificate};
use crate::store::{DataFolder, Fsync, StoreSettings};

#[derive(clap::Args)]
#[command(
    after_help = "The control API takes TASKGATE_CONTROL_TOKEN, or else the token in the data folder's `control-token`.\n\
    SIGHUP reloads the policy, the approvers and the certificates. SIGTERM and SIGINT stop the guard once the calls under way have settled."
)]
pub(super) struct Args {
    /// The policy file
    #[arg(long, env = "TASKGATE_POLICY", value_name = "FILE")]
    policy: PathBuf,
    #[command(flatten)]
    listeners: ListenerFlags,
    /// The folder for the journal; one guard to a folder
    #[arg(long, env = "TASKGATE_DATA", value_name = "DIR", default_value = super::DEFAULT_DATA)]
    data: PathBuf,
    /// Threads that serve calls [default: one for each core]
    #[arg(long, env = "TASKGATE_WORKERS", value_name = "N")]
    workers: Option<NonZeroUsize>,
    /// How long a shutdown waits for calls under way
    #[arg(long, env = "TASKGATE_GRACE", value_name = "SECONDS", default_value_t = 30)]
    grace: u32,
    /// Share tasks with other replicas through this Redis or Valkey: redis://… or rediss://…
    #[arg(long, env = "TASKGATE_STORE", value_name = "URL", hide_env_values = true)]
    store: Option<String>,
    #[command(flatten)]
    guard: GuardFlags,
}

#[derive(clap::Args)]
struct ListenerFlags {
    /// Where agents connect
    #[arg(long, env = "TASKGATE_LISTEN", value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: String,
    /// Where hosts open tasks and Prometheus scrapes
    #[arg(long, env = "TASKGATE_CONTROL", value_name = "ADDRESS", default_value = "127.0.0.1:8081")]
    control: String,
    /// Serve agents over TLS, with this PEM certificate chain
    #[arg(long, env = "TASKGATE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of the agents' listener
    #[arg(long, env = "TASKGATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve the control listener over TLS, with this PEM certificate chain
    #[arg(long, env = "TASKGATE_CONTROL_TLS_CERT", value_name = "FILE", requires = "control_tls_key")]
    control_tls_cert: Option<PathBuf>,
    /// The PEM private key of the control listener
    #[arg(long, env = "TASKGATE_CONTROL_TLS_KEY", value_name = "FILE", requires = "control_tls_cert")]
    control_tls_key: Option<PathBuf>,
    /// How long a client may take to send a body, or leave a response unread
    #[arg(long, env = "TASKGATE_CLIENT_TIMEOUT", value_name = "SECONDS", default_value = "30")]
    client_timeout: NonZeroU32,
    /// The memory for what agents and tools send: requests, results and tasks' state; one task may use half
    #[arg(long, env = "TASKGATE_BODY_MEMORY", value_name = "SIZE", default_value = "256MiB")]
    body_memory: ByteSize,
}

impl ListenerFlags {
    fn settings(
        self,
        control_token: Option<String>,
        approvers: Option<PathBuf>,
    ) -> anyhow::Result<ListenerSettings> {
        let certificate = |files: Option<(PathBuf, PathBuf)>, flag| {
            files.map(|(chain, key)| TlsCertificate::load(chain, key, flag).map(Arc::new)).transpose()
        };
        Ok(ListenerSettings {
            agents: Some(self.listen),
            agents_tls: certificate(self.tls_cert.zip(self.tls_key), "--tls")?,
            control: self.control,
            control_tls: certificate(self.control_tls_cert.zip(self.control_tls_key), "--control-tls")?,
            control_token,
            approvers,
            limits: ListenerLimits {
                client_timeout: Duration::from_secs(self.client_timeout.get().into()),
                body_memory: self.body_memory.0.try_into().unwrap_or(usize::MAX),
            },
        })
    }
}

/// The flags that `taskgate serve` and `taskgate mcp` share.
#[derive(clap::Args)]
pub(super) struct GuardFlags {
    /// The file that says who may sign in as an approver
    #[arg(long, env = "TASKGATE_APPROVERS", value_name = "FILE")]
    pub(super) approvers: Option<PathBuf>,
    /// Evaluate and record this gate, but do not enforce it; may be repeated
    #[arg(long, env = "TASKGATE_OFF", value_name = "GATE", value_delimiter = ',', value_parser = super::parse_optional_gate)]
    off: Vec<Gate>,
    /// Only watch: evaluate and record every gate, and enforce none but `parse`
    #[arg(long, env = "TASKGATE_SHADOW", value_parser = clap::builder::BoolishValueParser::new())]
    shadow: bool,
    /// When a record must be on the disk
    #[arg(long, env = "TASKGATE_FSYNC", value_name = "WHEN", default_value = "second", ignore_case = true)]
    fsync: Fsync,
    /// The size at which the journal starts a new file
    #[arg(long, env = "TASKGATE_SEGMENT_SIZE", value_name = "SIZE", default_value = "32MiB")]
    segment_size: ByteSize,
    /// The least severe log line to write: error, warn, info or debug
    #[arg(long, env = "TASKGATE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
    /// How log lines are written to standard error
    #[arg(long, env = "TASKGATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    #[arg(ignore_case = true)]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl GuardFlags {
    pub(super) fn start_logging(&self) {
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(self.log_level);
        // The guard must keep running even if its log cannot be written.
        let log = log.log_internal_errors(false).with_target(false);
        match self.log_format {
            LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
            LogFormat::Json => log.json().flatten_event(true).init(),
        }
    }

    /// Builds the guard's settings, and logs a warning for each gate that is not enforced.
    pub(super) fn settings(&self, policy: PathBuf, data: DataFolder) -> Settings {
        let enforcement = super::enforcement(&self.off, self.shadow);
        if enforcement.shadow {
            tracing::warn!(
                "SHADOW MODE: the policy is NOT enforced; `taskgate log show --would-block` lists what it would stop"
            );
        }
        for gate in enforcement.off.iter() {
            tracing::warn!("the {gate} gate is OFF: its refusals are recorded, and block nothing");
        }
        Settings {
            policy,
            variables: None,
            enforcement,
            store: StoreSettings {
                data,
                fsync: self.fsync,
                segment_size: self.segment_size.0.max(1024),
                redis_url: None,
            },
        }
    }
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    args.guard.start_logging();
    let workers = args.workers.or_else(|| std::thread::available_parallelism().ok());
    let runtime = match workers.map_or(1, NonZeroUsize::get) {
        1 => Builder::new_current_thread().enable_all().build(),
        workers => Builder::new_multi_thread().worker_threads(workers).enable_all().build(),
    }?;
    let served = runtime.block_on(serve(args));
    runtime.shutdown_timeout(Duration::from_secs(1));
    served
}

async fn serve(args: Args) -> anyhow::Result<()> {
    let mut reload = signal(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let data = DataFolder::new(args.data);

    let token = std::env::var(super::CONTROL_TOKEN).ok().filter(|token| !token.is_empty());
    let token_source = if token.is_some() { super::CONTROL_TOKEN.into() } else { data.token_path() };
    let mut settings = args.guard.settings(args.policy, data);
    settings.store.redis_url = args.store;
    let listeners = args.listeners.settings(token, args.guard.approvers)?;
    let certificates = [listeners.agents_tls.clone(), listeners.control_tls.clone()];
    let server = GuardServer::start(settings, listeners).await?;

    let (agent, control) = (&server.addresses.agent, &server.addresses.control);
    tracing::info!("ready: agents at {agent}, control at {control} (token in {})", token_source.display());
    loop {
        tokio::select! {
            // A failed reload is logged, and the old certificate or policy stays in use.
            _ = reload.recv() => {
                certificates.iter().flatten().for_each(|certificate| certificate.reload());
                server.reload().await;
            }
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    tracing::info!("stopping once the calls under way have settled");
    tokio::select! {
        () = server.stop(Duration::from_secs(args.grace.into())) => tracing::info!("stopped"),
        _ = interrupt.recv() => tracing::warn!("stopped at once"),
    }
    Ok(())
}
