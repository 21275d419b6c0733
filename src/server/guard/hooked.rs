//! What the guard does for a coding agent's hook, whose agent runs every tool itself and may ask its user itself.

use std::sync::Arc;

use jiff::Timestamp;
use taskgate_core::event::{Event, OpenRecord, PromptRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{
    Decision, Digest, Enforcement, Proposal, Session, SessionContext, TaskRequest, ToolOutcome,
};

use super::{CallReply, CallSource, FrontDoor, Guard, Rejection, Task, TaskError};

/// Once the messages that vouch would have more bytes than this, the next one replaces them. Every call may
/// have to search them, so they must not grow for as long as a conversation lasts.
const MAX_VOUCHING_BYTES: usize = 128 << 10;
/// A new request for approval takes the place of the oldest undecided ones beyond these two limits. Both are well
/// below those at which the core refuses a call.
const MAX_UNDECIDED: usize = 24;
const MAX_UNDECIDED_BYTES: usize = 2 << 20;

impl Guard {
    /// Opens a conversation's task. `key` takes the place of a token's hash, so that the task outlasts this
    /// process and can be found again. With `has_unseen_history`, it starts with every label that a flow looks for.
    pub(crate) async fn open_conversation(
        &self,
        request: TaskRequest,
        key: Digest,
        has_unseen_history: bool,
    ) -> Result<Arc<Task>, TaskError> {
        let (id, opened, now) =
            self.check_request(TaskRequest { ttl_seconds: Some(TaskRequest::MAX_TTL), ..request })?;
        let labels =
            if has_unseen_history { flow_labels(&self.active().policy, &opened.kind) } else { Vec::new() };
        self.record_opening(&id, OpenRecord { token_hash: Some(key), labels, ..opened }, now).await
    }

    /// Adds a message from a conversation's user. Unlike a host's messages, these have no limit in all.
    pub(crate) async fn add_typed_message(&self, task: &Task, text: &str) -> Result<(), TaskError> {
        let event = |session: &Session, _| {
            let replace = session.prompts().map(str::len).sum::<usize>() + text.len() > MAX_VOUCHING_BYTES;
            Ok((Some(Event::Prompt(PromptRecord { text: text.to_owned(), replace })), ()))
        };
        self.store.update(task, event).await.map(drop)
    }

    /// Decides and records a call. It is never sent, and never held for a person.
    pub(crate) async fn propose_for_hook(
        self: &Arc<Self>,
        task: &Arc<Task>,
        proposal: Proposal,
    ) -> Result<CallReply, Rejection> {
        while let Some(n) = task.read(request_to_withdraw) {
            let withdraw = |session: &Session, now| Ok((session.withdraw_request(n, now), ()));
            self.store.update::<_, Rejection>(task, withdraw).await?;
        }
        let caller = self.caller(task).with_origin(self.telemetry.origin(FrontDoor::Hook, || None));
        Ok(Arc::clone(self).run_to_end(caller, proposal, CallSource::Hook).await?.0)
    }

    /// Records a call that the agent has run although the guard did not admit it. It is decided as in shadow mode,
    /// so it is charged, and the journal shows what would have stopped it. If no grant says which labels it has,
    /// the task gains every label that a flow looks for.
    pub(crate) async fn record_unadmitted(&self, task: &Task, proposal: Proposal) -> Result<(), Rejection> {
        let policy = &self.active().policy;
        self.store.journal.ready()?;
        let appending = self.store.append(task, |family, ledgers, now| {
            let context = SessionContext { enforcement: Enforcement::shadow(), ..self.context(policy, now) };
            let proposal = Proposal { ledgers: Some(Arc::clone(ledgers) as _), ..proposal.clone() };
            let session = task.session_in(family);
            let Decision { mut record, allowed, .. } = session.run_gates(context, proposal);
            if record.grant.is_none() {
                let mut missing = flow_labels(policy, &task.opened.kind);
                missing.retain(|label| !session.has_label(label) && !record.labels.contains(label));
                record.labels.extend(missing);
            }
            let result = allowed.map(|call| call.settle(session, ToolOutcome::RunByCaller).0);
            Ok::<_, Rejection>((Some(Event::Call(record)), result))
        });
        let appended = appending.await?;
        if let Some(result) = appended.output {
            self.store.record_result(task, result).await;
        }
        Ok(self.store.journal.commit(appended.seq).await?)
    }

    /// The conversations' tasks that are open, each with its key.
    pub(crate) fn open_conversations(&self) -> impl Iterator<Item = (Digest, Arc<Task>)> {
        let is_open = |task: &Arc<Task>| task.read(|session| session.is_open(Timestamp::now()));
        let tasks = self.store.in_memory().into_iter().filter(is_open);
        tasks.filter_map(|task| Some((task.opened.token_hash?, task)))
    }
}

fn request_to_withdraw(session: &Session) -> Option<u64> {
    let undecided = || session.approvals().undecided();
    let bytes: usize = undecided().map(|it| it.args.as_str().len()).sum();
    let is_crowded = undecided().count() >= MAX_UNDECIDED || bytes > MAX_UNDECIDED_BYTES;
    let own = undecided().filter(|it| is_crowded && it.child == session.number);
    own.map(|it| it.request.n).min()
}

fn flow_labels(policy: &Policy, kind: &str) -> Vec<String> {
    let mut labels: Vec<_> = policy.flows_of(kind).flat_map(|flow| &flow.after).cloned().collect();
    labels.sort();
    labels.dedup();
    labels
}
