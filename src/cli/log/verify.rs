//! `taskgate log verify`.

use std::io::{self, Write};
use std::path::PathBuf;

use taskgate_core::Digest;
use taskgate_core::text::visible;

use crate::store::{Verified, Verifier};

#[derive(clap::Args)]
#[command(
    after_help = "Whoever can write the folder can also write a new, consistent chain. To catch that, \
    keep the head's hash somewhere else, and give it to --head next time."
)]
pub(in crate::cli) struct Args {
    /// A data folder, or one .jsonl file of it; its guard may be running
    #[arg(value_name = "DIR")]
    journal: PathBuf,
    /// Fail unless a record has this hash, as an earlier run printed it
    #[arg(long, value_name = "HASH", value_parser = |text: &str| text.trim().parse::<Digest>())]
    head: Option<Digest>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let Verified { first, head, torn, has_stored_head, pruned } =
        Verifier::open(&args.journal)?.containing(args.head).finish()?;
    let (mut out, path, count) = (io::stdout().lock(), args.journal.to_string_lossy(), head.seq - first + 1);
    writeln!(out, "{}: ok (records: {count}, head: {} {})", visible(&path), head.seq, head.hash)?;
    if first > 1 && pruned {
        writeln!(out, "note: the records before {first} were pruned")?;
    } else if first > 1 {
        writeln!(out, "note: this file starts at record {first}; those before it were not checked")?;
    }
    if torn {
        writeln!(out, "note: the last line is cut short, as a crash or a write under way leaves it")?;
    }
    if !has_stored_head && args.head.is_none() {
        writeln!(
            out,
            "note: with no head.json and no --head, records cut from the end would not be noticed"
        )?;
    }
    Ok(())
}
