//! `taskgate log prune`.

use std::path::PathBuf;

use bytesize::ByteSize;
use jiff::Timestamp;
use taskgate_core::text::visible;

use crate::cli::progress::Progress;
use crate::store::{DataFolder, PrunePlan};

#[derive(clap::Args)]
#[command(
    after_help = "Only whole files are deleted, after they are verified. Open tasks go on from a checkpoint."
)]
pub(in crate::cli) struct Args {
    /// A data folder; its guard may be running
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Keep every record after this time, and the whole of every task that finished after it: RFC 3339, a
    /// date in UTC, or a span such as "30 days ago" [default: now]
    #[arg(long, value_name = "TIME", value_parser = super::time::parse_start)]
    before: Option<Timestamp>,
    /// Print what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    anyhow::ensure!(args.folder.is_dir(), "{}: this is not a data folder", args.folder.display());
    let mut progress = Progress::new();
    let plan = PrunePlan::new(DataFolder::new(&args.folder), args.before, move |journal| {
        progress.tick(|| format!("verifying {}", visible(&journal.reader.file.to_string_lossy())));
    })?;
    let Some(plan) = plan else {
        let why = "every file is the newest, too recent, or part of a task that finished recently";
        return Ok(outln!("nothing to delete: {why}")?);
    };
    if !args.dry_run {
        // A failure here, such as a full disk, is not damage to the journal.
        plan.execute().map_err(|error| anyhow::anyhow!("{error}"))?;
    }
    let verb = if args.dry_run { "would delete" } else { "deleted" };
    for file in &plan.files {
        outln!("{verb} {}", file.display())?;
    }
    let (count, size, last) = (plan.files.len(), ByteSize(plan.bytes), plan.last);
    outln!("{verb} {count} file(s), {size}, up to record {} {}", last.seq, last.hash)?;
    if plan.cut_tasks > 0 {
        outln!(
            "note: {} finished task(s) began in these files and ended after them; replay and export leave out what remains of them",
            plan.cut_tasks
        )?;
    }
    if plan.open_tasks > 0 {
        outln!(
            "note: {} open task(s) began in these files; they go on from the checkpoint, but cannot be replayed or exported",
            plan.open_tasks
        )?;
    }
    Ok(())
}
