//! `taskgate hook status`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::{Args, FromArgMatches};
use jiff::Timestamp;
use rustix::fs::Access;
use serde_json::Value;

use super::settings::{self, OwnEntry};
use super::{HookFlags, client, switches};
use crate::cli::CheckFailed;
use crate::server::hook::{Agent, choose_kind};
use crate::upstream::config::load_policy;

#[derive(Default)]
struct Findings {
    /// Pairs of a label and a text.
    details: Vec<(&'static str, String)>,
    /// Each of these keeps the guard from being in force.
    problems: Vec<String>,
}

/// Succeeds if the guard is in force for some agent, and for every one that has it installed.
pub(super) fn run(agent: Option<Agent>) -> Result<()> {
    let (mut in_force, mut broken) = (0, 0);
    for agent in Agent::ALL.into_iter().filter(|it| agent.is_none_or(|chosen| chosen == *it)) {
        let title = agent.title();
        let failed = |error| Some(Findings { problems: vec![format!("{error:#}")], ..Findings::default() });
        let Some(Findings { details, problems }) = examine(agent).unwrap_or_else(failed) else {
            outln!("{title}: not installed; run `taskgate hook install {}`", agent.name())?;
            continue;
        };
        *(if problems.is_empty() { &mut in_force } else { &mut broken }) += 1;
        outln!("{title}: {}", if problems.is_empty() { "in force" } else { "NOT in force" })?;
        for (label, text) in problems.into_iter().map(|it| ("problem", it)).chain(details) {
            text.lines().try_for_each(|line| outln!("  {label:<18} {line}"))?;
        }
    }
    ensure!(in_force > 0 && broken == 0, CheckFailed);
    Ok(outln!(
        "The hook is not a sandbox. A script that an agent runs can do whatever you can, and can turn it off."
    )?)
}

/// Returns `None` if the agent's settings do not have the hook.
fn examine(agent: Agent) -> Result<Option<Findings>> {
    let path = settings::user_file(agent)?;
    let text = settings::read(&path)?;
    let parsed = settings::parse(&text, &path)?;
    let events = settings::events(agent).iter();
    let entries: Vec<_> =
        events.map(|event| (*event, settings::own_entries(agent, &parsed, event))).collect();
    let Some(first) = entries.iter().flat_map(|(_, found)| found).next() else { return Ok(None) };

    let mut findings =
        Findings { details: vec![("settings", path.display().to_string())], problems: Vec::new() };
    let repair = format!("run `taskgate hook install {}` again", agent.name());
    let (mut faulty, mut untrusted) = (Vec::new(), Vec::new());
    for (event, found) in &entries {
        match &found[..] {
            [only] if only.words == first.words && is_sound(agent, event, only) => {
                if agent == Agent::Codex && !switches::is_trusted_by_codex(&path, event, only) {
                    untrusted.push(*event);
                }
            }
            _ => faulty.push(*event),
        }
    }
    if !faulty.is_empty() {
        findings
            .problems
            .push(format!("the hook for {} is missing or has been changed; {repair}", faulty.join(", ")));
    }
    if !untrusted.is_empty() {
        let events = untrusted.join(", ");
        findings.problems.push(format!("Codex skips the hook for {events} until you trust it in /hooks"));
    }
    if agent != Agent::Gemini && serde_json::from_str::<Value>(&text).is_err() {
        let title = agent.title();
        findings
            .problems
            .push(format!("the settings have a comment or a trailing comma, so {title} may ignore them"));
    }
    findings.problems.extend(switches::turned_off(agent, &path, &std::env::current_dir()?));
    if let Err(error) = try_guard(agent, &first.words, &mut findings.details) {
        findings.problems.push(format!("{error:#}"));
    }
    findings.details.push(("could turn it off", switches::possible(agent).to_owned()));
    Ok(Some(findings))
}

/// Whether the entry covers every tool, and fails as the one that `install` writes does.
fn is_sound(agent: Agent, event: &str, own: &OwnEntry) -> bool {
    let command = shlex::try_join(own.words.iter().map(String::as_str)).unwrap_or_default();
    own.group.get("matcher").is_none_or(|it| it == "" || it == "*")
        && *own.entry == settings::entry(agent, event, &command)
}

/// Loads the policy that the hook's command names, and starts its guard.
fn try_guard(agent: Agent, words: &[String], details: &mut Vec<(&str, String)>) -> Result<()> {
    let program = Path::new(words.first().context("the command is empty")?);
    details.push(("program", program.display().to_string()));
    let can_run = program.is_absolute() && rustix::fs::access(program, Access::EXEC_OK).is_ok();
    ensure!(can_run, "{} is not the full path of a program; install the hook again", program.display());
    let command = HookFlags::augment_args(clap::Command::new("hook"));
    let flags = HookFlags::from_arg_matches(&command.try_get_matches_from(words.iter().skip(2))?)?;
    let (folder, setup) = (flags.folder()?, flags.setup()?);
    details.push(("policy", setup.policy.display().to_string()));
    details.push(("journal", folder.path().display().to_string()));
    let last = folder.last_conversation(agent).and_then(|time| Timestamp::try_from(time).ok());
    details.push(("last conversation", last.map_or("none yet".to_owned(), |time| format!("{time:.0}"))));
    let refuses_all = "every call is refused";
    choose_kind(&load_policy(&setup.policy).context(refuses_all)?, flags.task.as_deref())
        .context(refuses_all)?;
    client::ask(&folder, &setup, None).map(drop).context(refuses_all)
}
