//! YAML that people write, read so that every complaint can point at its line.

mod node;
mod problem;
mod section;

pub(crate) use node::{Key, Kind, Node, value};
pub(crate) use problem::{At, Problem, Problems};
pub(crate) use section::{Entry, Section, Shape, Syntax, entry, json_schema};
