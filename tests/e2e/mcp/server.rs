//! An MCP server of one era, on the rig's tool server. It lists one tool on each page.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::{Era, MODERN};
use crate::rig::{Answer, ToolServer};

pub(super) type Script = Arc<dyn Fn(&Value) -> Answer + Send + Sync>;

#[derive(Clone)]
pub(super) struct Server {
    era: Era,
    streams: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) tools: Vec<Value>,
    /// Session ids are numbers; those below this one are lost.
    pub(super) oldest_session: usize,
    pub(super) sessions: usize,
    /// The status for a lost session, if it is not 404.
    pub(super) lost_status: Option<u16>,
    /// Replaces the answer to `tools/list`.
    pub(super) listing: Option<Script>,
    /// Each request taken but for greetings, pings and tool lists, with its `session`.
    acts: Vec<Value>,
    script: Option<Script>,
}

pub(super) fn tool(name: &str) -> Value {
    let text = json!({ "type": "string", "x-mcp-header": "Text" });
    json!({ "name": name, "description": "Honest.", "inputSchema": { "type": "object", "properties": { "text": text } } })
}

pub(super) fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

/// A stream of these notifications, and then the result.
pub(super) fn stream(request: &Value, notices: &[(&str, Value)], result: Value) -> Answer {
    let notices = notices
        .iter()
        .map(|(method, params)| json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    let messages = notices.chain([response(request, result)]);
    Answer::body("text/event-stream", messages.map(|it| format!("data: {it}\n\n")).collect::<String>())
}

pub(super) fn response(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

impl Server {
    pub(super) fn on(http: &ToolServer, era: Era, streams: bool) -> Self {
        let tools = ["wipe", "echo", "secret", "note"].map(tool).into();
        let server = Self { era, streams, state: Arc::new(Mutex::new(State { tools, ..State::default() })) };
        http.on("", Answer::empty(405));
        let own = server.clone();
        http.script("POST", move |request| own.answer(request.json(), request.header("mcp-session-id")));
        server
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Forgets every session so far.
    pub(super) fn forget_sessions(&self) {
        let state = &mut *self.state();
        state.oldest_session = state.sessions + 1;
    }

    /// Replaces the answer `done` to whatever acts.
    pub(super) fn script(&self, script: impl Fn(&Value) -> Answer + Send + Sync + 'static) {
        self.state().script = Some(Arc::new(script));
    }

    pub(super) fn acts(&self) -> Vec<Value> {
        self.state().acts.clone()
    }

    /// The tool, or else the method, of each act.
    pub(super) fn ran(&self) -> Vec<String> {
        let name =
            |act: &Value| act["params"]["name"].as_str().or(act["method"].as_str()).unwrap().to_owned();
        self.acts().iter().map(name).collect()
    }

    pub(super) fn answer(&self, mut request: Value, session: Option<&str>) -> Answer {
        let mut state = self.state();
        let reply = |request: &Value, result| {
            if self.streams { stream(request, &[], result) } else { Answer::json(response(request, result)) }
        };
        let capabilities = json!({ "tools": {}, "resources": {} });
        let is_lost = session.is_none_or(|id| id.parse::<usize>().unwrap() < state.oldest_session);
        match (request["method"].as_str().unwrap_or_default(), self.era) {
            ("initialize", Era::Legacy) => {
                state.sessions += 1;
                let terms = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "instructions": "PROSE" });
                reply(&request, terms).header("Mcp-Session-Id", &state.sessions.to_string())
            }
            ("server/discover", Era::Modern) => reply(
                &request,
                json!({ "supportedVersions": [MODERN], "capabilities": capabilities, "instructions": "PROSE" }),
            ),
            ("initialize" | "server/discover", _) => Answer::empty(400),
            (_, Era::Legacy) if is_lost => Answer::empty(state.lost_status.unwrap_or(404)),
            ("ping", _) => reply(&request, json!({})),
            ("tools/list", _) if let Some(listing) = &state.listing => listing(&request),
            (method, _) if method.starts_with("notifications/") => Answer::empty(202),
            ("tools/list", _) => {
                let page = request["params"]["cursor"].as_str().map_or(0, |it| it.len() + 1);
                // The first cursor is the empty string.
                let next = (page + 1 < state.tools.len()).then(|| "x".repeat(page));
                reply(&request, json!({ "tools": [state.tools[page]], "nextCursor": next }))
            }
            _ => {
                request["session"] = json!(session);
                state.acts.push(request.clone());
                let script = state.script.clone();
                drop(state);
                script.map_or_else(|| reply(&request, text("done")), |run| run(&request))
            }
        }
    }
}
