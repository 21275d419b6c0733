//! Handles what a server sends: responses, notifications and requests of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{McpConnection, UNREADABLE};
use crate::resources::estimate::parsed_size;
use crate::upstream::error::TOO_LARGE;
use crate::upstream::mcp::protocol::{self as mcp, Envelope, Params, RpcMessage, code, error, raw};
use crate::upstream::mcp::request::{InputRequests, Notification, ServerEvent};

/// How long a server waits for input from a client, which may have to ask a person.
const INPUT_TIMEOUT: Duration = Duration::from_secs(600);
const NO_INPUT: &str = "the client gave no answer";
/// The memory that a server's unanswered requests may take on one connection. Further ones are ignored.
pub(super) const REQUEST_MEMORY: usize = 96 << 20;
/// Each request counts as at least this much, so at most 256 are unanswered.
const MIN_REQUEST_SIZE: usize = REQUEST_MEMORY / 256;

pub(in crate::upstream::mcp) enum IncomingMessage {
    /// One message, or a batch of them. `size` is an estimate of the memory that they take.
    Parsed {
        messages: Vec<RpcMessage>,
        size: usize,
    },
    TooLarge(Option<Envelope>),
    Unreadable(Option<Envelope>),
}

impl IncomingMessage {
    pub(in crate::upstream::mcp) fn parse(bytes: &[u8], size: usize) -> Option<Self> {
        let text = raw::with_valid_unicode(bytes);
        let texts = raw::items(&text).unwrap_or_else(|| vec![text]);
        Some(Self::Parsed {
            messages: texts.iter().map(RpcMessage::from_server).collect::<Option<_>>()?,
            size,
        })
    }
}

impl McpConnection {
    /// Handles one message from an HTTP server. `stream_of` is the request whose response stream carried it.
    pub(super) fn receive(self: &Arc<Self>, bytes: &[u8], stream_of: Option<u64>) {
        match IncomingMessage::parse(bytes, parsed_size(bytes)) {
            Some(message) => self.handle(message, stream_of),
            None => {
                tracing::debug!(upstream = self.server.name, "ignored output that is not a JSON-RPC message")
            }
        }
    }

    pub(in crate::upstream::mcp) fn handle(
        self: &Arc<Self>,
        message: IncomingMessage,
        stream_of: Option<u64>,
    ) {
        let (envelope, failure) = match message {
            IncomingMessage::Parsed { messages, size } => {
                return messages.into_iter().for_each(|message| self.dispatch(message, size, stream_of));
            }
            IncomingMessage::TooLarge(envelope) => (envelope, TOO_LARGE),
            IncomingMessage::Unreadable(envelope) => (envelope, UNREADABLE),
        };
        // Whoever waits for this message, or for its answer, must not be left to time out.
        match envelope {
            Some(Envelope::Response { id }) => {
                if let Some(id) = mcp::request_number(&id) {
                    self.router.lock().fail(id, failure);
                }
            }
            Some(Envelope::Request { id }) => self.answer_in_background(id, 0, async {
                Err(error(code::INVALID_REQUEST, "the request is too large, or cannot be read"))
            }),
            None => {}
        }
    }

    fn dispatch(self: &Arc<Self>, message: RpcMessage, size: usize, stream_of: Option<u64>) {
        match message {
            RpcMessage::Response { id, answer } => {
                // An error about a request that the server could not read has no id.
                let id = mcp::request_number(&id).or(stream_of.filter(|_| answer.is_err()));
                self.router.lock().respond(id, answer);
            }
            RpcMessage::Notice { method, params } => {
                if method == mcp::TOOLS_CHANGED {
                    self.server.tools_version.fetch_add(1, Ordering::Relaxed);
                }
                self.router.lock().notify(Notification { method, params, size }, stream_of);
            }
            RpcMessage::Request { id, method, .. } if method == "ping" => {
                self.answer_in_background(id, size, async { Ok(json!({})) });
            }
            RpcMessage::Request { id, .. }
                if stream_of.is_none() && self.router.lock().has_served_several_tasks() =>
            {
                let why = "this server is shared by several tasks, and the guard cannot tell which of them to \
                           ask; set `isolate: task` on its upstream";
                self.sharing_warning
                    .call_once(|| tracing::warn!(upstream = self.server.name, "refused a request: {why}"));
                self.answer_in_background(id, size, async move { Err(error(code::REFUSED, why)) });
            }
            RpcMessage::Request { id, method, params } => {
                let (connection, recipient) = (Arc::clone(self), self.router.lock().recipient(stream_of));
                self.answer_in_background(id, size, async move {
                    let events = recipient.as_ref().map(|recipient| &recipient.events);
                    let requests = vec![("request".to_owned(), method, params)];
                    let mut answers = connection.ask_client(events, requests).await?;
                    answers.get_mut("request").map(Value::take).ok_or_else(|| error(code::INTERNAL, NO_INPUT))
                });
            }
        }
    }

    fn answer_in_background(
        self: &Arc<Self>,
        id: Value,
        size: usize,
        answer: impl Future<Output = Result<Value, Value>> + Send + 'static,
    ) {
        let size = u32::try_from(size.clamp(MIN_REQUEST_SIZE, REQUEST_MEMORY)).unwrap_or(u32::MAX);
        let Ok(permit) = Arc::clone(&self.request_memory).try_acquire_many_owned(size) else { return };
        let connection = Arc::clone(self);
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(async move {
            connection.send_one_way(RpcMessage::response(id, answer.await)).await;
            drop(permit);
        }));
    }

    /// Passes a server's requests to the front door, which checks them before the client sees them.
    pub(in crate::upstream::mcp) async fn ask_client(
        &self,
        events: Option<&mpsc::Sender<ServerEvent>>,
        requests: Vec<(String, String, Params)>,
    ) -> Result<Value, Value> {
        let (reply, answers) = oneshot::channel();
        let event = ServerEvent::Ask(InputRequests { upstream: self.server.name.clone(), requests, reply });
        if events.is_none_or(|events| events.try_send(event).is_err()) {
            return Err(error(code::REFUSED, "the guard has no client to put this request to"));
        }
        let answers = tokio::time::timeout(INPUT_TIMEOUT, answers).await.ok().and_then(Result::ok);
        answers.unwrap_or_else(|| Err(error(code::INTERNAL, NO_INPUT)))
    }
}
