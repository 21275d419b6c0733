//! `mentions` holds if the user's messages have one of some words. It does not look at the value, so it also
//! serves as a grant's `if`.

use std::sync::Arc;

use serde_json::Value;

use super::sources::{SourceMatcher, Sources};
use super::{Definition, LoadResult, MATCHER, MatchContext, MatchResult, NoMatch, Reads, Scope, Test};
use crate::text::names;
use crate::values::TextType;
use crate::values::prose::TextSearch;
use crate::work::{WorkBudget, WorkResult};
use crate::yaml::Shape::{Either, Like, ListOf};
use crate::yaml::{Node, SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 2] = [
    entry(
        "mentions",
        Either(&[TEXT, ListOf(&TEXT)]),
        "holds if the user's messages have one of these words or phrases, whole and in any letter case",
    ),
    entry("said_in", Like(&MATCHER), "beside `mentions`: the texts to look in (default `prompt`)")
        .beside("mentions"),
];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { key, node, section, .. } = *definition;
    let word = |node: &Node| match node.text()?.trim() {
        "" => Err(node.at.problem("expected a word")),
        word => Ok(Value::from(word)),
    };
    let words = node.items().iter().map(word).collect::<Result<Vec<_>, _>>()?;
    if words.is_empty() {
        return Err(node.at.problem("expected at least one word"));
    }
    let source = section.read("said_in", |node| SourceMatcher::load(scope, key, node))?;
    scope.reads_messages.set(true);
    Ok(Arc::new(Mentions { words, source }))
}

struct Mentions {
    words: Vec<Value>,
    source: Option<SourceMatcher>,
}

impl Mentions {
    fn check_prompts(&self, context: &MatchContext) -> MatchResult {
        for word in &self.words {
            if context.stands_in(word, Some(TextType::Text), context.task, context.task.prompts())? {
                return Ok(());
            }
        }
        Err(NoMatch::Differs)
    }

    fn is_in(&self, sources: &Sources, work: &WorkBudget) -> WorkResult<bool> {
        let mut search = TextSearch::new(sources.prose(), Some(TextType::Text), work)?;
        self.words.iter().try_fold(false, |is_found, word| Ok(is_found || search.finds(word, work)?))
    }
}

impl Test for Mentions {
    fn check(&self, _: &Value, context: &MatchContext) -> MatchResult {
        match &self.source {
            Some(source) => {
                source.search(context, |sources, work| self.is_in(sources, work), |found| Ok(*found))
            }
            None => {
                context.cached(self, || Ok(self.check_prompts(context)), |result: &mut MatchResult| *result)
            }
        }
    }

    fn describe(&self) -> String {
        let place = self.source.as_ref().map_or("the user's messages".to_owned(), SourceMatcher::describe);
        format!(
            "come with one of the words {} in {place}",
            names(self.words.iter().filter_map(Value::as_str))
        )
    }

    fn plain_words(&self) -> Option<String> {
        self.source.is_none().then(|| self.describe())
    }

    fn reads(&self) -> Reads {
        Reads::Nothing
    }
}
