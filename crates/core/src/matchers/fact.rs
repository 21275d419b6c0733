//! `fact` compares the value with an independent record.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, Scope, Test};
use crate::values::TextType;
use crate::yaml::{SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry("fact", TEXT, "equals the fact, or is in it")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    Ok(Arc::new(InFact { name: scope.fact(definition.node)?, text_type: definition.text_type }))
}

struct InFact {
    name: String,
    text_type: Option<TextType>,
}

impl Test for InFact {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        context.equals_or_is_in(self, value, context.fact(&self.name, self.text_type)?, self.text_type)
    }

    fn describe(&self) -> String {
        format!("equal or be in the fact `{}`", self.name)
    }

    fn has_values(&self) -> bool {
        true
    }

    fn list_values<'v>(&'v self, context: &'v MatchContext, values: &mut Vec<&'v Value>) -> MatchResult {
        values.push(context.fact(&self.name, self.text_type)?);
        Ok(())
    }
}
