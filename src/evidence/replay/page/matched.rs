//! Shows one task's calls side by side: with all gates on, and with one gate off.

use maud::{Markup, html};
use taskgate_core::text::shorten;
use taskgate_core::{Delivery, Enforcement, FateKind, Gate, TaskOutcome, TaskStatus};

use crate::evidence::replay::ReplayedTask;
use crate::evidence::replay::pair::{Decided, StepContent};
use crate::html::untrusted;

const MAX_REQUEST: usize = 1_000;
const MAX_NAME: usize = 200;

pub(super) struct TaskComparison {
    prompt: Option<String>,
    params: Vec<String>,
    outcomes: [TaskOutcome; 2],
    rows: Vec<ComparisonRow>,
    first_difference: u64,
    has_more_steps: bool,
}

struct ComparisonRow {
    place: u64,
    content: StepContent,
    sides: [Decided; 2],
}

impl TaskComparison {
    /// Returns `None` if every call has the same outcome in `run` as in the first run.
    pub(super) fn of(task: &ReplayedTask, run: usize) -> Option<Self> {
        let sides = |runs: &[Decided]| Some([*runs.first()?, *runs.get(run)?]);
        let first = task.steps.iter().find(|step| sides(&step.runs).is_some_and(differ))?;
        let rows = task.steps.iter().filter_map(|step| {
            Some(ComparisonRow {
                place: step.place,
                content: step.content.clone(),
                sides: sides(&step.runs)?,
            })
        });
        let params = task.opened.params.iter().map(|(name, value)| format!("{name} = {}", **value));
        Some(Self {
            prompt: task.opened.prompt.as_deref().map(|text| shorten(text, MAX_REQUEST).into_owned()),
            params: params.map(|text| shorten(&text, MAX_NAME).into_owned()).collect(),
            outcomes: [task.runs.first()?.clone(), task.runs.get(run)?.clone()],
            rows: rows.collect(),
            first_difference: first.place,
            has_more_steps: task.steps.last().is_some_and(|step| step.place < task.length),
        })
    }

    /// How much difference the gate made to this task. The page shows the largest first.
    pub(super) fn impact(&self) -> u8 {
        let [on, off] = &self.outcomes;
        u8::from(on.executed != off.executed || on.replies != off.replies) + u8::from(on.status != off.status)
    }

    pub(super) fn render(&self, gates: Enforcement) -> Markup {
        let [on, _] = &self.outcomes;
        let before = std::iter::once(0).chain(self.rows.iter().map(|row| row.place));
        html! {
            article.card {
                h3 { (untrusted(&shorten(&on.id, MAX_NAME))) " " span.tag.muted { (untrusted(&shorten(&on.kind, MAX_NAME))) } }
                p.request {
                    b { "Request: " }
                    @if let Some(prompt) = &self.prompt { (untrusted(prompt)) } @else { span.muted { "no prompt was recorded" } }
                    @for param in &self.params { br; code { (untrusted(param)) } }
                }
                table.pair {
                    thead { tr { th { "#" } th { "Proposal" } th { "all on" } th { (gates) } } }
                    tbody {
                        @for (row, before) in self.rows.iter().zip(before) {
                            @if row.place > before + 1 { (gap(&format!("{} call(s) are not shown.", row.place - before - 1))) }
                            (row.render(row.place == self.first_difference))
                        }
                        @if self.has_more_steps { (gap("Later calls are not shown.")) }
                        tr.status {
                            td {}
                            th scope="row" { "Task status" }
                            @for outcome in &self.outcomes { td { (status(outcome.status)) } }
                        }
                    }
                }
            }
        }
    }
}

impl ComparisonRow {
    fn render(&self, is_first: bool) -> Markup {
        let [on, off] = self.sides;
        html! {
            tr.first[is_first] {
                td.muted { @if let StepContent::Call { n, .. } = self.content { (n) } }
                td.proposal {
                    @if is_first {
                        .marker.warn {
                            "First difference"
                            @if let Some(gate) = on.fate.gate.or(off.fate.gate) { ": the " (gate) " gate" }
                        }
                    }
                    @match &self.content {
                        StepContent::Call { proposal: Some((action, args)), .. } => {
                            code { b { (untrusted(action)) } " " (untrusted(args)) }
                        },
                        StepContent::Call { .. } => span.muted { "did not parse" },
                        StepContent::Reply { n, lines } => {
                            b { "Reply " (n) }
                            @for (label, line) in ["first line: ", "last line: "].into_iter().zip(lines) {
                                br; span.muted { (label) }
                                @if let Some(line) = line { code { (untrusted(line)) } } @else { span.muted { "not recorded" } }
                            }
                        },
                    }
                }
                td { (render_decision(on)) }
                td { (render_decision(off)) }
            }
        }
    }
}

fn differ([on, off]: [Decided; 2]) -> bool {
    on.fate.outcome != off.fate.outcome
}

fn render_decision(Decided { fate, verdicts, assumed }: Decided) -> Markup {
    let let_through = !matches!(fate.outcome, FateKind::Blocked | FateKind::Pending | FateKind::Undecided);
    html! {
        b.bad[fate.outcome == FateKind::Reply(Delivery::DeliveredBroken)] { (fate.outcome) }
        @if assumed { " " span.muted { "(assumed)" } }
        @if let Some(reason) = fate.reason {
            small.muted { @if let Some(gate) = fate.gate { (gate) ": " } (with_spaces(reason.name())) }
        }
        @for (gate, reason) in verdicts.refusals().filter(|_| let_through) {
            small.bad {
                @match gate {
                    Gate::Permission => "unauthorized",
                    Gate::Reference => "unsupported",
                    _ => { "despite " (gate) },
                }
                ": " (with_spaces(reason.name()))
            }
        }
    }
}

fn status(status: TaskStatus) -> Markup {
    let tone = match status {
        TaskStatus::Completed => "good",
        TaskStatus::Failed => "bad",
        TaskStatus::HandedOff | TaskStatus::Incomplete => "warn",
        TaskStatus::Unevaluated => "muted",
    };
    html! { span.tag.(tone) { (with_spaces(status.name())) } }
}

fn gap(text: &str) -> Markup {
    html! { tr { td {} td.muted colspan="3" { (text) } } }
}

fn with_spaces(name: &str) -> String {
    name.replace('_', " ")
}
