//! A small process that stops a child's process group when the guard has gone, however the guard ended.
//!
//! It is the guard's own program, run with a hidden subcommand, so it needs no shell. It leads the group
//! that the child joins. Its standard input is a pipe that only the guard can write to, and the system
//! closes that pipe even if the guard is ended by SIGKILL.

use std::io::{self, PipeWriter, Read};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, getpgrp, getpid, kill_process_group};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

pub(crate) const SUBCOMMAND: &str = "child-watchdog";
/// The time between SIGTERM and SIGKILL. It is short, because nobody records what the child does meanwhile.
const EXIT_TIMEOUT: Duration = Duration::from_millis(250);

/// Starts a watchdog in a new process group, and returns it with its input.
pub(super) fn spawn() -> io::Result<(Child, PipeWriter)> {
    // On Linux, this link works even after an upgrade has replaced the program's file.
    let link = Path::new("/proc/self/exe");
    let program = if link.exists() { link.to_owned() } else { std::env::current_exe()? };
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new(program);
    command.arg0("taskgate").arg(SUBCOMMAND).process_group(0);
    Ok((command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, writer))
}

/// The body of the watchdog process. Its input holds the child's process id and nothing else.
pub(crate) fn run() -> anyhow::Result<()> {
    anyhow::ensure!(getpgrp() == getpid(), "only the guard can run this command");
    crate::upstream::block_on(async {
        // With a handler, the watchdog outlasts the signals that are meant for the rest of its group.
        for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
            drop(signal(kind)?);
        }
        let mut input = Vec::new();
        let _ = io::stdin().read_to_end(&mut input);
        let child =
            input.try_into().ok().map(i32::from_be_bytes).filter(|id| *id > 1).and_then(Pid::from_raw);
        // A launcher such as `timeout` moves to a group of its own.
        let signal_groups = |signal| {
            for group in child.into_iter().chain([getpid()]) {
                let _ = kill_process_group(group, signal);
            }
        };
        signal_groups(Signal::TERM);
        std::thread::sleep(EXIT_TIMEOUT);
        signal_groups(Signal::KILL);
        Ok(())
    })
}
