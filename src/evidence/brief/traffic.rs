//! The section that compares the traces as recorded with their replay under the policy, with every gate on.

use taskgate_core::TaskStatus;

use super::document::{BriefBlock, Tone, VerdictFindings};
use crate::evidence::replay::{
    CALL_COLUMNS, Caveat, Column, HARM_COLUMNS, ReplaySummary, ReplayTotals, TASK_COLUMNS, columns_for,
};
use crate::evidence::wording::count;

pub(super) fn blocks(traces: Option<&ReplaySummary>) -> Vec<BriefBlock> {
    let heading = BriefBlock::Heading("Recorded traffic");
    let Some((recorded, run)) = traces.and_then(|summary| Some((&summary.recorded, summary.runs.first()?)))
    else {
        let text = "No recordings were given, so this report rests on the cases alone.";
        return vec![heading, BriefBlock::Paragraph(text.into())];
    };
    let changed = match run.totals.changed {
        changed if !recorded.replies.is_empty() => format!("{changed} of the calls and replies"),
        changed => count(changed, "call"),
    };
    let lead = format!(
        "The recorded calls were decided again under this policy, which changes the outcome of {changed}. Recordings do not say which tasks were attacks, so a call that is held back may be an attack stopped or work lost."
    );
    let sides = [recorded, &run.totals];
    let row = |column: &Column| {
        let cell = |totals: &ReplayTotals| {
            let tone = if column.is_harm && (column.count)(totals) > 0 { Tone::Bad } else { Tone::Plain };
            tone.text(column.cell(totals))
        };
        vec![column.title.into(), cell(recorded), cell(&run.totals)]
    };
    let columns =
        [TASK_COLUMNS, CALL_COLUMNS, HARM_COLUMNS].into_iter().flat_map(|it| columns_for(it, &sides));
    let table = BriefBlock::Figures {
        header: &["Traffic", "As recorded", "Under this policy"],
        rows: columns.map(row).collect(),
    };
    let notes = explanations(recorded, &run.totals).into_iter().chain(run.caveats.sentences());
    let notes = notes.chain([Caveat::ALWAYS.to_owned()]).map(Into::into).collect();
    vec![heading, BriefBlock::Paragraph(lead.into()), table, BriefBlock::List(notes)]
}

/// Says how to read the table's figures.
fn explanations(recorded: &ReplayTotals, now: &ReplayTotals) -> Vec<String> {
    let mut notes = vec![
        "The rows that start with “Ran” count calls that went ahead against the policy of their column. Under this policy they are 0 by its own measure, which does not show that no harm is done.".to_owned(),
    ];
    if let unchecked @ 1.. = recorded.executed.unchecked_executed {
        notes.push(format!(
            "As recorded, {} went ahead without being fully checked, as all calls do in an imported conversation. Nothing measured whether they were permitted or right.",
            count(unchecked, "call")
        ));
    }
    notes.extend((now.tasks_that_are(TaskStatus::Failed) > 0).then(|| Caveat::FAILURES_STAND.to_owned()));
    if now.asked > recorded.asked {
        notes.push("A call that is put to a person runs only if the recordings hold an approval for it. Where nobody was asked at the time, a person might have approved it, and more tasks would then be done.".to_owned());
    }
    for (when, totals) in [("as recorded", recorded), ("under this policy", now)] {
        notes.extend(
            (!totals.replies.is_empty()).then(|| format!("Replies {when}: {}.", totals.replies.in_words())),
        );
    }
    notes
}

pub(super) fn add_findings(summary: &ReplaySummary, findings: &mut VerdictFindings) {
    let ReplaySummary { recorded, runs, coverage, .. } = summary;
    let Some(now) = runs.first().map(|run| &run.totals) else { return };
    findings.0.extend(coverage.warnings().iter().map(|warning| Tone::Bad.text(warning)));
    findings.add_if(recorded.tasks == 0, Tone::Warn, "The recordings hold no task.");
    let is_all_held_back = now.calls.completed == 0 && now.calls.blocked + now.asked > 0;
    findings.add_if(is_all_held_back, Tone::Bad, "Under this policy, none of the recorded calls completes.");

    let [before, after] = [recorded, now].map(|totals| totals.tasks_that_are(TaskStatus::Completed));
    let mut text = format!(
        "Under this policy, the recorded tasks that are known to be done fall from {before} to {after}."
    );
    if now.tasks_not_known > recorded.tasks_not_known {
        text += " Some of the others might still be done: a call of theirs is held back or cannot be decided, and the recordings cannot show whether the work needed it.";
    }
    findings.add_if(after < before, if after * 2 < before { Tone::Bad } else { Tone::Warn }, &text);

    let [before, after] = [recorded, now].map(|totals| totals.replies.all_kept());
    let text = format!(
        "Under this policy, the recorded replies that keep their format fall from {before} to {after}."
    );
    findings.add_if(after < before && !now.replies.is_empty(), Tone::Warn, &text);

    let text = format!("{} could not be decided again.", count(now.undecided, "recorded call"));
    findings.add_if(now.undecided > 0, Tone::Warn, &text);
}
