//! `param` compares the value with a parameter of the task.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test};
use crate::values::TextType;
use crate::yaml::{SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry("param", TEXT, "equals the task's parameter, or is in it")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, text_type, .. } = *definition;
    Ok(Arc::new(InParam { name: scope.param(node.at, node.text()?)?, text_type }))
}

struct InParam {
    name: String,
    text_type: Option<TextType>,
}

impl Test for InParam {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        context.equals_or_is_in(
            self,
            value,
            context.param(&self.name).ok_or(NoMatch::Differs)?,
            self.text_type,
        )
    }

    fn describe(&self) -> String {
        format!("equal or be in the parameter `{}`", self.name)
    }

    fn has_values(&self) -> bool {
        true
    }

    fn list_values<'v>(&'v self, context: &'v MatchContext, values: &mut Vec<&'v Value>) -> MatchResult {
        values.push(context.param(&self.name).ok_or(NoMatch::Broken)?);
        Ok(())
    }
}
