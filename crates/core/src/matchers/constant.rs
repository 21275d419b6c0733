//! `is` and `in` compare the value with constants.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, Scope, Test, require};
use crate::text::shorten;
use crate::values::{ListIndex, TextType};
use crate::work::WorkBudget;
use crate::yaml::Shape::ListOf;
use crate::yaml::{Node, Problem, Shape, SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 2] = [
    entry("is", Shape::Any, "equals this constant"),
    entry("in", ListOf(&Shape::Any), "equals one of these constants"),
];

pub(super) fn load(_: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { key, node, text_type, .. } = *definition;
    let nodes = if key.name == "in" { node.list()? } else { std::slice::from_ref(node) };
    let constants: Vec<_> = nodes.iter().map(|node| constant(node, text_type)).collect::<Result<_, _>>()?;
    let index =
        ListIndex::of(constants.as_slice(), text_type, &WorkBudget::new(u64::MAX)).unwrap_or_default();
    Ok(Arc::new(Constants { index, constants, text_type }))
}

fn constant(node: &Node, text_type: Option<TextType>) -> Result<Value, Problem> {
    for item in node.list().unwrap_or(std::slice::from_ref(node)) {
        if let Some(text_type) = text_type
            && item.text().ok().and_then(|text| text_type.canonical(text)).is_none()
        {
            let name = text_type.name();
            return Err(item
                .at
                .problem(format!("this constant is not a clear `{name}`, so nothing could match it")));
        }
    }
    Ok(node.to_value())
}

struct Constants {
    constants: Vec<Value>,
    index: ListIndex,
    text_type: Option<TextType>,
}

impl Test for Constants {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require(self.index.finds(value, self.constants.as_slice(), self.text_type, context.work)?)
    }

    fn describe(&self) -> String {
        format!("be one of {}", shorten(&Value::from(self.constants.as_slice()).to_string(), 200))
    }

    fn has_values(&self) -> bool {
        true
    }

    fn list_values<'v>(&'v self, _: &'v MatchContext, values: &mut Vec<&'v Value>) -> MatchResult {
        values.extend(&self.constants);
        Ok(())
    }
}
