//! Sends a request to a data folder's guard, and starts that guard if the right one is not running.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use taskgate_core::Digest;

use crate::server::hook::{AgentEvent, Answer, GuardSetup, HookFolder, READY, Request};
use crate::store::DataFolder;

/// An agent may run a call whose hook has timed out, so this is well below the timeout that `install` sets.
pub(super) const DEADLINE: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How many guards one request may start.
const MAX_STARTS: usize = 3;
/// The longest path that a socket may have on every system.
const MAX_SOCKET_PATH: usize = 100;

pub(super) fn ask(folder: &HookFolder, setup: &GuardSetup, event: Option<&AgentEvent>) -> Result<Answer> {
    let (guard, started_at) = (setup.identity(&std::env::current_exe()?), Instant::now());
    let try_once = |replace| match exchange(folder, &Request { guard, replace, event }) {
        Ok(Answer::Failed(why)) => Some(Err(anyhow::Error::msg(why))),
        Ok(Answer::Outdated) | Err(_) => None,
        Ok(answer) => Some(Ok(answer)),
    };
    if let Some(answer) = try_once(false) {
        return answer;
    }
    // Only the holder of this lock may stop or start a guard. So two hooks with different policies take turns,
    // and neither stops the other's guard before it has answered.
    let path = folder.path().display();
    let turn = folder.create().and_then(|()| File::create(folder.path().join("hook.lock")));
    let turn = turn.with_context(|| format!("the data folder {path} cannot be written"))?;
    turn.lock()?;
    let (data, mut starts) = (DataFolder::new(folder.path()), 0);
    loop {
        if let Some(answer) = try_once(true) {
            return answer;
        }
        ensure!(
            started_at.elapsed() < DEADLINE,
            "the guard that holds the data folder {path} does not answer"
        );
        if !data.is_locked() {
            ensure!(starts < MAX_STARTS, "the guard stops before it answers; see hook.log in {path}");
            starts += 1;
            start(folder, setup)?;
        } else if data.addresses().is_ok_and(|it| !it.agent.is_empty()) {
            bail!("`taskgate serve` is using the data folder {path}; give the hook its own with --data");
        } else {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

/// Stops the folder's guard. Returns `false` if none was running.
pub(super) fn stop(folder: &HookFolder) -> Result<bool> {
    let request = Request { guard: Digest::default(), replace: true, event: None };
    let (was_running, started_at) = (exchange(folder, &request).is_ok(), Instant::now());
    while was_running && DataFolder::new(folder.path()).is_locked() {
        ensure!(
            started_at.elapsed() < DEADLINE,
            "the guard has not stopped, or an agent has started another"
        );
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(was_running)
}

fn exchange(folder: &HookFolder, request: &Request<&AgentEvent>) -> io::Result<Answer> {
    let (mut stream, mut line) = (connect(folder)?, serde_json::to_vec(request)?);
    stream.set_read_timeout(Some(DEADLINE))?;
    line.push(b'\n');
    stream.write_all(&line)?;
    line.clear();
    BufReader::new(stream).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

fn connect(folder: &HookFolder) -> io::Result<UnixStream> {
    let socket = folder.path().join(HookFolder::SOCKET);
    // In a folder that others can write, anyone could listen here and allow every call.
    if fs::symlink_metadata(&socket)?.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    if socket.as_os_str().len() <= MAX_SOCKET_PATH {
        return UnixStream::connect(socket);
    }
    let before = File::open(".");
    std::env::set_current_dir(folder.path())?;
    let stream = UnixStream::connect(HookFolder::SOCKET);
    before.iter().try_for_each(rustix::process::fchdir)?;
    stream
}

/// The guard gets none of this process's pipes, since an agent waits until they are closed.
fn start(folder: &HookFolder, setup: &GuardSetup) -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["hook", "guard", "--data"]).arg(folder.path()).arg("--policy").arg(&setup.policy);
    if let Some(approvers) = &setup.approvers {
        command.arg("--approvers").arg(approvers);
    }
    let log = File::create(folder.path().join("hook.log")).map_or_else(|_| Stdio::null(), Stdio::from);
    command.current_dir(folder.path()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log);
    let mut guard = command.spawn().context("the guard cannot be started")?;
    let (mut output, mut said) =
        (BufReader::new(guard.stdout.take().context("it has no output")?), String::new());
    output.read_line(&mut said)?;
    if said == READY {
        return Ok(());
    }
    output.read_to_string(&mut said)?;
    let status = guard.wait()?;
    bail!(
        "the guard cannot start: {}",
        if said.is_empty() { status.to_string() } else { said.trim().to_owned() }
    )
}
