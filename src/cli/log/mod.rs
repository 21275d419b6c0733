//! `taskgate log`.

mod export;
mod filter;
mod format;
mod prune;
mod show;
mod time;
mod verify;

pub(super) use self::export::export_all;
use super::CheckFailed;
use crate::store::JournalError;

#[derive(clap::Subcommand)]
pub(super) enum LogCommand {
    /// Check that no record was edited, reordered or removed
    Verify(verify::Args),
    /// Print the records, one to a line
    Show(show::Args),
    /// Copy whole tasks to one file that `taskgate replay` reads
    Export(export::Args),
    /// Delete the oldest files, and keep the rest verifiable
    Prune(prune::Args),
}

/// A damaged journal is a failed check. Any other error, such as a path with no journal, is bad input.
pub(super) fn run(command: &LogCommand) -> anyhow::Result<()> {
    let result = match command {
        LogCommand::Verify(args) => verify::run(args),
        LogCommand::Show(args) => show::run(args),
        LogCommand::Export(args) => export::run(args),
        LogCommand::Prune(args) => prune::run(args),
    };
    if let Some(damage) = result.as_ref().err().filter(|error| error.is::<JournalError>()) {
        errln!("{damage}")?;
        anyhow::bail!(CheckFailed);
    }
    result
}
