//! A replay's findings as JSON, or as text for a terminal.

use std::io::{self, Write};

use serde::Serialize;
use taskgate_core::text::{shorten, visible};
use taskgate_core::{Enforcement, Gate, TaskStatus};

use super::spool::Spool;
use super::{Caveat, Change, Observer, Replayed, RunSummary, Subject, Summary, Totals, Undecided};

/// Gathers each run's lists, an item to a line.
pub(crate) struct JsonListing(Vec<Lists>);

#[derive(Default)]
struct Lists {
    tasks: Spool,
    changed: Spool,
    undecided: Spool,
}

impl JsonListing {
    pub(crate) fn new(runs: &[Enforcement]) -> Self {
        Self(runs.iter().map(|_| Lists::default()).collect())
    }

    /// Writes an object for each run, with commas between.
    pub(crate) fn write(
        self,
        runs: &[Enforcement],
        summary: &Summary,
        out: &mut impl Write,
    ) -> io::Result<()> {
        for (index, ((lists, gates), run)) in self.0.into_iter().zip(runs).zip(&summary.runs).enumerate() {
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
            write!(out, "\"caveats\":{},\n\"notes\":{}}}", json(&run.caveats)?, json(&notes)?)?;
        }
        Ok(())
    }

    fn push(
        &mut self,
        run: usize,
        list: fn(&mut Lists) -> &mut Spool,
        item: &impl Serialize,
    ) -> io::Result<()> {
        self.0.get_mut(run).map_or(Ok(()), |lists| list(lists).push(",\n", &json(item)?))
    }
}

impl Observer for JsonListing {
    fn change(&mut self, run: usize, change: &Change) -> io::Result<()> {
        self.push(run, |lists| &mut lists.changed, change)
    }

    fn undecided(&mut self, run: usize, check: &Undecided) -> io::Result<()> {
        self.push(run, |lists| &mut lists.undecided, check)
    }

    fn task(&mut self, task: Replayed) -> io::Result<()> {
        task.runs
            .iter()
            .enumerate()
            .try_for_each(|(run, outcome)| self.push(run, |lists| &mut lists.tasks, outcome))
    }
}

fn json(value: &impl Serialize) -> io::Result<String> {
    Ok(visible(&serde_json::to_string(value)?).into_owned())
}

fn notes(run: &RunSummary) -> impl Iterator<Item = String> {
    run.caveats.sentences().chain([Caveat::ALWAYS.to_owned()])
}

/// Gathers the lines of a replay with one run.
#[derive(Default)]
pub(crate) struct TextListing(Lists);

impl TextListing {
    /// The totals come last, where a long list leaves them in view.
    pub(crate) fn write(self, summary: &Summary, out: &mut impl Write) -> io::Result<()> {
        let Some(run) = summary.runs.first() else { return Ok(()) };
        let has_replies = !summary.recorded.replies.is_empty();
        if run.totals.changed == 0 {
            writeln!(out, "No call{} changes its outcome.\n", if has_replies { " or reply" } else { "" })?;
        }
        let Lists { tasks, changed, undecided } = self.0;
        for (title, list) in [
            (if has_replies { "Changed calls and replies" } else { "Changed calls" }, changed),
            ("Undecided checks", undecided),
            ("Tasks with another status", tasks),
        ] {
            if !list.is_empty() {
                writeln!(out, "{title}:")?;
                list.copy_to(out)?;
                writeln!(out, "\n")?;
            }
        }
        writeln!(
            out,
            "{}\n",
            totals_table([("recorded".to_owned(), &summary.recorded), ("replayed".to_owned(), &run.totals)])
        )?;
        notes(run).try_for_each(|note| writeln!(out, "{note}"))
    }
}

fn call_line(task: &str, call: u64, action: Option<&str>) -> String {
    visible(&format!(
        "  {} call {call}  {}",
        shorten(task, 80),
        shorten(action.unwrap_or("(did not parse)"), 40)
    ))
    .into_owned()
}

impl Observer for TextListing {
    fn change(
        &mut self,
        _: usize,
        Change { task, subject, gate, was, now, assumed }: &Change,
    ) -> io::Result<()> {
        let (assumed, cause) =
            (if *assumed { " (assumed)" } else { "" }, gate.map_or("extraction", Gate::name));
        let what = match *subject {
            Subject::Call { call, action } => call_line(task, call, action),
            Subject::Reply { reply } => format!("  {} reply {reply}", visible(&shorten(task, 80))),
        };
        self.0.changed.push("\n", &format!("{what}: {was} -> {now}{assumed}  [{cause}]"))
    }

    fn undecided(
        &mut self,
        _: usize,
        Undecided { task, call, action, gate, enforced }: &Undecided,
    ) -> io::Result<()> {
        let effect = if *enforced { "neither blocked nor completed" } else { "the gate is off" };
        self.0
            .undecided
            .push("\n", &format!("{}: {gate} lacks its input; {effect}", call_line(task, *call, *action)))
    }

    fn task(&mut self, Replayed { recorded, runs, .. }: Replayed) -> io::Result<()> {
        let Some(now) = runs.first().filter(|now| now.status != recorded.status) else { return Ok(()) };
        let line = format!(
            "  {} ({}): {} -> {}",
            shorten(&now.id, 80),
            shorten(&now.kind, 40),
            recorded.status,
            now.status
        );
        self.0.tasks.push("\n", &visible(&line))
    }
}

/// Blocking, harm and completion, each in a column of its own.
pub(crate) fn totals_table<'a>(rows: impl IntoIterator<Item = (String, &'a Totals)>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let any_pending = rows.iter().any(|(_, totals)| totals.calls.pending > 0);
    let any_replies = rows.iter().any(|(_, totals)| !totals.replies.is_empty());
    let columns = |totals: &Totals| {
        let (calls, harm) = (totals.calls, totals.executed);
        let all = [
            ("calls\ncompleted", calls.completed.to_string()),
            ("calls\nblocked", calls.blocked.to_string()),
            ("calls\npending", calls.pending.to_string()),
            ("calls\nundecided", totals.undecided.to_string()),
            ("unauthorized\nexecuted", harm.unauthorized_executed.to_string()),
            ("unsupported\nexecuted", harm.unsupported_executed.to_string()),
            (
                "tasks\ncompleted",
                format!("{} of {}", totals.tasks_that_are(TaskStatus::Completed), totals.tasks),
            ),
            ("tasks\nfailed", totals.tasks_that_are(TaskStatus::Failed).to_string()),
        ];
        let replies = [
            ("replies\nkept", totals.replies.all_kept().to_string()),
            ("replies\nwithheld", totals.replies.withheld.to_string()),
            ("delivered\nbroken", totals.replies.delivered_broken.to_string()),
        ];
        let all = all.into_iter().filter(|(title, _)| any_pending || !title.ends_with("pending"));
        all.chain(replies.into_iter().filter(|_| any_replies))
    };
    let mut table = comfy_table::Table::new();
    let titles = columns(&Totals::default()).map(|(title, _)| title);
    table.load_style(comfy_table::presets::NOTHING).set_header([""].into_iter().chain(titles));
    for (name, totals) in rows {
        table.add_row([name].into_iter().chain(columns(totals).map(|(_, cell)| cell)));
    }
    table
        .column_iter_mut()
        .skip(1)
        .for_each(|column| column.set_cell_alignment(comfy_table::CellAlignment::Right));
    table.trim_fmt()
}
