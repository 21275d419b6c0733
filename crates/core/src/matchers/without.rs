//! `without` takes a text that holds none of some values, however they are spaced out or restyled.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MatchContext, MatchResult, Matcher, NoMatch, SYNTAX, Scope, Test, require,
};
use crate::json;
use crate::values::prose::SecretScanner;
use crate::work::Price;
use crate::yaml::Shape::Of;
use crate::yaml::{SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("without", Of(&SYNTAX), "is text that holds none of the values which this names")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let outer = std::mem::replace(&mut scope.lists_secrets, true);
    let secrets = scope.matcher(definition.node, definition.text_type);
    scope.lists_secrets = outer;
    let secrets = secrets?;
    if !secrets.test.has_values() {
        let help = "use `is`, `in`, `param`, `subject`, `fact`, `seen`, or an `any_of` of them";
        return Err(definition.node.at.problem("`without` needs the values themselves").help(help));
    }
    Ok(Arc::new(Without(secrets)))
}

struct Without(Matcher);

impl Without {
    /// Also says whether these are all of the secrets.
    fn secrets(&self, context: &MatchContext) -> Result<(SecretScanner, MatchResult), NoMatch> {
        let (mut values, mut texts) = (Vec::new(), Vec::new());
        let listed = context.with_replaced_captures(|| self.0.test.list_values(context, &mut values));
        values.iter().try_for_each(|value| context.work.spend_on_value(value, Price::new(100, 0, 0)))?;
        while let Some(value) = values.pop() {
            values.extend(json::children(value));
            // A float such as `1e-300` is written out with all its zeros.
            context.work.spend(if value.is_f64() { 700 } else { 0 })?;
            texts.extend(json::scalar_text(value));
        }
        Ok((SecretScanner::new(texts, context.work)?, listed))
    }
}

impl Test for Without {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        // If some of the values cannot be had, the others may still show that the text holds a secret.
        let search = |(secrets, listed): &mut (SecretScanner, MatchResult)| {
            require(!secrets.are_in(text, context.work)?).and(*listed)
        };
        context.cached(self, || self.secrets(context), search)
    }

    fn describe(&self) -> String {
        format!("be a text that holds no value which would {}", self.0.describe())
    }
}
