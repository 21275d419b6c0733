//! `named_path` takes a path beyond a project's folder, if the user's messages name it or a folder above it.

use std::sync::Arc;

use serde_json::Value;

use super::path::{START, StartFolder};
use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test, require};
use crate::disk::{join, lies_in, simplified};
use crate::values::paths::Roots;
use crate::work::Price;
use crate::yaml::Shape::{Like, Of};
use crate::yaml::{Syntax, SyntaxEntry, entry};

/// Only so many paths of the newest messages count, since each takes a look at the disk.
const MAX_PATHS: usize = 100;

pub(super) static KEYS: [SyntaxEntry; 1] = [entry(
    "named_path",
    Of(&NAMED_PATH),
    "lies at or below a path outside the project that the user's messages name",
)];
static NAMED_PATH: Syntax = Syntax::new(
    "named path",
    &[entry("from", Like(&START), "the project's folder, where a path like `../docs` starts")],
);

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let section = NAMED_PATH.read(definition.node)?;
    section.require("from")?;
    scope.reads_messages.set(true);
    Ok(Arc::new(NamedPath(StartFolder::load(scope, &section)?)))
}

/// It holds the project's folder.
struct NamedPath(StartFolder);

impl NamedPath {
    fn roots(&self, context: &MatchContext) -> Result<Roots, NoMatch> {
        let project = simplified(&self.0.get(context)?.ok_or(NoMatch::Differs)?);
        let (home, mut real_paths) = (context.disk.home(), Vec::new());
        let messages: Vec<_> = context.task.prompts().collect();
        messages.iter().try_for_each(|text| context.work.spend_on_text(text, Price::new(50, 10, 0)))?;
        let words = messages
            .iter()
            .rev()
            .flat_map(|text| text.split(|c: char| c.is_whitespace() || "\"'`()[]<>,;“”‘’".contains(c)));
        let written = words.map(|word| word.trim_start_matches('@').trim_end_matches(['.', ':', '!', '?']));
        for path in
            written.filter(|it| ["/", "~/", "../"].iter().any(|start| it.starts_with(start))).take(MAX_PATHS)
        {
            let path = match (path.strip_prefix("~/"), home) {
                (Some(rest), Some(home)) => format!("{home}/{rest}"),
                (Some(_), None) => continue,
                (None, _) => join(&project, path),
            };
            // A link inside the project may not be the user's, so naming it does not name what it leads to.
            if !lies_in(&simplified(&path), &project) {
                real_paths.extend(context.disk.real_path(&path, context.work)?);
            }
        }
        // A lone `/` or `~/` stands in many texts that do not mean it as a target.
        real_paths.retain(|path| path != "/" && !home.is_some_and(|home| lies_in(home, path)));
        Ok(Roots::new(real_paths.iter().map(String::as_str), context.work)?)
    }
}

impl Test for NamedPath {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        context.cached(self, || self.roots(context), |roots| require(roots.contain(text, context.work)?))
    }

    fn describe(&self) -> String {
        "lie at or below a path that the user has named".to_owned()
    }

    fn plain_words(&self) -> Option<String> {
        Some(self.describe())
    }
}
