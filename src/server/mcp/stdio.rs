//! MCP on standard input and output, for one client and one task.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use taskgate_core::ParseError;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;

use super::desk::{Desk, QUEUE};
use super::intake::{self, Request};
use crate::server::guard::{Guard, Task};
use crate::upstream::lines::Lines;
use crate::upstream::mcp::protocol::{Message, code, error};

/// How long the requests under way may take once the client has closed its end.
const LAST_WORDS: Duration = Duration::from_secs(30);
const MAX_UNDER_WAY: usize = 1024;

/// Serves until the client closes its end.
pub(crate) async fn serve(guard: Arc<Guard>, task: Arc<Task>) -> anyhow::Result<()> {
    let limits = guard.active().policy.limits;
    let desk = Desk::new(guard, task, CancellationToken::new());
    let _closes = desk.closing.clone().drop_guard();
    let (_, session) =
        desk.open_session().ok_or_else(|| anyhow::anyhow!("the system gives no random numbers"))?;
    let (outbox, mut messages) = mpsc::channel::<Message>(QUEUE);
    session.state.lock().stream = Some(outbox.clone());
    let writer = tokio::spawn(async move {
        let mut out = tokio::io::stdout();
        while let Some(message) = messages.recv().await {
            out.write_all(&[message.to_bytes().as_slice(), b"\n"].concat()).await?;
            out.flush().await?;
        }
        std::io::Result::Ok(())
    });

    let places = Arc::new(Semaphore::new(MAX_UNDER_WAY));
    let mut lines = FramedRead::new(tokio::io::stdin(), Lines::up_to(limits.body));
    while let Some(line) = lines.next().await.transpose()? {
        let read = match line {
            Some(line) if line.trim_ascii().is_empty() => continue,
            Some(line) => intake::read(&line, limits.depth),
            None => Err(Box::new(
                ParseError::too_large(format!("larger than the limit of {} bytes", limits.body)).into(),
            )),
        };
        let response = match read {
            Ok(Message::Request { id, method, params }) => {
                match (Request::new(id, method, params, None), Arc::clone(&places).try_acquire_owned()) {
                    (Ok(request), Ok(place)) => {
                        let (work, outbox) = (
                            Arc::clone(&desk).serve(Arc::clone(&session), request, outbox.clone()),
                            outbox.clone(),
                        );
                        tokio::spawn(async move {
                            if let Some(response) = work.await {
                                let _ = outbox.send(response).await;
                            }
                            drop(place);
                        });
                        // It must be under way before the next line, which may cancel it.
                        tokio::task::yield_now().await;
                        continue;
                    }
                    (Ok(request), Err(_)) => Message::Response {
                        id: request.id,
                        answer: Err(error(code::REFUSED, "too many requests are under way")),
                    },
                    (Err(response), _) => *response,
                }
            }
            Ok(message) => {
                Desk::hear(&session, message);
                continue;
            }
            Err(garbled) => desk.refuse(*garbled).await,
        };
        if outbox.send(response).await.is_err() {
            break;
        }
    }
    desk.closing.cancel();
    session.state.lock().stream = None;
    drop(outbox);
    let _ = tokio::time::timeout(LAST_WORDS, writer).await;
    Ok(())
}
