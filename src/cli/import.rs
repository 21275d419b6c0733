//! `taskgate import`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::Exit;
use super::output::Output;
use super::progress::Progress;
use crate::evidence::import::{self, Format, Importer};

#[derive(clap::Args)]
#[command(
    after_help = "The trace holds every prompt, argument and result. Nothing is written unless every file can be read."
)]
pub(super) struct Args {
    /// Transcripts: .json, .jsonl with a conversation on each line, folders, or .tar.gz
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// Where to write the trace [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The kind of task that each conversation becomes
    #[arg(long, value_name = "KIND", default_value = "assistant")]
    task: String,
    /// Accept only this format
    #[arg(long, value_enum, ignore_case = true, default_value = "auto")]
    format: Format,
}

pub(super) fn run(args: &Args) -> anyhow::Result<Exit> {
    let existing = args.output.as_ref().and_then(|path| path.canonicalize().ok());
    let mut output = Output::trace(args.output.as_deref(), &[])?;
    let mut importer = Importer::new(BufWriter::new(output.draft()), &args.task, args.format)?;
    let mut progress = Progress::new();
    for (index, path) in args.files.iter().enumerate() {
        let before = importer.tasks();
        import::read(path, existing.as_deref(), &mut |source| {
            progress
                .tick(|| format!("input {} of {}: {} tasks", index + 1, args.files.len(), importer.tasks()));
            importer.take(source)
        })?;
        ensure!(importer.tasks() > before, "{}: it holds no conversation", path.display());
    }
    drop(progress);
    let tally = importer.finish()?;
    if let Some(path) = &args.output {
        ensure!(
            !is_transcript(path),
            "{}: the trace would replace a transcript; name another file",
            path.display()
        );
    }
    output.publish()?;
    writeln!(io::stderr(), "{tally}")?;
    Ok(Exit::Fine)
}

/// A glob after `-o` gives it the first transcript, which is then not among the inputs.
fn is_transcript(path: &Path) -> bool {
    path.is_file()
        && Importer::new(io::sink(), "", Format::Auto).is_ok_and(|mut trial| {
            // One conversation settles it, whatever follows.
            let _ = import::read(path, None, &mut |source| trial.take(source));
            trial.tasks() > 0
        })
}
