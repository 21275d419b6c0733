//! `path` finds out where a file's path really leads, and applies a matcher to that.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Definition, LoadResult, MATCHER, MatchContext, MatchResult, Matcher, NoMatch, Scope, Test, require,
};
use crate::disk::{join, simplified};
use crate::text::shorten;
use crate::yaml::Shape::{self, Either, Like, Of};
use crate::yaml::{FLAG, Node, NodeKind, Problem, Section, Syntax, SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 3] = [
    entry("path", Like(&MATCHER), "is a file's path, and the absolute path that it really leads to matches"),
    entry("from", Like(&START), "beside `path`: where a relative path starts (default: the caller's folder)")
        .beside("path"),
    entry("exists", FLAG, "beside `path`: `true` if the file must be on the disk").beside("path"),
];
pub(super) static START: Shape = Either(&[TEXT, Of(&NAMED_START)]);
static NAMED_START: Syntax = Syntax::new(
    "start folder",
    &[entry("param", TEXT, "a parameter of the task"), entry("arg", TEXT, "another argument of the call")],
);

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    Ok(Arc::new(RealPath {
        matcher: scope.matcher(definition.node, None)?,
        start: StartFolder::load(scope, &definition.section)?,
        must_exist: definition.section.read("exists", Node::flag)?.unwrap_or(false),
    }))
}

/// Where relative paths start.
pub(super) enum StartFolder {
    OfTheCaller,
    Is(String),
    Param(String),
    Argument(String),
}

impl StartFolder {
    /// Reads the key `from`.
    pub(super) fn load(scope: &Scope, section: &Section) -> Result<Self, Problem> {
        let Some(node) = section.get("from") else { return Ok(Self::OfTheCaller) };
        match &node.kind {
            NodeKind::Text(path) if path.starts_with('/') => Ok(Self::Is(path.clone())),
            NodeKind::Map(_) if let [(key, name)] = NAMED_START.read(node)?.entries() => {
                match key.name.as_str() {
                    "param" => scope.param(name.at, name.text()?).map(Self::Param),
                    _ => scope.argument(name.at, name.text()?).map(Self::Argument),
                }
            }
            _ => Err(node.at.problem("expected an absolute path, `{ param: … }` or `{ arg: … }`")),
        }
    }

    /// Returns an absolute path, if there is one.
    pub(super) fn get(&self, context: &MatchContext) -> Result<Option<String>, NoMatch> {
        let folder = match self {
            Self::OfTheCaller => context.disk.folder(),
            Self::Is(path) => Some(path.as_str()),
            Self::Param(name) => context.param(name).and_then(Value::as_str),
            Self::Argument(name) => match context.args.get(name) {
                Some(value) if context.has_unknown_part(value) => return Err(NoMatch::UNDECIDED),
                value => value.and_then(Value::as_str),
            },
        };
        context.work.spend_on_text(folder.unwrap_or_default(), crate::work::Price::COPY)?;
        Ok(folder.filter(|folder| folder.starts_with('/')).map(str::to_owned))
    }
}

struct RealPath {
    matcher: Matcher,
    start: StartFolder,
    must_exist: bool,
}

impl RealPath {
    fn absolute(&self, text: &str, context: &MatchContext) -> Result<Option<String>, NoMatch> {
        Ok(match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                context.disk.home().map(|it| format!("{it}{rest}"))
            }
            Some(_) => None,
            None if text.starts_with('/') => Some(text.to_owned()),
            None => self.start.get(context)?.map(|folder| join(&folder, text)),
        })
    }

    fn check_real_path(&self, path: &str, context: &MatchContext) -> MatchResult {
        let real = context.disk.real_path(path, context.work)?.ok_or(NoMatch::Differs)?;
        if self.must_exist {
            let (folder, name) = real.rsplit_once('/').unwrap_or_default();
            let names = context.disk.names(&format!("{folder}/"), name, context.work)?;
            require(names.is_some_and(|names| names.iter().any(|it| it == name)))?;
        }
        self.matcher.check(&real.as_str().into(), context).inspect_err(|_| {
            if real != simplified(path) {
                context.add_cause(|| format!("That path leads through a link to `{}`.", shorten(&real, 200)));
            }
        })
    }
}

impl Test for RealPath {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let path =
            self.absolute(value.as_str().ok_or(NoMatch::Differs)?, context)?.ok_or(NoMatch::Differs)?;
        self.check_real_path(&path, context)?;
        // Many tools drop `link/..` before the kernel sees the path, and the two can then lead to different places.
        if path.split('/').any(|name| name == "..") {
            self.check_real_path(&simplified(&path), context)
        } else {
            Ok(())
        }
    }

    fn describe(&self) -> String {
        format!("lead to a path that would {}", self.matcher.describe())
    }
}
