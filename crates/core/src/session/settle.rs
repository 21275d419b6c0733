//! What a tool's answer means: how the call ended, whether it stays charged, and what the agent gets.

use serde_json::Value;

use super::contents::CaptureInputs;
use crate::digest::Digest;
use crate::event::{CallOutcome, ResultRecord};
use crate::policy::{Extract, Policy, Tool};
use crate::state::TaskState;

/// A call that the gates allowed, with the rules of the policy that apply to its result.
pub struct AllowedCall<'p> {
    pub n: u64,
    /// The entry under `tools` that the call was decided by. In shadow mode there may be none.
    pub tool: Option<&'p Tool>,
    /// The path and query of the tool's HTTP request, built from the checked arguments.
    pub target: Option<String>,
    /// In a family, this is the one nearest to the root, so that a child sees nothing that its parent could not.
    pub extract: Option<&'p Extract>,
    /// The agent gets only the fields that each of these names too.
    pub(super) other_extracts: Vec<&'p Extract>,
    pub(super) policy: &'p Policy,
    /// This is set if the tool has `trusts`.
    pub(super) inputs: Option<Box<CaptureInputs>>,
    /// This is set if the task keeps an index of its results.
    pub(super) origin_key: Option<Digest>,
}

/// What came of an allowed call. A `body` is asked for only if a rule has to read it.
#[derive(Clone, Copy)]
pub enum ToolOutcome<'a> {
    /// The guard sends nothing, and the caller runs the tool itself.
    RunByCaller,
    /// Not a byte of the request left, for the given reason.
    NeverSent(&'a str),
    /// The request left and no answer came, so it may have been carried out.
    Lost(&'a str),
    Http {
        status: u16,
        body: &'a dyn Fn() -> Option<Value>,
    },
    /// A result with no HTTP status, from an MCP server or from the host.
    Result {
        is_error: bool,
        body: &'a dyn Fn() -> Option<Value>,
    },
    /// A JSON-RPC error. It has the HTTP status if that was not a success either.
    McpError {
        status: Option<u16>,
    },
    /// The tool succeeded, but what it answered is unknown.
    UnknownResult,
}

/// What the agent gets of a result.
pub enum AgentResult {
    Nothing,
    /// The tool's reply, as it came.
    Whole,
    Value(Value),
}

impl AllowedCall<'_> {
    /// Returns the record that ends the call. Applying it is what refunds a call that did not run. The
    /// conditions in the tool's `trusts` read `task`.
    pub fn settle(&self, task: &TaskState, outcome: ToolOutcome) -> (ResultRecord, AgentResult) {
        let completed = ResultRecord::new(self.n, CallOutcome::Completed, true);
        let unanswered =
            |outcome, ran, why| (ResultRecord::new(self.n, outcome, ran).because(why), AgentResult::Nothing);
        match outcome {
            ToolOutcome::RunByCaller => {
                (ResultRecord { local: true, ..completed }, AgentResult::Value(Value::Null))
            }
            ToolOutcome::UnknownResult => {
                (ResultRecord { unknown_captures: self.capture_names(), ..completed }, AgentResult::Nothing)
            }
            ToolOutcome::NeverSent(why) => unanswered(CallOutcome::Failed, false, why),
            ToolOutcome::Lost(why) => unanswered(CallOutcome::Unknown, true, why),
            ToolOutcome::Http { status, body } => {
                let error = (status / 100 != 2).then(|| format!("the tool answered HTTP {status}"));
                self.answered(task, Some(status), body, error)
            }
            ToolOutcome::Result { is_error, body } => {
                self.answered(task, None, body, is_error.then(|| "the tool reported an error".to_owned()))
            }
            ToolOutcome::McpError { status } => self.answered(
                task,
                status,
                &|| None,
                Some("the tool's server answered with an error".to_owned()),
            ),
        }
    }

    /// Whether some rule needs the body of the result.
    pub fn reads_result(&self) -> bool {
        self.policy.journal.results
            || self.extract.is_some()
            || self.tool.is_some_and(|tool| !tool.trusts.is_empty())
    }

    /// Whether settling can take long even for a small result, because it runs matchers, patterns or nested loops.
    pub fn may_take_long(&self) -> bool {
        self.tool.is_some_and(|tool| tool.trusts.may_take_long())
            || self.extract.is_some_and(Extract::may_take_long)
            || self.policy.journal.redact.iter().any(|path| path.may_take_long())
    }

    /// Whether the body is of use to the index of origins. No rule needs it for that, so it may be left unread.
    pub fn indexes_result(&self) -> bool {
        self.origin_key.is_some()
    }

    /// The names under which this call's result is captured.
    pub fn capture_names(&self) -> Vec<String> {
        self.tool.iter().flat_map(|tool| tool.trusts.rules.keys().cloned()).collect()
    }

    fn answered(
        &self,
        task: &TaskState,
        status: Option<u16>,
        body: &dyn Fn() -> Option<Value>,
        error: Option<String>,
    ) -> (ResultRecord, AgentResult) {
        let captures = error.is_none() && self.tool.is_some_and(|tool| !tool.trusts.is_empty());
        let is_needed = self.policy.journal.results || self.extract.is_some() || captures;
        let body = (is_needed || self.indexes_result()).then(body).flatten();
        let (error, for_agent) = match (error, self.extract) {
            (error, None) => (error, AgentResult::Whole),
            // The text of an error is prose like any other, and `extract` keeps prose from the agent.
            (Some(error), Some(_)) => (Some(error), AgentResult::Nothing),
            (None, Some(extract)) => match extract.apply(body.as_ref().unwrap_or(&Value::Null)) {
                Ok(mut fields) => {
                    let is_named =
                        |name: &String| self.other_extracts.iter().all(|it| it.fields.contains_key(name));
                    fields
                        .as_object_mut()
                        .into_iter()
                        .for_each(|fields| fields.retain(|name, _| is_named(name)));
                    (None, AgentResult::Value(fields))
                }
                Err(field) => (
                    Some(format!("the tool answered, but `{field}` could not be extracted")),
                    AgentResult::Nothing,
                ),
            },
        };
        let outcome = if error.is_none() { CallOutcome::Completed } else { CallOutcome::Failed };
        let mut record = ResultRecord {
            status,
            error,
            result: body
                .as_ref()
                .filter(|_| self.policy.journal.results)
                .map(|body| self.policy.journal.redact_result(body).into()),
            fingerprints: body
                .as_ref()
                .zip(self.origin_key)
                .map(|(body, key)| self.fingerprints(task, body, key))
                .unwrap_or_default(),
            // A 4xx status says that the tool turned the call down without acting on it.
            ..ResultRecord::new(self.n, outcome, status.is_none_or(|status| status / 100 != 4))
        };
        if captures {
            self.capture(task, body.as_ref(), &mut record);
        }
        (record, for_agent)
    }
}
