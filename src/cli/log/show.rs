//! `taskgate log show`.

use std::io::{self, Write};
use std::path::PathBuf;

use taskgate_core::text::visible;

use super::filter::{Entry, Filter, Sieve};
use super::line::Lines;
use crate::cli::traces;
use crate::store::Verifier;

#[derive(clap::Args)]
#[command(after_help = "Records are checked as `log verify` checks them; the listing stops at any damage.")]
pub(in crate::cli) struct Args {
    /// A data folder, or one .jsonl file of it; its guard may be running
    #[arg(value_name = "DIR")]
    journal: PathBuf,
    #[command(flatten)]
    filter: Filter,
    /// Print whole records, as JSON Lines
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    args.filter.window.check()?;
    let (mut journal, mut sieve) = (Verifier::open(&args.journal)?, Sieve::new(&args.filter));
    let (mut out, mut lines) = (io::BufWriter::new(io::stdout().lock()), Lines::default());
    let mut print = |(record, text): Entry| {
        let line = if args.json { String::from_utf8_lossy(&text) } else { lines.of(&record).into() };
        writeln!(out, "{}", visible(&line))
    };
    while let Some(record) = journal.read()? {
        sieve.take((record, journal.text().to_vec())).into_iter().try_for_each(&mut print)?;
    }
    sieve.finish().into_iter().try_for_each(print)?;
    out.flush()?;
    traces::finish(journal)
}
