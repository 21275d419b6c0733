//! Runs an MCP server as a child process, and connects to its standard input and output.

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

use super::connection::{McpConnection, McpTransport, ServerInfo};
use crate::upstream::config::ChildCommand;
use crate::upstream::lines::LineCodec;

/// The only environment variables that a child inherits, so that it never sees the guard's secrets.
const INHERITED_VARIABLES: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "LANG", "LC_ALL", "TZ"];
/// How long a child has to exit after its input is closed, and again after SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts the child. It is stopped when the connection closes, and `children` waits for that.
pub(super) fn start(
    command: &ChildCommand,
    server: &Arc<ServerInfo>,
    children: &TaskTracker,
) -> std::io::Result<Arc<McpConnection>> {
    let (program, arguments) = command.argv.split_first().ok_or(std::io::ErrorKind::InvalidInput)?;
    let program =
        if program.contains('/') { std::path::absolute(command.cwd.join(program))? } else { program.into() };
    let mut child = tokio::process::Command::new(program)
        .args(arguments)
        .current_dir(&command.cwd)
        .env_clear()
        .envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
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
    let connection = McpConnection::new(server, McpTransport::Stdio(lines));

    let (weak, closed) = (Arc::downgrade(&connection), connection.closed.clone());
    let (name, limit) = (server.name.clone(), server.max_message_size);
    let write = async move {
        while let Some(mut line) = queued.recv().await {
            line.push(b'\n');
            if input.write_all(&line).await.is_err() {
                // Leave time to read what the child wrote before it exited.
                return tokio::time::sleep(EXIT_TIMEOUT).await;
            }
        }
    };
    let read = async move {
        let mut lines = FramedRead::new(output, LineCodec::up_to(limit));
        // An oversized line cannot be matched to its request, so it ends the connection.
        while let (Some(Ok(Some(line))), Some(connection)) = (lines.next().await, weak.upgrade()) {
            connection.receive(&line, None);
        }
    };
    tokio::spawn(log_stderr(errors, name.clone(), command.hidden.clone()));
    children.spawn(async move {
        tokio::select! {
            biased;
            () = closed.cancelled() => {}
            () = read => tracing::warn!(upstream = name, "the MCP server has stopped, or wrote more than the limit; the next call starts it again"),
            () = write => {}
        }
        closed.cancel();
        stop(child).await;
    });
    Ok(connection)
}

/// Logs the child's standard error, from which an operator learns why it does not start.
async fn log_stderr(errors: impl AsyncRead + Unpin, upstream: String, hidden: Vec<String>) {
    let secret_lines = hidden.iter().flat_map(|value| value.lines()).filter(|line| line.len() >= 4);
    let mut hidden: Vec<_> = secret_lines.collect();
    hidden.sort_by_key(|value| std::cmp::Reverse(value.len()));
    let mut lines = FramedRead::new(errors, LineCodec::up_to(8 << 10));
    while let Some(Ok(line)) = lines.next().await {
        let line = line.map_or("(a line too long to show)".to_owned(), |line| {
            String::from_utf8_lossy(&line).into_owned()
        });
        let line = hidden.iter().fold(line, |line, secret| line.replace(secret, "[hidden]"));
        tracing::info!(upstream, "{}", visible(&line));
    }
}

/// The child's input is already closed, so a well-behaved server exits without a signal.
async fn stop(mut child: Child) {
    let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    for signal in [Signal::TERM, Signal::KILL] {
        let exited = tokio::time::timeout(EXIT_TIMEOUT, child.wait()).await.is_ok();
        let _ = group.map(|group| kill_process_group(group, signal));
        if exited {
            return;
        }
    }
    let _ = child.wait().await;
}
