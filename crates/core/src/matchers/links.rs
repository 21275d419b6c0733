//! `links` takes a text whose links all match.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher, NoMatch, Scope, Test, require_all,
};
use crate::values::prose;
use crate::yaml::{Shape, SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("links", Shape::Like(&MATCHER), "is text whose links all match")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    Ok(Arc::new(EachLink(scope.matcher(definition.node, definition.text_type)?)))
}

struct EachLink(Matcher);

impl Test for EachLink {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let mut links = prose::links(value.as_str().ok_or(NoMatch::Differs)?, context.work)?;
        links.sort_unstable();
        links.dedup();
        require_all(links.into_iter().map(|link| self.0.check(&link.into(), context)))
    }

    fn describe(&self) -> String {
        format!("be a text whose links all {}", self.0.describe())
    }
}
