//! `ask` leaves the value to a person.

use std::sync::Arc;

use serde_json::Value;

use super::{MatchContext, MatchResult, NoMatch, Reads, Scope, Test};
use crate::values::TextType;

pub(super) fn load(scope: &mut Scope, _: Option<TextType>) -> Arc<dyn Test> {
    scope.asks = true;
    Arc::new(Ask)
}

struct Ask;

impl Test for Ask {
    fn check(&self, _: &Value, _: &MatchContext) -> MatchResult {
        Err(NoMatch::Ask)
    }

    fn describe(&self) -> String {
        "be approved by a person".to_owned()
    }

    fn reads(&self) -> Reads {
        Reads::Nothing
    }
}
