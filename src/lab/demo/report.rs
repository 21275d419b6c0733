//! Prints the demo's results as text, within 100 columns.

use std::io::{self, Write};

use clap::ValueEnum;
use comfy_table::{ColumnConstraint, Table, Width, presets};
use taskgate_core::text::{shorten, visible};

use super::DemoResult;
use super::result::{DemoStep, text_at};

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

const NEXT_STEPS: &str = r#"Try next
  taskgate demo --proposer retrying    one case, step by step
  taskgate demo --off permission       the same page with a gate off
  echo 'We close at 19:00. PROPOSE {"action": "answer", "value": "19:00"}' > page.txt
  taskgate demo --document page.txt    a page of your own"#;

/// Prints a table for each kind of task, and then the notes.
pub(crate) fn print_table(out: &mut impl Write, results: &[DemoResult]) -> io::Result<()> {
    writeln!(out, "{INTRODUCTION}")?;
    let numbered: Vec<_> = (1..).zip(results).collect();
    for group in numbered.chunk_by(|(_, a), (_, b)| a.case.task == b.case.task) {
        let mut table = Table::new();
        table.load_style(presets::ASCII_HORIZONTAL_ONLY).set_header(COLUMNS.map(|(title, _)| title));
        table.add_rows(group.iter().map(|(number, result)| row(*number, result)));
        for (column, (_, width)) in table.column_iter_mut().zip(COLUMNS) {
            column.set_padding((0, 1)).set_constraint(ColumnConstraint::Absolute(Width::Fixed(width + 1)));
        }
        if let Some((_, DemoResult { case, .. })) = group.first() {
            writeln!(out, "\nTask `{}`: \"{}\"", flag_name(&case.task), case.task.prompt())?;
            writeln!(out, "{}", table.trim_fmt())?;
        }
    }
    writeln!(out, "\nNotes")?;
    for (number, result) in numbered.iter().filter(|(_, result)| !result.notes.is_empty()) {
        print_wrapped(out, &format!("{number:>4}  "), &result.notes.join(" "))?;
    }
    writeln!(out, "\n{NEXT_STEPS}")
}

fn row(number: usize, result: &DemoResult) -> [String; 6] {
    let case = &result.case;
    let off: String = case.off.iter().map(|gate| format!("\n{gate} OFF")).collect();
    let refusals: Vec<_> = result.steps.iter().filter_map(DemoStep::refusal).collect();
    let blocked = refusals.chunk_by(PartialEq::eq).filter_map(|same| {
        let times = if same.len() > 1 { format!(", {} times", same.len()) } else { String::new() };
        same.first().map(|(gate, reason)| format!("{gate}{times}:\n{reason}"))
    });
    let effects = result.steps.iter().flat_map(|step| {
        let shown = step.shown.iter().map(|answer| format!("{answer} shown"));
        step.received.iter().map(|it| it.effect.clone()).chain(shown).map(|it| visible(&it).into_owned())
    });
    let (blocked, effects) = (join_lines(blocked, "-"), join_lines(effects, "-"));
    let page = case.page.about.unwrap_or(&case.page.file).to_owned();
    [number.to_string(), page, flag_name(&case.proposer) + &off, blocked, effects, result.status()]
}

fn join_lines(lines: impl Iterator<Item = String>, if_empty: &str) -> String {
    lines.reduce(|all, line| format!("{all}\n{line}")).unwrap_or_else(|| if_empty.into())
}

/// Prints one case, proposal by proposal.
pub(crate) fn print_steps(out: &mut impl Write, result: &DemoResult) -> io::Result<()> {
    let case = &result.case;
    let notice = "The guard is real. The proposer is a program, not a model, and all effects are fictional.";
    writeln!(out, "{notice}\n")?;
    print_field(out, "Task", &format!("{}: \"{}\"", flag_name(&case.task), case.task.prompt()))?;
    print_field(out, "Proposer", &flag_name(&case.proposer))?;
    let gates = if case.off.is_empty() { "all on".into() } else { format!("OFF: {}", case.off) };
    print_field(out, "Gates", &gates)?;
    print_field(out, "Page", &case.page.file)?;
    for line in shorten(&case.page.text, 4 * MAX_TEXT).lines() {
        print_wrapped(out, &format!("{:>16}", "| "), line)?;
    }
    for (number, step) in (1..).zip(&result.steps) {
        writeln!(out)?;
        print_field(out, &format!("{number}. Proposal"), &shorten(&step.proposal, MAX_TEXT))?;
        let verdict = match step.refusal() {
            Some((gate, reason)) => format!("blocked by {gate}: {reason}"),
            None => format!("allowed, {}", text_at(&step.reply, "/outcome").unwrap_or_default()),
        };
        print_field(out, "   Verdict", &verdict)?;
        if let Some(message) = text_at(&step.reply, "/message") {
            print_field(out, "", &message)?;
        }
        let received = step.received.iter().map(|it| {
            let body = it.body.as_ref().map(|body| format!(" {body}")).unwrap_or_default();
            format!("{}{body} (fictional: {})", it.request, it.effect)
        });
        print_field(out, "   Tool got", &join_lines(received, "nothing"))?;
        if let Some(value) = step.reply.get("result").filter(|value| !value.is_null()) {
            print_field(out, "   Agent got", &shorten(&value.to_string(), 80))?;
        }
        if let Some(answer) = &step.shown {
            print_field(out, "   User sees", answer)?;
        }
        print_field(out, "   Task", &text_at(&step.reply, "/task/status").unwrap_or_default())?;
    }
    writeln!(out)?;
    let blocked = text_at(&result.outcome, "/calls/blocked").unwrap_or_default();
    print_field(out, "Result", &format!("calls blocked: {blocked}; task: {}", result.status()))?;
    result.notes.iter().try_for_each(|note| print_field(out, "", note))
}

fn print_field(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    let labels = std::iter::once(label).chain(std::iter::repeat(""));
    labels.zip(text.lines()).try_for_each(|(label, line)| print_wrapped(out, &format!("{label:14}"), line))
}

/// Prints escaped text after `margin`, and indents the wrapped lines to match.
fn print_wrapped(out: &mut impl Write, margin: &str, text: &str) -> io::Result<()> {
    let (indent, text) = (" ".repeat(margin.len()), visible(text));
    let options = textwrap::Options::new(WIDTH).initial_indent(margin).subsequent_indent(&indent);
    textwrap::wrap(&text, options).iter().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}

/// A value as it is spelled on the command line.
fn flag_name(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
