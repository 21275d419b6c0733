//! `all_of` takes a value that matches every one of several matchers.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher, Reads, Scope, Test, require_all,
};
use crate::yaml::Shape::ListOf;
use crate::yaml::{SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry("all_of", ListOf(&MATCHER), "matches all of these")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    Ok(Arc::new(AllOf(scope.matchers(definition)?)))
}

pub(super) struct AllOf(pub(super) Vec<Matcher>);

impl Test for AllOf {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require_all(self.0.iter().map(|matcher| matcher.check(value, context)))
    }

    fn describe(&self) -> String {
        format!("({})", self.0.iter().map(Matcher::describe).collect::<Vec<_>>().join(", and "))
    }

    fn takes_anything(&self) -> bool {
        self.0.iter().all(Matcher::takes_anything)
    }

    fn reads(&self) -> Reads {
        Reads::Nothing
    }
}
