//! From a cleared call to its recorded result.

use std::time::Instant;

use serde_json::Value;

use super::admit::Cleared;
use super::{Answer, Guard, Live, Reply, Task, Via, rest};
use crate::digest::Digest;
use crate::engine::event::Settled;
use crate::engine::{Heard, Release, settle};
use crate::mcp;
use crate::upstream::{Payload, Response, SendError};

/// What the agent gets of an allowed call.
#[derive(Clone)]
pub(crate) enum Returned {
    Nothing,
    /// The extracted fields, or null for a tool with no upstream.
    Value(Value),
    Http(Response, Payload),
    /// An MCP server's result, or its JSON-RPC error.
    Mcp(Result<Value, Value>),
}

impl Guard {
    pub(super) async fn carry_out(&self, live: &Live, task: &Task, cleared: Cleared<'_>, via: Via) -> Reply {
        let (settled, returned) = self.send(live, task, cleared, via).await;
        if let Some(repeats) = &mut task.inner.lock().repeats {
            repeats.keep(settled.n, &returned);
        }
        let standing = self.conclude(task, &live.policy, settled.clone()).await;
        Reply { n: settled.n, answer: Answer::Ended { settled, returned }, task: standing }
    }

    async fn send(&self, live: &Live, task: &Task, cleared: Cleared<'_>, via: Via) -> (Settled, Returned) {
        let (policy, started, checked) = (&live.policy, Instant::now(), cleared.into_checked());
        let tool = policy.tool_for(&checked.call.action, checked.lookup.as_ref().map(|it| &it.served));
        let conclude = |heard: Heard| settle(checked.n, heard, checked.extract, tool, &policy.journal);
        let unanswered = |error| match error {
            SendError::NeverSent(why) => released(conclude(Heard::NeverSent(why)), None, Returned::Nothing),
            SendError::Lost(why) => released(conclude(Heard::Lost(why)), None, Returned::Nothing),
        };
        if matches!(via, Via::Model { .. }) {
            return released(conclude(Heard::NoUpstream), None, Returned::Nothing);
        }
        if let Some(lookup) =
            checked.lookup.as_ref().filter(|_| !matches!(via, Via::Asked { .. } | Via::Proxy(_)))
        {
            let is_method = mcp::is_method(&checked.call.action);
            let replied = Box::pin(self.send_to_server(live, task, checked.call, lookup, via)).await;
            self.metrics
                .called_upstream(lookup.served.upstream.as_deref().unwrap_or_default(), started.elapsed());
            return replied.map_or_else(unanswered, |replied| {
                let (Ok(whole) | Err(whole)) = &replied.answer;
                let root = || Some(if is_method { whole.clone() } else { mcp::root(whole) });
                let concluded = conclude(match &replied.answer {
                    Ok(result) => Heard::Result {
                        is_error: result.get("isError").is_some_and(|it| !it.is_null() && *it != false),
                        root: &root,
                    },
                    Err(_) => Heard::McpError { status: replied.status },
                });
                released(concluded, Some(Digest::of(whole.to_string())), Returned::Mcp(replied.answer))
            });
        }
        let Some((upstream, sent)) = rest::send(live, checked.call, checked.target, via).await else {
            return released(conclude(Heard::NoUpstream), None, Returned::Nothing);
        };
        self.metrics.called_upstream(upstream, started.elapsed());
        sent.map_or_else(unanswered, |response| {
            let payload = Payload::of(&response);
            let concluded =
                conclude(Heard::Http { status: response.status.as_u16(), body: &|| payload.to_value().ok() });
            released(concluded, Some(Digest::of(&response.body)), Returned::Http(response, payload))
        })
    }
}

fn released(
    (settled, release): (Settled, Release),
    digest: Option<Digest>,
    whole: Returned,
) -> (Settled, Returned) {
    let returned = match release {
        Release::Nothing => Returned::Nothing,
        Release::Whole => whole,
        Release::Value(value) => Returned::Value(value),
    };
    (Settled { digest, ..settled }, returned)
}
