//! One open task, seen by its agent and by its host.

use serde_json::{Value, json};

use super::{Request, Response, Rig};

/// A task. It stays usable across restarts of its guard.
pub struct Task<'a> {
    rig: &'a Rig,
    pub id: String,
    pub token: String,
}

impl<'a> Task<'a> {
    /// From the reply to `POST /v1/tasks`.
    pub fn new(rig: &'a Rig, opened: &Value) -> Self {
        let text = |key: &str| opened[key].as_str().unwrap().into();
        Self { rig, id: text("id"), token: text("token") }
    }

    /// Proposes a call as JSON.
    #[track_caller]
    pub fn call(&self, action: &str, value: Value) -> Response {
        self.proposal(action, value).send()
    }

    /// Proposes with a model's text.
    #[track_caller]
    pub fn say(&self, text: &str) -> Response {
        self.propose().body("text/plain", text).send()
    }

    /// Proposes a call, and requires this refusal and that the tool got nothing. Gives the reply.
    #[track_caller]
    pub fn refused(&self, action: &str, value: Value, gate: &str, reason: &str) -> Value {
        self.refused_request(self.proposal(action, value), gate, reason)
    }

    /// [`Self::refused`] for any request.
    #[track_caller]
    pub fn refused_request(&self, request: Request, gate: &str, reason: &str) -> Value {
        let before = self.rig.tool.count();
        let reply = request.send().blocked(gate, reason);
        assert_eq!(
            self.rig.tool.count(),
            before,
            "a refused call reached the tool: {:?}",
            self.rig.tool.last()
        );
        reply
    }

    /// The request that [`Self::call`] sends.
    pub fn proposal(&self, action: &str, value: Value) -> Request {
        self.propose().json(&json!({ "action": action, "value": value }))
    }

    /// `POST /v1/propose` with the task's token and no body yet.
    pub fn propose(&self) -> Request {
        self.rig.agent("POST /v1/propose").bearer(&self.token)
    }

    /// `POST /v1/delegate` with the task's token.
    #[track_caller]
    pub fn try_delegate(&self, body: Value) -> Response {
        self.rig.agent("POST /v1/delegate").bearer(&self.token).json(&body).send()
    }

    /// Opens a child task.
    #[track_caller]
    pub fn delegate(&self, body: Value) -> Self {
        Self::new(self.rig, &self.try_delegate(body).expect(201))
    }

    /// Proposes a call, and requires that it waits for a person and that the tool got nothing. Gives the request's id.
    #[track_caller]
    pub fn waits(&self, action: &str, value: Value) -> String {
        let before = self.rig.tool.count();
        let reply = self.call(action, value).expect(202);
        assert_eq!((&reply["reason"], self.rig.tool.count()), (&json!("approval_required"), before));
        reply["approval"].as_str().unwrap().into()
    }

    /// Answers a request for approval with the control token.
    #[track_caller]
    pub fn decide(&self, approval: &str, body: Value) -> Response {
        self.rig.control(&format!("POST /v1/approvals/{approval}")).json(&body).send()
    }

    /// Sends a further message from the user.
    #[track_caller]
    pub fn add_message(&self, body: Value) -> Response {
        self.rig.control(&format!("POST /v1/tasks/{}/prompt", self.id)).json(&body).send()
    }

    /// The outcome so far, as the host reads it.
    #[track_caller]
    pub fn outcome(&self) -> Value {
        self.rig.control(&format!("GET /v1/tasks/{}", self.id)).send().expect(200)
    }

    /// The `status` of the outcome so far.
    #[track_caller]
    pub fn status(&self) -> String {
        self.outcome()["status"].as_str().unwrap().into()
    }

    /// How many calls ended this way, such as `blocked`.
    #[track_caller]
    pub fn calls(&self, outcome: &str) -> u64 {
        self.outcome()["calls"][outcome].as_u64().unwrap()
    }

    /// Closes the task with this body, and gives its outcome.
    #[track_caller]
    pub fn close(&self, body: Value) -> Value {
        self.rig.control(&format!("POST /v1/tasks/{}/close", self.id)).json(&body).send().expect(200)
    }
}
