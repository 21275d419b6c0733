//! `subject` compares the value with an attribute of the user for whom the task runs.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test};
use crate::values::TextType;
use crate::yaml::{SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("subject", TEXT, "equals this attribute of the task's subject, or is in it")];

pub(super) fn load(_: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, text_type, .. } = *definition;
    Ok(Arc::new(InAttribute { name: node.text()?.to_owned(), text_type }))
}

struct InAttribute {
    name: String,
    text_type: Option<TextType>,
}

impl Test for InAttribute {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let attribute = context.task.attribute(&self.name).ok_or(NoMatch::Differs)?;
        context.equals_or_is_in(self, value, attribute, self.text_type)
    }

    fn describe(&self) -> String {
        format!("equal or be in the subject's `{}`", self.name)
    }

    fn has_values(&self) -> bool {
        true
    }

    fn list_values<'v>(&'v self, context: &'v MatchContext, values: &mut Vec<&'v Value>) -> MatchResult {
        values.push(context.task.attribute(&self.name).ok_or(NoMatch::Broken)?);
        Ok(())
    }
}
