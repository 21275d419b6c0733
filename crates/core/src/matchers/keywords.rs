//! `shares_word` and `words_from` compare the words of a name, a title or a query with those of other texts. Small
//! words such as "the" and "please" do not count.

use std::sync::Arc;

use serde_json::Value;

use super::sources::SourceMatcher;
use super::{Definition, LoadResult, MATCHER, MatchContext, MatchResult, NoMatch, Scope, Test};
use crate::values::prose::Keywords;
use crate::yaml::Shape::Like;
use crate::yaml::{SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 2] = [
    entry(
        "shares_word",
        Like(&MATCHER),
        "is text that has a word in common with these texts, small words aside",
    ),
    entry("words_from", Like(&MATCHER), "is text whose words all stand in these texts, small words aside"),
];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let source = SourceMatcher::load(scope, definition.key, definition.node)?;
    Ok(Arc::new(SharedWords { source, needs_all: definition.key.name == "words_from" }))
}

struct SharedWords {
    source: SourceMatcher,
    needs_all: bool,
}

impl Test for SharedWords {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        let compare = |keywords: &Keywords| {
            let overlap = keywords.overlap_with(text, context.work)?;
            Ok(overlap.has_shared && !(self.needs_all && overlap.has_others))
        };
        self.source.search(context, |sources, work| Keywords::of(sources.prose(), work), compare)
    }

    fn describe(&self) -> String {
        let how = if self.needs_all { "take all its words from" } else { "share a word with" };
        format!("{how} {}", self.source.describe())
    }
}
