//! The clients of a child process, and the resources that each of them has subscribed to.

use std::collections::{HashMap, HashSet};

use taskgate_core::Digest;
use tokio::sync::mpsc;

use super::request::ServerEvent;
use crate::upstream::error::SendError;

const MAX_SUBSCRIPTIONS: usize = 1024;

/// The key is the client's id.
#[derive(Default)]
pub(super) struct Subscribers(HashMap<usize, Subscriber>);

struct Subscriber {
    events: mpsc::WeakSender<ServerEvent>,
    /// These are digests, because the client chooses how long a URI is.
    uris: HashSet<Digest>,
}

impl Subscribers {
    pub(super) fn add_client(&mut self, client_id: usize, events: &mpsc::Sender<ServerEvent>) {
        // An id can be used again once its client has gone.
        if self.0.get(&client_id).is_some_and(Subscriber::is_present) {
            return;
        }
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, client| client.is_present());
        }
        self.0.insert(client_id, Subscriber { events: events.downgrade(), uris: HashSet::new() });
    }

    pub(super) fn subscribe(&mut self, client_id: usize, uri: Digest) -> Result<(), SendError> {
        let Some(client) = self.0.get_mut(&client_id) else { return Ok(()) };
        if client.uris.len() >= MAX_SUBSCRIPTIONS && !client.uris.contains(&uri) {
            return Err(SendError::NeverSent("this session has 1024 subscriptions, which is the limit"));
        }
        client.uris.insert(uri);
        Ok(())
    }

    /// Returns true if no other client wants the resource, so that the server can be told.
    pub(super) fn unsubscribe(&mut self, client_id: usize, uri: Digest) -> bool {
        if let Some(client) = self.0.get_mut(&client_id) {
            client.uris.remove(&uri);
        }
        self.of_resource(uri).is_empty()
    }

    pub(super) fn all(&self) -> Vec<mpsc::Sender<ServerEvent>> {
        self.0.values().filter_map(|client| client.events.upgrade()).collect()
    }

    pub(super) fn of_resource(&self, uri: Digest) -> Vec<mpsc::Sender<ServerEvent>> {
        let subscribed = self.0.values().filter(|client| client.uris.contains(&uri));
        subscribed.filter_map(|client| client.events.upgrade()).collect()
    }
}

impl Subscriber {
    fn is_present(&self) -> bool {
        self.events.strong_count() > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_has_a_limited_number_of_subscriptions() {
        let (mut subscribers, (events, _receiver)) = (Subscribers::default(), mpsc::channel(1));
        let uri = |n: usize| Digest::of(n.to_string());
        subscribers.add_client(1, &events);
        subscribers.add_client(2, &events);
        (0..MAX_SUBSCRIPTIONS).for_each(|n| subscribers.subscribe(1, uri(n)).unwrap());
        assert!(subscribers.subscribe(1, uri(MAX_SUBSCRIPTIONS)).is_err());
        subscribers.subscribe(2, uri(MAX_SUBSCRIPTIONS)).unwrap();
        assert!(subscribers.unsubscribe(1, uri(0)));
        subscribers.subscribe(1, uri(MAX_SUBSCRIPTIONS)).unwrap();
    }
}
