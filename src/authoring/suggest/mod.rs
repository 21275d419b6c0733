//! Suggests the narrowest changes to a policy that would have let some recorded calls pass unasked.
//!
//! The gates' log of checks shows what held each call back (`obstacles`). For each such place in the policy, `search`
//! writes `candidates` into a `draft` and replays the traces under it (`trial`). No file is changed.

mod candidates;
mod draft;
mod edit;
mod holders;
mod obstacles;
mod report;
mod search;
mod text;
mod trial;
mod words;

pub(crate) use self::draft::Draft;
use self::report::Report;
use self::search::Choice;
use self::trial::{History, Judgments, Traces};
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
    let is_spared = |key| after.get(key).is_some_and(|judgment| judgment.passes());
    let is_useful: Vec<_> =
        choices.iter().map(|it| it.is_risky || it.evidence.iter().any(|(key, _)| is_spared(key))).collect();
    let mut is_useful = is_useful.into_iter();
    choices.retain(|_| is_useful.next().unwrap_or(false));

    let (all, after) = together(&traces, policy, &choices)?;
    let mut report = Report::new(&traces, &before, &after, policy.replacements(&all));
    for choice in choices {
        if let Some(alone) = policy.with(&choice.edits) {
            report.add(&traces, choice, policy.replacements(&alone), &before, &traces.judge_all(&alone)?);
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
