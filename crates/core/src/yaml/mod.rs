//! YAML that people write, read so that every complaint can point at its line.

mod node;
mod problem;
mod section;

pub use node::{Key, Kind, Node, value};
pub use problem::{Position, Problem, Problems};
pub use section::{Entry, Section, Shape, Syntax, entry, json_schema};
