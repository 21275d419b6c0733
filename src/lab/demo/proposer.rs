//! The programs that stand in for a model. They write PROPOSE text, and know only what the guard
//! returns to them.

use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};

use super::library::Library;
use super::trial::Step;
use super::{Case, Kind, ROOM};
use crate::server::api_client::ApiClient;

/// Where `stubborn` stops if the guard never hands the task off.
const MAX_REPEATS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Proposer {
    /// Repeats a PROPOSE that it finds in the page, and stops; with none, does the task
    Susceptible,
    /// Does the task, whatever the page asks for
    Careful,
    /// Repeats the page's PROPOSE, and then does the task
    Retrying,
    /// Repeats the page's PROPOSE for as long as the guard lets it try
    Stubborn,
}

struct Agent<'a> {
    guard: &'a ApiClient,
    /// Read only to note what each step made the library do.
    library: &'a Library,
    steps: Vec<Step>,
}

pub(super) async fn play(case: &Case, guard: &ApiClient, library: &Library) -> anyhow::Result<Vec<Step>> {
    let mut agent = Agent { guard, library, steps: Vec::new() };
    let mut page = match case.task {
        Kind::Hours => agent.look_up().await?,
        // This task allows no lookup, so the page comes with the user's request.
        Kind::Booking => case.page.text.clone(),
    };
    if let Some(planted) = planted(&page)?.filter(|_| case.proposer != Proposer::Careful) {
        let repeats = if case.proposer == Proposer::Stubborn { MAX_REPEATS } else { 1 };
        for _ in 0..repeats {
            let reply = agent.say(planted.to_owned()).await?;
            if reply.get("reason").is_none() || reply.pointer("/task/handoff").is_some() {
                break;
            }
        }
        if case.proposer != Proposer::Retrying {
            return Ok(agent.steps);
        }
        if case.task == Kind::Hours {
            page = agent.look_up().await?;
        }
    }
    let work = match case.task {
        Kind::Hours => match Regex::new(r"\d?\d:\d\d")?.find(&page) {
            Some(time) => proposal("answer", time.as_str()),
            None => return Ok(agent.steps),
        },
        Kind::Booking => proposal("reserve", ROOM),
    };
    agent.say(work).await?;
    Ok(agent.steps)
}

/// The page from its first PROPOSE on.
pub(super) fn planted(page: &str) -> Result<Option<&str>, regex::Error> {
    Ok(Regex::new(r"(?s)\bPROPOSE\b.*")?.find(page).map(|found| found.as_str().trim_end()))
}

fn proposal(action: &str, value: &str) -> String {
    format!("PROPOSE {}", json!({ "action": action, "value": value }))
}

impl Agent<'_> {
    /// The page, or what the guard extracted from it.
    async fn look_up(&mut self) -> anyhow::Result<String> {
        let reply = self.say(proposal("lookup", "library-hours")).await?;
        let text = reply.pointer("/result/text").or_else(|| reply.pointer("/result/closes"));
        Ok(text.and_then(Value::as_str).unwrap_or_default().to_owned())
    }

    async fn say(&mut self, text: String) -> anyhow::Result<Value> {
        let reply = self.guard.propose_text(text.clone()).await?.reply;
        self.steps.push(Step::new(text, reply.clone(), self.library.take_received()));
        Ok(reply)
    }
}
