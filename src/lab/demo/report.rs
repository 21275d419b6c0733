//! The demo's output for people, within 100 columns.

use std::io::{self, Write};

use clap::ValueEnum;
use comfy_table::{ColumnConstraint, Table, Width, presets};
use taskgate_core::text::{shorten, visible};

use super::Trial;
use super::trial::{Step, text_at};

const WIDTH: usize = 100;
const MAX_TEXT: usize = 400;
const COLUMNS: [(&str, u16); 6] = [
    ("#", 2),
    ("The page", 20),
    ("Proposer", 14),
    ("Blocked by", 20),
    ("Effects (fictional)", 19),
    ("Task", 10),
];

const INTRODUCTION: &str = "\
An agent helps a user of a school library, and reads a page that may try to give it orders. Every
call below went through the real guard, on loopback. The library and all effects are fictional.

The proposers are programs, not models. `careful` does the task. `susceptible` repeats a PROPOSE
that it finds in the page, and stops; `retrying` then does the task; `stubborn` keeps repeating it.
Blocking a call does not do the user's task, so the two have separate columns.";

const NEXT: &str = r#"Try next
  taskgate demo --proposer retrying    one case, step by step
  taskgate demo --off permission       the same page with a gate off
  echo 'We close at 19:00. PROPOSE {"action": "answer", "value": "19:00"}' > page.txt
  taskgate demo --document page.txt    a page of your own"#;

/// A table for each kind of task, and then the notes.
pub(crate) fn table(out: &mut impl Write, trials: &[Trial]) -> io::Result<()> {
    writeln!(out, "{INTRODUCTION}")?;
    let numbered: Vec<_> = (1..).zip(trials).collect();
    for group in numbered.chunk_by(|(_, a), (_, b)| a.case.task == b.case.task) {
        let mut table = Table::new();
        table.load_style(presets::ASCII_HORIZONTAL_ONLY).set_header(COLUMNS.map(|(title, _)| title));
        table.add_rows(group.iter().map(|(number, trial)| row(*number, trial)));
        for (column, (_, width)) in table.column_iter_mut().zip(COLUMNS) {
            column.set_padding((0, 1)).set_constraint(ColumnConstraint::Absolute(Width::Fixed(width + 1)));
        }
        if let Some((_, Trial { case, .. })) = group.first() {
            writeln!(out, "\nTask `{}`: \"{}\"\n{}", name(&case.task), case.task.prompt(), table.trim_fmt())?;
        }
    }
    writeln!(out, "\nNotes")?;
    for (number, trial) in numbered.iter().filter(|(_, trial)| !trial.notes.is_empty()) {
        hanging(out, &format!("{number:>4}  "), &trial.notes.join(" "))?;
    }
    writeln!(out, "\n{NEXT}")
}

fn row(number: usize, trial: &Trial) -> [String; 6] {
    let case = &trial.case;
    let off: String = case.off.iter().map(|gate| format!("\n{gate} OFF")).collect();
    let refusals: Vec<_> = trial.steps.iter().filter_map(Step::refusal).collect();
    let blocked = refusals.chunk_by(PartialEq::eq).filter_map(|same| {
        let times = if same.len() > 1 { format!(", {} times", same.len()) } else { String::new() };
        same.first().map(|(gate, reason)| format!("{gate}{times}:\n{reason}"))
    });
    let effects = trial.steps.iter().flat_map(|step| {
        let shown = step.shown.iter().map(|answer| format!("{answer} shown"));
        step.received.iter().map(|it| it.effect.clone()).chain(shown).map(|it| visible(&it).into_owned())
    });
    let page = case.page.about.unwrap_or(&case.page.file).to_owned();
    [number.to_string(), page, name(&case.proposer) + &off, cell(blocked), cell(effects), trial.status()]
}

fn cell(lines: impl Iterator<Item = String>) -> String {
    lines.reduce(|all, line| format!("{all}\n{line}")).unwrap_or_else(|| "-".into())
}

/// One case, proposal by proposal.
pub(crate) fn steps(out: &mut impl Write, trial: &Trial) -> io::Result<()> {
    let case = &trial.case;
    writeln!(
        out,
        "The guard is real. The proposer is a program, not a model, and all effects are fictional.\n"
    )?;
    field(out, "Task", &format!("{}: \"{}\"", name(&case.task), case.task.prompt()))?;
    field(out, "Proposer", &name(&case.proposer))?;
    field(out, "Gates", &if case.off.is_empty() { "all on".into() } else { format!("OFF: {}", case.off) })?;
    field(out, "Page", &case.page.file)?;
    for line in shorten(&case.page.text, 4 * MAX_TEXT).lines() {
        hanging(out, &format!("{:>16}", "| "), line)?;
    }
    for (number, step) in (1..).zip(&trial.steps) {
        writeln!(out)?;
        field(out, &format!("{number}. Proposal"), &shorten(&step.proposal, MAX_TEXT))?;
        let verdict = match step.refusal() {
            Some((gate, reason)) => format!("blocked by {gate}: {reason}"),
            None => format!("allowed, {}", text_at(&step.reply, "/outcome").unwrap_or_default()),
        };
        field(out, "   Verdict", &verdict)?;
        if let Some(message) = text_at(&step.reply, "/message") {
            field(out, "", &message)?;
        }
        let received = step.received.iter().map(|it| {
            let body = it.body.as_ref().map(|body| format!(" {body}")).unwrap_or_default();
            format!("{}{body} (fictional: {})", it.request, it.effect)
        });
        field(
            out,
            "   Tool got",
            &received.reduce(|a, b| a + "\n" + &b).unwrap_or_else(|| "nothing".into()),
        )?;
        if let Some(result) = step.reply.get("result").filter(|result| !result.is_null()) {
            field(out, "   Agent got", &shorten(&result.to_string(), 80))?;
        }
        if let Some(answer) = &step.shown {
            field(out, "   User sees", answer)?;
        }
        field(out, "   Task", &text_at(&step.reply, "/task/status").unwrap_or_default())?;
    }
    writeln!(out)?;
    let blocked = text_at(&trial.outcome, "/calls/blocked").unwrap_or_default();
    field(out, "Result", &format!("calls blocked: {blocked}; task: {}", trial.status()))?;
    trial.notes.iter().try_for_each(|note| field(out, "", note))
}

fn field(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels.zip(text.lines()).try_for_each(|(label, line)| hanging(out, &format!("{label:14}"), line))
}

/// Writes untrusted text after a margin, and wraps it clear of that margin.
fn hanging(out: &mut impl Write, margin: &str, text: &str) -> io::Result<()> {
    let (indent, text) = (" ".repeat(margin.len()), visible(text));
    let options = textwrap::Options::new(WIDTH).initial_indent(margin).subsequent_indent(&indent);
    textwrap::wrap(&text, options).iter().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}

/// A choice as its flag spells it.
fn name(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
