//! A tool's `trusts`, and the matchers that refer to them.

use std::sync::LazyLock;

use regex::Regex;

use super::matchers::Scope;
use crate::policy::expression::VARIABLES;
use crate::policy::{Expression, Matcher, Take, Test, Trusts, syntax};
use crate::yaml::{Kind, Node, Problem, Section};

pub(super) fn trusts(node: &Node) -> Result<Trusts, Problem> {
    let takes = |node: &Node| {
        node.list().unwrap_or(std::slice::from_ref(node)).iter().map(take).collect::<Result<_, _>>()
    };
    node.entries()?.iter().map(|(key, node)| Ok((key.name.clone(), takes(node)?))).collect()
}

fn take(node: &Node) -> Result<Take, Problem> {
    if !matches!(node.kind, Kind::Map(_)) {
        return node.selector().map(Take::Values);
    }
    let section = syntax::TAKE.read(node)?;
    let path = |name| section.require(name)?.selector();
    if section.get("path").is_none() {
        section.forbid(&["keys"], "needs `path` beside it")?;
        return Ok(Take::Keyed { each: path("each")?, key: path("key")?, value: path("value")? });
    }
    section.forbid(&["each", "key", "value"], "does not go with `path`")?;
    Ok(if section.read("keys", Node::flag)? == Some(true) {
        Take::Keys(path("path")?)
    } else {
        Take::Values(path("path")?)
    })
}

impl Scope<'_> {
    /// The names that any tool captures under, whether or not its entry loads.
    fn trusted(&self) -> impl Iterator<Item = &str> + Clone {
        let declared =
            self.known.tools.declared.0.iter().filter_map(|(_, tool)| tool.get("trusts")?.entries().ok());
        declared.flatten().map(|(key, _)| key.name.as_str())
    }

    pub(super) fn captured(&self, node: &Node) -> Result<String, Problem> {
        node.name_in("trusted field", self.trusted()).map(str::to_owned)
    }

    pub(super) fn seen(&self, node: &Node, section: &Section) -> Result<Test, Problem> {
        let name = self.captured(node)?;
        let key = section.read("key", |key| {
            let mut takes = self
                .known
                .tools
                .tools
                .values()
                .filter_map(|tool| tool.trusts.get(&name))
                .flatten()
                .peekable();
            if takes.peek().is_some() && !takes.any(|take| matches!(take, Take::Keyed { .. })) {
                let help = "capture it with `{ each: …, key: …, value: … }`";
                return Err(key.at.problem(format!("`{name}` is captured with no keys")).help(help));
            }
            self.argument(key.at, key.text()?).and(key.text().map(str::to_owned))
        })?;
        Ok(Test::Seen { name, key })
    }

    pub(super) fn expression(&self, node: &Node) -> Result<Test, Problem> {
        /// `args.x` and the like, and the variable that a macro binds. The last two branches pass over strings.
        static NAMES: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#"(?:^|[^.\w])(args|params|seen)\.(\w+)\b(\s*\()?|\(\s*(\w+)\s*,|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*""#).ok()
        });
        let source = node.text()?;
        let mut trusted: Vec<_> = self.trusted().collect();
        trusted.sort_unstable();
        trusted.dedup();
        let expression = Expression::compile(source, trusted.into_iter())
            .map_err(|why| node.at.problem(format!("not a CEL expression: {why}")))?;
        let mut known: Vec<_> = VARIABLES
            .iter()
            .map(|(name, _)| *name)
            .chain(["int", "uint", "double", "string", "bool", "bytes", "list", "map", "null_type", "type"])
            .collect();
        for groups in NAMES.iter().flat_map(|names| names.captures_iter(source)) {
            let group = |index| groups.get(index).map(|it| it.as_str());
            match (group(1), group(2).filter(|_| group(3).is_none())) {
                (Some("args"), Some(name)) => self.argument(node.at, name)?,
                (Some("params"), Some(name)) => {
                    node.at.resolve(name, "parameter of this task", self.params.names()).map(drop)?
                }
                (Some("seen"), Some(name)) => {
                    node.at.resolve(name, "trusted field", self.trusted()).map(drop)?
                }
                _ => known.extend(group(4)),
            }
        }
        for name in expression.identifiers().iter().filter(|name| !name.starts_with('@')) {
            node.at.resolve(name, "variable", known.iter().copied())?;
        }
        Ok(Test::Cel(Box::new(expression)))
    }
}

/// `without` needs the values themselves, which a matcher such as `prompt` or `schema` does not give.
pub(super) fn names_values(matcher: &Matcher) -> bool {
    match &matcher.test {
        Test::In(..) | Test::Param(_) | Test::Fact(_) | Test::Seen { .. } => true,
        Test::AnyOf(matchers) => matchers.iter().all(names_values),
        _ => false,
    }
}
