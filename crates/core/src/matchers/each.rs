//! `each` takes a list whose items all match.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher, NoMatch, Reads, Scope, Test,
    require_all,
};
use crate::yaml::{Shape, SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("each", Shape::Like(&MATCHER), "is a list whose items all match")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    Ok(Arc::new(Each(scope.matcher(definition.node, definition.text_type)?)))
}

struct Each(Matcher);

impl Test for Each {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let items = value.as_array().ok_or(NoMatch::Differs)?;
        require_all(items.iter().map(|item| self.0.check(item, context)))
    }

    fn describe(&self) -> String {
        format!("be a list whose items all {}", self.0.describe())
    }

    fn reads(&self) -> Reads {
        Reads::Structure
    }
}
