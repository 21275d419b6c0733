//! The values and texts that a matcher stands for, which `site` and the matchers on words look into.

use serde_json::Value;

use super::{MatchContext, MatchResult, Matcher, NoMatch, Scope, require};
use crate::json;
use crate::work::{Price, WorkBudget, WorkResult};
use crate::yaml::{MapKey, Node, Problem};

#[derive(Default)]
pub(super) struct Sources<'v> {
    /// Each of these counts as a whole. A list stands for its items.
    pub(super) values: Vec<&'v Value>,
    /// Free text, in which values have to be found.
    pub(super) texts: Vec<&'v str>,
    /// Whether captures that have an index are listed in `indexed_captures`, by name, and not among `values`.
    pub(super) uses_indexes: bool,
    pub(super) indexed_captures: Vec<String>,
}

impl<'v> Sources<'v> {
    /// The values that are strings.
    pub(super) fn strings(&self) -> impl Iterator<Item = &'v str> {
        self.values.iter().flat_map(|value| json::items(value)).filter_map(Value::as_str)
    }

    /// The texts and the strings alike.
    pub(super) fn prose(&self) -> impl Iterator<Item = &'v str> {
        self.texts.iter().copied().chain(self.strings())
    }
}

/// A matcher that is used for what it stands for, such as `prompt` in `{ site: prompt }`.
pub(super) struct SourceMatcher {
    matcher: Matcher,
    uses_indexes: bool,
}

impl SourceMatcher {
    pub(super) fn load(scope: &mut Scope, key: &MapKey, node: &Node) -> Result<Self, Problem> {
        let matcher = scope.with_value(true, |scope| scope.matcher(node, None))?;
        if !matcher.test.has_sources() {
            let help = "use `prompt`, `within`, `seen`, `is`, `in`, `param`, `subject`, `fact`, or an `any_of` of them";
            return Err(node
                .at
                .problem(format!("`{}` needs the values or texts themselves", key.name))
                .help(help));
        }
        Ok(Self { matcher, uses_indexes: false })
    }

    /// This is for an owner that reads [`Sources::indexed_captures`].
    pub(super) fn using_indexes(self) -> Self {
        Self { uses_indexes: true, ..self }
    }

    /// Passes if `search` succeeds on what `index` makes of the sources. That is made once for each call.
    pub(super) fn search<Index: 'static>(
        &self,
        context: &MatchContext,
        index: impl FnOnce(&Sources, &WorkBudget) -> WorkResult<Index>,
        search: impl FnOnce(&Index) -> WorkResult<bool>,
    ) -> MatchResult {
        let build = || {
            let mut sources = Sources { uses_indexes: self.uses_indexes, ..Sources::default() };
            // A source that is missing vouches for nothing, which is no fault of the rule.
            let listed = self.matcher.test.list_sources(context, &mut sources);
            let listed = listed.or_else(|why| if why == NoMatch::Broken { Ok(()) } else { Err(why) });
            sources.values.iter().try_for_each(|value| context.work.spend_on_value(value, Price::READ))?;
            Ok((index(&sources, context.work)?, listed))
        };
        context.cached(self, build, |(index, listed): &mut (Index, MatchResult)| {
            require(search(index)?).or_else(|differs| listed.and(Err(differs)))
        })
    }

    /// Names the sources, for a description.
    pub(super) fn describe(&self) -> String {
        format!("what would {}", self.matcher.describe())
    }
}
