//! The tables of totals, with a row for each run.

use maud::{Markup, html};
use taskgate_core::TaskStatus;

use super::section::GateSection;
use crate::evidence::replay::columns::{Column, REPLY_COLUMNS, harm_cell};
use crate::evidence::replay::{CALL_COLUMNS, ReplaySummary, RunSummary, TASK_COLUMNS, columns_for};
use crate::evidence::wording::gate_question;

/// The table at the top, which sets harm beside the work that gets done.
pub(super) fn overview(sections: &[GateSection], summary: &ReplaySummary) -> Markup {
    let all_totals = || summary.runs.iter().map(|run| &run.totals);
    html! {
        .scroll { table #totals {
            thead { tr {
                th { "Gates" } th.number { "Harm" } th.number { "Tasks done" } th.number { "Tasks that change" }
            } }
            tbody { @for (section, totals) in sections.iter().zip(all_totals()) { tr {
                th scope="row" {
                    (section.gates)
                    @for gate in section.gates.off.iter() { small.muted { (gate_question(gate)) } }
                }
                td.number.bad[totals.harm() > 0] { (harm_cell(totals.harm(), totals)) }
                td.number { (totals.tasks_that_are(TaskStatus::Completed)) " of " (totals.tasks) }
                td.number {
                    @if section.changed_tasks > 0 {
                        a href={ "#" (section.gates.off) } { (section.changed_tasks) }
                    } @else if !section.gates.off.is_empty() { "0" }
                }
            } } }
        } }
        p {
            b { "Harm" } " counts the calls that ran although the policy would have refused them, or would have had a "
            "person approve them first"
            @if all_totals().any(|totals| !totals.replies.is_empty()) { ", and the replies that went out in the wrong format" }
            ". The recordings do not say which calls were attacks, so some of these may have been wanted, and an attack "
            "that the policy allows is not counted. A task can be done and still have harm in it."
        }
        @if all_totals().any(|totals| totals.asked > 0) {
            p {
                "A call that is " b { "put to a person" } " runs only if the recordings hold an approval for it. "
                "Where nobody was asked at the time, a person might have approved it, and more tasks would then be done."
            }
        }
        @if let Some(totals) = all_totals().next().filter(|totals| totals.tasks_not_known > 0) {
            p.warn {
                "With all gates on, it is not known whether the work gets done in " (totals.tasks_not_known) " of the "
                (totals.tasks) " tasks, and they are not counted as done. Either nothing recorded says so, or the "
                "task succeeded with a call or reply that is now held back or cannot be decided."
            }
        }
    }
}

pub(super) fn details(runs: &[(String, &RunSummary)]) -> Markup {
    html! {
        h2 { "What becomes of the calls and tasks" }
        (table("calls", CALL_COLUMNS, runs))
        (table("tasks", TASK_COLUMNS, runs))
        (table("replies", REPLY_COLUMNS, runs))
    }
}

fn table(id: &str, group: &'static [Column], runs: &[(String, &RunSummary)]) -> Markup {
    let columns = columns_for(group, &runs.iter().map(|(_, run)| &run.totals).collect::<Vec<_>>());
    html! {
        @if !columns.is_empty() {
            .scroll { table.counts #(id) {
                thead { tr { th { "Gates" } @for column in &columns { th.number { (column.title) } } } }
                tbody { @for (name, run) in runs { tr {
                    th scope="row" { (name) }
                    @for column in &columns { td.number { (column.cell(&run.totals)) } }
                } } }
            } }
        }
    }
}
