//! `host` takes an HTTP or HTTPS URL on one of some hosts.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test};
use crate::text::names;
use crate::values::TextType;
use crate::values::sites::Authority;
use crate::work::Price;
use crate::yaml::Shape::{Either, ListOf};
use crate::yaml::{Node, Problem, SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry(
    "host",
    Either(&[TEXT, ListOf(&TEXT)]),
    "is an HTTP(S) URL on one of these hosts; `*.example.org` stands for every host below `example.org`",
)];

pub(super) fn load(_: &mut Scope, definition: &Definition) -> LoadResult {
    let written = definition.node.items().iter().map(host_pattern).collect::<Result<Vec<_>, _>>()?;
    if written.is_empty() {
        return Err(definition.node.at.problem("expected at least one host"));
    }
    Ok(Arc::new(Hosts { patterns: written.iter().cloned().collect(), written }))
}

/// Returns the pattern in lower case.
fn host_pattern(node: &Node) -> Result<String, Problem> {
    let pattern = node.text()?.trim().to_ascii_lowercase();
    let host = pattern.strip_prefix("*.").unwrap_or(&pattern);
    if host.contains(['/', '?', '#']) || Authority::of_url(&format!("https://{host}")).is_none() {
        let help = "write it like `docs.example.com`, `*.example.org` or `localhost:3000`, in ASCII and with no scheme or path";
        return Err(node.at.problem("expected a host name").help(help));
    }
    Ok(pattern)
}

struct Hosts {
    patterns: HashSet<String>,
    written: Vec<String>,
}

impl Test for Hosts {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        let text = value.as_str().ok_or(NoMatch::Differs)?;
        context.work.spend_on_text(text, TextType::Url.price())?;
        let Authority { host, port } = Authority::of_url(text).ok_or(NoMatch::Differs)?;
        let parents = host.match_indices('.').filter_map(|(at, _)| Some(format!("*{}", host.get(at..)?)));
        for name in std::iter::once(host.clone()).chain(parents) {
            context.work.spend_on_text(&name, Price::new(200, 4, 0))?;
            if self.patterns.contains(&name) || self.patterns.contains(&format!("{name}:{port}")) {
                return Ok(());
            }
        }
        Err(NoMatch::Differs)
    }

    fn describe(&self) -> String {
        format!("be a URL on {}", names(self.written.iter().map(String::as_str)))
    }
}
