//! What the guard makes of a command line, for the tests that compare it with real shells.

use crate::disk::{Disk, DiskReader};
use crate::shell::{Commands, Effect, Surroundings, WRITE, Walker};
use crate::work::WorkBudget;

pub struct LineReading {
    /// Each simple command that could run.
    pub commands: Vec<CommandReading>,
    /// The absolute paths that its redirections write to.
    pub written: Vec<String>,
}

#[derive(Debug)]
pub struct CommandReading {
    pub folder: String,
    pub words: Vec<String>,
    /// If this is false, a wildcard gave some of the words, and the shell may give fewer.
    pub is_exact: bool,
}

/// Returns `None` if the line's syntax is not understood.
pub fn read_line(line: &str, disk: &Disk) -> Option<LineReading> {
    let (commands, disk, work) = (Commands::default(), DiskReader::new(Some(disk)), WorkBudget::full());
    let mut walker = Walker::new(Surroundings { commands: &commands, only: None, disk: &disk, work: &work });
    walker.line(line, disk.folder()?).ok()?;
    let written = walker.effects.into_iter().filter_map(|effect| match effect {
        Effect::Uses { kind, value } if kind == WRITE => Some(value),
        _ => None,
    });
    Some(LineReading { written: written.collect(), commands: walker.commands_seen })
}

/// Whether the guard takes this `sed` script to open no file and to run no program.
pub fn only_edits(sed_script: &str) -> bool {
    crate::shell::sed_files(sed_script).is_some_and(|files| files.is_empty())
}
