//! `taskgate log prune`.

use std::io::{self, Write};
use std::path::PathBuf;

use bytesize::ByteSize;
use jiff::Timestamp;
use taskgate_core::text::visible;

use crate::cli::progress::Progress;
use crate::store::{DataFolder, Pruning};

#[derive(clap::Args)]
#[command(
    after_help = "Only whole files go, after they were verified, and never one that an open task needs."
)]
pub(in crate::cli) struct Args {
    /// A data folder; its guard may be running
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Keep every task with a record after this time: RFC 3339, a date in UTC, or a span such as
    /// "30 days ago" [default: now]
    #[arg(long, value_name = "TIME", value_parser = super::time::start)]
    before: Option<Timestamp>,
    /// Say what would be deleted, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    anyhow::ensure!(args.folder.is_dir(), "{}: this is not a data folder", args.folder.display());
    let mut progress = Progress::new();
    let plan = Pruning::plan(DataFolder::new(&args.folder), args.before, move |journal| {
        progress.tick(|| format!("verifying {}", visible(&journal.file().to_string_lossy())));
    })?;
    let mut out = io::stdout().lock();
    let Some(plan) = plan else {
        let why = "every file is the newest, too recent, or needed by a task that is kept";
        return Ok(writeln!(out, "nothing to delete: {why}")?);
    };
    if !args.dry_run {
        plan.carry_out()?;
    }
    let verb = if args.dry_run { "would delete" } else { "deleted" };
    for file in &plan.files {
        writeln!(out, "{verb} {}", visible(&file.to_string_lossy()))?;
    }
    let (count, size, last) = (plan.files.len(), ByteSize(plan.bytes), plan.last);
    writeln!(out, "{verb} {count} file(s), {size}, up to record {} {}", last.seq, last.hash)?;
    if plan.cut_tasks > 0 {
        writeln!(
            out,
            "note: {} finished task(s) began in these files and ended after them; replay and export leave out what remains of them",
            plan.cut_tasks
        )?;
    }
    Ok(())
}
