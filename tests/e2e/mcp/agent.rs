//! A client of `/mcp`, with a task of its own.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

use super::{Era, MODERN};
use crate::rig::{Request, Response, Rig, Task};

pub(super) struct Agent<'a> {
    rig: &'a Rig,
    pub(super) task: Task<'a>,
    pub(super) era: Era,
    pub(super) session: Option<String>,
    last_id: AtomicU64,
}

impl<'a> Agent<'a> {
    pub(super) fn new(rig: &'a Rig, era: Era) -> Self {
        Self::of(rig, rig.open("work"), era)
    }

    pub(super) fn of(rig: &'a Rig, task: Task<'a>, era: Era) -> Self {
        let mut agent = Self { rig, task, era, session: None, last_id: AtomicU64::new(0) };
        if era == Era::Legacy {
            let greeted = agent.request("initialize", json!({ "protocolVersion": "2025-11-25" })).send();
            agent.session = Some(greeted.header("mcp-session-id").unwrap().into());
        }
        agent
    }

    /// A request with the token and the session, and no body yet.
    pub(super) fn http(&self, method: &str) -> Request {
        let request = self.rig.agent(&format!("{method} /mcp")).bearer(&self.task.token);
        self.session.iter().fold(request, |request, id| request.header("Mcp-Session-Id", id))
    }

    pub(super) fn request(&self, method: &str, mut params: Value) -> Request {
        let mut request = self.http("POST");
        if self.era == Era::Modern {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                json!({ "elicitation": {}, "sampling": {} });
            request = request.header("MCP-Protocol-Version", MODERN).header("Mcp-Method", method);
            let name = params["name"].as_str().or(params["uri"].as_str());
            for (header, text) in
                [("Mcp-Name", name), ("Mcp-Param-Text", params["arguments"]["text"].as_str())]
            {
                request = text.iter().fold(request, |request, text| request.header(header, text));
            }
        }
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        request.json(&json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))
    }

    /// The JSON-RPC response.
    #[track_caller]
    pub(super) fn ask(&self, method: &str, params: Value) -> Value {
        messages(&self.request(method, params).send()).pop().unwrap()
    }

    /// Calls a tool, requires HTTP 200, and gives the result.
    #[track_caller]
    pub(super) fn call(&self, name: &str, arguments: Value) -> Value {
        let response = self.request("tools/call", json!({ "name": name, "arguments": arguments })).send();
        assert_eq!(response.status, 200, "{response:?}");
        messages(&response).pop().unwrap()["result"].take()
    }

    /// Requires that a call with no arguments gets the server's usual answer.
    #[track_caller]
    pub(super) fn done(&self, name: &str) {
        let result = self.call(name, json!({}));
        assert_eq!(result["content"][0]["text"], "done", "{result}");
    }

    #[track_caller]
    pub(super) fn refused(&self, name: &str, arguments: Value, reason: &str) {
        let result = self.call(name, arguments);
        assert!(result["isError"] == true && result["_meta"]["taskgate"]["reason"] == reason, "{result}");
    }

    #[track_caller]
    pub(super) fn tools(&self) -> Vec<String> {
        let list = self.ask("tools/list", json!({}));
        list["result"]["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().into())
            .collect()
    }
}

/// The messages of a reply, whether it is JSON or a stream.
pub(super) fn messages(response: &Response) -> Vec<Value> {
    if response.header("content-type").is_some_and(|it| it.starts_with("text/event-stream")) {
        response
            .text()
            .lines()
            .filter_map(|line| Some(line.strip_prefix("data:")?.parse().unwrap()))
            .collect()
    } else {
        vec![response.json()]
    }
}
