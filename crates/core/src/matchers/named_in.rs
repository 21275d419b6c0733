//! `named_in` takes the email address or the name of a person whom a text calls by their first name.

use std::sync::Arc;

use serde_json::Value;

use super::sources::SourceMatcher;
use super::{Definition, LoadResult, MATCHER, MatchContext, MatchResult, NoMatch, Scope, Test, require_type};
use crate::values::TextType;
use crate::values::prose::People;
use crate::yaml::{Shape, SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry(
    "named_in",
    Shape::Like(&MATCHER),
    "is the address or the name of a person whose first name stands in these texts",
)];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let source = SourceMatcher::load(scope, definition.key, definition.node)?;
    Ok(Arc::new(NamedIn { source, text_type: definition.text_type }))
}

struct NamedIn {
    source: SourceMatcher,
    text_type: Option<TextType>,
}

impl Test for NamedIn {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        require_type(value, self.text_type, context)?;
        let person = value.as_str().ok_or(NoMatch::Differs)?;
        self.source.search(
            context,
            |sources, work| People::named_in(sources.prose(), work),
            |people| people.include(person, context.work),
        )
    }

    fn describe(&self) -> String {
        format!("belong to a person who is named in {}", self.source.describe())
    }
}
