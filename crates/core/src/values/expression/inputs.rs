//! Walks an expression's syntax tree, to find what it reads and to refuse names that do not exist.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, MapExpr, SelectExpr, operators};

use super::library;
use crate::yaml::{Position, Problem};

const TYPES: [&str; 10] =
    ["int", "uint", "double", "string", "bool", "bytes", "list", "map", "null_type", "type"];

/// One use of a variable.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Input {
    pub variable: String,
    pub part: Part,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// It is written `variable.name`, so the name is expected to exist.
    Field(String),
    /// It is written `variable["name"]` or `"name" in variable`.
    Key(String),
    /// Any part of the variable may be read.
    Whole,
}

/// Returns the inputs, sorted by variable. Any problem is reported at `at`.
pub(super) fn find(root: &IdedExpr, variables: &[&str], at: Position) -> Result<Vec<Input>, Problem> {
    let mut walk = Walk { variables, at, bound: Vec::new(), inputs: Vec::new() };
    walk.visit(root, Part::Whole)?;
    walk.inputs.sort();
    Ok(walk.inputs)
}

struct Walk<'a> {
    variables: &'a [&'a str],
    at: Position,
    /// The names that the surrounding macros have bound. They hide variables of the same name.
    bound: Vec<&'a str>,
    inputs: Vec<Input>,
}

impl<'a> Walk<'a> {
    /// `part` is what the surrounding expression takes from this one.
    fn visit(&mut self, node: &'a IdedExpr, part: Part) -> Result<(), Problem> {
        match &node.expr {
            Expr::Ident(name) if self.bound.contains(&name.as_str()) => {}
            Expr::Ident(name) if self.variables.contains(&name.as_str()) => {
                self.inputs.push(Input { variable: name.clone(), part });
            }
            Expr::Ident(name) => {
                self.at.resolve(
                    name,
                    "variable",
                    self.variables.iter().chain(&self.bound).copied().chain(TYPES),
                )?;
            }
            Expr::Select(select) if is_time_type(select) => {}
            Expr::Select(select) => self.visit(&select.operand, Part::Field(select.field.clone()))?,
            Expr::Call(call) => self.call(call)?,
            Expr::List(list) => self.visit_all(&list.elements)?,
            Expr::Map(MapExpr { entries }) => {
                for entry in entries {
                    let EntryExpr::MapEntry(entry) = &entry.expr else { continue };
                    self.visit_all([&entry.key, &entry.value])?;
                }
            }
            Expr::Comprehension(it) => {
                self.visit_all([&it.iter_range, &it.accu_init])?;
                let outer = self.bound.len();
                self.bound.push(&it.accu_var);
                self.visit(&it.result, Part::Whole)?;
                self.bound.extend([it.iter_var.as_str()].into_iter().chain(it.iter_var2.as_deref()));
                self.visit_all([&it.loop_cond, &it.loop_step])?;
                self.bound.truncate(outer);
            }
            Expr::Struct(it) => return Err(self.at.problem(format!("no type named `{}`", it.type_name))),
            Expr::Literal(_) | Expr::Unspecified => {}
        }
        Ok(())
    }

    fn visit_all(&mut self, nodes: impl IntoIterator<Item = &'a IdedExpr>) -> Result<(), Problem> {
        nodes.into_iter().try_for_each(|node| self.visit(node, Part::Whole))
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<(), Problem> {
        match (call.func_name.as_str(), call.args.as_slice()) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [map, key])
            | (operators::IN, [key, map])
                if let Some(key) = literal_text(key) =>
            {
                return self.visit(map, Part::Key(key.to_owned()));
            }
            // The parser writes operators, and what its macros call, under names that nobody can type.
            (name, _) if name.contains(|c: char| !c.is_alphanumeric() && c != '_') => {}
            _ => library::check_call(call, call.args.last().and_then(literal_text), self.at)?,
        }
        // In `strings.quote(text)`, the first name is not a variable.
        let receiver = call.target.as_deref().filter(|_| call.func_name != "quote");
        self.visit_all(receiver.into_iter().chain(&call.args))
    }
}

/// Whether this is `google.protobuf.Timestamp` or `google.protobuf.Duration`.
fn is_time_type(select: &SelectExpr) -> bool {
    let Expr::Select(package) = &select.operand.expr else { return false };
    matches!(&package.operand.expr, Expr::Ident(name) if name == "google")
        && package.field == "protobuf"
        && matches!(select.field.as_str(), "Timestamp" | "Duration")
}

fn literal_text(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}
