//! Finds whom a server's message is for.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::{Caller, Event};
use crate::upstream::mcp::protocol::{self as mcp, Params, meta};

/// The requests under way on one link.
#[derive(Default)]
pub(super) struct Router {
    last_id: u64,
    pending: HashMap<u64, Waiter>,
    /// The client that has this link to itself.
    pub(super) sole: Option<mpsc::WeakSender<Event>>,
    /// On a shared link, each client that has used it, and the resources that it subscribed to.
    clients: Vec<(mpsc::WeakSender<Event>, Vec<Value>)>,
}

struct Waiter {
    /// Tells one client from another.
    owner: usize,
    audience: Option<Audience>,
    response: Option<oneshot::Sender<Result<Value, Value>>>,
}

#[derive(Clone)]
pub(super) struct Audience {
    pub(super) events: mpsc::Sender<Event>,
    /// Held while the client is being asked something, which pauses the request's deadline.
    _asking: Arc<()>,
}

impl Router {
    /// Gives a request its id, and the place where its response will arrive.
    pub(super) fn enter(
        &mut self,
        caller: &Caller,
        asking: &Arc<()>,
    ) -> (u64, oneshot::Receiver<Result<Value, Value>>) {
        let (response, arrival) = oneshot::channel();
        let audience = caller.events.clone().map(|events| Audience { events, _asking: Arc::clone(asking) });
        self.last_id += 1;
        self.pending.insert(
            self.last_id,
            Waiter { owner: Arc::as_ptr(&caller.links).addr(), audience, response: Some(response) },
        );
        (self.last_id, arrival)
    }

    pub(super) fn leave(&mut self, id: u64) {
        self.pending.remove(&id);
    }

    pub(super) fn respond(&mut self, id: Option<u64>, answer: Result<Value, Value>) {
        if let Some(response) = id.and_then(|id| self.pending.get_mut(&id)?.response.take()) {
            let _ = response.send(answer);
        }
    }

    /// Notes a client of a shared link, and what its request does to its subscriptions.
    pub(super) fn enrol(&mut self, client: &mpsc::Sender<Event>, method: &str, uri: Option<&Value>) {
        self.clients.retain(|(known, _)| known.strong_count() > 0);
        let at = self
            .clients
            .iter()
            .position(|(known, _)| known.upgrade().is_some_and(|it| it.same_channel(client)));
        let mut uris = at.map(|at| self.clients.swap_remove(at).1).unwrap_or_default();
        if matches!(method, "resources/subscribe" | "resources/unsubscribe") {
            uris.retain(|known| Some(known) != uri);
            uris.extend(uri.filter(|_| method == "resources/subscribe").cloned());
        }
        self.clients.push((client.downgrade(), uris));
    }

    /// Whom a message concerns: the request on whose stream it came, or else the only client that
    /// it can be meant for. With calls of two clients under way there is no telling, so nobody.
    pub(super) fn audience(&self, stream_of: Option<u64>) -> Option<Audience> {
        if let Some(id) = stream_of {
            return self.pending.get(&id)?.audience.clone();
        }
        match self.pending.iter().max_by_key(|(id, _)| **id) {
            Some((_, newest)) if self.pending.values().all(|it| it.owner == newest.owner) => {
                newest.audience.clone()
            }
            Some(_) => None,
            None => Some(Audience { events: self.sole.as_ref()?.upgrade()?, _asking: Arc::default() }),
        }
    }

    pub(super) fn notify(&self, method: String, params: Params, stream_of: Option<u64>) {
        let named = match method.as_str() {
            mcp::PROGRESS => params.get(meta::PROGRESS),
            _ => params.get("_meta").and_then(|it| it.get(meta::SUBSCRIPTION)),
        };
        let is_update = method == "notifications/resources/updated";
        let to: Vec<_> = match named {
            Some(id) => {
                id.as_u64().and_then(|id| self.audience(Some(id))).map(|it| it.events).into_iter().collect()
            }
            None if stream_of.is_none() && (is_update || method.ends_with("/list_changed")) => {
                let concerned = self
                    .clients
                    .iter()
                    .filter(|(_, uris)| !is_update || params.get("uri").is_some_and(|it| uris.contains(it)));
                concerned
                    .map(|(client, _)| client)
                    .chain(&self.sole)
                    .filter_map(mpsc::WeakSender::upgrade)
                    .collect()
            }
            None => self.audience(stream_of).map(|it| it.events).into_iter().collect(),
        };
        for events in to {
            // A client that does not keep up misses notices; it never holds up the others.
            let _ = events.try_send(Event::Notice { method: method.clone(), params: params.clone() });
        }
    }
}
