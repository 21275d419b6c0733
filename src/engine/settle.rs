//! What a tool's answer means: how the call ended, whether it stays charged, and what the agent gets.

use serde_json::Value;

use super::capture;
use super::event::{Ending, Settled};
use crate::policy::{Extract, JournalSettings, Policy, Tool};

/// What came of sending an allowed call.
#[derive(Clone, Copy)]
pub(crate) enum Heard<'a> {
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
pub(crate) enum Release {
    Nothing,
    /// The tool's reply, as it came.
    Whole,
    Value(Value),
}

/// The event that ends call `n`. Folding it in is what refunds a call that did not run.
pub(crate) fn settle(
    n: u64,
    heard: Heard,
    extract: Option<&Extract>,
    tool: Option<&Tool>,
    journal: &JournalSettings,
) -> (Settled, Release) {
    let (status, body, fault): (_, &dyn Fn() -> Option<Value>, _) = match heard {
        Heard::NoUpstream => {
            return (
                Settled { local: true, ..Settled::new(n, Ending::Completed, true) },
                Release::Value(Value::Null),
            );
        }
        Heard::NeverSent(why) => {
            return (Settled::new(n, Ending::Failed, false).because(why), Release::Nothing);
        }
        Heard::Lost(why) => return (Settled::new(n, Ending::Unknown, true).because(why), Release::Nothing),
        Heard::Http { status, body } => {
            (Some(status), body, (status / 100 != 2).then(|| format!("the tool answered HTTP {status}")))
        }
        Heard::Result { is_error, root } => {
            (None, root, is_error.then(|| "the tool reported an error".to_owned()))
        }
        Heard::McpError { status } => {
            (status, &|| None, Some("the tool's server answered with an error".to_owned()))
        }
    };
    let trusts = tool.map(|tool| &tool.trusts).filter(|trusts| fault.is_none() && !trusts.is_empty());
    let value = (journal.results || extract.is_some() || trusts.is_some()).then(body).flatten();
    let failed = Settled {
        status,
        result: value.as_ref().filter(|_| journal.results).map(|value| journal.result(value).into()),
        captured: trusts.map(|trusts| capture(trusts, value.as_ref())).unwrap_or_default(),
        ..Settled::new(n, Ending::Failed, status.is_none_or(|status| status / 100 != 4))
    };
    match fault {
        None => succeeded(failed, value.as_ref(), extract),
        // An error's text is prose like any other.
        Some(why) => (failed.because(why), if extract.is_none() { Release::Whole } else { Release::Nothing }),
    }
}

/// The event for a result that the host reports, of a tool that it ran itself.
pub(crate) fn reported(n: u64, ok: bool, result: &Value, action: &str, policy: &Policy) -> Settled {
    let heard = Heard::Result { is_error: !ok, root: &|| Some(result.clone()) };
    settle(n, heard, None, policy.tools.get(action), &policy.journal).0
}

/// A tool's success completes the call only if the extraction, if any, works on it.
fn succeeded(failed: Settled, value: Option<&Value>, extract: Option<&Extract>) -> (Settled, Release) {
    let release = match extract.map(|extract| extract.apply(value.unwrap_or(&Value::Null))) {
        None => Release::Whole,
        Some(Ok(fields)) => Release::Value(fields),
        Some(Err(field)) => {
            let why = format!("the tool answered, but `{field}` could not be extracted");
            return (failed.because(why), Release::Nothing);
        }
    };
    (Settled { outcome: Ending::Completed, ..failed }, release)
}
