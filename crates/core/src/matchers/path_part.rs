//! `file_name` and `folder` apply a matcher to a part of a path.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher, NoMatch, Scope, Test, require,
};
use crate::work::Price;
use crate::yaml::Shape::Like;
use crate::yaml::{SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 2] = [
    entry("file_name", Like(&MATCHER), "is a path with no `..` whose last part matches"),
    entry("folder", Like(&MATCHER), "is a path with no `..` that lies below a folder which matches"),
];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let matcher = scope.matcher(definition.node, definition.text_type)?;
    Ok(if definition.key.name == "folder" { Arc::new(Folder(matcher)) } else { Arc::new(FileName(matcher)) })
}

struct FileName(Matcher);
struct Folder(Matcher);

/// Returns the path without a last slash. It must lead where it seems to lead, whichever program reads it.
fn plain_path<'v>(value: &'v Value, context: &MatchContext) -> Result<&'v str, NoMatch> {
    let text = value.as_str().ok_or(NoMatch::Differs)?;
    context.work.spend_on_text(text, Price::new(100, 20, 0))?;
    let path = text.strip_suffix('/').unwrap_or(text);
    let climbs = path.split('/').any(|part| part.trim().starts_with(".."));
    let is_special = |c: char| c.is_control() || (c.is_ascii_punctuation() && "\\%*?[]{}$`|;&<>".contains(c));
    require(!climbs && !path.contains("//") && !path.contains(is_special)).map(|()| path)
}

impl Test for FileName {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let name = plain_path(value, context)?.rsplit('/').next().filter(|name| !matches!(*name, "" | "."));
        self.0.check(&name.ok_or(NoMatch::Differs)?.into(), context)
    }

    fn describe(&self) -> String {
        format!("be a path whose last part would {}", self.0.describe())
    }
}

impl Test for Folder {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let (path, mut reported) = (plain_path(value, context)?, NoMatch::Differs);
        // The root is left out, because a lone slash stands in many texts.
        for (slash, _) in path.match_indices('/').filter(|(at, _)| *at > 0) {
            for folder in [path.get(..slash), path.get(..=slash)].into_iter().flatten() {
                context.work.spend_on_text(folder, Price::COPY)?;
                match self.0.check(&folder.into(), context) {
                    Ok(()) => return Ok(()),
                    // An `ask` belongs beside this matcher, where it is about the whole path.
                    Err(NoMatch::Differs | NoMatch::Ask) => {}
                    Err(cause) => reported = cause,
                }
            }
        }
        Err(reported)
    }

    fn describe(&self) -> String {
        format!("be a path below a folder that would {}", self.0.describe())
    }
}
