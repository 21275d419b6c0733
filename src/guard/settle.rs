//! From a cleared call to its recorded result.

use std::time::Instant;

use jiff::Timestamp;
use serde_json::Value;

use super::admit::Cleared;
use super::{Answer, Guard, Live, Reply, Task};
use crate::digest::Digest;
use crate::engine::event::{Ending, Event, Settled};
use crate::policy::{Extract, JournalSettings};
use crate::upstream::{Payload, Response, SendError};

impl Guard {
    pub(super) async fn carry_out(&self, live: &Live, task: &Task, cleared: Cleared<'_>) -> Reply {
        let (settled, result) = self.send(live, cleared).await;
        let (n, event) = (settled.n, Event::Result(settled.clone()));
        let (seq, standing) = {
            let state = &mut task.inner.lock().state;
            (
                self.record(task, state, &live.policy, Timestamp::now(), &event),
                state.standing(&live.policy, self.settings.enforcement),
            )
        };
        // The tool has acted, so the agent is told even if the record has to wait for the disk.
        let _ = self.journal.commit(seq).await;
        Reply { n, answer: Answer::Ended { settled, result }, task: standing }
    }

    async fn send(
        &self,
        Live { policy, clients, .. }: &Live,
        cleared: Cleared<'_>,
    ) -> (Settled, Option<Payload>) {
        let (n, call, target, extract) = cleared.into_parts();
        let Some(request) = policy.tools.get(&call.action).and_then(|tool| tool.request.as_ref()) else {
            return (Settled::new(n, Ending::Completed, true), Some(Payload::Value(Value::Null)));
        };
        let started = Instant::now();
        let sent = match clients.get(&request.upstream).zip(target) {
            Some((client, target)) => {
                let body = request.route.body(&call.args);
                drop(call);
                client.send(request.route.method.clone(), target, body, policy.limits.result).await
            }
            None => Err(SendError::NeverSent("the tool's upstream is not connected")),
        };
        self.metrics.called_upstream(&request.upstream, started.elapsed());
        match sent {
            Ok(response) => answered(n, &response, extract, &policy.journal),
            Err(SendError::NeverSent(why)) => (Settled::new(n, Ending::Failed, false).because(why), None),
            Err(SendError::Lost(why)) => (Settled::new(n, Ending::Unknown, true).because(why), None),
        }
    }
}

/// The record of a tool's reply, and what the agent gets of it.
fn answered(
    n: u64,
    response: &Response,
    extract: Option<&Extract>,
    journal: &JournalSettings,
) -> (Settled, Option<Payload>) {
    let (status, payload) = (response.status, Payload::of(response));
    let value = (journal.results || extract.is_some()).then(|| payload.to_value().ok()).flatten();
    let mut settled = Settled {
        status: Some(status.as_u16()),
        digest: Some(Digest::of(&response.body)),
        result: value.as_ref().filter(|_| journal.results).map(|value| journal.result(value).into()),
        ..Settled::new(n, Ending::Failed, !status.is_client_error())
    };
    if !status.is_success() {
        // An error's text is prose like any other.
        return (
            settled.because(format!("the tool answered HTTP {}", status.as_u16())),
            extract.is_none().then_some(payload),
        );
    }
    let payload = match extract.map(|extract| extract.apply(value.as_ref().unwrap_or(&Value::Null))) {
        None => payload,
        Some(Ok(fields)) => Payload::Value(fields),
        Some(Err(field)) => {
            return (
                settled.because(format!("the tool answered, but `{field}` could not be extracted")),
                None,
            );
        }
    };
    settled.outcome = Ending::Completed;
    (settled, Some(payload))
}
