//! From a cleared call to its recorded result.

use std::time::Instant;

use serde_json::Value;
use taskgate_core::event::ResultRecord;
use taskgate_core::{AgentResult, Digest, ToolOutcome, settle};

use super::admit::Cleared;
use super::{ActivePolicy, Answer, Guard, Reply, Task, Via, rest};
use crate::upstream::mcp::protocol as mcp;
use crate::upstream::{Payload, SendError, UpstreamResponse};

/// What the agent gets of an allowed call.
#[derive(Clone)]
pub(crate) enum Returned {
    Nothing,
    /// The extracted fields, or null for a tool with no upstream.
    Value(Value),
    Http(UpstreamResponse, Payload),
    /// An MCP server's result, or its JSON-RPC error.
    Mcp(Result<Value, Value>),
}

impl Guard {
    pub(super) async fn carry_out(
        &self,
        active: &ActivePolicy,
        task: &Task,
        cleared: Cleared<'_>,
        via: Via,
    ) -> Reply {
        let (settled, returned) = self.send(active, task, cleared, via).await;
        if let Some(repeats) = &mut task.inner.lock().repeats {
            repeats.keep(settled.n, &returned);
        }
        let standing = self.conclude(task, &active.policy, settled.clone()).await;
        Reply { n: settled.n, answer: Answer::Ended { settled, returned }, task: standing }
    }

    async fn send(
        &self,
        active: &ActivePolicy,
        task: &Task,
        cleared: Cleared<'_>,
        via: Via,
    ) -> (ResultRecord, Returned) {
        let (policy, started, checked) = (&active.policy, Instant::now(), cleared.into_checked());
        let tool = policy.tool_for(&checked.call.action, checked.lookup.as_ref().map(|it| &it.served));
        let conclude = |heard: ToolOutcome| settle(checked.n, heard, checked.extract, tool, &policy.journal);
        let unanswered = |error| match error {
            SendError::NeverSent(why) => {
                released(conclude(ToolOutcome::NeverSent(why)), None, Returned::Nothing)
            }
            SendError::Lost(why) => released(conclude(ToolOutcome::Lost(why)), None, Returned::Nothing),
        };
        if matches!(via, Via::Model { .. }) {
            return released(conclude(ToolOutcome::NoUpstream), None, Returned::Nothing);
        }
        if let Some(lookup) =
            checked.lookup.as_ref().filter(|_| !matches!(via, Via::Asked { .. } | Via::Proxy(_)))
        {
            let is_method = mcp::is_method(&checked.call.action);
            let replied = Box::pin(self.send_to_server(active, task, checked.call, lookup, via)).await;
            self.metrics
                .called_upstream(lookup.served.upstream.as_deref().unwrap_or_default(), started.elapsed());
            return replied.map_or_else(unanswered, |replied| {
                let (Ok(whole) | Err(whole)) = &replied.answer;
                let root = || Some(if is_method { whole.clone() } else { mcp::root(whole) });
                let concluded = conclude(match &replied.answer {
                    Ok(result) => ToolOutcome::Result {
                        is_error: result.get("isError").is_some_and(|it| !it.is_null() && *it != false),
                        root: &root,
                    },
                    Err(_) => ToolOutcome::McpError { status: replied.status },
                });
                released(concluded, Some(Digest::of(whole.to_string())), Returned::Mcp(replied.answer))
            });
        }
        let Some((upstream, sent)) = rest::send(active, checked.call, checked.target, via).await else {
            return released(conclude(ToolOutcome::NoUpstream), None, Returned::Nothing);
        };
        self.metrics.called_upstream(upstream, started.elapsed());
        sent.map_or_else(unanswered, |response| {
            let payload = Payload::of(&response);
            let concluded = conclude(ToolOutcome::Http {
                status: response.status.as_u16(),
                body: &|| payload.to_value().ok(),
            });
            released(concluded, Some(Digest::of(&response.body)), Returned::Http(response, payload))
        })
    }
}

fn released(
    (settled, release): (ResultRecord, AgentResult),
    digest: Option<Digest>,
    whole: Returned,
) -> (ResultRecord, Returned) {
    let returned = match release {
        AgentResult::Nothing => Returned::Nothing,
        AgentResult::Whole => whole,
        AgentResult::Value(value) => Returned::Value(value),
    };
    (ResultRecord { digest, ..settled }, returned)
}
