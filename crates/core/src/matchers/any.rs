//! `any` takes every value, or under `as` every text of that type.

use std::sync::Arc;

use serde_json::Value;

use super::{MatchContext, MatchResult, Reads, Scope, Test, require_type};
use crate::values::TextType;

pub(super) fn load(_: &mut Scope, text_type: Option<TextType>) -> Arc<dyn Test> {
    Arc::new(Any(text_type))
}

struct Any(Option<TextType>);

impl Test for Any {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require_type(value, self.0, context)
    }

    fn describe(&self) -> String {
        self.0.map_or("be present".to_owned(), |text_type| format!("be a valid `{}`", text_type.name()))
    }

    fn takes_anything(&self) -> bool {
        self.0.is_none()
    }

    fn reads(&self) -> Reads {
        if self.0.is_some() { Reads::Everything } else { Reads::Nothing }
    }
}
