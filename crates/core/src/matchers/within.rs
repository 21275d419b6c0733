//! `within` takes a value that stands whole in a text which the task captured.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, Scope, Sources, Test};
use crate::state::CapturedPart;
use crate::values::TextType;
use crate::yaml::{SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("within", TEXT, "stands whole in text captured under this name")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, text_type, .. } = *definition;
    Ok(Arc::new(Within { name: scope.vouching_capture(node.at, node.text()?)?, text_type }))
}

struct Within {
    name: String,
    text_type: Option<TextType>,
}

impl Test for Within {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        context.find_captured(&self.name, |captured| {
            let texts =
                captured.list(CapturedPart::All).values().map(|value| value.as_str().unwrap_or_default());
            context.stands_in(value, self.text_type, captured, texts)
        })
    }

    fn describe(&self) -> String {
        format!("stand in a text that was captured as `{}`", self.name)
    }

    fn has_sources(&self) -> bool {
        true
    }

    fn list_sources<'v>(&'v self, context: &'v MatchContext, sources: &mut Sources<'v>) -> MatchResult {
        context.list_captured(&self.name, |captured| {
            sources.texts.extend(captured.list(CapturedPart::All).values().filter_map(Value::as_str));
            Ok(())
        })
    }
}
