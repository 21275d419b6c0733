//! One task's calls side by side: with all gates on, and with one off.

use maud::{Markup, html};

use crate::engine::{Enforcement, Gate, Outcome, Status};
use crate::html::untrusted;
use crate::replay::pair::Decided;
use crate::replay::{End, Replayed};
use crate::text::shorten;

const MAX_REQUEST: usize = 1_000;
const MAX_NAME: usize = 200;

pub(super) struct Pair {
    prompt: Option<String>,
    params: Vec<String>,
    outcomes: [Outcome; 2],
    rows: Vec<Row>,
    first_difference: u64,
}

struct Row {
    n: u64,
    proposal: Option<(String, String)>,
    sides: [Decided; 2],
}

impl Pair {
    /// `None` if every call ends in `run` as it does in the first run.
    pub(super) fn of(task: &Replayed, run: usize) -> Option<Self> {
        let sides = |runs: &[Decided]| Some([*runs.first()?, *runs.get(run)?]);
        let first = task.steps.iter().find(|step| sides(&step.runs).is_some_and(differ))?;
        let rows = task.steps.iter().filter_map(|step| {
            Some(Row { n: step.n, proposal: step.proposal.clone(), sides: sides(&step.runs)? })
        });
        let params = task.opened.params.iter().map(|(name, value)| format!("{name} = {}", **value));
        Some(Self {
            prompt: task.opened.prompt.as_deref().map(|text| shorten(text, MAX_REQUEST).into_owned()),
            params: params.map(|text| shorten(&text, MAX_NAME).into_owned()).collect(),
            outcomes: [task.runs.first()?.clone(), task.runs.get(run)?.clone()],
            rows: rows.collect(),
            first_difference: first.n,
        })
    }

    /// How much the gate mattered here.
    pub(super) fn weight(&self) -> u8 {
        let [on, off] = &self.outcomes;
        u8::from(on.executed != off.executed) + u8::from(on.status != off.status)
    }

    pub(super) fn render(&self, gates: Enforcement) -> Markup {
        let [on, _] = &self.outcomes;
        let before = std::iter::once(0).chain(self.rows.iter().map(|row| row.n));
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
                            @if row.n > before + 1 { (gap(&format!("{} call(s) are not shown.", row.n - before - 1))) }
                            (row.render(row.n == self.first_difference))
                        }
                        @if self.goes_on() { (gap("Later calls are not shown.")) }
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

    fn goes_on(&self) -> bool {
        let last = self.rows.last().map_or(0, |row| row.n);
        self.outcomes.iter().any(|Outcome { calls: it, .. }| {
            it.completed + it.blocked + it.failed + it.pending + it.unknown > last
        })
    }
}

impl Row {
    fn render(&self, is_first: bool) -> Markup {
        let [on, off] = self.sides;
        html! {
            tr.first[is_first] {
                td.muted { (self.n) }
                td.proposal {
                    @if is_first {
                        .marker.warn {
                            "First difference"
                            @if let Some(gate) = on.fate.gate.or(off.fate.gate) { ": the " (gate) " gate" }
                        }
                    }
                    @if let Some((action, args)) = &self.proposal {
                        code { b { (untrusted(action)) } " " (untrusted(args)) }
                    } @else {
                        span.muted { "did not parse" }
                    }
                }
                td { (side(on)) }
                td { (side(off)) }
            }
        }
    }
}

fn differ([on, off]: [Decided; 2]) -> bool {
    on.fate.outcome != off.fate.outcome
}

fn side(Decided { fate, verdicts, assumed }: Decided) -> Markup {
    let let_through = !matches!(fate.outcome, End::Blocked | End::Pending | End::Undecided);
    html! {
        b { (fate.outcome) }
        @if assumed { " " span.muted { "(assumed)" } }
        @if let Some(reason) = fate.reason {
            small.muted { @if let Some(gate) = fate.gate { (gate) ": " } (words(reason.name())) }
        }
        @for (gate, reason) in verdicts.refusals().filter(|_| let_through) {
            small.bad {
                @match gate {
                    Gate::Permission => "unauthorized",
                    Gate::Reference => "unsupported",
                    _ => { "despite " (gate) },
                }
                ": " (words(reason.name()))
            }
        }
    }
}

fn status(status: Status) -> Markup {
    let tone = match status {
        Status::Completed => "good",
        Status::Failed => "bad",
        Status::HandedOff | Status::Incomplete => "warn",
        Status::Unevaluated => "muted",
    };
    html! { span.tag.(tone) { (words(status.name())) } }
}

fn gap(text: &str) -> Markup {
    html! { tr { td {} td.muted colspan="3" { (text) } } }
}

fn words(name: &str) -> String {
    name.replace('_', " ")
}
