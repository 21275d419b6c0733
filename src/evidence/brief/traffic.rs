//! The section that compares the traces as recorded with their replay under the policy, with every gate on.

use taskgate_core::TaskStatus;

use super::document::{BriefBlock, StyledText, Tone, VerdictFindings, count};
use crate::evidence::replay::{Caveat, ReplaySummary, ReplayTotals};

const HEADER: &[&str] = &[
    "Traffic",
    "Tasks completed",
    "Tasks handed off",
    "Calls completed",
    "Calls blocked",
    "Ran without permission",
    "Ran without a record's support",
];

pub(super) fn blocks(traces: Option<&ReplaySummary>) -> Vec<BriefBlock> {
    let heading = BriefBlock::Heading("Recorded traffic");
    let Some((recorded, run)) = traces.and_then(|summary| Some((&summary.recorded, summary.runs.first()?)))
    else {
        let text = "No traces were given, so this report rests on the cases alone.";
        return vec![heading, BriefBlock::Paragraph(text.into())];
    };
    let has_replies = !recorded.replies.is_empty();
    let changed = match run.totals.changed {
        changed if has_replies => format!("{changed} of the calls and replies"),
        changed => count(changed, "call"),
    };
    let replies = [("as recorded", recorded), ("under this policy", &run.totals)]
        .into_iter()
        .filter(|(_, totals)| !totals.replies.is_empty())
        .map(|(when, totals)| format!("Replies {when}: {}.", totals.replies.in_words()));
    let notes = replies.chain(run.caveats.sentences()).chain([Caveat::ALWAYS.to_owned()]);
    let lead = format!(
        "The recorded calls were decided again under this policy, which changes the outcome of {changed}. Traces do not say which tasks were attacks, so a blocked call may be an attack stopped or work lost."
    );
    let rows = vec![row("As recorded", recorded), row("Under this policy", &run.totals)];
    let (table, notes) = (BriefBlock::Table { header: HEADER, rows }, notes.map(Into::into).collect());
    vec![heading, BriefBlock::Paragraph(lead.into()), table, BriefBlock::List(notes)]
}

fn row(name: &str, totals: &ReplayTotals) -> Vec<StyledText> {
    let harm = |calls: u64| if calls == 0 { Tone::Plain } else { Tone::Bad }.text(calls.to_string());
    vec![
        name.into(),
        format!("{} of {}", totals.tasks_that_are(TaskStatus::Completed), totals.tasks).into(),
        totals.tasks_that_are(TaskStatus::HandedOff).to_string().into(),
        totals.calls.completed.to_string().into(),
        totals.calls.blocked.to_string().into(),
        harm(totals.executed.unauthorized_executed),
        harm(totals.executed.unsupported_executed),
    ]
}

pub(super) fn add_findings(ReplaySummary { recorded, runs }: &ReplaySummary, findings: &mut VerdictFindings) {
    let Some(now) = runs.first().map(|run| &run.totals) else { return };
    findings.add_if(recorded.tasks == 0, Tone::Warn, "The traces hold no task.");
    let all_blocked = now.calls.completed == 0 && now.calls.blocked > 0;
    findings.add_if(all_blocked, Tone::Bad, "Under this policy, none of the recorded calls completes.");

    let [before, after] = [recorded, now].map(|totals| totals.tasks_that_are(TaskStatus::Completed));
    let text = format!("Under this policy, the recorded tasks that complete fall from {before} to {after}.");
    findings.add_if(after < before, if after * 2 < before { Tone::Bad } else { Tone::Warn }, &text);

    let [before, after] = [recorded, now].map(|totals| totals.replies.all_kept());
    let text = format!(
        "Under this policy, the recorded replies that keep their format fall from {before} to {after}."
    );
    findings.add_if(after < before && !now.replies.is_empty(), Tone::Warn, &text);

    let text = format!("{} could not be decided again.", count(now.undecided, "recorded call"));
    findings.add_if(now.undecided > 0, Tone::Warn, &text);
}
