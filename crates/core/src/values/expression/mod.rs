//! An expression in the Common Expression Language (CEL), which is checked when the policy loads.

mod inputs;
mod re2;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::extractors::This;
use cel::{Context, ExecutionError, Program};
use serde_json::Value;

pub use self::inputs::{Input, Part};
use crate::yaml::{Node, Problem};

const MAX_SOURCE: usize = 4096;

/// The standard functions. Building them takes far longer than an evaluation, so they are built once.
static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let matches = |This(text): This<Arc<String>>, pattern: Arc<String>| match re2::compile(&pattern) {
        Ok(regex) => Ok(regex.is_match(&text)),
        Err(why) => Err(ExecutionError::function_error("matches", why)),
    };
    let mut context = Context::default();
    // This fails only if the `regex` feature of `cel` is on, and then no function may be trusted.
    context.add_function("matches", matches).map_or_else(|_| Context::empty(), |()| context)
});

pub struct Expression {
    pub source: String,
    /// Every use of a variable, found from the syntax tree.
    pub inputs: Vec<Input>,
    program: Program,
}

impl Expression {
    /// Refuses an expression that uses an unknown function, or any variable other than `variables`.
    pub fn compile(node: &Node, variables: &[&str]) -> Result<Self, Problem> {
        let source = node.text()?;
        let invalid = |why: &str| node.at.problem(format!("not a CEL expression: {why}"));
        if source.len() > MAX_SOURCE {
            return Err(invalid(&format!("it is longer than {MAX_SOURCE} bytes")));
        }
        let program = catch_unwind(|| Program::compile(source))
            .map_err(|_| invalid("it does not parse"))?
            .map_err(|errors| invalid(errors.errors.first().map_or("", |first| &first.msg)))?;
        let inputs = inputs::find(program.expression(), variables, node.at)?;
        Ok(Self { source: source.to_owned(), inputs, program })
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.inputs.iter().any(|input| input.variable == variable)
    }

    /// Asks `value_of` for each variable that it reads. Returns `None` unless the result is true or false.
    pub fn evaluate(&self, value_of: impl Fn(&str) -> cel::Value) -> Option<bool> {
        let mut scope = FUNCTIONS.new_inner_scope();
        for uses in self.inputs.chunk_by(|a, b| a.variable == b.variable) {
            let name = &uses.first()?.variable;
            scope.add_variable_from_value(name, value_of(name));
        }
        match catch_unwind(AssertUnwindSafe(|| self.program.execute(&scope))) {
            Ok(Ok(cel::Value::Bool(holds))) => Some(holds),
            _ => None,
        }
    }
}

/// A whole number becomes an `int`, as in CEL's own literals, so `7.0` is `7` here too.
pub fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => {
            let number = crate::json::simplest(number);
            let whole = number.as_i64().map(cel::Value::Int).or(number.as_u64().map(cel::Value::UInt));
            whole.or(number.as_f64().map(cel::Value::Float)).unwrap_or(cel::Value::Null)
        }
        Value::String(text) => cel::Value::String(Arc::new(text.clone())),
        Value::Array(items) => to_list(items),
        Value::Object(fields) => to_map(fields.iter().map(|(name, field)| (name.as_str(), to_cel(field)))),
    }
}

pub fn to_list<'a>(items: impl IntoIterator<Item = &'a Value>) -> cel::Value {
    cel::Value::List(Arc::new(items.into_iter().map(to_cel).collect()))
}

pub fn to_map<'a>(entries: impl Iterator<Item = (&'a str, cel::Value)>) -> cel::Value {
    entries.collect::<HashMap<_, _>>().into()
}
