//! `prompt` takes a value that stands whole in one of the user's messages.

use std::sync::Arc;

use serde_json::Value;

use super::{MatchContext, MatchResult, Scope, Sources, Test, require};
use crate::values::TextType;

pub(super) fn load(scope: &mut Scope, text_type: Option<TextType>) -> Arc<dyn Test> {
    scope.reads_messages.set(true);
    Arc::new(InPrompt(text_type))
}

struct InPrompt(Option<TextType>);

impl Test for InPrompt {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require(context.stands_in(value, self.0, context.task, context.task.prompts())?)
    }

    fn describe(&self) -> String {
        "stand in the user's messages".to_owned()
    }

    fn has_sources(&self) -> bool {
        true
    }

    fn list_sources<'v>(&'v self, context: &'v MatchContext, sources: &mut Sources<'v>) -> MatchResult {
        sources.texts.extend(context.task.prompts());
        Ok(())
    }
}
