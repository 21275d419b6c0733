//! Runs an MCP server as a child process, and connects to its standard input and output.

mod log;
mod process;
pub(crate) mod watchdog;

use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::log::ChildLog;
use self::process::{ChildPipes, EXIT_TIMEOUT, ProcessGroup};
use super::connection::{IncomingMessage, McpConnection, McpTransport, ServerInfo};
use super::isolation::MAX_TASK_SERVERS;
use super::protocol::EnvelopeScanner;
use crate::resources::estimate::{max_parsed, parsed_size};
use crate::upstream::config::ChildCommand;
use crate::upstream::lines::{LineReader, LineTooLong};
use crate::upstream::parsing::run_parser;

/// How many lines may be queued for a child's input. Further requests wait, and count as not sent.
const INPUT_QUEUE_SIZE: usize = 4;

/// Starts the processes of one `command` upstream, and holds the limits that they share.
pub(super) struct ChildLauncher {
    pub(super) command: ChildCommand,
    /// A process holds a permit until it has exited. There is one for each task, and one for the guard.
    running: Arc<Semaphore>,
    log: Arc<ChildLog>,
    stopping: CancellationToken,
    tracker: TaskTracker,
}

impl ChildLauncher {
    pub(super) fn new(upstream: &str, command: &ChildCommand) -> Self {
        Self {
            command: command.clone(),
            running: Arc::new(Semaphore::new(MAX_TASK_SERVERS + 1)),
            log: Arc::new(ChildLog::new(upstream, &command.hidden)),
            stopping: CancellationToken::new(),
            tracker: TaskTracker::new(),
        }
    }

    /// Starts a child, which is stopped when the connection closes.
    pub(super) async fn start(&self, server: &Arc<ServerInfo>) -> std::io::Result<Arc<McpConnection>> {
        let permit = Arc::clone(&self.running).acquire_owned().await.map_err(std::io::Error::other)?;
        let (mut group, ChildPipes { input, output, errors }) = ProcessGroup::spawn(&self.command)?;
        let (lines, queued) = mpsc::channel(INPUT_QUEUE_SIZE);
        let connection = McpConnection::new(server, McpTransport::Stdio(lines));
        let (closed, exited) = (connection.closed.clone(), connection.exited.clone().drop_guard());
        let read = read_output(output, &connection, Arc::clone(&self.log));
        let logging = tokio::spawn(Arc::clone(&self.log).copy(errors));
        let (upstream, stopping) = (server.name.clone(), self.stopping.clone());
        self.tracker.spawn(async move {
            tokio::select! {
                biased;
                () = closed.cancelled() => {}
                () = stopping.cancelled() => {}
                () = write_input(input, queued) => {}
                () = group.watchdog_exited() => tracing::warn!(upstream, "the MCP server's watchdog has exited; the next call starts both again"),
                () = read => tracing::warn!(upstream, "the MCP server has stopped; the next call starts it again"),
            }
            closed.cancel();
            group.stop(logging).await;
            drop((permit, exited));
        });
        Ok(connection)
    }

    /// Stops every child and waits until all have exited. None can be started afterwards.
    pub(super) async fn stop(&self) {
        self.running.close();
        self.stopping.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

async fn write_input(mut input: ChildStdin, mut queued: mpsc::Receiver<Vec<u8>>) {
    while let Some(mut line) = queued.recv().await {
        line.push(b'\n');
        if input.write_all(&line).await.is_err() {
            // Leave time to read what the child wrote before it exited.
            return tokio::time::sleep(EXIT_TIMEOUT).await;
        }
    }
}

/// Reads one line at a time, so a child that writes faster than the guard parses has to wait.
fn read_output(
    output: ChildStdout,
    connection: &Arc<McpConnection>,
    log: Arc<ChildLog>,
) -> impl Future<Output = ()> + use<> {
    let (limit, connection) = (connection.server.max_message_size, Arc::downgrade(connection));
    async move {
        let mut lines = LineReader::new(output, limit);
        loop {
            let mut skipped = EnvelopeScanner::default();
            let message = match lines.next(|piece| skipped.feed(piece)).await {
                Ok(Some(Ok(line))) => run_parser(line.len(), move || parse_line(&line, limit)).await,
                Ok(Some(Err(LineTooLong))) => Some(IncomingMessage::TooLarge(skipped.finish())),
                Ok(None) | Err(_) => None,
            };
            let (Some(message), Some(connection)) = (message, connection.upgrade()) else { return };
            match message {
                IncomingMessage::TooLarge(_) => log.note_oversized_message(),
                IncomingMessage::Unreadable(_) => log.note_unreadable_output(),
                IncomingMessage::Parsed { .. } => {}
            }
            connection.handle(message, None);
        }
    }
}

fn parse_line(line: &[u8], result_limit: usize) -> IncomingMessage {
    let envelope = || {
        let mut scanner = EnvelopeScanner::default();
        scanner.feed(line);
        scanner.finish()
    };
    let size = parsed_size(line);
    if size > max_parsed(result_limit) {
        return IncomingMessage::TooLarge(envelope());
    }
    IncomingMessage::parse(line, size).unwrap_or_else(|| IncomingMessage::Unreadable(envelope()))
}
