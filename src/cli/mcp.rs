//! `taskgate mcp`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use taskgate_core::TaskRequest;
use tokio::signal::unix::{SignalKind, signal};

use super::locate::{MAX_INSTANCES, instance_folders};
use super::serve::GuardFlags;
use super::task::TaskDetails;
use crate::server::guard::{Settings, TaskSecrets};
use crate::server::mcp::stdio;
use crate::server::{GuardServer, ListenerSettings};
use crate::store::DataFolder;

#[derive(clap::Args)]
#[command(
    after_help = "The task lasts as long as the process. If another guard holds the data folder, this one takes \
    `instance-2`, `instance-3`… inside it."
)]
pub(super) struct Args {
    /// The policy file
    #[arg(long, env = "TASKGATE_POLICY", value_name = "FILE")]
    policy: PathBuf,
    /// The kind of task to open
    #[arg(long, env = "TASKGATE_TASK", value_name = "KIND")]
    task: String,
    #[command(flatten)]
    opening: TaskDetails,
    /// The folder for the journal [default: taskgate in $XDG_STATE_HOME, or else in ~/.local/state]
    #[arg(long, env = "TASKGATE_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    guard: GuardFlags,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    args.guard.start_logging();
    let base =
        args.data.clone().or_else(super::state_folder).context("there is no home folder; give --data")?;
    let secrets = TaskSecrets::parse(args.opening.secrets()?.into()).map_err(anyhow::Error::msg)?;
    let request = args.opening.request(args.task.clone())?;
    let settings = args.guard.settings(args.policy, lock_free_folder(&base)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(settings, args.guard.approvers, request, secrets));
    // A read from standard input cannot be interrupted, so the exit does not wait for it.
    runtime.shutdown_background();
    served
}

fn lock_free_folder(base: &Path) -> anyhow::Result<DataFolder> {
    for mut folder in instance_folders(base) {
        if folder.try_lock()? {
            return Ok(folder);
        }
    }
    anyhow::bail!("{MAX_INSTANCES} guards already use {}", base.display())
}

async fn serve(
    settings: Settings,
    approvers: Option<PathBuf>,
    request: TaskRequest,
    secrets: TaskSecrets,
) -> anyhow::Result<()> {
    let mut reload = signal(SignalKind::hangup())?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let data = settings.store.data.path().to_owned();
    let listeners = ListenerSettings { agents: None, approvers, ..ListenerSettings::loopback() };
    let server = GuardServer::start(settings, listeners).await?;
    let served = async {
        let task = server.guard.open_own(request, secrets).await?;
        tracing::info!(task = &*task.id, "ready on stdio; the journal is in {}", data.display());
        let mut client = std::pin::pin!(stdio::serve(Arc::clone(&server.guard), Arc::clone(&task)));
        let ended = loop {
            tokio::select! {
                ended = &mut client => break ended,
                _ = reload.recv() => server.reload().await,
                _ = terminate.recv() => break Ok(()),
                _ = interrupt.recv() => break Ok(()),
            }
        };
        server.guard.close(&task.id, None).await?;
        ended
    };
    let served = served.await;
    server.stop(Duration::from_secs(1)).await;
    served
}
