//! `taskgate log show`.

use std::io::{self, Write};
use std::path::PathBuf;

use super::line::Lines;
use crate::store::Verifier;
use crate::text::visible;

#[derive(clap::Args)]
#[command(after_help = "Records are checked as `log verify` checks them; the listing stops at any damage.")]
pub(in crate::cli) struct Args {
    /// A data folder, or one .jsonl file of it; its guard may be running
    #[arg(value_name = "DIR")]
    journal: PathBuf,
    /// Print whole records, as JSON Lines
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let (mut journal, mut lines) = (Verifier::open(&args.journal)?, Lines::default());
    let mut out = io::BufWriter::new(io::stdout().lock());
    while let Some(record) = journal.read()? {
        let line = if args.json { String::from_utf8_lossy(journal.text()) } else { lines.of(&record).into() };
        writeln!(out, "{}", visible(&line))?;
    }
    out.flush()?;
    journal.finish()?;
    Ok(())
}
