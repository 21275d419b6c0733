//! A CEL expression, compiled at load.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::{Context, Program};
use indexmap::IndexMap;
use serde_json::Value;

use crate::engine::event::SharedJson;

const MAX_SOURCE: usize = 4096;

/// The standard functions. Building them takes far longer than an evaluation, so each call only
/// adds a scope of its own.
static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(Context::default);

pub struct Expression {
    program: Program,
    variables: Vec<Variable>,
    captures: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variable {
    Value,
    Args,
    Params,
    Seen,
}

pub(super) const VARIABLES: [(&str, Variable); 4] = [
    ("value", Variable::Value),
    ("args", Variable::Args),
    ("params", Variable::Params),
    ("seen", Variable::Seen),
];

impl Expression {
    /// `trusted` are the names that the policy's tools capture under.
    pub(super) fn compile<'a>(source: &str, trusted: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        if source.len() > MAX_SOURCE {
            return Err(format!("it is longer than {MAX_SOURCE} bytes"));
        }
        let program =
            catch_unwind(|| Program::compile(source)).map_err(|_| "it does not parse".to_owned())?;
        let program = program
            .map_err(|errors| errors.errors.first().map_or_else(String::new, |first| first.msg.clone()))?;
        let references = program.references();
        let variables: Vec<_> =
            VARIABLES.iter().filter(|(name, _)| references.has_variable(name)).map(|(_, it)| *it).collect();
        // Only what it can read is converted for it.
        let captures = trusted
            .filter(|name| variables.contains(&Variable::Seen) && source.contains(name))
            .map(str::to_owned)
            .collect();
        Ok(Self { program, variables, captures })
    }

    /// The identifiers that it reads, those that its own macros bind included.
    pub(super) fn identifiers(&self) -> Vec<String> {
        self.program.references().variables().into_iter().map(str::to_owned).collect()
    }

    pub fn reads(&self, variable: Variable) -> bool {
        self.variables.contains(&variable)
    }

    pub fn captures(&self) -> &[String] {
        &self.captures
    }

    /// `None` if it fails, or gives anything but true or false.
    pub fn holds(
        &self,
        value: &Value,
        args: &Value,
        params: &IndexMap<String, SharedJson>,
        seen: &[(&str, Vec<&Value>)],
    ) -> Option<bool> {
        let mut scope = FUNCTIONS.new_inner_scope();
        for (name, variable) in VARIABLES.into_iter().filter(|(_, variable)| self.reads(*variable)) {
            let converted = match variable {
                Variable::Value => convert(value),
                Variable::Args => convert(args),
                Variable::Params => map(params.iter().map(|(name, param)| (name.as_str(), convert(param)))),
                Variable::Seen => {
                    map(seen.iter().map(|(name, values)| (*name, list(values.iter().copied()))))
                }
            };
            scope.add_variable_from_value(name, converted);
        }
        match catch_unwind(AssertUnwindSafe(|| self.program.execute(&scope))) {
            Ok(Ok(cel::Value::Bool(holds))) => Some(holds),
            _ => None,
        }
    }
}

/// A whole number is an `int`, as in CEL's own literals, and `7.0` is `7` here too.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => {
            let whole = number
                .as_i64()
                .or_else(|| crate::json::scalar_text(value)?.parse().ok())
                .map(cel::Value::Int);
            whole
                .or(number.as_u64().map(cel::Value::UInt))
                .or(number.as_f64().map(cel::Value::Float))
                .unwrap_or(cel::Value::Null)
        }
        Value::String(text) => cel::Value::String(Arc::new(text.clone())),
        Value::Array(items) => list(items.iter()),
        Value::Object(fields) => map(fields.iter().map(|(name, field)| (name.as_str(), convert(field)))),
    }
}

fn list<'a>(items: impl Iterator<Item = &'a Value>) -> cel::Value {
    cel::Value::List(Arc::new(items.map(convert).collect()))
}

fn map<'a>(entries: impl Iterator<Item = (&'a str, cel::Value)>) -> cel::Value {
    entries.collect::<HashMap<_, _>>().into()
}
