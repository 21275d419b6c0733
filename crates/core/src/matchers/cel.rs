//! `cel` takes a value for which an expression in the Common Expression Language is true.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test, require, require_type};
use crate::state::CapturedPart;
use crate::text::shorten;
use crate::values::TextType;
use crate::values::expression::{
    CelValue, EvaluationCache, Expression, Input, Part, timestamp_to_cel, to_cel, to_list, to_map,
};
use crate::work::{Price, WorkBudget, WorkResult};
use crate::yaml::{SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry(
    "cel",
    TEXT,
    "makes this CEL expression true, over value, args, params, seen, prompt, labels and subject",
)];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, text_type, .. } = *definition;
    let variables = ["args", "params", "seen", "prompt", "labels", "subject", "now"];
    let expression = Expression::compile(node, "value", &variables)?;
    if !scope.has_value && expression.reads("value") {
        return Err(node.at.problem("an `if` has no `value`").help("read an argument as `args.NAME`"));
    }
    if expression.reads("prompt") || expression.reads("seen") {
        scope.reads_messages.set(true);
    }
    let mut captures = Vec::new();
    for Input { variable, part } in &expression.inputs {
        match (variable.as_str(), part) {
            ("args", Part::Field(name)) => drop(scope.argument(node.at, name)?),
            ("params", Part::Field(name)) => drop(scope.param(node.at, name)?),
            ("seen", Part::Field(name)) => captures.push(scope.capture(node.at, name)?),
            // A test for a name that does not exist is allowed, unless it is probably meant to be another.
            ("seen", Part::Key(name)) if scope.is_misspelt_capture(name) => {
                captures.push(scope.capture(node.at, name)?);
            }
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

/// The variables that are the same for every value in one call, and what the evaluations share.
struct CallInputs {
    args: Option<CelValue<'static>>,
    params: Option<CelValue<'static>>,
    seen: Option<CelValue<'static>>,
    prompt: Option<CelValue<'static>>,
    labels: Option<CelValue<'static>>,
    subject: Option<CelValue<'static>>,
    cache: EvaluationCache,
}

impl Cel {
    fn call_inputs(&self, context: &MatchContext) -> Result<CallInputs, NoMatch> {
        let work = context.work;
        let captured = self.captures.iter().map(|name| Ok((name.as_str(), context.all_captured(name)?)));
        let seen = captured.collect::<Result<Vec<_>, NoMatch>>()?.into_iter().map(|(name, captured)| {
            (name, to_list(captured.iter().flat_map(|it| it.list(CapturedPart::All).values()), work))
        });
        let args = context.args.as_object().ok_or(NoMatch::Broken)?;
        let params = context.task.opened.params.iter().map(|(name, param)| (name, &**param));
        let subject: Vec<_> = context.task.subject().iter().flat_map(|it| &it.0).collect();
        Ok(CallInputs {
            args: self.variable("args", args.iter(), work)?,
            params: self.variable("params", params, work)?,
            seen: self.expression.reads("seen").then(|| to_map(seen, work)).transpose()?,
            prompt: self.texts("prompt", context.task.prompts(), work)?,
            labels: self.texts("labels", context.task.labels(), work)?,
            subject: self.variable(
                "subject",
                subject.into_iter().map(|(name, value)| (name, &**value)),
                work,
            )?,
            cache: EvaluationCache::default(),
        })
    }

    /// Converts a list of texts, if the expression reads that variable.
    fn texts<'v>(
        &self,
        variable: &str,
        texts: impl Iterator<Item = &'v str>,
        work: &WorkBudget,
    ) -> WorkResult<Option<CelValue<'static>>> {
        if !self.expression.reads(variable) {
            return Ok(None);
        }
        let copies = texts.map(|text| work.spend_on_text(text, Price::COPY).map(|()| Value::from(text)));
        to_cel(&copies.collect::<WorkResult<Value>>()?, work).map(Some)
    }

    /// Converts those fields of a variable that the expression can read.
    fn variable<'v>(
        &self,
        variable: &str,
        fields: impl ExactSizeIterator<Item = (&'v String, &'v Value)>,
        work: &WorkBudget,
    ) -> WorkResult<Option<CelValue<'static>>> {
        if !self.expression.reads(variable) {
            return Ok(None);
        }
        work.spend_each(fields.len() * self.expression.inputs.len(), Price::READ.each)?;
        let read = fields.filter(|(name, _)| self.expression.reads_field(variable, name));
        to_map(read.map(|(name, field)| (name.as_str(), to_cel(field, work))), work).map(Some)
    }
}

impl Test for Cel {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require_type(value, self.text_type, context)?;
        if context.has_unknown_part(context.args) && self.expression.reads("args") {
            return Err(NoMatch::UNDECIDED);
        }
        let evaluate =
            |CallInputs { args, params, seen, prompt, labels, subject, cache }: &mut CallInputs| {
                let value =
                    self.expression.reads("value").then(|| to_cel(value, context.work)).transpose()?;
                let now = self.expression.reads("now").then(|| timestamp_to_cel(context.now));
                let variables = [
                    ("value", &value),
                    ("args", args),
                    ("params", params),
                    ("seen", seen),
                    ("prompt", prompt),
                    ("labels", labels),
                    ("subject", subject),
                    ("now", &now),
                ];
                let variables = variables.map(|(name, value)| (name, value.as_ref()));
                require(self.expression.evaluate(&variables, cache, context.work)?.ok_or(NoMatch::Broken)?)
            };
        context.cached(self, || self.call_inputs(context), evaluate)?;
        if self.captures.is_empty() || !context.task.has_replaced_messages() {
            return Ok(());
        }
        // A capture that no longer vouches may still forbid, as in `!(value in seen.x)`, so both readings must hold.
        let all_inputs = || context.with_replaced_captures(|| self.call_inputs(context)).map(|it| [it]);
        context.cached(self, all_inputs, |[inputs]| evaluate(inputs))
    }

    fn describe(&self) -> String {
        format!("make `{}` true", shorten(&self.expression.source, 200))
    }
}
