//! `taskgate log export`.

use std::collections::BTreeSet;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use taskgate_core::Family;

use super::time::TimeRange;
use crate::cli::output::OutputFile;
use crate::cli::traces;
use crate::store::{ExportSummary, Exporter};

#[derive(clap::Args)]
#[command(
    after_help = "Tasks are copied whole, with their children: --since and --until choose them by when they were opened."
)]
pub(in crate::cli) struct Args {
    /// A data folder, or a .jsonl file; its guard may be running. The folders of replicas are merged
    /// [default: the folder of `taskgate hook`]
    #[arg(value_name = "DIR")]
    journals: Vec<PathBuf>,
    #[command(flatten)]
    selection: TaskSelection,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// Which tasks to export. The default is all of them.
#[derive(clap::Args, Default)]
struct TaskSelection {
    /// Only this task; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    task: Vec<String>,
    /// Only tasks of this kind; may be repeated
    #[arg(long)]
    kind: Vec<String>,
    /// Only the tasks of the subject with this id; may be repeated
    #[arg(long, value_name = "ID")]
    subject: Vec<String>,
    #[command(flatten)]
    range: TimeRange,
}

pub(super) fn run(Args { journals, selection, output }: &Args) -> Result<()> {
    selection.range.check()?;
    let journals = &traces::or_default(journals)?;
    let ExportSummary { tasks, unfinished, without_opening, head } =
        export(journals, selection, OutputFile::trace(output.as_deref(), journals)?)?;
    if let Some(output) = output {
        errln!("{}: written (tasks: {tasks}, head: {} {})", output.display(), head.seq, head.hash)?;
    }
    if unfinished > 0 {
        errln!("note: {unfinished} task(s) are not finished, and are exported as they stand")?;
    }
    if without_opening > 0 {
        errln!(
            "note: {without_opening} record(s) belong to tasks whose opening is not in the journal, and are left out"
        )?;
    }
    Ok(())
}

pub(in crate::cli) fn export_all(journal: &Path, output: OutputFile) -> Result<()> {
    export(&[journal.to_owned()], &TaskSelection::default(), output).map(drop)
}

fn export(journals: &[PathBuf], selection: &TaskSelection, mut output: OutputFile) -> Result<ExportSummary> {
    let mut exporter = Exporter::new(BufWriter::new(output.file()))?;
    let mut missing: BTreeSet<_> = selection.task.iter().map(|id| Family::root_id(id)).collect();
    traces::read(journals, |record, _| {
        Ok(exporter.feed(record, |id, opened, at| {
            let is_of = |id: &String| opened.subject.as_ref().is_some_and(|subject| subject.id() == id);
            (selection.kind.is_empty() || selection.kind.contains(&opened.kind))
                && (selection.subject.is_empty() || selection.subject.iter().any(is_of))
                && selection.range.contains(at)
                && (selection.task.is_empty() || missing.remove(id))
        })?)
    })?;
    let exported = exporter.finish()?;
    let paths = journals.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ");
    if let Some(id) = missing.first() {
        bail!("{paths}: no task `{id}` that fits was opened in this journal, or its start was pruned");
    }
    ensure!(exported.tasks > 0, "{paths}: no task that fits was opened in this journal");
    output.publish()?;
    Ok(exported)
}
