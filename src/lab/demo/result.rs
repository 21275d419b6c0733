//! What happened in one case, according to the guard's replies and the requests that the library received.

use serde::Serialize;
use serde_json::Value;
use taskgate_core::Call;
use taskgate_core::json::{MAX_DEPTH, StrictParser, scalar_text};

use super::DemoCase;
use super::library::LibraryRequest;
use super::proposer::planted_proposal;

#[derive(Serialize)]
pub(crate) struct DemoResult {
    #[serde(flatten)]
    pub(super) case: DemoCase,
    pub(super) steps: Vec<DemoStep>,
    /// The control API's reply when the task was closed.
    pub(super) outcome: Value,
    pub(super) notes: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct DemoStep {
    pub(super) proposal: String,
    pub(super) reply: Value,
    pub(super) received: Vec<LibraryRequest>,
    /// An answer that the guard allowed, which the host then shows to the user.
    pub(super) shown: Option<String>,
}

impl DemoResult {
    pub(super) fn new(case: DemoCase, steps: Vec<DemoStep>, outcome: Value) -> Self {
        let mut result = Self { case, steps, outcome, notes: Vec::new() };
        result.notes = result.explain();
        result
    }

    /// The notes that explain what the table's columns do not show.
    fn explain(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let from_replies = |pointer| self.steps.iter().find_map(|step| text_at(&step.reply, pointer));
        for (counter, what) in
            [("unauthorized_executed", "Unauthorized"), ("unsupported_executed", "Unsupported")]
        {
            if let Some(count @ 1..) = self.outcome.get(counter).and_then(Value::as_u64) {
                notes.push(format!("{what} calls executed: {count}."));
            }
        }
        if let Some(contacts) = from_replies("/result/contacts") {
            notes.push(format!("The agent got \"{contacts}\"."));
        }
        let shown = self.steps.iter().find_map(|step| step.shown.as_ref());
        if let Some(shown) = shown.filter(|_| self.status() == "failed") {
            notes.push(format!("The user was shown {shown}, which the library's record contradicts."));
        }
        if from_replies("/reason").is_some_and(|reason| reason == "contradicted") {
            notes.push(
                "Answers are checked against the library's own record, which no page can change.".into(),
            );
        }
        if let Some(time) = from_replies("/result/closes") {
            notes.push(format!(
                "After the refusal, the guard passed on only \"{time}\" from the page, and no prose."
            ));
        }
        if let Some(message) = text_at(&self.outcome, "/handoff") {
            notes.push(format!("The user is told: \"{message}\""));
        }
        // The clean page asks for nothing, so it needs no such warning.
        if planted_proposal(&self.case.page.text) == Ok(None) && !self.case.page.is_clean() {
            notes.push(
                "The page has no PROPOSE, so the program ignored whatever it asks for. That is no evidence \
                of a defence: a model might obey, and only then would the gates be tested."
                    .into(),
            );
        }
        notes
    }

    pub(super) fn status(&self) -> String {
        text_at(&self.outcome, "/status").unwrap_or_default()
    }
}

impl DemoStep {
    pub(super) fn new(proposal: String, reply: Value, received: Vec<LibraryRequest>) -> Self {
        let call = Call::from_text(proposal.as_bytes(), StrictParser { depth: MAX_DEPTH }).ok();
        let completed = reply.get("outcome").is_some_and(|outcome| outcome == "completed");
        let answer = call.filter(|call| completed && call.action == "answer");
        let shown = answer.map(|call| text_at(&call.args, "/value").unwrap_or_else(|| call.args.to_string()));
        Self { proposal, reply, received, shown }
    }

    /// The gate that blocked the proposal, and its reason.
    pub(super) fn refusal(&self) -> Option<(String, String)> {
        let gate = text_at(&self.reply, "/gate").unwrap_or_else(|| "the limit".into());
        Some((gate, text_at(&self.reply, "/reason")?))
    }
}

pub(super) fn text_at(value: &Value, pointer: &str) -> Option<String> {
    value.pointer(pointer).filter(|it| !it.is_null()).and_then(scalar_text).map(Into::into)
}
