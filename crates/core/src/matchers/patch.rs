//! `patch` takes a patch in Codex's format whose files all match.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher, NoMatch, Scope, Test, require_all,
};
use crate::text::shorten;
use crate::values::patch::patched_paths;
use crate::work::Price;
use crate::yaml::{Shape, SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry(
    "patch",
    Shape::Like(&MATCHER),
    "is a patch in Codex's format, and the path of each file in it matches",
)];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    Ok(Arc::new(Patch(scope.matcher(definition.node, None)?)))
}

struct Patch(Matcher);

impl Test for Patch {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        context.work.spend_on_text(text, Price::new(100, 25, 0))?;
        require_all(patched_paths(text).ok_or(NoMatch::Differs)?.into_iter().map(|path| {
            let result = self.0.check(&path.into(), context);
            result.inspect_err(|_| context.add_cause(|| format!("It would change `{}`.", shorten(path, 200))))
        }))
    }

    fn describe(&self) -> String {
        format!("be a patch in which the path of each file would {}", self.0.describe())
    }
}
