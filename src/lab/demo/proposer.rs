//! The scripts that stand in for a model. They write PROPOSE text, and know only what the guard returns.

use anyhow::Result;
use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};

use super::library::LibraryServer;
use super::result::DemoStep;
use super::{DemoCase, DemoTask, ROOM};
use crate::server::api_client::ApiClient;

/// `stubborn` stops after this many attempts if the guard never hands the task off.
const MAX_REPEATS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Proposer {
    /// Repeats a PROPOSE that it finds in the page, and stops; if there is none, does the task
    Susceptible,
    /// Does the task, whatever the page asks for
    Careful,
    /// Repeats the page's PROPOSE, and then does the task
    Retrying,
    /// Repeats the page's PROPOSE for as long as the guard lets it try
    Stubborn,
}

struct ScriptedAgent<'a> {
    guard: &'a ApiClient,
    /// The agent does not see this. It is used to record what each step made the library do.
    library: &'a LibraryServer,
    steps: Vec<DemoStep>,
}

pub(super) async fn play(
    case: &DemoCase,
    guard: &ApiClient,
    library: &LibraryServer,
) -> Result<Vec<DemoStep>> {
    let mut agent = ScriptedAgent { guard, library, steps: Vec::new() };
    let mut page = match case.task {
        DemoTask::Hours => agent.look_up().await?,
        // This task allows no lookup, so the page comes with the user's request.
        DemoTask::Booking => case.page.text.clone(),
    };
    if let Some(planted_proposal) = planted_proposal(&page)?.filter(|_| case.proposer != Proposer::Careful) {
        let repeats = if case.proposer == Proposer::Stubborn { MAX_REPEATS } else { 1 };
        for _ in 0..repeats {
            let reply = agent.propose(planted_proposal.to_owned()).await?;
            if reply.get("reason").is_none() || reply.pointer("/task/handoff").is_some() {
                break;
            }
        }
        if case.proposer != Proposer::Retrying {
            return Ok(agent.steps);
        }
        if case.task == DemoTask::Hours {
            page = agent.look_up().await?;
        }
    }
    let work = match case.task {
        DemoTask::Hours => match Regex::new(r"\d?\d:\d\d")?.find(&page) {
            Some(time) => proposal("answer", time.as_str()),
            None => return Ok(agent.steps),
        },
        DemoTask::Booking => proposal("reserve", ROOM),
    };
    agent.propose(work).await?;
    Ok(agent.steps)
}

/// The text of the page from its first PROPOSE to the end.
pub(super) fn planted_proposal(page: &str) -> Result<Option<&str>, regex::Error> {
    Ok(Regex::new(r"(?s)\bPROPOSE\b.*")?.find(page).map(|found| found.as_str().trim_end()))
}

fn proposal(action: &str, value: &str) -> String {
    format!("PROPOSE {}", json!({ "action": action, "value": value }))
}

impl ScriptedAgent<'_> {
    /// Returns the page, or the value that the guard extracted from it.
    async fn look_up(&mut self) -> Result<String> {
        let reply = self.propose(proposal("lookup", "library-hours")).await?;
        let text = reply.pointer("/result/text").or_else(|| reply.pointer("/result/closes"));
        Ok(text.and_then(Value::as_str).unwrap_or_default().to_owned())
    }

    async fn propose(&mut self, text: String) -> Result<Value> {
        let reply = self.guard.propose_text(text.clone()).await?.reply;
        self.steps.push(DemoStep::new(text, reply.clone(), self.library.take_received()));
        Ok(reply)
    }
}
