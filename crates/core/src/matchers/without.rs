//! `without` takes a text that holds none of some values, however they are spaced out or restyled.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MatchContext, MatchResult, Matcher, NoMatch, SYNTAX, Scope, Test, require,
};
use crate::json;
use crate::values::prose::NormalizedText;
use crate::yaml::Shape::Of;
use crate::yaml::{SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("without", Of(&SYNTAX), "is text that holds none of the values which this names")];

/// A search for one secret reads this many bytes of the text in a step.
const BYTES_PER_STEP: u64 = 8;

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let secrets = scope.matcher(definition.node, definition.text_type)?;
    if !secrets.test.has_values() {
        let help = "use `is`, `in`, `param`, `fact`, `seen`, or an `any_of` of them";
        return Err(definition.node.at.problem("`without` needs the values themselves").help(help));
    }
    Ok(Arc::new(Without(secrets)))
}

struct Without(Matcher);

impl Test for Without {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        let (mut values, mut secrets) = (Vec::new(), Vec::new());
        // If some of the values cannot be had, the others may still show that the text holds a secret.
        let listed = self.0.test.list_values(context, &mut values);
        while let Some(value) = values.pop() {
            values.extend(json::children(value));
            secrets.extend(json::scalar_text(value));
        }
        context.spend((secrets.len() as u64).saturating_mul(text.len() as u64) / BYTES_PER_STEP)?;
        let text = NormalizedText::of(text);
        require(!secrets.iter().any(|secret| text.holds(&NormalizedText::of(secret)))).and(listed)
    }

    fn describe(&self) -> String {
        format!("be a text that holds no value which would {}", self.0.describe())
    }
}
