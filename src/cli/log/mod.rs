//! `taskgate log`.

mod export;
mod filter;
mod line;
mod prune;
mod show;
mod time;
mod verify;

use std::io::{self, Write};

use taskgate_core::text::visible;

pub(super) use self::export::export_all;
use super::Exit;
use crate::store::{JournalError, Unopened};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check that no record was edited, reordered or removed
    Verify(verify::Args),
    /// Print the records, one to a line
    Show(show::Args),
    /// Copy whole tasks to one file that `taskgate replay` reads
    Export(export::Args),
    /// Delete the oldest files, and keep the rest verifiable
    Prune(prune::Args),
}

/// Damage is a failed check. Any other error, such as a path with no journal, is bad input.
pub(super) fn run(command: &Command) -> anyhow::Result<Exit> {
    let done = match command {
        Command::Verify(args) => verify::run(args),
        Command::Show(args) => show::run(args),
        Command::Export(args) => export::run(args),
        Command::Prune(args) => prune::run(args),
    };
    match done {
        Ok(()) => Ok(Exit::Fine),
        Err(error)
            if error.is::<JournalError>() || matches!(error.downcast_ref(), Some(Unopened::Damaged(_))) =>
        {
            writeln!(io::stderr(), "{}", visible(&error.to_string()))?;
            Ok(Exit::CheckFailed)
        }
        Err(error) => Err(error),
    }
}
