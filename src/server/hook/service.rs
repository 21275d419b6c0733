//! The guard that runs in the background for hooks. It listens on a Unix socket in its data folder, and leaves when
//! it is idle, when that socket is gone, or when a hook process needs another guard.

use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use taskgate_core::policy::built_in;
use taskgate_core::{Digest, Enforcement};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::conversations::Conversations;
use super::folder::HookFolder;
use super::protocol::{AgentEvent, Answer, FileVersion, GuardSetup, Request, file_version};
use crate::server::guard::Settings;
use crate::server::{GuardServer, ListenerSettings};
use crate::store::{DataFolder, Fsync, StoreSettings};
use crate::upstream::config::lock_path;

/// What the guard prints once it listens. Anything else that it prints is the reason why it does not.
pub(crate) const READY: &str = "ready\n";
const WATCH_INTERVAL: Duration = Duration::from_millis(250);
/// How long a stopping guard waits for the events under way.
const GRACE: Duration = Duration::from_secs(5);
const SEGMENT_SIZE: u64 = 8 << 20;

struct Service {
    conversations: Conversations,
    identity: Digest,
    /// The policy's files, as they were when it was loaded.
    versions: Vec<(PathBuf, FileVersion)>,
    /// Failed events do not count, so a guard that can no longer work leaves too.
    last_answer: Mutex<Instant>,
    stop: CancellationToken,
}

pub(crate) async fn serve(folder: HookFolder, setup: GuardSetup, idle_timeout: Duration) -> Result<()> {
    let (program, mut terminate) = (std::env::current_exe()?, signal(SignalKind::terminate())?);
    let identity = setup.identity(&program);
    let mut files = Vec::from_iter(setup.approvers.clone());
    if built_in(&setup.policy).is_none() {
        files.extend([setup.policy.clone(), lock_path(&setup.policy)]);
    }
    let version_of = |path: &PathBuf| (path.clone(), file_version(path));
    let mut versions: Vec<_> = files.iter().map(version_of).collect();

    folder.create().context("the data folder cannot be written")?;
    let data = lock(folder.path()).await?;
    let store = StoreSettings { data, fsync: Fsync::Second, segment_size: SEGMENT_SIZE, redis_url: None };
    let settings = Settings {
        policy: setup.policy.clone(),
        variables: None,
        enforcement: Enforcement::without([]),
        store,
    };
    let listeners =
        ListenerSettings { agents: None, approvers: setup.approvers.clone(), ..ListenerSettings::loopback() };
    let server = GuardServer::start(settings, listeners).await?;
    versions.extend(
        server.guard.active().policy.included.iter().filter(|it| built_in(it).is_none()).map(version_of),
    );
    folder.set_setup(&setup).context("the data folder cannot be written")?;

    let files = versions.iter().map(|(path, _)| path.clone()).collect();
    let conversations = Conversations::new(Arc::clone(&server.guard), folder.clone(), program, files).await;
    let (last_answer, stop) = (Mutex::new(Instant::now()), CancellationToken::new());
    let service = Arc::new(Service { conversations, identity, versions, last_answer, stop });
    let listener = listen(&folder).context("its socket cannot be made")?;
    let socket_id = || folder.path().join(HookFolder::SOCKET).metadata().ok().map(|it| (it.dev(), it.ino()));
    let (own_socket, events) = (socket_id(), TaskTracker::new());
    // The process that waits for this may have given up.
    let _ = std::io::stdout().write_all(READY.as_bytes());

    let mut watch = tokio::time::interval(WATCH_INTERVAL);
    loop {
        tokio::select! {
            Ok((stream, _)) = listener.accept() => drop(events.spawn(Arc::clone(&service).serve(stream))),
            _ = watch.tick() => if socket_id() != own_socket || service.last_answer.lock().elapsed() > idle_timeout {
                break;
            },
            () = service.stop.cancelled() => break,
            _ = terminate.recv() => break,
        }
    }
    service.stop.cancel();
    // If the folder has been made anew, its socket and its addresses may be another guard's.
    if socket_id() != own_socket {
        return Ok(());
    }
    let _ = folder.remove_socket();
    drop(listener);
    events.close();
    let _ = tokio::time::timeout(GRACE, events.wait()).await;
    server.stop(GRACE).await;
    Ok(())
}

/// A command that only looks whether the folder is locked holds the lock for a moment, so this tries a few times.
async fn lock(path: &Path) -> Result<DataFolder> {
    let mut data = DataFolder::new(path);
    for _ in 0..50 {
        if data.try_lock()? {
            break;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Ok(data)
}

/// A socket's path may have only about 100 bytes, so it is bound by its name alone.
fn listen(folder: &HookFolder) -> std::io::Result<UnixListener> {
    std::env::set_current_dir(folder.path())?;
    folder.remove_socket()?;
    let listener = UnixListener::bind(HookFolder::SOCKET)?;
    std::fs::set_permissions(HookFolder::SOCKET, std::fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

impl Service {
    async fn serve(self: Arc<Self>, mut stream: UnixStream) -> Result<()> {
        anyhow::ensure!(stream.peer_cred()?.uid() == rustix::process::geteuid().as_raw(), "another user");
        let mut line = Vec::new();
        BufReader::new(&mut stream).read_until(b'\n', &mut line).await?;
        let answer = match self.answer(&line).await {
            Ok(answer) => {
                *self.last_answer.lock() = Instant::now();
                answer
            }
            Err(error) => Answer::Failed(format!("{error:#}")),
        };
        Ok(stream.write_all(format!("{}\n", serde_json::to_string(&answer)?).as_bytes()).await?)
    }

    async fn answer(&self, line: &[u8]) -> Result<Answer> {
        let Request::<IgnoredAny> { guard, replace, .. } = serde_json::from_slice(line)?;
        let is_current = || self.versions.iter().all(|(path, version)| file_version(path) == *version);
        if guard != self.identity || self.stop.is_cancelled() || !is_current() {
            if replace {
                self.stop.cancel();
            }
            return Ok(Answer::Outdated);
        }
        match serde_json::from_slice::<Request<AgentEvent>>(line)?.event {
            Some(event) => self.conversations.take(&event).await,
            None => Ok(Answer::Proceed),
        }
    }
}
