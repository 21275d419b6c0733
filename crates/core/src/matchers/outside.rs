//! `outside` and `apart_from` take an absolute path that keeps clear of some files and folders.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, Matcher, NoMatch, SYNTAX, Scope, Test};
use crate::disk::{lies_in, simplified};
use crate::json;
use crate::text::shorten;
use crate::work::Price;
use crate::yaml::Shape::Of;
use crate::yaml::{SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 2] = [
    entry(
        "outside",
        Of(&SYNTAX),
        "is an absolute path that is not at or below any of the paths which this names",
    ),
    entry(
        "apart_from",
        Of(&SYNTAX),
        "is the same as `outside`, and is not a folder that holds one of them either",
    ),
];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let outer = std::mem::replace(&mut scope.lists_secrets, true);
    let paths = scope.matcher(definition.node, None);
    scope.lists_secrets = outer;
    let paths = paths?;
    if !paths.test.has_values() {
        let help = "use `is`, `in`, `param`, `subject`, `fact`, or an `any_of` of them";
        return Err(definition
            .node
            .at
            .problem(format!("`{}` needs the paths themselves", definition.key.name))
            .help(help));
    }
    Ok(Arc::new(Outside { paths, excludes_parents: definition.key.name == "apart_from" }))
}

struct Outside {
    paths: Matcher,
    excludes_parents: bool,
}

impl Test for Outside {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        // Letter case is ignored, as on macOS.
        let comparable = |value: &Value| {
            let text = value.as_str().filter(|text| text.starts_with('/')).ok_or(NoMatch::Differs)?;
            context.work.spend_on_text(text, Price::new(300, 12, 20))?;
            Ok::<_, NoMatch>(simplified(&text.to_lowercase()))
        };
        let (path, mut listed) = (comparable(value)?, Vec::new());
        context.with_replaced_captures(|| self.paths.test.list_values(context, &mut listed))?;
        for item in listed.into_iter().flat_map(json::items) {
            let excluded = comparable(item)?;
            if lies_in(&path, &excluded) || self.excludes_parents && lies_in(&excluded, &path) {
                context.add_cause(|| {
                    format!("The policy protects `{}`.", shorten(item.as_str().unwrap_or_default(), 200))
                });
                return Err(NoMatch::Differs);
            }
        }
        Ok(())
    }

    fn describe(&self) -> String {
        let place = if self.excludes_parents { "neither inside nor around" } else { "outside" };
        format!("lie {place} every path that would {}", self.paths.describe())
    }
}
