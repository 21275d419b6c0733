//! MCP over standard input and output, for one client and one task.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use taskgate_core::ParseError;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::methods;
use super::request::{self, McpRequest};
use super::session::{McpClient, QUEUE_SIZE};
use super::sessions::McpSessions;
use super::task::TaskContext;
use crate::server::guard::{Guard, Task};
use crate::upstream::lines::LineReader;
use crate::upstream::mcp::protocol::{RpcMessage, code, error};

/// How long the requests in progress may take after the client has closed standard input.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_REQUESTS: usize = 1024;

/// Serves requests until the client closes standard input.
pub(crate) async fn serve(guard: Arc<Guard>, task: Arc<Task>) -> anyhow::Result<()> {
    let (limits, closing) = (guard.active().policy.limits, CancellationToken::new());
    let sessions = McpSessions::new(TaskContext { guard, task, closing: closing.clone() });
    let close_on_drop = closing.drop_guard();
    let (_, session) = sessions.start().context("the system gives no random numbers")?;
    let (sender, messages) = mpsc::channel(QUEUE_SIZE);
    session.state.lock().stream = Some(sender.clone());
    let client = McpClient { session, sender };
    let writer = tokio::spawn(write_messages(messages));

    let slots = Arc::new(Semaphore::new(MAX_CONCURRENT_REQUESTS));
    let too_large = || ParseError::too_large(format!("larger than the limit of {} bytes", limits.body));
    let mut lines = LineReader::new(tokio::io::stdin(), limits.body);
    while let Some(line) = lines.next(|_| {}).await? {
        if line.as_ref().is_ok_and(|line| line.trim_ascii().is_empty()) {
            continue;
        }
        let request = match request::parse(line.map(Into::into).map_err(|_| too_large()), limits.depth) {
            Ok(RpcMessage::Request { id, method, params }) => McpRequest::new(id, method, params, None),
            Ok(message) => {
                client.session.receive(message);
                continue;
            }
            Err(invalid) => Err(Box::new(sessions.context.refuse(*invalid).await)),
        };
        let refusal = match (request, Arc::clone(&slots).try_acquire_owned()) {
            (Ok(request), Ok(slot)) => {
                let work = methods::dispatch(Arc::clone(&sessions), client.clone(), request);
                let sender = client.sender.clone();
                tokio::spawn(async move {
                    if let Some(response) = work.await {
                        let _ = sender.send(response).await;
                    }
                    drop(slot);
                });
                // The request must have started before the next line is read, as that line may cancel it.
                tokio::task::yield_now().await;
                continue;
            }
            (Ok(request), Err(_)) => {
                let answer = Err(error(code::REFUSED, "too many requests are under way"));
                RpcMessage::response(request.id, answer)
            }
            (Err(response), _) => *response,
        };
        if client.sender.send(refusal).await.is_err() {
            break;
        }
    }
    drop(close_on_drop);
    // The writer ends when its last sender is gone.
    client.session.state.lock().stream = None;
    drop(client);
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, writer).await;
    Ok(())
}

async fn write_messages(mut messages: mpsc::Receiver<RpcMessage>) -> std::io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(message) = messages.recv().await {
        stdout.write_all(&[message.to_bytes().as_slice(), b"\n"].concat()).await?;
        stdout.flush().await?;
    }
    Ok(())
}
