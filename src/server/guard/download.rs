//! Passes a REST result that no rule reads on to the agent as it arrives, whatever its size.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use taskgate_core::event::ResultRecord;
use taskgate_core::{Hasher, ToolOutcome};
use tokio::sync::mpsc;

use super::result::Settler;
use crate::upstream::StreamingResponse;

/// The memory that one download takes: the buffers of both connections, and the chunks between them.
pub(super) const MEMORY: usize = 512 << 10;
const BROKE_OFF: &str = "the tool's reply broke off";

type Chunk = io::Result<Bytes>;

/// The agent's end of a download.
#[derive(Clone)]
pub(crate) struct Download {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) length: Option<u64>,
    chunks: Arc<Mutex<mpsc::Receiver<Chunk>>>,
}

/// The tool's end of a download. Its result has not been recorded yet.
pub(super) struct Transfer {
    response: StreamingResponse,
    chunks: mpsc::Sender<Chunk>,
    /// How long the tool may take over each chunk.
    timeout: Duration,
    answered: ResultRecord,
    lost: ResultRecord,
}

/// Also returns the result's record as far as the response's status tells it.
pub(super) fn start(
    settler: &Settler,
    mut response: StreamingResponse,
    timeout: Duration,
) -> (ResultRecord, Download, Transfer) {
    let (status, length, headers) = (response.status, response.length, std::mem::take(&mut response.headers));
    let answered = settler.unread(ToolOutcome::Http { status: status.as_u16(), body: &|| None });
    let lost = settler.unread(ToolOutcome::Lost(BROKE_OFF));
    let (sender, receiver) = mpsc::channel(1);
    let download = Download { status, headers, length, chunks: Arc::new(receiver.into()) };
    (answered.clone(), download, Transfer { response, chunks: sender, timeout, answered, lost })
}

impl Download {
    pub(crate) fn into_chunks(self) -> impl futures_util::Stream<Item = Chunk> {
        futures_util::stream::poll_fn(move |context| self.chunks.lock().poll_recv(context))
    }
}

impl Transfer {
    /// Copies the body, and calls `record` before the agent can know that the body has ended.
    pub(super) async fn run<F: Future>(self, record: impl FnOnce(ResultRecord) -> F) {
        let Self { mut response, chunks, timeout, answered, lost } = self;
        let mut hasher = Hasher::default();
        let (result, last) = loop {
            let next = tokio::select! {
                next = tokio::time::timeout(timeout, response.chunk()) => next,
                // The tool has answered, so the call counts. Only its digest is unknown.
                () = chunks.closed() => break (answered, None),
            };
            let Ok(Ok(chunk)) = next else { break (lost, Some(Err(io::Error::other(BROKE_OFF)))) };
            hasher.update(chunk.as_deref().unwrap_or_default());
            match chunk {
                Some(chunk) if !response.has_ended() => drop(chunks.send(Ok(chunk)).await),
                last => break (ResultRecord { digest: Some(hasher.finish()), ..answered }, last.map(Ok)),
            }
        };
        drop(response);
        record(result).await;
        if let Some(last) = last {
            let _ = chunks.send(last).await;
        }
    }
}
