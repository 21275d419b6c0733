//! `taskgate log show`.

use std::io::{self, Write};
use std::path::PathBuf;

use super::filter::{FilterState, JournalLine, RecordFilter};
use super::format::RecordFormatter;
use crate::cli::{hook, terminal, traces};
use crate::store::Verifier;

#[derive(clap::Args)]
#[command(after_help = "Records are checked as `log verify` checks them; the listing stops at any damage.")]
pub(in crate::cli) struct Args {
    /// A data folder, or one .jsonl file of it; its guard may be running [default: the folder of `taskgate hook`]
    #[arg(value_name = "DIR")]
    journal: Option<PathBuf>,
    #[command(flatten)]
    filter: RecordFilter,
    /// Print whole records, as JSON Lines
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    args.filter.range.check()?;
    let path = hook::journal_or_default(args.journal.as_deref())?;
    let (mut journal, mut filter) = (Verifier::open(&path)?, FilterState::new(&args.filter));
    let (mut out, mut formatter) = (io::BufWriter::new(io::stdout().lock()), RecordFormatter::default());
    let mut print = |(record, text): JournalLine| {
        let line = match (args.json, record.has_stored_values()) {
            (false, _) => formatter.format(&record).into(),
            (true, false) => String::from_utf8_lossy(&text),
            // The stored line has digests in place of its large facts.
            (true, true) => serde_json::to_string(&record)?.into(),
        };
        terminal::write_line(&mut out, &line)
    };
    while let Some(record) = journal.read()? {
        filter.select((record, journal.reader.text().to_vec())).into_iter().try_for_each(&mut print)?;
    }
    filter.finish().into_iter().try_for_each(print)?;
    out.flush()?;
    traces::finish(journal)
}
