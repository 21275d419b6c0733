//! Applies a coding agent's events to the task of their conversation.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use taskgate_core::event::ApprovalState;
use taskgate_core::json::StrictParser;
use taskgate_core::policy::Limits;
use taskgate_core::{ApprovalAnswer, Call, DecisionDetails, Digest, ParseError, Proposal, Reason};

use super::folder::{HookFolder, OpenCall};
use super::opening;
use super::protocol::{AgentEvent, Answer, EventKind, ToolCall};
use crate::server::guard::{CallAnswer, CallReply, Guard, Rejection, Task};
use crate::upstream::disk::local_disk;

/// A conversation can be resumed, so its task is closed only when it has made no call for this long.
const CLOSED_AFTER: Duration = Duration::from_secs(30 * 86_400);

pub(super) struct Conversations {
    guard: Arc<Guard>,
    folder: HookFolder,
    program: PathBuf,
    /// The policy's files and the program.
    own_files: Vec<PathBuf>,
    /// A conversation's events take turns.
    by_key: Mutex<HashMap<Digest, Arc<tokio::sync::Mutex<Conversation>>>>,
}

#[derive(Default)]
struct Conversation {
    task: Option<Arc<Task>>,
    /// Whether the agent's present process is known to have sent a prompt.
    has_had_prompt: bool,
}

impl Conversations {
    pub(super) async fn new(
        guard: Arc<Guard>,
        folder: HookFolder,
        program: PathBuf,
        mut own_files: Vec<PathBuf>,
    ) -> Self {
        let (mut by_key, long_ago) = (HashMap::new(), SystemTime::now() - CLOSED_AFTER);
        for (key, task) in Vec::from_iter(guard.open_conversations()) {
            let is_abandoned = folder.last_call(&task.id).is_some_and(|time| time < long_ago);
            if is_abandoned && guard.close(&task.id, None).await.is_ok() {
                folder.remove_calls(&task.id);
            } else {
                by_key.insert(key, Arc::new(Conversation { task: Some(task), has_had_prompt: false }.into()));
            }
        }
        folder.remove_missed_before(long_ago);
        own_files.push(program.clone());
        Self { guard, folder, program, own_files, by_key: Mutex::new(by_key) }
    }

    /// Takes the conversation's missed events first, so that no call is decided without them.
    pub(super) async fn take(&self, event: &AgentEvent) -> Result<Answer> {
        let (name, policy) = (event.conversation(), &self.guard.active().policy);
        let kind = opening::choose_kind(policy, event.surroundings.task_kind.as_deref())?;
        // No token has a line break, so none can stand for this task.
        let key = Digest::of(format!("conversation\n{name}\n{kind}"));
        let turn = Arc::clone(self.by_key.lock().entry(key).or_default());
        let conversation = &mut *turn.lock().await;
        for file in self.folder.missed(&name) {
            let missed = std::fs::read(&file).ok().and_then(|text| serde_json::from_slice(&text).ok());
            let (task, _) = self.task_for(conversation, key, kind, missed.as_ref().unwrap_or(event)).await?;
            if let Some(missed) = &missed {
                self.apply(conversation, &task, missed).await?;
            } else {
                let lost = ParseError::malformed("an earlier event of this conversation was lost");
                self.guard
                    .record_unadmitted(&task, Proposal::new(Err::<Call, _>(lost)))
                    .await
                    .map_err(failed)?;
            }
            std::fs::remove_file(&file).with_context(|| format!("{} cannot be removed", file.display()))?;
        }
        let (task, notice) = self.task_for(conversation, key, kind, event).await?;
        let answer = self.apply(conversation, &task, event).await?;
        Ok(notice.filter(|_| matches!(event.kind, EventKind::Start { .. })).map_or(answer, Answer::Notice))
    }

    /// Opens a task if the conversation has none that is open, and then also returns what to tell the user.
    async fn task_for(
        &self,
        conversation: &mut Conversation,
        key: Digest,
        kind: &str,
        event: &AgentEvent,
    ) -> Result<(Arc<Task>, Option<String>)> {
        let is_open = |task: &Arc<Task>| task.read(|session| session.is_open(Timestamp::now()));
        if let Some(task) = conversation.task.clone().filter(is_open) {
            return Ok((task, None));
        }
        let (name, policy) = (event.conversation(), &self.guard.active().policy);
        let has_unseen_history =
            matches!(event.kind, EventKind::Start { is_continued: true, .. }) || self.folder.knows(&name);
        let (request, notice) =
            opening::request(policy, kind, &event.surroundings, &self.own_files, self.folder.path());
        let task = self.guard.open_conversation(request, key, has_unseen_history).await?;
        conversation.task = Some(Arc::clone(&task));
        self.folder.add_conversation(&name, &task.id).context("the data folder cannot be written")?;
        Ok((task, notice))
    }

    async fn apply(
        &self,
        conversation: &mut Conversation,
        task: &Arc<Task>,
        event: &AgentEvent,
    ) -> Result<Answer> {
        match &event.kind {
            EventKind::Start { is_new_process, .. } => conversation.has_had_prompt = !is_new_process,
            EventKind::Prompt { if_first, otherwise } => {
                let text = if conversation.has_had_prompt { otherwise } else { if_first };
                if !text.is_empty() {
                    self.guard.add_typed_message(task, text).await?;
                }
                conversation.has_had_prompt = true;
            }
            EventKind::BeforeTool { call, can_ask } => {
                // A model makes no call before it has had a prompt.
                conversation.has_had_prompt = true;
                return self.before_tool(task, event, call, *can_ask).await;
            }
            EventKind::AfterTool { call, ok, result } => {
                self.after_tool(task, event, call, *ok, result).await?
            }
        }
        Ok(Answer::Proceed)
    }

    async fn before_tool(
        &self,
        task: &Arc<Task>,
        event: &AgentEvent,
        call: &ToolCall,
        can_ask: bool,
    ) -> Result<Answer> {
        let active = self.guard.active();
        self.guard.check_rate(&active, task).map_err(failed)?;
        let proposal = self.proposal(event, call, call.folder.as_deref());
        let (digest, key) = (digest_of(&proposal), key_of(call, &proposal));
        let CallReply { n, answer, .. } =
            self.guard.propose_for_hook(task, proposal).await.map_err(failed)?;
        let (open_call, answer) = match answer {
            CallAnswer::Ended { .. } => (OpenCall::Allowed { n }, Answer::Proceed),
            CallAnswer::Blocked(refusal) => {
                let advice = match refusal.reason {
                    Reason::TaskHandedOff => active.policy.handoff_text(&task.opened.kind),
                    _ => "Do not try to get around this. Go on without it, or tell the user what you need.",
                };
                let (id, reason, message) = (&task.id, refusal.reason, refusal.message);
                return Ok(Answer::Refuse(format!(
                    "taskgate refused call {id}-{n} ({reason}): {message} {advice}"
                )));
            }
            CallAnswer::Pending { approval: id, asked_by, .. } => {
                let request = self.guard.await_approval(task, asked_by, Duration::ZERO).await;
                let request = request.context("the request for approval is gone")?;
                let traced = request.doubts.iter().filter(|doubt| doubt.origin.is_some());
                let why = traced.fold(request.why, |why, doubt| format!("{why} {}", doubt.describe()));
                let Some(folder) = call.folder.clone().ok().filter(|_| can_ask && request.roles.is_empty())
                else {
                    return Ok(Answer::Refuse(self.how_to_approve(&id, &why, &request.roles)?));
                };
                let question = format!("taskgate asks ({id}): {why}");
                (OpenCall::Asked { n: asked_by, call: digest, folder }, Answer::Ask(question))
            }
        };
        self.folder.push_call(&task.id, key, open_call).context("the data folder cannot be written")?;
        Ok(answer)
    }

    fn how_to_approve(&self, id: &str, why: &str, roles: &[String]) -> Result<String> {
        let (program, data) = (self.program.to_string_lossy(), self.folder.path().to_string_lossy());
        let command = shlex::try_join([&*program, "approvals", "approve", id, "--data", &*data])?;
        let who = match roles {
            [] => "The user".to_owned(),
            _ => format!("An approver with the role {}", roles.join(" and ")),
        };
        Ok(format!(
            "taskgate: a person must approve this call. {why}\n\
            {who} can approve it with this command, in a terminal of their own:\n  {command}\n\
            Do not run that command yourself. Show it to the user, and make exactly the same call again once it \
            is approved."
        ))
    }

    async fn after_tool(
        &self,
        task: &Arc<Task>,
        event: &AgentEvent,
        call: &ToolCall,
        ok: bool,
        result: &Value,
    ) -> Result<()> {
        let mut proposal = self.proposal(event, call, call.folder.as_deref());
        self.guard.store.journal.ready()?;
        let admitted = match self.folder.pop_call(&task.id, key_of(call, &proposal))? {
            Some(OpenCall::Allowed { n }) => Some(n),
            Some(OpenCall::Asked { n, call: asked, folder }) if asked == digest_of(&proposal) => {
                proposal = self.proposal(event, call, Ok(&folder));
                self.admit_approved(task, event, n, &proposal).await?
            }
            _ => None,
        };
        let Some(n) = admitted else {
            return self.guard.record_unadmitted(task, proposal).await.map_err(failed);
        };
        // The task takes the results of only so many of its latest calls.
        if task.read(|session| session.reportable(n).is_some()) {
            self.guard.report(&task.id, &format!("{}-{n}", task.id), ok, result).await?;
        }
        Ok(())
    }

    /// The agent has run a call after asking about request `n`, so its user has approved it. Returns the number
    /// under which the call is admitted. It is not if, say, other calls have used up its budget in the meantime.
    async fn admit_approved(
        &self,
        task: &Arc<Task>,
        event: &AgentEvent,
        mut n: u64,
        proposal: &Proposal,
    ) -> Result<Option<u64>> {
        let by = format!("the user of {}", event.agent.title());
        // If the request has expired or been withdrawn, the first proposal opens another.
        for _ in 0..2 {
            let can_decide = task.read(|session| {
                let status = session.approval_status(n, Timestamp::now());
                status
                    .is_some_and(|it| it.state == ApprovalState::Pending && it.asked.request.roles.is_empty())
            });
            if can_decide {
                let details = DecisionDetails { by: Some(&by), ..DecisionDetails::default() };
                self.guard.decide_approval(task, n, ApprovalAnswer::Approve, details).await?;
            }
            let reply = self.guard.propose_for_hook(task, proposal.clone()).await.map_err(failed)?;
            match reply.answer {
                CallAnswer::Ended { .. } => return Ok(Some(reply.n)),
                CallAnswer::Pending { asked_by, .. } => n = asked_by,
                CallAnswer::Blocked(_) => break,
            }
        }
        Ok(None)
    }

    fn proposal(&self, event: &AgentEvent, call: &ToolCall, folder: Result<&Path, &String>) -> Proposal {
        let Limits { body, depth, .. } = self.guard.active().policy.limits;
        let parsed = || {
            folder.map_err(ParseError::malformed)?;
            if call.input.len() > body {
                return Err(ParseError::too_large(format!("larger than {body} bytes")));
            }
            let mut proposal = json!({ "action": call.name });
            let args = StrictParser { depth }.parse(&call.input)?;
            proposal.as_object_mut().map(|fields| fields.insert("value".to_owned(), args));
            Call::from_proposal(proposal)
        };
        let disk = folder.ok().map(|folder| local_disk(folder, event.surroundings.home.as_deref()));
        Proposal { disk, ..Proposal::new(parsed()) }
    }
}

fn digest_of(proposal: &Proposal) -> Digest {
    proposal.call.as_ref().map_or(Digest::default(), |call| call.digest())
}

/// What a call's two events have in common.
fn key_of(call: &ToolCall, proposal: &Proposal) -> Digest {
    call.id.as_ref().map_or_else(|| digest_of(proposal), |id| Digest::of(&call.name).chain(id.as_bytes()))
}

fn failed(rejection: Rejection) -> anyhow::Error {
    anyhow!(rejection.message().trim_end_matches("; nothing was sent"))
}
