//! A server that the guard runs itself, and speaks to over standard input and output.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process_group};
use taskgate_core::text::visible;
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::process::Child;
use tokio::sync::mpsc;
use tokio_util::codec::FramedRead;
use tokio_util::task::TaskTracker;

use super::link::{Link, Shared, Transport};
use crate::upstream::config::ChildCommand;
use crate::upstream::lines::Lines;

/// All that a child inherits. The guard's own secrets are not among them.
const BASICS: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "LANG", "LC_ALL", "TZ"];
/// How long a child has to exit after its input is closed, and again after SIGTERM.
const PATIENCE: Duration = Duration::from_secs(1);

/// Starts the child. It is stopped when the link ends, and `children` waits for that.
pub(super) fn start(
    command: &ChildCommand,
    shared: &Arc<Shared>,
    children: &TaskTracker,
) -> std::io::Result<Arc<Link>> {
    let (program, arguments) = command.argv.split_first().ok_or(std::io::ErrorKind::InvalidInput)?;
    let program =
        if program.contains('/') { std::path::absolute(command.cwd.join(program))? } else { program.into() };
    let mut child = tokio::process::Command::new(program)
        .args(arguments)
        .current_dir(&command.cwd)
        .env_clear()
        .envs(BASICS.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(command.env.iter().map(|(name, value)| (name, value)))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        // A launcher such as `npx` has children of its own, which must stop with it.
        .process_group(0)
        .kill_on_drop(true)
        .spawn()?;
    let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
    let ((mut input, output), errors) = pipes.ok_or(std::io::ErrorKind::BrokenPipe)?;
    let (lines, mut queued) = mpsc::channel::<Vec<u8>>(256);
    let link = Link::new(shared, Transport::Child(lines));

    let (weak, ended, name, limit) =
        (Arc::downgrade(&link), link.ended.clone(), shared.name.clone(), shared.limit);
    let write = async move {
        while let Some(mut line) = queued.recv().await {
            line.push(b'\n');
            if input.write_all(&line).await.is_err() {
                // What it wrote before it went is still to be read.
                return tokio::time::sleep(PATIENCE).await;
            }
        }
    };
    let read = async move {
        let mut lines = FramedRead::new(output, Lines::up_to(limit));
        // Whose response an oversized line was cannot be told, so the child is started afresh.
        while let (Some(Ok(Some(line))), Some(link)) = (lines.next().await, weak.upgrade()) {
            link.receive(&line, None);
        }
    };
    tokio::spawn(log(errors, name.clone(), command.hidden.clone()));
    children.spawn(async move {
        tokio::select! {
            biased;
            () = ended.cancelled() => {}
            () = read => tracing::warn!(upstream = name, "the MCP server has stopped, or wrote more than the limit; the next call starts it again"),
            () = write => {}
        }
        ended.cancel();
        stop(child).await;
    });
    Ok(link)
}

/// A child's complaints are how an operator finds out why it does not start.
async fn log(errors: impl AsyncRead + Unpin, upstream: String, mut hidden: Vec<String>) {
    hidden = hidden
        .iter()
        .flat_map(|value| value.lines())
        .filter(|value| value.len() >= 4)
        .map(str::to_owned)
        .collect();
    hidden.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let mut lines = FramedRead::new(errors, Lines::up_to(8 << 10));
    while let Some(Ok(line)) = lines.next().await {
        let line = line.map_or("(a line too long to show)".to_owned(), |line| {
            String::from_utf8_lossy(&line).into_owned()
        });
        tracing::info!(
            upstream,
            "{}",
            visible(&hidden.iter().fold(line, |line, value| line.replace(value, "[hidden]")))
        );
    }
}

/// Its input is closed by now, which is all that a well-behaved server needs.
async fn stop(mut child: Child) {
    let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    for signal in [Signal::TERM, Signal::KILL] {
        let exited = tokio::time::timeout(PATIENCE, child.wait()).await.is_ok();
        let _ = group.map(|group| kill_process_group(group, signal));
        if exited {
            return;
        }
    }
    let _ = child.wait().await;
}
