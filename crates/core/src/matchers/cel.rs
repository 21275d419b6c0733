//! `cel` takes a value for which an expression in the Common Expression Language is true.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test, require, require_type};
use crate::json;
use crate::text::shorten;
use crate::values::TextType;
use crate::values::expression::{Expression, Input, Part, to_cel, to_list, to_map};
use crate::yaml::{SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("cel", TEXT, "makes this CEL expression true, over value, args, params and seen")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, text_type, .. } = *definition;
    let expression = Expression::compile(node, &["value", "args", "params", "seen"])?;
    let mut captures = Vec::new();
    for Input { variable, part } in &expression.inputs {
        match (variable.as_str(), part) {
            ("args", Part::Field(name)) => drop(scope.argument(node.at, name)?),
            ("params", Part::Field(name)) => drop(scope.param(node.at, name)?),
            ("seen", Part::Field(name)) => captures.push(scope.capture(node.at, name)?),
            ("seen", _) => {
                let is_read = |name: &str| !matches!(part, Part::Key(key) if key != name);
                captures.extend(
                    scope.declared.captures.iter().copied().filter(|it| is_read(it)).map(str::to_owned),
                );
            }
            _ => {}
        }
    }
    captures.sort_unstable();
    captures.dedup();
    Ok(Arc::new(Cel { expression, captures, text_type }))
}

struct Cel {
    expression: Expression,
    /// The names of every capture that the expression can read.
    captures: Vec<String>,
    text_type: Option<TextType>,
}

impl Test for Cel {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require_type(value, self.text_type)?;
        if self.expression.reads("args") && context.has_unknown_part(context.args) {
            return Err(NoMatch::UNDECIDED);
        }
        let seen =
            self.captures.iter().map(|name| Ok((name.as_str(), to_list(context.all_captured(name, None)?))));
        let seen = seen.collect::<Result<Vec<_>, NoMatch>>()?;
        let params = &context.task.opened.params;
        let holds = self.expression.evaluate(|variable| match variable {
            "value" => to_cel(value),
            "args" => to_cel(context.args),
            "params" => to_map(params.iter().map(|(name, param)| (name.as_str(), to_cel(param)))),
            _ => to_map(seen.iter().cloned()),
        });
        require(holds.ok_or(NoMatch::Broken)?)
    }

    fn describe(&self) -> String {
        format!("make `{}` true", shorten(&self.expression.source, 200))
    }

    fn cost(&self, value: &Value, context: &MatchContext) -> u64 {
        let args = if self.expression.reads("args") { json::size(context.args) } else { 0 };
        let captured: u64 = self.captures.iter().map(|name| context.captured_size(name)).sum();
        self.expression.source.len() as u64 + json::size(value) + args + captured
    }
}
