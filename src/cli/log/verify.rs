//! `taskgate log verify`.

use std::path::PathBuf;

use taskgate_core::Digest;

use crate::store::{DataFolder, VerifiedJournal, Verifier};

#[derive(clap::Args)]
#[command(
    after_help = "Whoever can write the folder can also write a new, consistent chain. To catch that, \
    keep the head's hash somewhere else, and give it to --head next time."
)]
pub(in crate::cli) struct Args {
    /// A data folder, or one .jsonl file of it; its guard may be running [default: the folder of `taskgate hook`]
    #[arg(value_name = "DIR")]
    journal: Option<PathBuf>,
    /// Fail unless the journal contains this hash, which an earlier run printed as its head
    #[arg(long, value_name = "HASH", value_parser = |text: &str| text.trim().parse::<Digest>())]
    head: Option<Digest>,
}

pub(super) fn run(args: &Args) -> anyhow::Result<()> {
    let journal = crate::cli::hook::journal_or_default(args.journal.as_deref())?;
    let verified = Verifier::open(&journal)?.require_hash(args.head).finish()?;
    let VerifiedJournal { first, head, has_partial_line, has_stored_head, pruned, .. } = verified;
    let is_folder = journal.is_dir();
    let checkpoint = if is_folder { DataFolder::new(&journal).verify_checkpoint()? } else { None };
    let (path, count) = (journal.display(), head.seq - first + 1);
    outln!("{path}: ok (records: {count}, head: {} {})", head.seq, head.hash)?;
    if first > 1 && pruned {
        outln!("note: the records before {first} were pruned")?;
    } else if first > 1 {
        outln!("note: this file starts at record {first}; those before it were not checked")?;
    }
    if let Some(tasks) = verified.describe_pruned_tasks() {
        outln!("note: {tasks}")?;
    }
    if let Some(seq) = checkpoint {
        outln!("note: a restart reads the checkpoint in place of the records up to {seq}")?;
    }
    if has_partial_line {
        outln!("note: the last line is cut short, as a crash or a write under way leaves it")?;
    }
    if !has_stored_head && args.head.is_none() {
        outln!("note: with no head.json and no --head, records cut from the end would not be noticed")?;
    }
    Ok(())
}
