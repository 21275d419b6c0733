//! Starts and stops a child process, together with every process that it starts in turn.

use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::watchdog;
use crate::upstream::config::ChildCommand;

/// The only environment variables that a child inherits, so that it never sees the guard's secrets.
const INHERITED_VARIABLES: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "LANG", "LC_ALL", "TZ"];
/// How long a child has to exit after its input is closed, and again after SIGTERM.
pub(super) const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A child and its [`watchdog`], in a process group of their own. If this is dropped, the watchdog
/// stops the group.
pub(super) struct ProcessGroup {
    child: Child,
    watchdog: Child,
    /// The watchdog's group, and the one that the child leads if it has moved to a group of its own.
    group_ids: [Pid; 2],
    _watchdog_input: PipeWriter,
}

pub(super) struct ChildPipes {
    pub(super) input: ChildStdin,
    pub(super) output: ChildStdout,
    pub(super) errors: ChildStderr,
}

impl ProcessGroup {
    pub(super) fn spawn(command: &ChildCommand) -> io::Result<(Self, ChildPipes)> {
        let (program, arguments) = command.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let program = if program.contains('/') {
            std::path::absolute(command.cwd.join(program))?
        } else {
            program.into()
        };
        // The watchdog starts first, so there is no moment at which the child could be left behind.
        let (watchdog, mut watchdog_input) = watchdog::spawn()
            .map_err(|error| io::Error::other(format!("its watchdog did not start: {error}")))?;
        let watchdog_id = process_id(&watchdog)?;
        let mut child = Command::new(program)
            .args(arguments)
            .current_dir(&command.cwd)
            .env_clear()
            .envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs(command.env.iter().map(|(name, value)| (name, value)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(watchdog_id.as_raw_pid())
            .kill_on_drop(true)
            .spawn()?;
        let child_id = process_id(&child)?;
        watchdog_input.write_all(&child_id.as_raw_pid().to_be_bytes())?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), errors) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let group =
            Self { child, watchdog, group_ids: [watchdog_id, child_id], _watchdog_input: watchdog_input };
        Ok((group, ChildPipes { input, output, errors }))
    }

    pub(super) async fn watchdog_exited(&mut self) {
        let _ = self.watchdog.wait().await;
    }

    /// The child's input is already closed, so a well-behaved server exits without a signal. `logging`
    /// reads the child's standard error, and so it ends once the processes that inherited that have exited.
    pub(super) async fn stop(mut self, mut logging: JoinHandle<()>) {
        let _ = timeout(EXIT_TIMEOUT, self.child.wait()).await;
        self.signal(Signal::TERM);
        let _ = timeout(EXIT_TIMEOUT, async { tokio::join!(self.child.wait(), &mut logging) }).await;
        self.signal(Signal::KILL);
        logging.abort();
        let _ = tokio::join!(self.child.kill(), self.watchdog.wait());
    }

    fn signal(&self, signal: Signal) {
        for group in self.group_ids {
            let _ = kill_process_group(group, signal);
        }
    }
}

fn process_id(process: &Child) -> io::Result<Pid> {
    process.id().and_then(|id| Pid::from_raw(id.cast_signed())).ok_or(io::ErrorKind::NotFound.into())
}
