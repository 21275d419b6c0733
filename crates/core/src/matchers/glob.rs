//! `glob` and `not_glob` compare a path with patterns like those in a `.gitignore`.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use wildmatch::WildMatch;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test, require};
use crate::disk::simplified;
use crate::text::names;
use crate::work::Price;
use crate::yaml::Shape::{self, Either, ListOf};
use crate::yaml::{Node, Problem, SyntaxEntry, TEXT, entry};

const PATTERNS: Shape = Either(&[TEXT, ListOf(&TEXT)]);
pub(super) static KEYS: [SyntaxEntry; 2] = [
    entry("glob", PATTERNS, "is a path that matches one of these patterns, or lies below one that does"),
    entry("not_glob", PATTERNS, "is a path that `glob` would not take, in any letter case"),
];

pub(super) fn load(_: &mut Scope, definition: &Definition) -> LoadResult {
    let is_negated = definition.key.name == "not_glob";
    let patterns = definition.node.items().iter().map(|node| Pattern::load(node, is_negated));
    let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
    let steps_per_byte = patterns.iter().map(Pattern::steps_per_byte).sum();
    let (exceptions, patterns) = patterns.into_iter().partition(|it| it.written.starts_with('!'));
    Ok(Arc::new(Globs { patterns, exceptions, is_negated, steps_per_byte }))
}

struct Globs {
    patterns: Vec<Pattern>,
    exceptions: Vec<Pattern>,
    is_negated: bool,
    steps_per_byte: u64,
}

struct Pattern {
    written: String,
    names: Vec<WildMatch>,
    /// A pattern that starts with a slash matches only from the root. Any other matches at any depth.
    is_anchored: bool,
}

impl Pattern {
    fn load(node: &Node, ignores_case: bool) -> Result<Self, Problem> {
        let written = node.text()?.to_owned();
        let text = written.strip_prefix('!').unwrap_or(&written);
        let text = if ignores_case { text.to_lowercase() } else { text.to_owned() };
        let inner = text.strip_prefix("**/").unwrap_or(&text);
        let inner = inner.strip_suffix("/**").unwrap_or(inner).trim_matches('/');
        if inner.split('/').any(|name| matches!(name, "" | "." | ".." | "~"))
            || inner.contains("**")
            || inner.contains(['[', '{'])
        {
            let help =
                "write it like `*.pem`, `.aws/credentials` or `/etc/ssl`; only `*` and `?` are special";
            return Err(node.at.problem("this is not a pattern for paths").help(help));
        }
        Ok(Self {
            names: inner.split('/').map(WildMatch::new).collect(),
            is_anchored: text.starts_with('/'),
            written,
        })
    }

    fn steps_per_byte(&self) -> u64 {
        if self.written.contains('*') { 2 + self.written.len() as u64 / 2 } else { 2 }
    }

    /// The positions of the names that each match covers.
    fn matches_in(&self, path: &[&str]) -> impl Iterator<Item = Range<usize>> {
        let windows = path.windows(self.names.len()).take(if self.is_anchored { 1 } else { usize::MAX });
        let matches =
            |window: &[&str]| self.names.iter().zip(window).all(|(pattern, name)| pattern.matches(name));
        windows
            .enumerate()
            .filter(move |(_, window)| matches(window))
            .map(|(start, window)| start..start + window.len())
    }
}

impl Test for Globs {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        context.work.spend_on_text(text, Price::new(300, 10 + self.steps_per_byte, 20))?;
        // macOS and Windows take `.ENV` for `.env`.
        let path = simplified(&if self.is_negated { text.to_lowercase() } else { text.to_owned() });
        let path: Vec<_> = path.split('/').skip(1).collect();
        // An exception lifts only the matches within its own names, so `!.env.example` leaves `.ssh/.env.example` matched.
        let excepted: Vec<_> = self.exceptions.iter().flat_map(|it| it.matches_in(&path)).collect();
        context.work.spend_each(excepted.len(), (path.len() * self.patterns.len()) as u64)?;
        let counts =
            |found: Range<usize>| !excepted.iter().any(|it| it.start <= found.start && found.end <= it.end);
        let matched = self.patterns.iter().find(|it| it.matches_in(&path).any(counts));
        match (matched, self.is_negated) {
            (Some(pattern), true) => {
                context.add_cause(|| format!("The policy excludes `{}`.", pattern.written));
                Err(NoMatch::Differs)
            }
            (None, true) => Ok(()),
            (_, false) => require(matched.is_some() && !text.split('/').any(|name| name == "..")),
        }
    }

    fn describe(&self) -> String {
        let written = self.patterns.iter().chain(&self.exceptions).map(|it| it.written.as_str());
        format!("match {} of {}", if self.is_negated { "none" } else { "one" }, names(written))
    }
}
