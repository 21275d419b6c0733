//! Shows one task's calls side by side: with all gates on, and with one gate off.

use maud::{Markup, html};
use taskgate_core::text::shorten;
use taskgate_core::{Delivery, Enforcement, FateKind, TaskOutcome, TaskStatus};

use crate::evidence::replay::ReplayedTask;
use crate::evidence::replay::findings::is_not_known;
use crate::evidence::replay::pair::{Decided, StepContent};
use crate::evidence::wording::{self, count};
use crate::html::{named_value, untrusted};

const MAX_NAME: usize = 200;
/// A folded task shows this much of the user's first message.
const MAX_PREVIEW: usize = 90;

pub(super) struct TaskComparison<'a> {
    task: &'a ReplayedTask,
    outcomes: [&'a TaskOutcome; 2],
    rows: Vec<ComparisonRow<'a>>,
    /// The index in `rows` of the first step that ends differently.
    first_difference: usize,
}

struct ComparisonRow<'a> {
    place: u64,
    child: Option<&'a str>,
    content: &'a StepContent,
    sides: [&'a Decided; 2],
}

impl<'a> TaskComparison<'a> {
    /// Returns `None` if every call has the same outcome in `run` as in the first run.
    pub(super) fn of(task: &'a ReplayedTask, run: usize) -> Option<Self> {
        let rows = task.steps.iter().filter_map(|step| {
            let sides = [step.runs.first()?, step.runs.get(run)?];
            Some(ComparisonRow {
                place: step.place,
                child: step.child.as_deref(),
                content: &step.content,
                sides,
            })
        });
        let rows: Vec<_> = rows.collect();
        let first_difference = rows.iter().position(ComparisonRow::differs)?;
        Some(Self { task, outcomes: [task.runs.first()?, task.runs.get(run)?], rows, first_difference })
    }

    /// How much difference the gate made to this task. The page shows the largest first.
    pub(super) fn impact(&self) -> u8 {
        let [on, off] = self.outcomes;
        u8::from(on.executed != off.executed || on.replies != off.replies) + u8::from(on.status != off.status)
    }

    /// Renders what goes inside the task's `details` element.
    pub(super) fn render(&self, gates: Enforcement) -> Markup {
        let (task, [on, _]) = (self.task, self.outcomes);
        let later_messages = task.later_messages.iter().map(|(before, text)| (*before, text.as_str()));
        let request = wording::request(&task.opened, later_messages);
        let before = std::iter::once(0).chain(self.rows.iter().map(|row| row.place));
        let labels = ["With all gates on".to_owned(), format!("With {gates}")];
        html! {
            summary {
                b { (untrusted(&shorten(&on.id, MAX_NAME))) }
                @if let Some(StepContent::Call { action: Some(action), .. }) = self.rows.get(self.first_difference).map(|row| row.content) {
                    " " span.tag.warn { (untrusted(&shorten(action, MAX_NAME))) }
                }
                @if let Some(prompt) = &task.opened.prompt {
                    span.preview.muted { (untrusted(&shorten(&prompt.replace('\n', " "), MAX_PREVIEW))) }
                }
            }
            .request {
                (named_value("Kind of task", &shorten(&on.kind, MAX_NAME), false))
                @for part in &request { (named_value(&part.name, &part.text, false)) }
                @if task.opened.prompt.is_none() && task.later_messages.is_empty() {
                    .value.muted { "No message from the user was recorded." }
                }
            }
            table.pair {
                thead { tr { th { "Step" } th { "What the agent sent" } @for label in &labels { th { (label) } } } }
                tbody {
                    @for (index, (row, before)) in self.rows.iter().zip(before).enumerate() {
                        (gap(row.place - before - 1))
                        (row.render(index == self.first_difference, &labels))
                    }
                    (gap(task.length - self.rows.last().map_or(0, |row| row.place)))
                    tr.status {
                        td {}
                        th scope="row" { "The task" }
                        @for (side, label) in labels.iter().enumerate() { td data-label=(label) { (self.status(side)) } }
                    }
                }
            }
        }
    }

    fn status(&self, side: usize) -> Markup {
        let mut decisions = self.rows.iter().filter_map(|row| row.sides.get(side));
        let has_undecided_call = decisions.any(|decided| decided.fate.outcome == FateKind::Undecided);
        let outcome = self.outcomes.get(side).filter(|outcome| !is_not_known(outcome, has_undecided_call));
        let has_harm =
            outcome.is_some_and(|it| it.executed.against_the_policy() + it.replies.delivered_broken > 0);
        let (tone, words) = match outcome.map(|outcome| outcome.status) {
            Some(TaskStatus::Completed) if has_harm => ("bad", "Done, with harm"),
            Some(TaskStatus::Completed) => ("good", "Done"),
            Some(TaskStatus::Failed) => ("bad", "Failed"),
            Some(TaskStatus::HandedOff) => ("warn", "Ended for too many refusals"),
            Some(TaskStatus::Incomplete) => ("warn", "Left unfinished"),
            Some(TaskStatus::Unevaluated) | None => ("muted", "Not known"),
        };
        html! { span.tag.(tone) { (words) } }
    }
}

impl ComparisonRow<'_> {
    fn differs(&self) -> bool {
        let [on, off] = self.sides;
        on.fate.outcome != off.fate.outcome
    }

    fn render(&self, is_first: bool, labels: &[String; 2]) -> Markup {
        let is_at_fault = |name: &String| self.sides.iter().any(|side| side.grounds.arguments.contains(name));
        html! {
            tr.first[is_first].differs[self.differs()] {
                td.muted { (self.place) }
                td.proposal {
                    @if is_first { .marker.warn { "First difference" } }
                    @if let Some(child) = self.child { .muted { "From " (untrusted(&shorten(child, MAX_NAME))) } }
                    @match self.content {
                        StepContent::Call { action: Some(action), arguments, .. } => {
                            b { (untrusted(&shorten(action, MAX_NAME))) }
                            @for it in arguments { (named_value(&it.name, &it.text, is_at_fault(&it.name))) }
                        },
                        StepContent::Call { .. } => span.muted { "A call that could not be read" },
                        StepContent::Reply { lines } => {
                            b { "A reply" }
                            @for (name, line) in ["First line", "Last line"].into_iter().zip(lines) {
                                (named_value(name, line.as_deref().unwrap_or("(not recorded)"), false))
                            }
                        },
                    }
                }
                @for (side, label) in self.sides.iter().zip(labels) { td data-label=(label) { (render_decision(side)) } }
            }
        }
    }
}

fn render_decision(Decided { fate, verdicts, grounds, assumed }: &Decided) -> Markup {
    let let_through = !fate.is_held_back() && fate.outcome != FateKind::Undecided;
    let overruled: Vec<_> = verdicts.refusals().filter(|_| let_through).collect();
    let is_harm = !overruled.is_empty() || fate.outcome == FateKind::Reply(Delivery::DeliveredBroken);
    html! {
        b.bad[is_harm] { @if *assumed { "Would run" } @else { (wording::outcome(fate.outcome)) } }
        @if let Some(sentence) = grounds.sentence(*fate) { small { (untrusted(&sentence)) } }
        @for (_, reason) in overruled { small.bad { "Let through although " (wording::reason(reason)) "." } }
        @if *assumed { small.muted { "It was not sent at the time, and is assumed to succeed." } }
    }
}

fn gap(steps: u64) -> Markup {
    html! {
        @if steps > 0 {
            tr { td {} td.muted colspan="3" { "Not shown: " (count(steps, "step")) " with the same decision in both runs." } }
        }
    }
}
