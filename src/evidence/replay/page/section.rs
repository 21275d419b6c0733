//! The part of the page that holds every task which one gate changes.

use std::io::{self, Write};

use maud::html;
use taskgate_core::Enforcement;

use super::matched::TaskComparison;
use crate::evidence::replay::spool::Spool;
use crate::evidence::replay::{ReplayTotals, ReplayedTask};
use crate::evidence::wording::{count, gate_question};

/// This many tasks come first and are unfolded. The others wait in a temporary file, so they cost no memory.
const UNFOLDED_TASKS: usize = 3;

pub(super) struct GateSection {
    pub(super) gates: Enforcement,
    /// How many tasks have a step that ends differently than in the first run.
    pub(super) changed_tasks: usize,
    /// The tasks to which the gate makes the most difference, with that measure and their markup.
    unfolded: Vec<(u8, String)>,
    folded: Spool,
}

impl GateSection {
    pub(super) fn new(gates: Enforcement) -> Self {
        Self { gates, changed_tasks: 0, unfolded: Vec::new(), folded: Spool::default() }
    }

    pub(super) fn add(&mut self, task: &ReplayedTask, run: usize) -> io::Result<()> {
        let Some(comparison) = TaskComparison::of(task, run) else { return Ok(()) };
        self.changed_tasks += 1;
        let at = self.unfolded.partition_point(|(impact, _)| *impact >= comparison.impact());
        self.unfolded.insert(at, (comparison.impact(), comparison.render(self.gates).0));
        let mut displaced = self.unfolded.drain(self.unfolded.len().min(UNFOLDED_TASKS)..);
        displaced.try_for_each(|(_, task)| {
            self.folded.push("", &format!("<details class=\"card\">{task}</details>"))
        })
    }

    pub(super) fn write(self, totals: &ReplayTotals, out: &mut impl Write) -> io::Result<()> {
        let lead = html! {
            h2 { "With the " (self.gates.off) " gate off" }
            p {
                @for gate in self.gates.off.iter() { "This gate asks: " (gate_question(gate)) " " }
                @if self.changed_tasks == 0 {
                    "Without it, nothing ends differently. Either it objects to nothing in these recordings, or another "
                    "gate holds back the same calls. That does not show that the gate is not needed."
                } @else {
                    "Without it, something ends differently in " (count(self.changed_tasks, "task")) "."
                    @if totals.harm() > 0 { " " b.bad { "Calls or replies that go through against the policy: " (totals.harm()) "." } }
                }
                @if !self.folded.is_empty() {
                    " All of these tasks are listed here. Select one to unfold it, also before you print."
                }
            }
        };
        write!(out, "<section id=\"{}\">{}", self.gates.off, lead.0)?;
        for (_, task) in &self.unfolded {
            write!(out, "<details class=\"card\" open>{task}</details>")?;
        }
        self.folded.copy_to(out)?;
        write!(out, "</section>")
    }
}
