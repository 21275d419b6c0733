//! Delivers each message from a server to the client that it is meant for.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::protocol::{self as mcp, Params, meta};
use super::request::{RequestOrigin, ServerEvent};

/// Yields a request's result, or its JSON-RPC error object.
pub(super) type ResponseReceiver = oneshot::Receiver<Result<Value, Value>>;

/// The pending requests of one connection.
#[derive(Default)]
pub(super) struct MessageRouter {
    last_id: u64,
    pending: HashMap<u64, PendingRequest>,
    /// The client of a connection that is not shared.
    pub(super) only_client: Option<mpsc::WeakSender<ServerEvent>>,
    /// Each client of a shared connection, and the resources that it subscribed to.
    clients: Vec<(mpsc::WeakSender<ServerEvent>, Vec<Value>)>,
}

struct PendingRequest {
    client_id: usize,
    recipient: Option<Recipient>,
    response: Option<oneshot::Sender<Result<Value, Value>>>,
}

#[derive(Clone)]
pub(super) struct Recipient {
    pub(super) events: mpsc::Sender<ServerEvent>,
    /// A copy of this pauses the request's timeout while the client is asked for input.
    _awaiting_input: Arc<()>,
}

impl MessageRouter {
    /// Returns the id for a new request, and the channel on which its response will arrive.
    pub(super) fn register(
        &mut self,
        origin: RequestOrigin,
        awaiting_input: &Arc<()>,
    ) -> (u64, ResponseReceiver) {
        let (sender, receiver) = oneshot::channel();
        let recipient = origin
            .events
            .cloned()
            .map(|events| Recipient { events, _awaiting_input: Arc::clone(awaiting_input) });
        self.last_id += 1;
        let request = PendingRequest { client_id: origin.client_id, recipient, response: Some(sender) };
        self.pending.insert(self.last_id, request);
        (self.last_id, receiver)
    }

    pub(super) fn unregister(&mut self, id: u64) {
        self.pending.remove(&id);
    }

    pub(super) fn respond(&mut self, id: Option<u64>, answer: Result<Value, Value>) {
        if let Some(response) = id.and_then(|id| self.pending.get_mut(&id)?.response.take()) {
            let _ = response.send(answer);
        }
    }

    /// Remembers a client of a shared connection, and updates its resource subscriptions.
    pub(super) fn track_client(
        &mut self,
        client: &mpsc::Sender<ServerEvent>,
        method: &str,
        uri: Option<&Value>,
    ) {
        self.clients.retain(|(known, _)| known.strong_count() > 0);
        let is_client = |known: mpsc::Sender<ServerEvent>| known.same_channel(client);
        let at = self.clients.iter().position(|(known, _)| known.upgrade().is_some_and(is_client));
        let mut uris = at.map(|at| self.clients.swap_remove(at).1).unwrap_or_default();
        if matches!(method, "resources/subscribe" | "resources/unsubscribe") {
            uris.retain(|known| Some(known) != uri);
            uris.extend(uri.filter(|_| method == "resources/subscribe").cloned());
        }
        self.clients.push((client.downgrade(), uris));
    }

    /// A message is for the request on whose stream it came, or else for the only client that it can be
    /// meant for. If two clients have pending requests, it could be for either, so it goes to neither.
    pub(super) fn recipient(&self, stream_of: Option<u64>) -> Option<Recipient> {
        if let Some(id) = stream_of {
            return self.pending.get(&id)?.recipient.clone();
        }
        match self.pending.iter().max_by_key(|(id, _)| **id) {
            Some((_, newest)) if self.pending.values().all(|it| it.client_id == newest.client_id) => {
                newest.recipient.clone()
            }
            Some(_) => None,
            None => Some(Recipient {
                events: self.only_client.as_ref()?.upgrade()?,
                _awaiting_input: Arc::default(),
            }),
        }
    }

    pub(super) fn notify(&self, method: String, params: Params, stream_of: Option<u64>) {
        let request_id = match method.as_str() {
            mcp::PROGRESS => params.get(meta::PROGRESS),
            _ => params.get("_meta").and_then(|it| it.get(meta::SUBSCRIPTION)),
        };
        let is_update = method == "notifications/resources/updated";
        let one = |recipient: Option<Recipient>| Vec::from_iter(recipient.map(|it| it.events));
        let channels = match request_id {
            Some(id) => one(id.as_u64().and_then(|id| self.recipient(Some(id)))),
            None if stream_of.is_none() && (is_update || method.ends_with("/list_changed")) => {
                let wants =
                    |uris: &[Value]| !is_update || params.get("uri").is_some_and(|it| uris.contains(it));
                let clients = self.clients.iter().filter(|(_, uris)| wants(uris)).map(|(client, _)| client);
                clients.chain(&self.only_client).filter_map(mpsc::WeakSender::upgrade).collect()
            }
            None => one(self.recipient(stream_of)),
        };
        for events in channels {
            // A slow client misses notifications, so that it never delays the others.
            let _ = events.try_send(ServerEvent::Notice { method: method.clone(), params: params.clone() });
        }
    }
}
