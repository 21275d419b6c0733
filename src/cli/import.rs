//! `taskgate import`.

use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::ensure;

use super::output::OutputFile;
use super::progress::Progress;
use crate::evidence::import::{self, Importer, TranscriptFilter, TranscriptFormat};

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
    format: TranscriptFormat,
    /// Import only the files whose path has this folder or name in it, such as `banking` or `2026-*`; may be
    /// repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<String>,
    /// Leave out the files whose path has this folder or name in it; may be repeated
    #[arg(long, value_name = "GLOB")]
    skip: Vec<String>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let existing = args.output.as_ref().and_then(|path| path.canonicalize().ok());
    let mut output = OutputFile::trace(args.output.as_deref(), &[])?;
    let mut importer = Importer::new(BufWriter::new(output.file()), &args.task, args.format)?;
    let (mut progress, mut selection) = (Progress::new(), TranscriptFilter::new(&args.only, &args.skip));
    for (index, path) in args.files.iter().enumerate() {
        let before = importer.found_count();
        import::read(path, existing.as_deref(), &mut selection, &mut |source| {
            progress.tick(|| {
                format!("input {} of {}: {} tasks", index + 1, args.files.len(), importer.task_count())
            });
            importer.add(source)
        })?;
        ensure!(importer.found_count() > before, "{}: it holds no conversation", path.display());
    }
    drop(progress);
    selection.ensure_every_glob_matched()?;
    ensure!(importer.task_count() > 0, "--only and --skip leave no conversation to import");
    let counts = importer.finish()?;
    if let Some(path) = &args.output {
        let name = path.display();
        ensure!(!is_transcript(path), "{name}: the trace would replace a transcript; name another file");
    }
    output.publish()?;
    Ok(counts.to_string().split('\n').try_for_each(|line| errln!("{line}"))?)
}

/// In `-o *.json`, the shell makes the first transcript the output, so it is not among the inputs.
fn is_transcript(path: &Path) -> bool {
    path.is_file()
        && Importer::new(io::sink(), "", TranscriptFormat::Auto).is_ok_and(|mut probe| {
            // One conversation is proof enough, so a later error does not matter.
            let _ =
                import::read(path, None, &mut TranscriptFilter::default(), &mut |source| probe.add(source));
            probe.task_count() > 0
        })
}
