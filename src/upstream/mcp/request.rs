//! A request to an MCP server, and everything that the server can send back.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::protocol::{self as mcp, Params, ProtocolEra, RawAnswer, meta};
use crate::resources::Lease;

/// No notification that takes more memory than this is passed on. See [`Notification::fits_in`].
const NOTIFICATION_MEMORY: usize = 2 << 20;

pub(super) struct OutgoingRequest<'a> {
    pub(super) era: ProtocolEra,
    pub(super) method: &'a str,
    pub(super) params: Params,
    /// The input schema of the tool that is called.
    pub(super) schema: Option<&'a Value>,
    pub(super) origin: RequestOrigin<'a>,
}

/// What a connection needs to know about the client for which it sends a request.
#[derive(Clone, Copy, Default)]
pub(super) struct RequestOrigin<'a> {
    /// The id of the task. The guard's own requests have none.
    pub(super) task: Option<&'a Arc<str>>,
    pub(super) lease: Option<&'a Lease>,
    /// Tells one client from another.
    pub(super) client_id: usize,
    pub(super) capabilities: Option<&'a Params>,
    pub(super) events: Option<&'a mpsc::Sender<ServerEvent>>,
    pub(super) cancel: Option<&'a CancellationToken>,
    pub(super) wants_progress: bool,
    pub(super) log_level: Option<&'a Value>,
    pub(super) traceparent: Option<&'a str>,
}

/// The task for which a request is sent.
#[derive(Clone)]
pub(crate) struct CallerTask {
    pub(crate) id: Arc<str>,
    /// This is cancelled when the task is closed or expires.
    pub(crate) ended: CancellationToken,
}

pub(crate) struct McpResponse {
    pub(crate) answer: RawAnswer,
    /// The HTTP status, if it was not a success.
    pub(crate) status: Option<u16>,
}

/// What a server sends besides a response. It has not been checked against the task's grants yet.
pub(crate) enum ServerEvent {
    Notice(Notification),
    Ask(InputRequests),
}

#[derive(Clone)]
pub(crate) struct Notification {
    pub(crate) method: String,
    pub(crate) params: Params,
    /// An estimate of the memory that it takes.
    pub(crate) size: usize,
}

/// A server's requests to the client, such as for sampling or elicitation.
pub(crate) struct InputRequests {
    pub(crate) upstream: String,
    /// Each request has a key that the server chose, a method and its params.
    pub(crate) requests: Vec<(String, String, Params)>,
    /// Takes the results under the same keys, or an error object.
    pub(crate) reply: oneshot::Sender<Result<Value, Value>>,
}

impl OutgoingRequest<'_> {
    /// Replaces `_meta` with the guard's own. The client's is never forwarded, as it was not checked.
    pub(super) fn write_meta(&mut self, id: u64) {
        let mut fields = Params::new();
        if self.origin.wants_progress {
            fields.insert(meta::PROGRESS.to_owned(), id.into());
        }
        fields.extend(self.origin.traceparent.map(|it| (meta::TRACEPARENT.to_owned(), it.into())));
        if self.era == ProtocolEra::Modern {
            let capabilities = self.origin.capabilities.cloned().unwrap_or_default();
            fields.insert(meta::VERSION.to_owned(), mcp::MODERN.into());
            fields.insert(meta::CAPABILITIES.to_owned(), capabilities.into());
            fields.insert(meta::CLIENT.to_owned(), mcp::identity());
            fields.extend(self.origin.log_level.map(|level| (meta::LOG_LEVEL.to_owned(), level.clone())));
        }
        if fields.is_empty() {
            self.params.swap_remove("_meta");
        } else {
            self.params.insert("_meta".to_owned(), fields.into());
        }
    }
}

impl Notification {
    /// The longer a queue is, the smaller a notification must be to join it: the nth may take an nth of
    /// [`NOTIFICATION_MEMORY`]. A queue of 256 therefore holds under 13 MiB.
    pub(crate) fn fits_in<T>(&self, queue: &mpsc::Sender<T>) -> bool {
        self.size <= NOTIFICATION_MEMORY / (queue.max_capacity() - queue.capacity() + 1)
    }
}

impl McpResponse {
    pub(super) fn new(answer: RawAnswer) -> Self {
        Self { answer, status: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_that_nobody_reads_holds_a_bounded_amount() {
        let (queue, _receiver) = mpsc::channel(256);
        let mut held = 0;
        // Each notification is the largest that still fits.
        for size in (0..=4 * NOTIFICATION_MEMORY).rev().step_by(64) {
            let notice = Notification { method: String::new(), params: Params::new(), size };
            while notice.fits_in(&queue) && queue.try_send(()).is_ok() {
                held += size;
            }
        }
        assert!(queue.capacity() == 0 && held < 13 << 20, "{held}");
    }
}
