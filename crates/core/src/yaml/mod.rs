//! YAML that people write, read so that every complaint can point at its line.

mod node;
mod problem;
mod section;

pub use node::{Key, Kind, Node, value};
pub use problem::{Position, Problem, Problems};
pub use section::{Entry, FLAG, NUMBER, SCHEMA, Section, Shape, Syntax, TEXT, WHOLE, entry, json_schema};

/// Entries in the order of the file. The keys are the author's, so a fast hash is safe.
pub type Named<T> = indexmap::IndexMap<String, T, foldhash::fast::RandomState>;
