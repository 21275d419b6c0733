//! What a tool's answer means: how the call ended, whether it stays charged, and what the agent gets.

use serde_json::Value;

use super::capture;
use super::event::{CallOutcome, ResultRecord};
use crate::policy::{Extract, JournalSettings, Policy, Tool};

/// What came of sending an allowed call.
#[derive(Clone, Copy)]
pub enum ToolOutcome<'a> {
    /// The tool has no upstream, so the caller acts.
    NoUpstream,
    /// Not a byte of the request left.
    NeverSent(&'a str),
    /// The request may have been carried out.
    Lost(&'a str),
    /// `body` is asked for only if a rule has to read it.
    Http { status: u16, body: &'a dyn Fn() -> Option<Value> },
    /// A result with no HTTP status, from an MCP server or the host; `root` is asked for like `body`.
    Result { is_error: bool, root: &'a dyn Fn() -> Option<Value> },
    /// A JSON-RPC error, with the HTTP status if that was no success either.
    McpError { status: Option<u16> },
}

/// What the agent gets.
pub enum AgentResult {
    Nothing,
    /// The tool's reply, as it came.
    Whole,
    Value(Value),
}

/// The event that ends call `n`. Folding it in is what refunds a call that did not run.
pub fn settle(
    n: u64,
    heard: ToolOutcome,
    extract: Option<&Extract>,
    tool: Option<&Tool>,
    journal: &JournalSettings,
) -> (ResultRecord, AgentResult) {
    let (status, body, fault): (_, &dyn Fn() -> Option<Value>, _) = match heard {
        ToolOutcome::NoUpstream => {
            return (
                ResultRecord { local: true, ..ResultRecord::new(n, CallOutcome::Completed, true) },
                AgentResult::Value(Value::Null),
            );
        }
        ToolOutcome::NeverSent(why) => {
            return (ResultRecord::new(n, CallOutcome::Failed, false).because(why), AgentResult::Nothing);
        }
        ToolOutcome::Lost(why) => {
            return (ResultRecord::new(n, CallOutcome::Unknown, true).because(why), AgentResult::Nothing);
        }
        ToolOutcome::Http { status, body } => {
            (Some(status), body, (status / 100 != 2).then(|| format!("the tool answered HTTP {status}")))
        }
        ToolOutcome::Result { is_error, root } => {
            (None, root, is_error.then(|| "the tool reported an error".to_owned()))
        }
        ToolOutcome::McpError { status } => {
            (status, &|| None, Some("the tool's server answered with an error".to_owned()))
        }
    };
    let trusts = tool.map(|tool| &tool.trusts).filter(|trusts| fault.is_none() && !trusts.is_empty());
    let value = (journal.results || extract.is_some() || trusts.is_some()).then(body).flatten();
    let failed = ResultRecord {
        status,
        result: value.as_ref().filter(|_| journal.results).map(|value| journal.result(value).into()),
        captured: trusts.map(|trusts| capture(trusts, value.as_ref())).unwrap_or_default(),
        ..ResultRecord::new(n, CallOutcome::Failed, status.is_none_or(|status| status / 100 != 4))
    };
    match fault {
        None => succeeded(failed, value.as_ref(), extract),
        // An error's text is prose like any other.
        Some(why) => {
            (failed.because(why), if extract.is_none() { AgentResult::Whole } else { AgentResult::Nothing })
        }
    }
}

/// The event for a result that the host reports, of a tool that it ran itself.
pub fn reported(n: u64, ok: bool, result: &Value, action: &str, policy: &Policy) -> ResultRecord {
    let heard = ToolOutcome::Result { is_error: !ok, root: &|| Some(result.clone()) };
    settle(n, heard, None, policy.tools.get(action), &policy.journal).0
}

/// A tool's success completes the call only if the extraction, if any, works on it.
fn succeeded(
    failed: ResultRecord,
    value: Option<&Value>,
    extract: Option<&Extract>,
) -> (ResultRecord, AgentResult) {
    let release = match extract.map(|extract| extract.apply(value.unwrap_or(&Value::Null))) {
        None => AgentResult::Whole,
        Some(Ok(fields)) => AgentResult::Value(fields),
        Some(Err(field)) => {
            let why = format!("the tool answered, but `{field}` could not be extracted");
            return (failed.because(why), AgentResult::Nothing);
        }
    };
    (ResultRecord { outcome: CallOutcome::Completed, ..failed }, release)
}
