//! MCP servers behind the guard, by URL or by command, of either era.

mod catalog;
mod child;
mod http;
mod link;
pub(crate) mod protocol;
mod router;
mod server;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

pub(crate) use self::catalog::Catalog;
use self::link::Link;
pub(crate) use self::link::Replied;
pub(crate) use self::server::Server;
use crate::upstream::mcp::protocol::{Era, Params};

/// The near side of one request: who is told what the server says on the way.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) era: Era,
    /// What the server may ask: those of the client's capabilities that the task grants.
    pub(crate) capabilities: Params,
    pub(crate) links: Arc<Links>,
    pub(crate) events: Option<mpsc::Sender<Event>>,
    pub(crate) cancel: CancellationToken,
    pub(crate) wants_progress: bool,
    pub(crate) log_level: Option<Value>,
    /// Answers that the client sent ahead of being asked.
    pub(crate) answers: Option<Value>,
}

impl Caller {
    /// One that takes only the result.
    pub(crate) fn plain(era: Era, links: Arc<Links>) -> Self {
        let (capabilities, cancel) = Default::default();
        Self {
            era,
            capabilities,
            links,
            events: None,
            cancel,
            wants_progress: false,
            log_level: None,
            answers: None,
        }
    }
}

/// What a server says besides a result. None of it has been checked against the task's grants.
pub(crate) enum Event {
    Notice { method: String, params: Params },
    Ask(Ask),
}

/// A server's requests to the client, in either era's form.
pub(crate) struct Ask {
    pub(crate) upstream: String,
    /// By a key of the server's choosing: the method and its params.
    pub(crate) requests: Vec<(String, String, Params)>,
    /// The results by the same keys, or an error object.
    pub(crate) reply: oneshot::Sender<Result<Value, Value>>,
}

/// One client's sessions with the servers that keep sessions, so that no two tasks share one.
#[derive(Default)]
pub(crate) struct Links {
    /// Takes what a server says outside any request.
    unsolicited: Option<mpsc::Sender<Event>>,
    by_upstream: parking_lot::Mutex<HashMap<String, Arc<Slot>>>,
}

/// Whoever finds it empty makes the link, while the others wait.
type Slot = tokio::sync::Mutex<Option<Arc<Link>>>;

impl Links {
    pub(crate) fn reporting_to(unsolicited: mpsc::Sender<Event>) -> Self {
        Self { unsolicited: Some(unsolicited), ..Self::default() }
    }

    fn slot(&self, upstream: &str) -> Arc<Slot> {
        Arc::clone(self.by_upstream.lock().entry(upstream.to_owned()).or_default())
    }
}
