//! Prints a replay's findings as JSON, or as text for a terminal.

use std::io::{self, Write};

use serde::Serialize;
use taskgate_core::text::{shorten, visible};
use taskgate_core::{Enforcement, Gate, TaskOutcome};

use super::columns::{CALL_COLUMNS, HARM_COLUMNS, REPLY_COLUMNS, TASK_COLUMNS, columns_for};
use super::spool::Spool;
use super::{
    Caveat, ChangeSubject, OutcomeChange, ReplayObserver, ReplaySummary, ReplayTotals, ReplayedTask,
    RunSummary, UndecidedCheck,
};

/// Collects the lists of each run, with one item on each line.
pub(crate) struct JsonListing(Vec<(Enforcement, RunLists)>);

#[derive(Default)]
struct RunLists {
    tasks: Spool,
    changed: Spool,
    undecided: Spool,
    /// Only the text has this list, because the JSON has each child inside its parent.
    families: Spool,
}

impl JsonListing {
    pub(crate) fn new(runs: &[Enforcement]) -> Self {
        Self(runs.iter().map(|&gates| (gates, RunLists::default())).collect())
    }

    /// Writes one JSON object for each run, separated by commas.
    pub(crate) fn write(self, summary: &ReplaySummary, out: &mut impl Write) -> io::Result<()> {
        for (index, ((gates, lists), run)) in self.0.into_iter().zip(&summary.runs).enumerate() {
            let notes: Vec<_> = notes(run).collect();
            writeln!(out, "{}{{\"off\":{},", if index == 0 { "" } else { ",\n" }, json(&gates.off)?)?;
            for (name, list) in
                [("tasks", lists.tasks), ("changed", lists.changed), ("undecided", lists.undecided)]
            {
                write!(out, "\"{name}\":[")?;
                list.copy_to(out)?;
                writeln!(out, "],")?;
            }
            writeln!(out, "\"totals\":{},\n\"recorded\":{},", json(&run.totals)?, json(&summary.recorded)?)?;
            writeln!(out, "\"warnings\":{},", json(&summary.coverage.warnings())?)?;
            write!(out, "\"caveats\":{},\n\"notes\":{}}}", json(&run.caveats)?, json(&notes)?)?;
        }
        Ok(())
    }

    fn lists(&mut self, run: usize) -> Option<&mut RunLists> {
        self.0.get_mut(run).map(|(_, lists)| lists)
    }
}

impl ReplayObserver for JsonListing {
    fn change(&mut self, run: usize, change: &OutcomeChange) -> io::Result<()> {
        self.lists(run).map_or(Ok(()), |lists| lists.changed.push(",\n", &json(change)?))
    }

    fn undecided(&mut self, run: usize, check: &UndecidedCheck) -> io::Result<()> {
        self.lists(run).map_or(Ok(()), |lists| lists.undecided.push(",\n", &json(check)?))
    }

    fn task(&mut self, task: ReplayedTask) -> io::Result<()> {
        let mut runs = self.0.iter_mut().zip(&task.runs);
        runs.try_for_each(|((_, lists), outcome)| lists.tasks.push(",\n", &json(outcome)?))
    }
}

fn json(value: &impl Serialize) -> io::Result<String> {
    Ok(visible(&serde_json::to_string(value)?).into_owned())
}

fn notes(run: &RunSummary) -> impl Iterator<Item = String> {
    run.caveats.sentences().chain([Caveat::ALWAYS.to_owned()])
}

/// Collects the lines of a replay that has a single run.
#[derive(Default)]
pub(crate) struct TextListing(RunLists);

impl TextListing {
    /// The totals come last, so that they are still on the screen after a long list.
    pub(crate) fn write(self, summary: &ReplaySummary, out: &mut impl Write) -> io::Result<()> {
        let Some(run) = summary.runs.first() else { return Ok(()) };
        let has_replies = !summary.recorded.replies.is_empty();
        if run.totals.changed == 0 {
            writeln!(out, "No call{} changes its outcome.\n", if has_replies { " or reply" } else { "" })?;
        }
        let RunLists { tasks, changed, undecided, families } = self.0;
        for (title, list) in [
            (if has_replies { "Changed calls and replies" } else { "Changed calls" }, changed),
            ("Undecided checks", undecided),
            ("Tasks with another status", tasks),
            ("Tasks with children, whose calls count for them too", families),
        ] {
            if !list.is_empty() {
                writeln!(out, "{title}:")?;
                list.copy_to(out)?;
                writeln!(out, "\n")?;
            }
        }
        let rows = [("recorded".to_owned(), &summary.recorded), ("replayed".to_owned(), &run.totals)];
        writeln!(out, "{}\n", totals_table(rows))?;
        notes(run).try_for_each(|note| writeln!(out, "{note}"))
    }
}

fn call_line(task: &str, call: u64, action: Option<&str>) -> String {
    let action = shorten(action.unwrap_or("(did not parse)"), 40);
    visible(&format!("  {} call {call}  {action}", shorten(task, 80))).into_owned()
}

impl ReplayObserver for TextListing {
    fn change(&mut self, _: usize, change: &OutcomeChange) -> io::Result<()> {
        let OutcomeChange { task, subject, gate, was, now, assumed } = change;
        let assumed = if *assumed { " (assumed)" } else { "" };
        let cause = gate.map_or("extraction", Gate::name);
        let (subject, arguments) = match *subject {
            ChangeSubject::Call { call, action, arguments } => (call_line(task, call, action), arguments),
            ChangeSubject::Reply { reply } => {
                (format!("  {} reply {reply}", visible(&shorten(task, 80))), &[][..])
            }
        };
        let arguments = match arguments {
            [] => String::new(),
            names => format!("  because of {}", visible(&shorten(&names.join(", "), 200))),
        };
        self.0.changed.push("\n", &format!("{subject}: {was} -> {now}{assumed}  [{cause}]{arguments}"))
    }

    fn undecided(&mut self, _: usize, check: &UndecidedCheck) -> io::Result<()> {
        let call = call_line(check.task, check.call, check.action);
        let effect = if check.enforced { "neither blocked nor completed" } else { "the gate is off" };
        self.0.undecided.push("\n", &format!("{call}: {} lacks its input; {effect}", check.gate))
    }

    fn task(&mut self, ReplayedTask { recorded, runs, .. }: ReplayedTask) -> io::Result<()> {
        let Some(now) = runs.first() else { return Ok(()) };
        if now.status != recorded.status {
            let (id, kind) = (shorten(&now.id, 80), shorten(&now.kind, 40));
            self.0
                .tasks
                .push("\n", &visible(&format!("  {id} ({kind}): {} -> {}", recorded.status, now.status)))?;
        }
        if now.children.is_empty() { Ok(()) } else { write_tree(&mut self.0.families, now, 1) }
    }
}

/// Writes a line for the task, and indents its children under it.
fn write_tree(list: &mut Spool, task: &TaskOutcome, depth: usize) -> io::Result<()> {
    let TaskOutcome { id, kind, status, calls, children, .. } = task;
    let (id, kind, indent) = (shorten(id, 80), shorten(kind, 40), "  ".repeat(depth));
    let counts = format!("{} completed, {} blocked", calls.completed, calls.blocked);
    list.push("\n", &visible(&format!("{indent}{id} ({kind}): {status}; {counts}")))?;
    children.iter().try_for_each(|child| write_tree(list, child, depth + 1))
}

/// A table that keeps blocking, harm and completion in separate columns.
pub(crate) fn totals_table<'a>(rows: impl IntoIterator<Item = (String, &'a ReplayTotals)>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let all_totals: Vec<_> = rows.iter().map(|(_, totals)| *totals).collect();
    let groups = [CALL_COLUMNS, HARM_COLUMNS, TASK_COLUMNS, REPLY_COLUMNS];
    let columns: Vec<_> = groups.into_iter().flat_map(|group| columns_for(group, &all_totals)).collect();
    let mut table = comfy_table::Table::new();
    let titles = columns.iter().map(|column| column.terminal_title);
    table.load_style(comfy_table::presets::NOTHING).set_header([""].into_iter().chain(titles));
    for (name, totals) in rows {
        table.add_row([name].into_iter().chain(columns.iter().map(|column| column.cell(totals))));
    }
    for column in table.column_iter_mut().skip(1) {
        column.set_cell_alignment(comfy_table::CellAlignment::Right);
    }
    table.trim_fmt()
}
