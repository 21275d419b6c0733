//! What the host adds to an open task: the user's later messages, and results of tools that it ran.

use serde_json::Value;
use taskgate_core::event::{Event, PromptRecord, ResultRecord};
use taskgate_core::policy::Policy;
use taskgate_core::{Digest, TaskOutcome, TaskState, reported};

use super::{Guard, TaskError};

/// All of a task's messages together.
const MAX_PROMPTS: usize = 8 << 20;

impl Guard {
    pub(crate) async fn prompt(&self, id: &str, text: String) -> Result<TaskOutcome, TaskError> {
        self.tell(id, |state, _| {
            if state.prompts().map(str::len).sum::<usize>() + text.len() > MAX_PROMPTS {
                return Err(TaskError::Invalid(format!(
                    "a task's messages may be {MAX_PROMPTS} bytes in all"
                )));
            }
            Ok(Event::Prompt(PromptRecord { text: text.clone() }))
        })
        .await
    }

    /// `call` is the id that the proposal's reply gave.
    pub(crate) async fn report(
        &self,
        id: &str,
        call: &str,
        ok: bool,
        result: &Value,
    ) -> Result<TaskOutcome, TaskError> {
        let n = call.strip_prefix(id).and_then(|rest| rest.strip_prefix('-')?.parse().ok());
        let n = n.ok_or_else(|| {
            TaskError::Invalid("`call` must be the id of one of this task's calls".to_owned())
        })?;
        self.tell(id, |state, policy| {
            let action = state.reportable(n).ok_or(TaskError::Conflict(
                "this call takes no result: it was not allowed, has an upstream, or has had its result",
            ))?;
            Ok(Event::Report(ResultRecord {
                digest: Some(Digest::of(result.to_string())),
                ..reported(n, ok, result, action, policy)
            }))
        })
        .await
    }

    async fn tell(
        &self,
        id: &str,
        event: impl Fn(&TaskState, &Policy) -> Result<Event, TaskError>,
    ) -> Result<TaskOutcome, TaskError> {
        const ENDED: TaskError = TaskError::Conflict("the task has ended");
        let unknown = || if self.tasks.is_retired(id) { ENDED } else { TaskError::Unknown };
        let task = self.find(id, None).await?.ok_or_else(unknown)?;
        self.add(
            &task,
            |state, policy, now| {
                if state.takes_calls(now) { event(state, policy).map(Some) } else { Err(ENDED) }
            },
        )
        .await?;
        Ok(self.outcome_of(&task))
    }
}
