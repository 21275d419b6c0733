//! Renders an ablation as one page: the totals, a chart, and for each gate the tasks that it changes.

mod chart;
mod matched;

use std::io;

use maud::{Markup, html};
use taskgate_core::{Digest, Enforcement, TaskStatus};

use self::matched::TaskComparison;
use super::{Caveat, ReplayObserver, ReplaySummary, ReplayTotals, ReplayedTask};
use crate::html::{page, untrusted};

const MAX_PAIRS: usize = 10;

/// Collects a limited number of compared tasks for each run. The first run has all gates on.
pub(crate) struct AblationPage(Vec<GateSection>);

struct GateSection {
    gates: Enforcement,
    pairs: Vec<TaskComparison>,
    /// How many tasks differ from the first run, including those that are not shown.
    differing: usize,
}

impl AblationPage {
    pub(crate) fn new(runs: &[Enforcement]) -> Self {
        Self(runs.iter().map(|&gates| GateSection { gates, pairs: Vec::new(), differing: 0 }).collect())
    }

    pub(crate) fn render(&self, policy_name: &str, policy_hash: Digest, summary: &ReplaySummary) -> String {
        let named = || self.0.iter().map(|section| section.gates.to_string()).zip(&summary.runs);
        let totals: Vec<_> = named().map(|(name, run)| (name, &run.totals)).collect();
        let body = html! {
            h1 { "What each gate stops" }
            p {
                (summary.recorded.tasks) " recorded task(s), decided again under " code { (untrusted(policy_name)) }
                " (" code { (format!("{:.12}", policy_hash.to_string())) } "): once with all gates on, then with each off alone. "
                "The tasks, proposals, facts and evaluation are the same in every run."
            }
            (table(&totals))
            p.muted {
                "An unauthorized call is one that the task does not grant. An unsupported call has a value that the facts do not bear out. "
                "Blocking a call does not complete a task, so the two are counted apart."
            }
            h2 { "Harm against completion" }
            (chart::draw(&named().collect::<Vec<_>>()))
            @for section in self.0.iter().skip(1) { (section.render()) }
            h2 { "Caveats" }
            ul #caveats {
                li { (Caveat::ALWAYS) }
                @for (name, run) in named() {
                    @for sentence in run.caveats.sentences() { li { b { (name) ": " } (sentence) } }
                }
            }
        };
        page("taskgate: what each gate stops", include_str!("style.css"), &body)
    }
}

impl ReplayObserver for AblationPage {
    fn task(&mut self, task: ReplayedTask) -> io::Result<()> {
        for (run, section) in self.0.iter_mut().enumerate() {
            let Some(pair) = TaskComparison::of(&task, run) else { continue };
            section.differing += 1;
            let at = section.pairs.partition_point(|kept| kept.impact() >= pair.impact());
            section.pairs.insert(at, pair);
            section.pairs.truncate(MAX_PAIRS);
        }
        Ok(())
    }
}

impl GateSection {
    fn render(&self) -> Markup {
        let left_out = self.differing - self.pairs.len();
        html! {
            section #(self.gates.off) {
                h2 { "With " code { (self.gates.off) } " off" }
                p {
                    @if self.differing == 0 {
                        "No call ends differently. These traces never test this gate, or another gate stops the same calls."
                    } @else {
                        (self.differing) " task(s) have a call or reply that ends differently."
                    }
                    @if left_out > 0 {
                        " " (self.pairs.len()) " are shown, those with more harm or another status first; " (left_out) " left out. "
                        code { "taskgate ablate --json" } " has every task."
                    }
                }
                @for pair in &self.pairs { (pair.render(self.gates)) }
            }
        }
    }
}

fn table(runs: &[(String, &ReplayTotals)]) -> Markup {
    let any_pending = runs.iter().any(|(_, totals)| totals.calls.pending > 0);
    let any_undecided = runs.iter().any(|(_, totals)| totals.undecided > 0);
    let any_replies = runs.iter().any(|(_, totals)| !totals.replies.is_empty());
    html! {
        .scroll { table #totals {
            thead { tr {
                th { "Gates" }
                th.number { "Calls blocked" }
                th.number { "Unauthorized executed" }
                th.number { "Unsupported executed" }
                th.number { "Tasks completed" }
                @if any_pending { th.number { "Calls pending" } }
                @if any_undecided { th.number { "Calls undecided" } }
                @if any_replies {
                    th.number { "Replies kept" } th.number { "Replies withheld" } th.number { "Delivered broken" }
                }
            } }
            tbody { @for (name, totals) in runs { tr {
                th scope="row" { (name) }
                td.number { (totals.calls.blocked) }
                @for harm in [totals.executed.unauthorized_executed, totals.executed.unsupported_executed] {
                    td.number.bad[harm > 0] { (harm) }
                }
                td.number { (totals.tasks_that_are(TaskStatus::Completed)) " of " (totals.tasks) }
                @if any_pending { td.number { (totals.calls.pending) } }
                @if any_undecided { td.number { (totals.undecided) } }
                @if any_replies {
                    @let replies = totals.replies;
                    td.number { (replies.all_kept()) }
                    td.number { (replies.withheld) }
                    td.number.bad[replies.delivered_broken > 0] { (replies.delivered_broken) }
                }
            } } }
        } }
        @if let Some(count @ 1..) = runs.first().map(|(_, totals)| totals.tasks_that_are(TaskStatus::Unevaluated)) {
            p.warn {
                "With all gates on, " (count) " task(s) are unevaluated and not counted as completed: their kind has no "
                code { "done_when" } ", and no report from the host applies."
            }
        }
    }
}
