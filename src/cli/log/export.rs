//! `taskgate log export`.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use taskgate_core::text::visible;

use super::time::Window;
use crate::cli::output::Output;
use crate::cli::traces;
use crate::store::{Exported, Exporter};

#[derive(clap::Args)]
#[command(after_help = "Tasks are copied whole: --since and --until choose them by when they were opened.")]
pub(in crate::cli) struct Args {
    /// A data folder, or a .jsonl file; its guard may be running. Replicas' folders become one trace
    #[arg(value_name = "DIR", required = true)]
    journals: Vec<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Which tasks to export. The default is all of them.
#[derive(clap::Args, Default)]
struct Choice {
    /// Only this task; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    task: Vec<String>,
    /// Only tasks of this kind; may be repeated
    #[arg(long)]
    kind: Vec<String>,
    #[command(flatten)]
    window: Window,
}

pub(super) fn run(Args { journals, choice, output }: &Args) -> anyhow::Result<()> {
    choice.window.check()?;
    let Exported { tasks, unfinished, without_opening, head } =
        export(journals, choice, Output::trace(output.as_deref(), journals)?)?;
    let mut notes = io::stderr().lock();
    if let Some(output) = output {
        let path = output.to_string_lossy();
        writeln!(notes, "{}: written (tasks: {tasks}, head: {} {})", visible(&path), head.seq, head.hash)?;
    }
    if unfinished > 0 {
        writeln!(notes, "note: {unfinished} task(s) are not finished, and are exported as they stand")?;
    }
    if without_opening > 0 {
        writeln!(
            notes,
            "note: {without_opening} record(s) belong to tasks whose opening is not in the journal, and are left out"
        )?;
    }
    Ok(())
}

/// Exports every task of a journal.
pub(in crate::cli) fn export_all(journal: &Path, output: Output) -> anyhow::Result<()> {
    export(&[journal.to_owned()], &Choice::default(), output).map(drop)
}

fn export(journals: &[PathBuf], choice: &Choice, mut output: Output) -> anyhow::Result<Exported> {
    let mut exporter = Exporter::new(BufWriter::new(output.draft()))?;
    let mut missing: BTreeSet<_> = choice.task.iter().map(String::as_str).collect();
    traces::read(journals, |record, _| {
        Ok(exporter.feed(record, |id, opened, at| {
            (choice.kind.is_empty() || choice.kind.contains(&opened.kind))
                && choice.window.holds(at)
                && (choice.task.is_empty() || missing.remove(id))
        })?)
    })?;
    let exported = exporter.finish()?;
    let paths = journals.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ");
    if let Some(id) = missing.first() {
        bail!("{paths}: no task `{id}` that fits was opened in this journal");
    }
    ensure!(exported.tasks > 0, "{paths}: no task that fits was opened in this journal");
    output.publish()?;
    Ok(exported)
}
