//! Delivers each message from a server to the client that it is meant for.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use taskgate_core::Digest;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use super::protocol::{self as mcp, Params, RawAnswer, meta};
use super::request::{Notification, RequestOrigin, ServerEvent};
use super::subscribers::Subscribers;
use crate::upstream::error::SendError;

pub(super) type ResponseReceiver = oneshot::Receiver<RawAnswer>;

/// The pending requests of one connection.
#[derive(Default)]
pub(super) struct MessageRouter {
    last_id: u64,
    pending: HashMap<u64, PendingRequest>,
    served: ServedTasks,
    /// On a connection that belongs to one task, the client that gets what is sent outside any request.
    pub(super) only_client: Option<mpsc::WeakSender<ServerEvent>>,
    pub(super) subscribers: Subscribers,
}

/// The tasks that have ever sent a request on a connection.
#[derive(Default)]
enum ServedTasks {
    #[default]
    None,
    One(Arc<str>),
    Several,
}

struct PendingRequest {
    /// This is `None` for the guard's own requests.
    client_id: Option<usize>,
    is_subscription: bool,
    recipient: Option<Recipient>,
    response: Option<oneshot::Sender<RawAnswer>>,
    last_progress: Option<Instant>,
    /// Why the response that came could not be used.
    failure: Option<SendError>,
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
        is_subscription: bool,
        awaiting_input: &Arc<()>,
    ) -> (u64, ResponseReceiver) {
        if let Some(task) = origin.task {
            let is_alone = self.has_served_only(task);
            self.served = if is_alone { ServedTasks::One(Arc::clone(task)) } else { ServedTasks::Several };
        }
        let (sender, receiver) = oneshot::channel();
        let recipient = origin
            .events
            .cloned()
            .map(|events| Recipient { events, _awaiting_input: Arc::clone(awaiting_input) });
        let client_id = origin.task.map(|_| origin.client_id);
        let request = PendingRequest {
            client_id,
            is_subscription,
            recipient,
            response: Some(sender),
            last_progress: None,
            failure: None,
        };
        self.last_id += 1;
        self.pending.insert(self.last_id, request);
        (self.last_id, receiver)
    }

    /// Returns true if the server has not responded to the request.
    pub(super) fn unregister(&mut self, id: u64) -> bool {
        self.pending.remove(&id).is_some_and(|request| request.response.is_some())
    }

    pub(super) fn respond(&mut self, id: Option<u64>, answer: RawAnswer) {
        if let Some(response) = id.and_then(|id| self.pending.get_mut(&id)?.response.take()) {
            let _ = response.send(answer);
        }
    }

    /// Closes a request's channel without a response. Its receiver learns why from [`Self::take_failure`].
    pub(super) fn fail(&mut self, id: u64, failure: SendError) {
        if let Some(request) = self.pending.get_mut(&id) {
            (request.response, request.failure) = (None, Some(failure));
        }
    }

    pub(super) fn take_failure(&mut self, id: u64) -> Option<SendError> {
        self.pending.get_mut(&id)?.failure.take()
    }

    pub(super) fn last_progress(&self, id: u64) -> Option<Instant> {
        self.pending.get(&id)?.last_progress
    }

    /// Whether some task waits for a response. A subscription expects none, so it does not count.
    pub(super) fn has_calls(&self) -> bool {
        self.pending.values().any(|request| request.client_id.is_some() && !request.is_subscription)
    }

    /// Whether no other task has ever sent a request on this connection.
    pub(super) fn has_served_only(&self, task: &str) -> bool {
        match &self.served {
            ServedTasks::None => true,
            ServedTasks::One(served) => **served == *task,
            ServedTasks::Several => false,
        }
    }

    pub(super) fn has_served_several_tasks(&self) -> bool {
        matches!(self.served, ServedTasks::Several)
    }

    /// A message is for the request that it is tied to. Any other could be about any request that the server
    /// has ever had, even a finished one, so it is delivered only if all of those came from one task. If
    /// two clients of that task are waiting, it goes to neither.
    pub(super) fn recipient(&self, request_id: Option<u64>) -> Option<Recipient> {
        if let Some(id) = request_id {
            return self.pending.get(&id)?.recipient.clone();
        }
        if self.has_served_several_tasks() {
            return None;
        }
        let mut waiting = self.pending.iter().filter(|(_, request)| request.client_id.is_some());
        match waiting.clone().max_by_key(|(id, _)| **id) {
            Some((_, newest)) if waiting.all(|(_, it)| it.client_id == newest.client_id) => {
                newest.recipient.clone()
            }
            Some(_) => None,
            None => Some(Recipient {
                events: self.only_client.as_ref()?.upgrade()?,
                _awaiting_input: Arc::default(),
            }),
        }
    }

    /// `stream_of` is the request whose response stream carried the notification.
    pub(super) fn notify(&mut self, mut notice: Notification, stream_of: Option<u64>) {
        let request_id = match notice.method.as_str() {
            mcp::PROGRESS => notice.params.get(meta::PROGRESS).cloned(),
            _ => notice.params.get("_meta").and_then(|it| it.get(meta::SUBSCRIPTION)).cloned(),
        };
        let request_id = request_id.filter(|id| !id.is_null() || notice.method == mcp::PROGRESS);
        let number = request_id.as_ref().and_then(mcp::request_number);
        if notice.method == mcp::PROGRESS
            && let Some(request) = number.and_then(|id| self.pending.get_mut(&id))
        {
            request.last_progress = Some(Instant::now());
        }
        let is_list_change = notice.method.ends_with("/list_changed");
        if is_list_change {
            // Many tasks can receive this notification, so it must carry none of the server's text.
            let kept = request_id.as_ref().map(|id| ("_meta".to_owned(), json!({ meta::SUBSCRIPTION: id })));
            notice.params = Params::from_iter(kept);
        }
        let one = |recipient: Option<Recipient>| Vec::from_iter(recipient.map(|it| it.events));
        let channels = match (request_id, stream_of) {
            (Some(_), _) => one(number.and_then(|id| self.recipient(Some(id)))),
            (None, None) if is_list_change => self.with_only_client(self.subscribers.all()),
            (None, None) if notice.method == mcp::RESOURCE_UPDATED => {
                // A subscriber learns that the resource changed, and nothing of the call that changed it.
                notice.params.retain(|key, _| key == "uri" || self.only_client.is_some());
                let uri = notice.params.get("uri").and_then(Value::as_str).map(Digest::of);
                self.with_only_client(uri.map(|uri| self.subscribers.of_resource(uri)).unwrap_or_default())
            }
            (None, _) => one(self.recipient(stream_of)),
        };
        // A slow client misses notifications, so that it never delays the others.
        for events in channels.iter().filter(|events| notice.fits_in(events)) {
            let _ = events.try_send(ServerEvent::Notice(notice.clone()));
        }
    }

    fn with_only_client(
        &self,
        mut clients: Vec<mpsc::Sender<ServerEvent>>,
    ) -> Vec<mpsc::Sender<ServerEvent>> {
        let only = self.only_client.as_ref().and_then(mpsc::WeakSender::upgrade);
        clients.extend(only.filter(|only| !clients.iter().any(|client| client.same_channel(only))));
        clients
    }
}
