//! From a cleared call to its recorded result.

use std::time::Instant;

use jiff::Timestamp;

use super::admit::Cleared;
use super::{Answer, Guard, Live, Reply, Task};
use crate::digest::Digest;
use crate::engine::event::{Event, Settled};
use crate::engine::{Heard, Release, settle};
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
        let unanswered = |heard: Heard| {
            let (settled, release) = settle(n, heard, extract, &policy.journal);
            (settled, released(release, None))
        };
        let Some(request) = policy.tools.get(&call.action).and_then(|tool| tool.request.as_ref()) else {
            return unanswered(Heard::NoUpstream);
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
            Err(SendError::NeverSent(why)) => unanswered(Heard::NeverSent(why)),
            Err(SendError::Lost(why)) => unanswered(Heard::Lost(why)),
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
    let payload = Payload::of(response);
    let heard = Heard::Http { status: response.status.as_u16(), body: &|| payload.to_value().ok() };
    let (settled, release) = settle(n, heard, extract, journal);
    (Settled { digest: Some(Digest::of(&response.body)), ..settled }, released(release, Some(payload)))
}

fn released(release: Release, whole: Option<Payload>) -> Option<Payload> {
    match release {
        Release::Nothing => None,
        Release::Whole => whole,
        Release::Value(value) => Some(Payload::Value(value)),
    }
}
