//! One conversation with a server: requests out, and whatever comes back.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::http::Endpoint;
use super::router::Router;
use super::{Ask, Caller, Event};
use crate::upstream::SendError;
use crate::upstream::mcp::protocol::{self as mcp, Era, Message, Params, code, error, meta};

/// How long a server waits for a client, and so perhaps a person, to answer.
const ASK_DEADLINE: Duration = Duration::from_secs(600);
const UNREADABLE: SendError = SendError::Lost("the tool's server gave a response that cannot be read");

pub(super) struct Link {
    pub(super) shared: Arc<Shared>,
    pub(super) transport: Transport,
    /// Set once the handshake, or discovery, is through.
    pub(super) terms: OnceLock<Terms>,
    pub(super) router: Mutex<Router>,
    /// The child has exited, the session has expired, or the link is no longer wanted.
    pub(super) ended: CancellationToken,
}

/// What all links to one server have in common.
pub(super) struct Shared {
    pub(super) name: String,
    pub(super) timeout: Duration,
    /// The largest message that is read.
    pub(super) limit: usize,
    /// Counts the signs that the server's tools may have changed.
    pub(super) changes: AtomicU64,
}

pub(super) enum Transport {
    Http(Endpoint),
    /// Lines for a child's standard input.
    Child(mpsc::Sender<Vec<u8>>),
}

pub(super) struct Terms {
    pub(super) era: Era,
    pub(super) version: String,
    pub(super) capabilities: Value,
}

pub(crate) struct Replied {
    /// The result, or the JSON-RPC error object.
    pub(crate) answer: Result<Value, Value>,
    /// The HTTP status, if it was not a success.
    pub(crate) status: Option<u16>,
}

/// One request on its way out.
pub(super) struct Outgoing<'a> {
    pub(super) era: Era,
    pub(super) method: &'a str,
    pub(super) params: Params,
    /// The input schema of the tool that is called.
    pub(super) schema: Option<&'a Value>,
}

/// Takes a request off the router, however its wait ends.
struct Entered<'a>(&'a Link, u64);

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        self.0.router.lock().leave(self.1);
    }
}

impl Link {
    pub(super) fn new(shared: &Arc<Shared>, transport: Transport) -> Arc<Self> {
        let (terms, router, ended) = Default::default();
        Arc::new(Self { shared: Arc::clone(shared), transport, terms, router, ended })
    }

    pub(super) fn era(&self) -> Era {
        self.terms.get().map_or(Era::Legacy, |terms| terms.era)
    }

    /// Opens the conversation in one era. `false` if the server does not speak it.
    pub(super) async fn greet(self: &Arc<Self>, era: Era, capabilities: &Params) -> Result<bool, SendError> {
        let caller = Caller { capabilities: capabilities.clone(), ..Caller::plain(era, Arc::default()) };
        let (method, params) = match era {
            Era::Modern => ("server/discover", Params::new()),
            Era::Legacy => {
                let params = [
                    ("protocolVersion", json!(mcp::NEWEST_LEGACY)),
                    ("capabilities", json!(capabilities)),
                    ("clientInfo", mcp::identity()),
                ];
                ("initialize", params.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
            }
        };
        let replied = self.request(Outgoing { era, method, params, schema: None }, &caller).await?;
        if let Some(status @ (401 | 403 | 407 | 429 | 502..)) = replied.status {
            tracing::warn!(upstream = self.shared.name, "the MCP server answered HTTP {status}");
            return Err(SendError::NeverSent("the tool's server turned the guard away"));
        }
        let Ok(result) = replied.answer else { return Ok(false) };
        let version = match era {
            Era::Legacy => {
                result.get("protocolVersion").and_then(Value::as_str).filter(|it| mcp::LEGACY.contains(it))
            }
            Era::Modern => result
                .get("supportedVersions")
                .and_then(Value::as_array)
                .and_then(|all| all.iter().filter_map(Value::as_str).find(|it| *it == mcp::MODERN)),
        };
        let Some(version) = version.map(str::to_owned) else { return Ok(false) };
        let _ = self.terms.set(Terms {
            era,
            version,
            capabilities: result.get("capabilities").cloned().unwrap_or_default(),
        });
        if era == Era::Legacy {
            self.tell(Message::notice("notifications/initialized", Value::Null)).await;
        }
        Ok(true)
    }

    /// Sends a request once, and waits for its response, its deadline or its cancellation.
    pub(super) async fn request(
        self: &Arc<Self>,
        mut outgoing: Outgoing<'_>,
        caller: &Caller,
    ) -> Result<Replied, SendError> {
        let (asking, left) = (Arc::default(), AtomicBool::new(false));
        let (id, arrival) = self.router.lock().enter(caller, &asking);
        let _entered = Entered(self, id);
        let (era, is_endless) = (outgoing.era, outgoing.method == mcp::LISTEN);
        sign(&mut outgoing, id, caller);
        let mut exchange = std::pin::pin!(self.exchange(id, outgoing, arrival, &left));
        let (idle, mut was_asking) = (Arc::strong_count(&asking), false);
        let why = loop {
            tokio::select! {
                biased;
                () = caller.cancel.cancelled() => break "the client cancelled the call",
                replied = &mut exchange => return replied,
                () = tokio::time::sleep(self.shared.timeout) => {
                    // Time that the client takes to answer is not the server's.
                    let is_asking = Arc::strong_count(&asking) > idle;
                    if !(std::mem::replace(&mut was_asking, is_asking) || is_asking || is_endless) {
                        break "the tool did not answer in time";
                    }
                }
            }
        };
        if !left.load(Ordering::Relaxed) {
            return Err(SendError::NeverSent(why));
        }
        // In the stateless era, closing the request's stream is the cancellation.
        if era == Era::Legacy || matches!(self.transport, Transport::Child(_)) {
            let (link, notice) = (
                Arc::clone(self),
                Message::notice(mcp::CANCELLED, json!({ "requestId": id, "reason": why })),
            );
            tokio::spawn(async move { link.tell(notice).await });
        }
        if is_endless {
            Ok(Replied { answer: Ok(json!({})), status: None })
        } else {
            Err(SendError::Lost(why))
        }
    }

    async fn exchange(
        self: &Arc<Self>,
        id: u64,
        outgoing: Outgoing<'_>,
        arrival: oneshot::Receiver<Result<Value, Value>>,
        left: &AtomicBool,
    ) -> Result<Replied, SendError> {
        let lines = match &self.transport {
            Transport::Http(endpoint) => return endpoint.exchange(self, id, outgoing, arrival, left).await,
            Transport::Child(lines) => lines,
        };
        let request =
            Message::Request { id: id.into(), method: outgoing.method.to_owned(), params: outgoing.params };
        if self.ended.is_cancelled() || lines.send(request.to_bytes()).await.is_err() {
            return Err(SendError::NeverSent("the tool's server is not running"));
        }
        left.store(true, Ordering::Relaxed);
        tokio::select! {
            biased;
            answer = arrival => answer.map(|answer| Replied { answer, status: None }).or(Err(UNREADABLE)),
            () = self.ended.cancelled() => Err(SendError::Lost("the tool's server stopped")),
        }
    }

    /// Sends a notification or a response. Nothing depends on its arrival.
    async fn tell(&self, message: Message) {
        let told = async {
            match &self.transport {
                Transport::Http(endpoint) => endpoint.tell(self, &message).await,
                Transport::Child(lines) => drop(lines.send(message.to_bytes()).await),
            }
        };
        let _ = tokio::time::timeout(self.shared.timeout, told).await;
    }

    /// Takes one message from the server. `stream_of` is the request whose own stream carried it.
    pub(super) fn receive(self: &Arc<Self>, bytes: &[u8], stream_of: Option<u64>) {
        let value = std::str::from_utf8(bytes).ok().and_then(|text| taskgate_core::json::document(text).ok());
        match value.and_then(|value| Message::read(value).ok()) {
            None => {
                tracing::debug!(
                    upstream = self.shared.name,
                    "passed over output that is no JSON-RPC message"
                );
                // A child has no stream whose end would show that the response is not coming.
                if let (Transport::Child(_), Some(id)) = (&self.transport, Message::answers(bytes)) {
                    self.router.lock().leave(id);
                }
            }
            // An error about a request that the server could not read has no id.
            Some(Message::Response { id, answer })
                if stream_of.is_some() && !id.is_u64() && answer.is_err() =>
            {
                self.router.lock().respond(stream_of, answer);
            }
            Some(Message::Response { id, answer }) => self.router.lock().respond(id.as_u64(), answer),
            Some(Message::Notice { method, mut params }) => {
                if method == mcp::TOOLS_CHANGED {
                    self.shared.changes.fetch_add(1, Ordering::Relaxed);
                    // Every task hears this one, so none of the server's text goes with it.
                    let id = params.get("_meta").and_then(|notes| notes.get(meta::SUBSCRIPTION));
                    let notes = id.map(|id| ("_meta".to_owned(), json!({ meta::SUBSCRIPTION: id })));
                    params = Params::from_iter(notes);
                }
                self.router.lock().notify(method, params, stream_of);
            }
            Some(Message::Request { id, method, params }) => {
                let (link, audience) = (Arc::clone(self), self.router.lock().audience(stream_of));
                tokio::spawn(async move {
                    let answer = if method == "ping" {
                        Ok(json!({}))
                    } else {
                        let answers = link
                            .ask(
                                audience.as_ref().map(|it| &it.events),
                                vec![("request".to_owned(), method, params)],
                            )
                            .await;
                        answers.and_then(|mut all| {
                            all.get_mut("request")
                                .map(Value::take)
                                .ok_or_else(|| error(code::INTERNAL, "the client gave no answer"))
                        })
                    };
                    drop(audience);
                    link.tell(Message::Response { id, answer }).await;
                });
            }
        }
    }

    /// Hands a server's requests to the front door, which checks them before the client sees them.
    pub(super) async fn ask(
        &self,
        events: Option<&mpsc::Sender<Event>>,
        requests: Vec<(String, String, Params)>,
    ) -> Result<Value, Value> {
        let (reply, answered) = oneshot::channel();
        let ask = Event::Ask(Ask { upstream: self.shared.name.clone(), requests, reply });
        if events.is_none_or(|events| events.try_send(ask).is_err()) {
            return Err(error(code::REFUSED, "the guard has no client to put this request to"));
        }
        let answered = tokio::time::timeout(ASK_DEADLINE, answered).await.ok().and_then(Result::ok);
        answered.unwrap_or_else(|| Err(error(code::INTERNAL, "the client gave no answer")))
    }
}

/// Writes the request's `_meta`. Nothing of the client's own is passed on: it would be unchecked.
fn sign(outgoing: &mut Outgoing, id: u64, caller: &Caller) {
    let mut signed = Params::new();
    if caller.wants_progress {
        signed.insert(meta::PROGRESS.to_owned(), id.into());
    }
    if outgoing.era == Era::Modern {
        signed.insert(meta::VERSION.to_owned(), mcp::MODERN.into());
        signed.insert(meta::CAPABILITIES.to_owned(), caller.capabilities.clone().into());
        signed.insert(meta::CLIENT.to_owned(), mcp::identity());
        signed.extend(caller.log_level.clone().map(|level| (meta::LOG_LEVEL.to_owned(), level)));
    }
    if signed.is_empty() {
        outgoing.params.swap_remove("_meta");
    } else {
        outgoing.params.insert("_meta".to_owned(), signed.into());
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.ended.cancel();
        if let Transport::Http(endpoint) = &self.transport {
            endpoint.end_session(self);
        }
    }
}
