//! `taskgate log`.

mod line;
mod show;
mod verify;

use std::io::{self, Write};

use super::Exit;
use crate::store::{Damage, Unopened};
use crate::text::visible;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Check that no record was edited, reordered or removed
    Verify(verify::Args),
    /// Print the records, one to a line
    Show(show::Args),
}

/// Damage is a failed check. Any other error, such as a path with no journal, is bad input.
pub(super) fn run(command: &Command) -> anyhow::Result<Exit> {
    let done = match command {
        Command::Verify(args) => verify::run(args),
        Command::Show(args) => show::run(args),
    };
    match done {
        Ok(()) => Ok(Exit::Fine),
        Err(error) if error.is::<Damage>() || matches!(error.downcast_ref(), Some(Unopened::Damaged(_))) => {
            writeln!(io::stderr(), "{}", visible(&error.to_string()))?;
            Ok(Exit::CheckFailed)
        }
        Err(error) => Err(error),
    }
}
