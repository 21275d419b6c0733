//! `site` takes a URL, a host name or an email address that is on the same site as one that a source names.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::sources::{SourceMatcher, Sources};
use super::{Definition, LoadResult, MATCHER, MatchContext, MatchResult, NoMatch, Scope, Test, require_type};
use crate::state::IndexedBy;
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
    let source = SourceMatcher::load(scope, definition.key, definition.node)?.using_indexes();
    Ok(Arc::new(Site { source, text_type: definition.text_type }))
}

struct Site {
    source: SourceMatcher,
    text_type: Option<TextType>,
}

fn site_of(text: &str, is_link: bool, work: &WorkBudget) -> WorkResult<Option<String>> {
    work.spend_on_text(text, sites::PRICE)?;
    Ok(if is_link { sites::site_of_link(text) } else { sites::site_of(text) })
}

struct KnownSites {
    found: HashSet<String>,
    /// The names of the captures that keep an index of their own sites.
    indexed_captures: Vec<String>,
}

impl KnownSites {
    fn contains(&self, site: &str, context: &MatchContext) -> WorkResult<bool> {
        for captured in self.indexed_captures.iter().filter_map(|name| context.captured(name)) {
            if captured.index_has(IndexedBy::Site, site, context.work)? {
                return Ok(true);
            }
        }
        Ok(self.found.contains(site))
    }
}

fn sites_in(sources: &Sources, work: &WorkBudget) -> WorkResult<KnownSites> {
    let mut found = HashSet::default();
    for text in &sources.texts {
        for kind in [ValueKind::Url, ValueKind::Email] {
            for value in find_values(text, kind, work)? {
                found.extend(site_of(value.written, kind == ValueKind::Url, work)?);
            }
        }
    }
    for string in sources.strings() {
        found.extend(site_of(string, false, work)?);
    }
    Ok(KnownSites { found, indexed_captures: sources.indexed_captures.clone() })
}

impl Test for Site {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let (text, is_link) =
            (value.as_str().ok_or(NoMatch::Differs)?, self.text_type == Some(TextType::Url));
        // A host name has no scheme, so it counts as a link here although it is no URL.
        require_type(value, self.text_type.filter(|_| !is_link), context)?;
        let site = site_of(text, is_link, context.work)?.ok_or(NoMatch::Differs)?;
        self.source.search(context, sites_in, |sites| sites.contains(&site, context))
    }

    fn describe(&self) -> String {
        format!("be on the same site as {}", self.source.describe())
    }
}
