//! Suggests the narrowest changes to a policy that would have let some recorded calls pass unasked.
//!
//! The gates' log of checks shows what held each call back (`obstacles`). For each such place in the policy, `search`
//! writes `candidates` into a `draft` and replays the traces under it (`trial`). No file is changed.

mod candidates;
mod draft;
mod edit;
mod holders;
mod obstacles;
mod offsets;
mod report;
mod search;
mod text;
mod trial;
mod words;

pub(crate) use self::draft::Draft;
use self::report::Report;
use self::search::Choice;
use self::trial::{CallKey, History, Judgments, Traces};
use super::recording::{RecordedTask, Replay};

/// With `shadow`, the calls to spare are those that ran while gates were off. Otherwise they are the approved ones.
pub(crate) fn suggest(
    tasks: &[RecordedTask],
    policy: &Draft,
    shadow: bool,
    replay: Replay,
) -> anyhow::Result<Report> {
    let traces = Traces::new(tasks, if shadow { History::Unenforced } else { History::Approved }, replay);
    let before = traces.judge_all(policy)?;
    let mut choices = search::choose(&traces, policy, &before)?;
    // A change that only helps calls which still cannot pass would widen the policy for nothing.
    let (_, after) = together(&traces, policy, &choices)?;
    let is_spared = |key: &CallKey| after.get(key).is_some_and(|judgment| judgment.passes());
    choices.retain(|choice| choice.is_risky || choice.evidence.iter().any(|(key, _)| is_spared(key)));

    let (all, after) = together(&traces, policy, &choices)?;
    let mut report = Report::new(&traces, &before, &after, policy.replacements(&all));
    for choice in choices {
        if let Some(alone) = policy.with(&choice.edits) {
            let affected = traces.of_action(&traces.keys(|_| true), choice.only_action.as_deref());
            let after = traces.judge(&alone, &affected)?;
            report.add(&traces, choice, policy.replacements(&alone), &before, &after);
        }
    }
    Ok(report)
}

/// The policy with every change that is not risky, and what becomes of each call under it.
fn together(traces: &Traces, policy: &Draft, choices: &[Choice]) -> anyhow::Result<(Draft, Judgments)> {
    let edits = choices.iter().filter(|choice| !choice.is_risky).flat_map(|choice| &choice.edits);
    let draft =
        policy.with(edits).ok_or_else(|| anyhow::anyhow!("the suggested changes cannot be made together"))?;
    let judgments = traces.judge_all(&draft)?;
    Ok((draft, judgments))
}
