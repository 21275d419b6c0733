//! Reads the YAML that people write, in a way that lets every error point at its line.

mod node;
mod problem;
mod section;

pub use node::{MapKey, Node, NodeKind, parse, value};
pub use problem::{Position, Problem, Problems, SourceFile};
pub use section::{
    FLAG, NUMBER, SCHEMA, Section, Shape, Syntax, SyntaxEntry, TEXT, WHOLE, entry, json_schema,
};

/// A map in the order of the file. The file's author chooses the keys, so a fast hash is safe.
pub type Named<T> = indexmap::IndexMap<String, T, foldhash::fast::RandomState>;
