//! One task's MCP clients, and the requests that the guard answers itself.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::answer::{self, Answered};
use super::intake::{Garbled, Request};
use super::relay::Running;
use crate::server::guard::{Guard, Rejection, Task, Via};
use crate::upstream::mcp::protocol::{self as mcp, Era, Message, Params, code, error, meta};
use crate::upstream::mcp::{Event, Links};

/// Past this many, a task's oldest session ends; its client starts another.
pub(super) const MAX_SESSIONS: usize = 64;
pub(super) const QUEUE: usize = 256;
/// A client sends these by itself to learn what there is. One that is not granted is answered as
/// absent, and uses up none of the task's tries.
const HOUSEKEEPING: [&str; 7] = [
    "resources/list",
    "resources/templates/list",
    "prompts/list",
    "completion/complete",
    "tasks/list",
    mcp::SET_LEVEL,
    mcp::LISTEN,
];

/// Takes the messages that go to a client ahead of a response, or outside any request.
pub(super) type Outbox = mpsc::Sender<Message>;

pub(super) struct Desk {
    pub(super) guard: Arc<Guard>,
    pub(super) task: Arc<Task>,
    /// The task has ended, or the guard is stopping.
    pub(super) closing: CancellationToken,
    /// For requests that name no session.
    pub(super) common: Arc<Session>,
    sessions: Mutex<IndexMap<String, Arc<Session>>>,
    /// Calls that wait for a stateless client's input, by the state that it must send back.
    pub(super) parked: Mutex<HashMap<String, Running>>,
}

pub(super) struct Session {
    pub(super) links: Arc<Links>,
    pub(super) ended: CancellationToken,
    pub(super) state: Mutex<SessionState>,
}

#[derive(Default)]
pub(super) struct SessionState {
    pub(super) capabilities: Params,
    pub(super) log_level: Option<Value>,
    /// The requests under way, by their ids as JSON text.
    pub(super) under_way: HashMap<String, CancellationToken>,
    /// The guard's requests to the client that wait for its answers.
    pub(super) asked: HashMap<u64, oneshot::Sender<Answered>>,
    pub(super) last_ask: u64,
    /// The stream for messages outside any request, while the client keeps one open.
    pub(super) stream: Option<Outbox>,
}

impl Desk {
    pub(super) fn new(guard: Arc<Guard>, task: Arc<Task>, closing: CancellationToken) -> Arc<Self> {
        let common =
            Arc::new(Session { links: task.links(), ended: closing.child_token(), state: Mutex::default() });
        Arc::new(Self { guard, task, closing, common, sessions: Mutex::default(), parked: Mutex::default() })
    }

    /// Starts a session under a new id. Ids sort by age.
    pub(super) fn open_session(self: &Arc<Self>) -> Option<(String, Arc<Session>)> {
        let id = format!(
            "{:011x}{}",
            jiff::Timestamp::now().as_millisecond(),
            crate::server::guard::secret().ok()?
        );
        Some((id.clone(), self.seat(id)))
    }

    pub(super) fn seat(self: &Arc<Self>, id: String) -> Arc<Session> {
        let (events, unsolicited) = mpsc::channel(QUEUE);
        let session = Session {
            links: Arc::new(Links::reporting_to(events)),
            ended: self.closing.child_token(),
            state: Mutex::default(),
        };
        let (session, mut sessions) = (Arc::new(session), self.sessions.lock());
        if let Some(seated) = sessions.get(&id) {
            return Arc::clone(seated);
        }
        if sessions.len() >= MAX_SESSIONS
            && let Some((_, oldest)) = sessions.shift_remove_index(0)
        {
            oldest.ended.cancel();
        }
        sessions.insert(id, Arc::clone(&session));
        tokio::spawn(
            session
                .ended
                .clone()
                .run_until_cancelled_owned(Arc::clone(self).attend(Arc::clone(&session), unsolicited)),
        );
        session
    }

    pub(super) fn session(&self, id: &str) -> Option<Arc<Session>> {
        self.sessions.lock().get(id).cloned()
    }

    pub(super) fn end_session(&self, id: &str) {
        if let Some(session) = self.sessions.lock().shift_remove(id) {
            session.ended.cancel();
        }
    }

    /// Passes on what servers say outside any request, and says when a reload may have changed the tools.
    async fn attend(self: Arc<Self>, session: Arc<Session>, mut unsolicited: mpsc::Receiver<Event>) {
        let mut reloads = self.guard.reloads();
        loop {
            let event = tokio::select! {
                Some(event) = unsolicited.recv() => event,
                Ok(()) = reloads.changed() => Event::Notice { method: mcp::TOOLS_CHANGED.to_owned(), params: Params::new() },
                else => return,
            };
            let Some(stream) = session.state.lock().stream.clone() else { continue };
            match event {
                Event::Notice { method, params } if self.may_hear(&method) => {
                    drop(stream.try_send(Message::Notice { method, params }))
                }
                Event::Notice { .. } => {}
                Event::Ask(ask) => self.ask_now(&session, ask, &stream).await,
            }
        }
    }

    /// A notification, or the answer to something that the guard asked.
    pub(super) fn hear(session: &Session, message: Message) {
        let mut state = session.state.lock();
        match message {
            Message::Notice { method, params } if method == mcp::CANCELLED => {
                params
                    .get("requestId")
                    .and_then(|id| state.under_way.get(&id.to_string()))
                    .inspect(|call| call.cancel());
            }
            Message::Response { id, answer } => {
                drop(id.as_u64().and_then(|id| state.asked.remove(&id)).map(|waiter| waiter.send(answer)))
            }
            Message::Notice { .. } | Message::Request { .. } => {}
        }
    }

    /// Records the refusal of a message that did not parse, and answers it.
    pub(super) async fn refuse(&self, Garbled { unparsed, sender, code }: Garbled) -> Message {
        let message = unparsed.message.clone();
        let reply =
            Arc::clone(&self.guard).propose(Arc::clone(&self.task), Err(unparsed), Via::Propose).await;
        let (id, era, as_tool) = sender.unwrap_or((Value::Null, Era::Legacy, false));
        let mut answer =
            if as_tool { answer::of(reply, true, || self.allowed()) } else { Err(error(code, message)) };
        answer::dress(&mut answer, era, mcp::CALL, &id);
        Message::Response { id, answer }
    }

    pub(super) fn allowed(&self) -> Vec<String> {
        Guard::allowed(&self.guard.active(), &self.task)
    }

    /// The response, unless the client cancelled the request.
    pub(super) async fn serve(
        self: Arc<Self>,
        session: Arc<Session>,
        mut request: Request,
        outbox: Outbox,
    ) -> Option<Message> {
        let (active, era) = (self.guard.active(), request.era);
        let absent = || Err(error(code::NO_METHOD, "there is no such method"));
        let mut answer = match (request.method.as_str(), era) {
            ("initialize", Era::Legacy) => Ok(self.initialize(&session, &request.params)),
            ("ping", Era::Legacy) => Ok(json!({})),
            ("server/discover", Era::Modern) => {
                Ok(json!({ "supportedVersions": [mcp::MODERN], "capabilities": self.capabilities(era) }))
            }
            (
                "initialize" | "ping" | mcp::SET_LEVEL | "resources/subscribe" | "resources/unsubscribe",
                Era::Modern,
            ) => absent(),
            (mcp::LISTEN, Era::Legacy) => absent(),
            (method, _)
                if HOUSEKEEPING.contains(&method) && !self.guard.may_use(&active, &self.task, method) =>
            {
                absent()
            }
            (method, _) if !self.guard.keeps_pace(&active, &self.task) => {
                self.guard.metrics.rejected(Rejection::RateLimited);
                answer::trouble(
                    method == mcp::CALL,
                    code::REFUSED,
                    Rejection::RateLimited.message().to_owned(),
                    Value::Null,
                )
            }
            // The whole list is one page, so no cursor is ever given out.
            ("tools/list", _) if request.params.get("cursor").is_some_and(|it| !it.is_null()) => {
                Err(error(code::INVALID_PARAMS, "there is no such cursor"))
            }
            ("tools/list", _) => {
                Ok(json!({ "tools": self.guard.list_tools(&active, &self.task, era).await }))
            }
            _ => self.relay(&session, &mut request, &outbox).await,
        };
        answer::dress(&mut answer, era, &request.method, &request.id);
        (!request.withdrawn).then_some(Message::Response { id: request.id, answer })
    }

    fn initialize(&self, session: &Session, params: &Params) -> Value {
        session.state.lock().capabilities =
            params.get("capabilities").and_then(Value::as_object).cloned().unwrap_or_default();
        let wanted = params.get("protocolVersion").and_then(Value::as_str);
        let version = wanted.filter(|it| mcp::LEGACY.contains(it)).unwrap_or(mcp::NEWEST_LEGACY);
        json!({ "protocolVersion": version, "capabilities": self.capabilities(Era::Legacy), "serverInfo": mcp::identity() })
    }

    /// Tools, and whatever else the task grants and a server has.
    fn capabilities(&self, era: Era) -> Value {
        let active = self.guard.active();
        let served = |name, method| self.guard.capability(&active, &self.task, name, method, era);
        let others = [
            ("resources", "resources/read"),
            ("resources", "resources/list"),
            ("prompts", "prompts/get"),
            ("prompts", "prompts/list"),
            ("completions", "completion/complete"),
            ("logging", mcp::SET_LEVEL),
        ];
        let tools = if era == Era::Legacy {
            json!({ "listChanged": true })
        } else {
            served("tools", mcp::LISTEN).unwrap_or(json!({}))
        };
        let others = others.into_iter().filter_map(|(name, method)| Some((name, served(name, method)?)));
        [("tools", tools)].into_iter().chain(others).collect()
    }

    /// Whether the task is told of a server's notification. Its text is the server's, so each kind
    /// goes with the method that asks for it.
    pub(super) fn may_hear(&self, method: &str) -> bool {
        let needs: &[&str] = match method {
            mcp::TOOLS_CHANGED => return true,
            mcp::LOG => &[mcp::SET_LEVEL],
            "notifications/resources/list_changed" => &["resources/list"],
            "notifications/prompts/list_changed" => &["prompts/list"],
            "notifications/resources/updated" => &["resources/subscribe", mcp::LISTEN],
            "notifications/subscriptions/acknowledged" => &[mcp::LISTEN],
            "notifications/elicitation/complete" => &["elicitation/create"],
            _ => &[],
        };
        needs.iter().any(|method| self.guard.may_use(&self.guard.active(), &self.task, method))
    }
}

impl Request {
    /// What the client says that it can be asked.
    pub(super) fn capabilities(&self, session: &Session) -> Params {
        match self.era {
            Era::Legacy => session.state.lock().capabilities.clone(),
            Era::Modern => {
                self.meta.get(meta::CAPABILITIES).and_then(Value::as_object).cloned().unwrap_or_default()
            }
        }
    }
}
