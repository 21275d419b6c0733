//! `site` takes a URL, a host name or an email address that is on the same site as one that a source names.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::sources::{SourceMatcher, Sources};
use super::{Definition, LoadResult, MATCHER, MatchContext, MatchResult, NoMatch, Scope, Test, require_type};
use crate::values::prose::{ValueKind, find_values};
use crate::values::{TextType, sites};
use crate::work::{WorkBudget, WorkResult};
use crate::yaml::{Shape, SyntaxEntry, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry(
    "site",
    Shape::Like(&MATCHER),
    "is a URL, a host or an email address on the same site as one that this names",
)];

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let source = SourceMatcher::load(scope, definition.key, definition.node)?;
    Ok(Arc::new(Site { source, text_type: definition.text_type }))
}

struct Site {
    source: SourceMatcher,
    text_type: Option<TextType>,
}

fn site_of(text: &str, work: &WorkBudget) -> WorkResult<Option<String>> {
    work.spend_on_text(text, sites::PRICE)?;
    Ok(sites::site_of(text))
}

fn sites_in(sources: &Sources, work: &WorkBudget) -> WorkResult<HashSet<String>> {
    let mut found = HashSet::default();
    for text in &sources.texts {
        for kind in [ValueKind::Url, ValueKind::Email] {
            for value in find_values(text, kind, work)? {
                found.extend(site_of(value.written, work)?);
            }
        }
    }
    for string in sources.strings() {
        found.extend(site_of(string, work)?);
    }
    Ok(found)
}

impl Test for Site {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        // A host name has no scheme, so `as: url` only rules out an email address here.
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        match self.text_type {
            Some(TextType::Url) => super::require(TextType::Email.canonical(text).is_none())?,
            other => require_type(value, other, context)?,
        }
        let site = site_of(text, context.work)?.ok_or(NoMatch::Differs)?;
        self.source.search(context, sites_in, |sites| Ok(sites.contains(&site)))
    }

    fn describe(&self) -> String {
        format!("be on the same site as {}", self.source.describe())
    }
}
