//! The MCP sessions of one task. With a shared store, any replica can continue a session.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::relay::CallRelay;
use super::server_requests;
use super::session::{ClientSession, McpClient, QUEUE_SIZE};
use super::task::TaskContext;
use crate::server::guard;
use crate::store::{StoreError, StoredSessions, WriteError};
use crate::upstream::mcp::protocol::{self as mcp, Params, RpcMessage};
use crate::upstream::mcp::{Notification, ServerEvent, UpstreamSessions};

/// Beyond this many, the task's oldest session ends, and its client has to start another.
const MAX_SESSIONS: usize = 64;

pub(super) struct McpSessions {
    pub(super) context: TaskContext,
    pub(super) relay: CallRelay,
    /// Serves the requests that name no session.
    pub(super) default: Arc<ClientSession>,
    by_id: Mutex<IndexMap<String, Arc<ClientSession>>>,
}

impl McpSessions {
    pub(super) fn new(context: TaskContext) -> Arc<Self> {
        let (links, ended) = (context.task.pinned_attachment(), context.closing.child_token());
        let default = Arc::new(ClientSession { links, ended, state: Mutex::default() });
        Arc::new(Self { relay: CallRelay::new(context.clone()), context, default, by_id: Mutex::default() })
    }

    /// Starts a session and returns it with its id. Ids sort by age. This fails if there is no randomness.
    pub(super) fn start(&self) -> Option<(String, Arc<ClientSession>)> {
        let id = format!("{:011x}{}", jiff::Timestamp::now().as_millisecond(), guard::new_secret().ok()?);
        let session = self.get_or_insert(&id);
        Some((id, session))
    }

    /// Finds a session, whichever replica started it.
    pub(super) async fn find(&self, id: &str) -> Result<Option<Arc<ClientSession>>, StoreError> {
        let Some(store) = self.store() else { return Ok(self.by_id.lock().get(id).cloned()) };
        let Some(stored) = store.get(id).await? else {
            self.remove(id);
            return Ok(None);
        };

        let session = self.get_or_insert(id);
        session.state.lock().settings = serde_json::from_str(&stored).unwrap_or_default();
        Ok(Some(session))
    }

    /// Writes the session to the shared store, if there is one.
    pub(super) async fn save(&self, id: &str, session: &ClientSession) -> Result<(), WriteError> {
        let Some(store) = self.store() else { return Ok(()) };
        let json = serde_json::to_string(&session.state.lock().settings);
        store.save(id, &json.unwrap_or_default(), MAX_SESSIONS).await
    }

    /// Ends a session on every replica.
    pub(super) async fn end(&self, id: &str) -> Result<(), StoreError> {
        self.remove(id);
        let Some(store) = self.store() else { return Ok(()) };
        store.remove(id).await
    }

    fn store(&self) -> Option<StoredSessions<'_>> {
        self.context.guard.store.mcp_sessions(&self.context.task)
    }

    fn get_or_insert(&self, id: &str) -> Arc<ClientSession> {
        let mut sessions = self.by_id.lock();
        if let Some(session) = sessions.get(id) {
            return Arc::clone(session);
        }
        if sessions.len() >= MAX_SESSIONS
            && let Some((_, oldest)) = sessions.shift_remove_index(0)
        {
            oldest.ended.cancel();
        }
        let (sender, events) = mpsc::channel(QUEUE_SIZE);
        let (links, ended) =
            (Arc::new(UpstreamSessions::reporting_to(sender)), self.context.closing.child_token());
        let session = Arc::new(ClientSession { links, ended: ended.clone(), state: Mutex::default() });
        sessions.insert(id.to_owned(), Arc::clone(&session));
        let forward = forward_events(self.context.clone(), Arc::clone(&session), events);
        tokio::spawn(ended.run_until_cancelled_owned(forward));
        session
    }

    fn remove(&self, id: &str) {
        if let Some(session) = self.by_id.lock().shift_remove(id) {
            session.ended.cancel();
        }
    }
}

/// Forwards what servers send outside any request, and announces that a reload may have changed the tools.
async fn forward_events(
    context: TaskContext,
    session: Arc<ClientSession>,
    mut events: mpsc::Receiver<ServerEvent>,
) {
    let mut reloads = context.guard.reloads();
    loop {
        let event = tokio::select! {
            Some(event) = events.recv() => event,
            Ok(()) = reloads.changed() => {
                ServerEvent::Notice(Notification { method: mcp::TOOLS_CHANGED.to_owned(), params: Params::new(), size: 0 })
            }
            else => return,
        };
        let Some(sender) = session.state.lock().stream.clone() else { continue };
        match event {
            ServerEvent::Notice(notice) if notice.fits_in(&sender) && context.may_receive(&notice.method) => {
                let _ = sender.try_send(RpcMessage::Notice { method: notice.method, params: notice.params });
            }
            ServerEvent::Notice(_) => {}
            ServerEvent::Ask(ask) => {
                server_requests::forward(&context, &McpClient { session: Arc::clone(&session), sender }, ask)
                    .await
            }
        }
    }
}
