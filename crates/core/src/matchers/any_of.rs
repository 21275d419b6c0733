//! `any_of` takes a value that matches at least one of several matchers.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher, NoMatch, Reads, Scope, Sources, Test,
};
use crate::yaml::Shape::ListOf;
use crate::yaml::{SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry("any_of", ListOf(&MATCHER), "matches one of these")];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    Ok(Arc::new(AnyOf(scope.matchers(definition)?)))
}

struct AnyOf(Vec<Matcher>);

impl Test for AnyOf {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let mut reported = NoMatch::Differs;
        for matcher in &self.0 {
            let earlier_doubts = context.doubt_count();
            let Err(cause) = matcher.check(value, context) else { return Ok(()) };
            // One way for a person to let the value pass is enough.
            if reported == NoMatch::Ask {
                context.drop_doubts_after(earlier_doubts);
            }
            // A check that could not be made is no reason to ask a person, so it outweighs `ask`.
            if reported == NoMatch::Differs || (reported == NoMatch::Ask && cause != NoMatch::Differs) {
                reported = cause;
            }
        }
        Err(reported)
    }

    fn describe(&self) -> String {
        format!("({})", self.0.iter().map(Matcher::describe).collect::<Vec<_>>().join(", or "))
    }

    fn takes_anything(&self) -> bool {
        self.0.iter().any(Matcher::takes_anything)
    }

    fn reads(&self) -> Reads {
        Reads::Nothing
    }

    fn has_values(&self) -> bool {
        self.0.iter().all(|matcher| matcher.test.has_values())
    }

    fn list_values<'v>(&'v self, context: &'v MatchContext, values: &mut Vec<&'v Value>) -> MatchResult {
        self.0.iter().try_for_each(|matcher| matcher.test.list_values(context, values))
    }

    fn has_sources(&self) -> bool {
        self.0.iter().all(|matcher| matcher.test.has_sources())
    }

    fn list_sources<'v>(&'v self, context: &'v MatchContext, sources: &mut Sources<'v>) -> MatchResult {
        let listed = self.0.iter().map(|matcher| matcher.test.list_sources(context, sources));
        // Every source is listed, even after one that could not be.
        let failures: Vec<_> = listed.filter_map(Result::err).collect();
        failures.into_iter().find(|why| *why != NoMatch::Broken).map_or(Ok(()), Err)
    }
}
