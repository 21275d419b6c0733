//! An expression in the Common Expression Language (CEL), which is checked when the policy loads.

mod convert;
mod inputs;
mod library;
mod metering;
mod re2;
mod runtime;
mod strings;
mod time;

use std::panic::{AssertUnwindSafe, catch_unwind};

use cel::common::types::CelBool;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, IdedExpr, Program};

pub use self::convert::{CelValue, to_cel, to_list, to_map};
pub use self::inputs::{Input, Part};
pub use self::runtime::EvaluationCache;
pub use self::time::timestamp_to_cel;
use crate::work::{WorkBudget, WorkResult};
use crate::yaml::{Node, Problem};

const MAX_SOURCE: usize = 4096;

pub struct Expression {
    pub source: String,
    /// Every use of a variable, found from the syntax tree.
    pub inputs: Vec<Input>,
    /// The syntax tree, with calls added that pay for its work.
    tree: IdedExpr,
    /// What one evaluation costs, apart from what those calls pay.
    steps: u64,
    functions: Context<'static, 'static>,
}

impl Expression {
    /// Refuses an expression that uses an unknown function or variable. The variable named `changing` may differ
    /// between the evaluations that share a cache, and the `constant` ones may not.
    pub fn compile(node: &Node, changing: &str, constant: &[&str]) -> Result<Self, Problem> {
        let source = node.text()?;
        let invalid = |why: &str| node.at.problem(format!("not a CEL expression: {why}"));
        if source.len() > MAX_SOURCE {
            return Err(invalid(&format!("it is longer than {MAX_SOURCE} bytes")));
        }
        let program = catch_unwind(|| Program::compile(source))
            .map_err(|_| invalid("it does not parse"))?
            .map_err(|errors| invalid(errors.errors.first().map_or("", |first| &first.msg)))?;
        let inputs = inputs::find(program.expression(), &[&[changing], constant].concat(), node.at)?;
        let mut tree = program.expression().clone();
        let (steps, patterns) = metering::add_payments(&mut tree, constant)
            .map_err(|why| node.at.problem(format!("not a usable pattern: {why}")))?;
        Ok(Self { source: source.to_owned(), inputs, tree, steps, functions: library::functions(patterns) })
    }

    pub fn reads(&self, variable: &str) -> bool {
        self.inputs.iter().any(|input| input.variable == variable)
    }

    /// Whether it may read this field of a variable.
    pub fn reads_field(&self, variable: &str, field: &str) -> bool {
        self.inputs.iter().filter(|input| input.variable == variable).any(|input| match &input.part {
            Part::Field(name) | Part::Key(name) => name == field,
            Part::Whole => true,
        })
    }

    /// Returns `None` unless the result is true or false.
    pub fn evaluate(
        &self,
        variables: &[(&str, Option<&CelValue>)],
        cache: &mut EvaluationCache,
        work: &WorkBudget,
    ) -> WorkResult<Option<bool>> {
        work.spend(self.steps)?;
        let variables = Variables(variables);
        let mut scope = self.functions.new_inner_scope();
        scope.set_variable_resolver(&variables);
        let evaluate = || {
            let result = cel::Value::resolve_val(&self.tree, &scope).ok()?;
            result.downcast_ref::<CelBool>().map(|holds| *holds.inner())
        };
        runtime::run(cache, work, || catch_unwind(AssertUnwindSafe(evaluate)).ok().flatten())
    }
}

/// Lends the variables to the interpreter, which would otherwise take a copy of each.
struct Variables<'a>(&'a [(&'a str, Option<&'a CelValue<'a>>)]);

impl VariableResolver for Variables<'_> {
    fn resolve<'b>(&'b self, wanted: &str) -> Option<CowVal<'b, 'b>> {
        let value: &dyn Val = self.0.iter().find(|(name, _)| *name == wanted)?.1?.as_ref();
        Some(CowVal::Borrowed(value))
    }
}

#[cfg(test)]
mod library_tests;
#[cfg(test)]
mod tests;
