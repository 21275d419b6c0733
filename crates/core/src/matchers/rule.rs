//! `rule` stands for a named matcher, from the policy's `rules` or from a file that it includes.
//!
//! A rule is loaded anew wherever it is used, as if it were written there. So it sees that place's `as`,
//! parameters and arguments.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, Matcher, Reads, Scope, Sources, Test};
use crate::text::names;
use crate::yaml::{Node, Position, SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] = [entry("rule", TEXT, "matches the rule of this name")];

/// The names of the built-in rules start with this.
pub const STD_PREFIX: &str = "std.";

#[derive(Default)]
pub struct NamedRules<'a> {
    pub by_name: IndexMap<&'a str, &'a Node>,
    /// The [number of the file](Position::file) that holds the built-in rules, if the policy includes them.
    pub std_file: Option<usize>,
}

impl NamedRules<'_> {
    pub fn is_built_in(&self, at: Position) -> bool {
        self.std_file == Some(at.file)
    }
}

pub(super) fn load(scope: &mut Scope, definition: &Definition) -> LoadResult {
    let Definition { node, text_type, .. } = *definition;
    let rules = &scope.declared.rules;
    let Some((&name, body)) = rules.by_name.get_key_value(node.text()?) else {
        let unknown = node.name_in("rule", rules.by_name.keys().copied()).err();
        let problem = unknown.unwrap_or_else(|| node.at.problem("no rule has this name"));
        let lacks_std = node.text()?.starts_with(STD_PREFIX) && rules.std_file.is_none();
        return Err(if lacks_std {
            problem.help("add `include: [std]` at the top of the policy")
        } else {
            problem
        });
    };
    if scope.open_rules.contains(&name) {
        let circle = names(scope.open_rules.iter().copied().skip_while(|open| *open != name).chain([name]));
        return Err(node.at.problem(format!("the rule `{name}` uses itself: {circle}")));
    }
    scope.open_rules.push(name);
    let loaded = scope.field_matcher(body, text_type);
    scope.open_rules.pop();
    // Nobody can change a built-in rule, so the fault lies where it is used.
    let matcher = loaded.map_err(|problem| match rules.is_built_in(problem.at) {
        true => node.at.problem(format!("the rule `{name}` cannot be used here: {}", problem.message)),
        false => problem,
    })?;
    Ok(Arc::new(Rule(matcher, name.into())))
}

/// The rule's matcher, and its name.
struct Rule(Matcher, Box<str>);

impl Test for Rule {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        self.0.check(value, context)
    }

    fn describe(&self) -> String {
        self.0.describe()
    }

    fn plain_words(&self) -> Option<String> {
        self.0.plain_words()
    }

    fn rule_name(&self) -> Option<&str> {
        Some(&self.1)
    }

    fn takes_anything(&self) -> bool {
        self.0.takes_anything()
    }

    fn reads(&self) -> Reads {
        Reads::Nothing
    }

    fn has_values(&self) -> bool {
        self.0.test.has_values()
    }

    fn list_values<'v>(&'v self, context: &'v MatchContext, values: &mut Vec<&'v Value>) -> MatchResult {
        self.0.test.list_values(context, values)
    }

    fn has_sources(&self) -> bool {
        self.0.test.has_sources()
    }

    fn list_sources<'v>(&'v self, context: &'v MatchContext, sources: &mut Sources<'v>) -> MatchResult {
        self.0.test.list_sources(context, sources)
    }

    fn is_optional(&self) -> bool {
        self.0.optional
    }
}
