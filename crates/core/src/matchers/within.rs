//! `within` takes a value that stands whole in a text which the task captured.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, Scope, Test};
use crate::values::{TextType, prose};
use crate::yaml::{SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("within", TEXT, "stands whole in text captured under this name")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, text_type, .. } = *definition;
    Ok(Arc::new(Within { name: scope.capture(node.at, node.text()?)?, text_type }))
}

struct Within {
    name: String,
    text_type: Option<TextType>,
}

impl Test for Within {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        context.find_captured(&self.name, |captured| {
            let mut texts = captured.values(None).filter_map(Value::as_str);
            texts.any(|text| prose::stands_in(value, text, self.text_type))
        })
    }

    fn describe(&self) -> String {
        format!("stand in a text that was captured as `{}`", self.name)
    }

    fn cost(&self, _: &Value, context: &MatchContext) -> u64 {
        prose::search_cost(context.captured_size(&self.name), self.text_type)
    }
}
