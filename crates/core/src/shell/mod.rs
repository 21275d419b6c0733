//! Works out what a shell command line would do, for the `shell` matcher.
//!
//! The line is parsed in a strict subset of the language, on which bash and zsh agree. Each simple command in it is then
//! fitted to one of the policy's usage lines, which say what each of its words is: a file that is read, a URL, and so on.
//! The result is a list of [`Effect`]s. This module allows nothing. The matcher puts each effect to the policy's rules.

mod awk;
mod command;
mod expand;
mod find;
mod fit;
mod parse;
mod roles;
mod sed;
#[cfg(test)]
mod tests;
mod usage;
mod walk;
mod words;

pub use self::usage::{Commands, USAGE};
pub use self::walk::{Surroundings, effects};
#[cfg(any(test, feature = "testing"))]
pub(crate) use self::{sed::files as sed_files, walk::Walker};
use crate::no_match::NoMatch;
use crate::text::shorten;
use crate::work::OutOfSteps;

/// The kinds of value that the shell's own syntax and the built-in placeholders give.
pub const FOLDER: &str = "folder";
pub const READ: &str = "read";
pub const WRITE: &str = "write";
pub const RUN: &str = "run";
pub const ARGUMENT: &str = "argument";
pub const VARIABLE: &str = "variable";
pub const URL: &str = "url";
pub const CODE: &str = "code";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The line uses a value in this way. A path is absolute, and its links have not been followed.
    Uses { kind: String, value: String },
    /// A search through a folder would read this path, which the line does not name.
    Searches(String),
    /// A part of the line was not understood. The text completes the sentence "The line has …".
    Unknown(String),
    /// A word of a command that was not understood, taken as a path.
    Mentions(String),
}

/// Why a part of a line could not be followed.
#[derive(Debug, PartialEq)]
pub(crate) enum Stop {
    /// The text completes the sentence "The line has …".
    NotUnderstood(String),
    /// The work budget has run out, or an input is unknown.
    Failed(NoMatch),
}

type Understood<T = ()> = Result<T, Stop>;

fn not_understood<T>(what: impl Into<String>) -> Understood<T> {
    Err(Stop::NotUnderstood(what.into()))
}

/// A part of the agent's line, as a message shows it.
fn quoted(text: &str) -> String {
    format!("`{}`", shorten(text, 60))
}

impl From<NoMatch> for Stop {
    fn from(cause: NoMatch) -> Self {
        Self::Failed(cause)
    }
}

impl From<OutOfSteps> for Stop {
    fn from(cause: OutOfSteps) -> Self {
        Self::Failed(cause.into())
    }
}
