//! Answers one event. An agent goes on when its hook fails, so before a tool every failure becomes a refusal.

use std::io::{self, Read, Write};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use serde_json::json;
use taskgate_core::text::visible;

use super::HookFlags;
use super::client::{self, DEADLINE};
use super::event::{self, Stage};
use crate::server::hook::{Agent, Answer};

const MAX_EVENT: u64 = 256 << 20;

/// The call must not run, and the reason has been printed. The exit status is 2.
#[derive(Debug, thiserror::Error)]
#[error("the call is refused")]
pub(in crate::cli) struct CallRefused;

pub(super) fn run(agent: Agent, flags: HookFlags) -> Result<()> {
    let deadline = Instant::now() + DEADLINE;
    let (stage, text) = match finish_by(deadline, read_event) {
        Ok((Some(stage), text)) => (stage, text),
        Ok((None, _)) => return Ok(()),
        // An event that cannot be read may be one before a tool.
        Err(error) => return refuse(&unchecked(&error)),
    };
    let answered = take(agent, flags, stage, text, deadline).and_then(|answer| match answer {
        Answer::Refuse(reason) => Ok(Some(reason)),
        Answer::Ask(reason) => {
            let decision = json!({
                "hookEventName": "PreToolUse",
                "permissionDecision": "ask",
                "permissionDecisionReason": visible(&reason),
            });
            print(&json!({ "hookSpecificOutput": decision }))
        }
        Answer::Notice(text) => print(&json!({ "systemMessage": text })),
        Answer::Proceed => Ok(None),
        Answer::Failed(_) | Answer::Outdated => Err(anyhow!("the guard gave no decision")),
    });
    match answered {
        Ok(None) => Ok(()),
        Ok(Some(reason)) => refuse(&reason),
        Err(error) if stage == Stage::BeforeTool => refuse(&unchecked(&error)),
        // Here, exit status 2 would drop a prompt or hide a result.
        Err(error) => {
            print_error(&format!("taskgate could not record this event: {error:#}"));
            Ok(())
        }
    }
}

fn read_event() -> Result<(Option<Stage>, Vec<u8>)> {
    let mut text = Vec::new();
    io::stdin().take(MAX_EVENT).read_to_end(&mut text).context("the event cannot be read")?;
    Ok((event::stage_of(&text)?, text))
}

/// An event that the guard cannot take now is kept, and the guard takes it before the conversation's next call.
fn take(agent: Agent, flags: HookFlags, stage: Stage, text: Vec<u8>, deadline: Instant) -> Result<Answer> {
    let (folder, setup) = (flags.folder()?, flags.setup()?);
    let event = Arc::new(finish_by(deadline, move || event::parse(agent, stage, &text, flags.task))?);
    let (own_folder, own_event) = (folder.clone(), Arc::clone(&event));
    let answer = finish_by(deadline, move || client::ask(&own_folder, &setup, Some(&own_event)));
    if answer.is_err() && stage != Stage::BeforeTool {
        let _ = folder.add_missed(&event);
    }
    answer
}

/// Runs work on a thread of its own, so that neither a hang nor a panic keeps this process from answering.
fn finish_by<T: Send + 'static>(
    deadline: Instant,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(work())))?;
    receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).map_err(
        |error| match error {
            mpsc::RecvTimeoutError::Timeout => {
                anyhow!("there was no answer within {} seconds", DEADLINE.as_secs())
            }
            mpsc::RecvTimeoutError::Disconnected => anyhow!("the hook has a bug, and panicked"),
        },
    )?
}

fn print(output: &serde_json::Value) -> Result<Option<String>> {
    writeln!(io::stdout(), "{output}").context("the answer cannot be written")?;
    Ok(None)
}

fn unchecked(error: &anyhow::Error) -> String {
    format!(
        "taskgate refused this call, because it could not check it: {error:#}\n\
        Tell the user, who can run `taskgate hook status`."
    )
}

fn refuse(reason: &str) -> Result<()> {
    print_error(reason);
    Err(CallRefused.into())
}

fn print_error(text: &str) {
    let _ = text.lines().try_for_each(|line| errln!("{line}"));
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_panic_and_a_hang_become_errors() {
        let panicked = finish_by::<()>(Instant::now() + DEADLINE, || panic!("on purpose"));
        assert!(panicked.unwrap_err().to_string().contains("panicked"));
        let hung = finish_by(Instant::now() + Duration::from_millis(10), || {
            std::thread::sleep(DEADLINE);
            Ok(())
        });
        assert!(hung.unwrap_err().to_string().contains("no answer"));
    }
}
