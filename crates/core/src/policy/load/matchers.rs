//! The matchers and bounds of one grant.

use super::tasks::Known;
use super::{Declared, provenance, schemas};
use crate::engine::index::Index;
use crate::engine::meaning::TextType;
use crate::engine::under::is_root;
use crate::json::same_folded;
use crate::policy::{Bound, Fact, Fields, Matcher, Named, Others, Root, Test, syntax};
use crate::text::nearest;
use crate::yaml::{Key, Kind, Node, Position, Problem, Section};

/// What the matchers of one grant may refer to, and the facts that they did.
pub(super) struct Scope<'a> {
    pub(super) known: &'a Known<'a>,
    pub(super) params: Declared<'a>,
    /// `None` if the grant takes any argument.
    pub(super) arguments: Option<Vec<String>>,
    /// Past `args`: only from here on may a fact depend on the call.
    pub(super) permission_is_decided: bool,
    pub(super) used: Vec<&'a Fact>,
    pub(super) asks: bool,
}

impl<'a> Scope<'a> {
    pub(super) fn new(known: &'a Known<'a>, params: Declared<'a>) -> Self {
        Self { known, params, arguments: None, permission_is_decided: false, used: Vec::new(), asks: false }
    }

    pub(super) fn others(section: &Section) -> Result<Others, Problem> {
        Ok(section
            .read("other_args", |node| node.choice(&[("any", Others::Any)]))?
            .unwrap_or(Others::Refused))
    }

    pub(super) fn named(
        &mut self,
        entries: &[(Key, Node)],
        meaning: Option<TextType>,
    ) -> Result<Named<Matcher>, Problem> {
        let mut named = Named::<Matcher>::default();
        for (key, node) in entries {
            if let Some(twin) = named.keys().find(|name| same_folded(name, &key.name)) {
                return Err(key
                    .at
                    .problem(format!("`{}` and `{twin}` differ only in letter case", key.name)));
            }
            named.insert(key.name.clone(), self.matcher(node, meaning)?);
        }
        Ok(named)
    }

    fn matcher(&mut self, node: &Node, outer: Option<TextType>) -> Result<Matcher, Problem> {
        match &node.kind {
            Kind::Map(_) => {}
            Kind::Text(word) if word == "any" => {
                return Ok(Matcher { test: Test::Any, meaning: outer, optional: true });
            }
            Kind::Text(word) if word == "prompt" || word == "ask" => {
                self.asks |= word == "ask";
                let test = if word == "ask" { Test::Ask } else { Test::Prompt };
                return Ok(Matcher { test, meaning: outer, optional: false });
            }
            Kind::Text(word) if let Some(near) = nearest(word, ["any", "prompt", "ask"]) => {
                return Err(node
                    .at
                    .problem(format!("`{word}` is not a matcher"))
                    .help(format!("try `{near}`")));
            }
            Kind::List(_) => {
                return Err(node
                    .expected("a matcher")
                    .help("for a choice of constants, write `{ in: [a, b] }`"));
            }
            _ => return Err(node.expected("a matcher").help("write `any`, or `{ is: … }` for a constant")),
        }
        let section = syntax::MATCHER.read(node)?;
        let meaning =
            section.read("as", |node| node.choice(&TextType::ALL.map(|it| (it.name(), it))))?.or(outer);
        if section.get("fields").is_none() {
            section.forbid(&["other_args"], "goes beside `fields`, or beside a grant's `args`")?;
        }
        if section.get("seen").is_none() {
            section.forbid(&["key"], "goes beside `seen`")?;
        }
        let mut tests = Vec::new();
        for (key, node) in section.entries() {
            tests.extend(self.test(key, node, &section, meaning)?);
        }
        let test = match <[Test; 1]>::try_from(tests) {
            Ok([test]) => test,
            Err(tests) if !tests.is_empty() => Test::AllOf(
                tests.into_iter().map(|test| Matcher { test, meaning, optional: false }).collect(),
            ),
            Err(_) if section.get("as").is_some() => Test::Any,
            Err(_) => {
                return Err(node
                    .at
                    .problem("this matcher checks nothing")
                    .help("to take any value or none, write `any`"));
            }
        };
        Ok(Matcher { test, meaning, optional: section.read("optional", Node::flag)?.unwrap_or(false) })
    }

    /// A matcher of a value that is there. `any` lets only a field be left out, so here null is held to `as`.
    fn inner(&mut self, node: &Node, meaning: Option<TextType>) -> Result<Matcher, Problem> {
        let matcher = self.matcher(node, meaning)?;
        Ok(Matcher { optional: matcher.optional && !node.is_word("any"), ..matcher })
    }

    /// `None` for a key that only modifies the others.
    fn test(
        &mut self,
        key: &Key,
        node: &Node,
        section: &Section,
        meaning: Option<TextType>,
    ) -> Result<Option<Test>, Problem> {
        if let (Some(meaning), "at_most" | "at_least") = (meaning, key.name.as_str()) {
            return Err(key.at.problem(format!(
                "`{}` compares numbers, and cannot be `as: {}`",
                key.name,
                meaning.name()
            )));
        }
        Ok(Some(match key.name.as_str() {
            "is" => Test::In(vec![constant(node, meaning)?], Index::default()),
            "in" => {
                let constants: Vec<_> =
                    node.list()?.iter().map(|item| constant(item, meaning)).collect::<Result<_, _>>()?;
                let index = Index::of(&constants, meaning);
                Test::In(constants, index)
            }
            "param" => Test::Param(self.param(node)?),
            "fact" => Test::Fact(self.fact(node)?),
            "at_most" => Test::AtMost(self.bound(node)?),
            "at_least" => Test::AtLeast(self.bound(node)?),
            "schema" => Test::Schema(schemas::schema(node)?),
            "under" => Test::Under(self.root(node)?),
            "each" => Test::Each(Box::new(self.inner(node, meaning)?)),
            "fields" => Test::Fields(Fields {
                named: self.named(node.entries()?, meaning)?,
                others: Self::others(section)?,
            }),
            "seen" => self.seen(node, section)?,
            "within" => Test::Within(self.captured(node)?),
            "cel" => self.expression(node)?,
            "links" => Test::Links(Box::new(self.inner(node, meaning)?)),
            "without" => match self.inner(node, meaning)? {
                named if provenance::names_values(&named) => Test::Without(Box::new(named)),
                _ => {
                    return Err(node
                        .at
                        .problem("`without` needs the values themselves")
                        .help("use `is`, `in`, `param`, `fact`, `seen`, or an `any_of` of them"));
                }
            },
            "any_of" => Test::AnyOf(self.several(node, meaning)?),
            "all_of" => Test::AllOf(self.several(node, meaning)?),
            _ => return Ok(None),
        }))
    }

    fn several(&mut self, node: &Node, meaning: Option<TextType>) -> Result<Vec<Matcher>, Problem> {
        match node.list()? {
            [] => Err(node.at.problem("expected at least one matcher")),
            items => items.iter().map(|item| self.inner(item, meaning)).collect(),
        }
    }

    pub(super) fn bound(&mut self, node: &Node) -> Result<Bound, Problem> {
        let number = |node: &Node| match &node.kind {
            Kind::Number(number) => Ok(Bound::Is(number.clone())),
            _ => Err(node.expected("a number, `{ param: … }` or `{ fact: … }`")),
        };
        if !matches!(node.kind, Kind::Map(_)) {
            return number(node);
        }
        match syntax::BOUND.read(node)?.entries() {
            [(key, inner)] if key.name == "param" => self.param(inner).map(Bound::Param),
            [(key, inner)] if key.name == "fact" => self.fact(inner).map(Bound::Fact),
            [(_, inner)] => number(inner),
            _ => Err(node.at.problem("a bound has exactly one of `is`, `param` and `fact`")),
        }
    }

    fn root(&self, node: &Node) -> Result<Root, Problem> {
        match &node.kind {
            Kind::Map(_) => self.param(syntax::ROOT.read(node)?.require("param")?).map(Root::Param),
            Kind::Text(text) if is_root(text) => Ok(Root::Is(text.clone())),
            _ => Err(node
                .at
                .problem("expected an absolute path, a URL or `{ param: … }`")
                .help("write it like `/srv/app` or `https://example.com/docs`, with no `~`, `..` or query")),
        }
    }

    fn param(&self, node: &Node) -> Result<String, Problem> {
        node.name_in("parameter of this task", self.params.names()).map(str::to_owned)
    }

    fn fact(&mut self, node: &Node) -> Result<String, Problem> {
        let name = node.name_in("fact", self.known.fact_names.names())?;
        // One that did not load has had its own problem.
        let Some(fact) = self.known.facts.get(name) else { return Ok(name.to_owned()) };
        let in_fact = |problem: Problem| Problem {
            message: format!("{}, which the fact `{name}` needs", problem.message),
            ..problem
        };
        for param in &fact.params {
            node.at.resolve(param, "parameter of this task", self.params.names()).map_err(in_fact)?;
        }
        if !fact.arguments.is_empty() && !self.permission_is_decided {
            let why = format!("the fact `{name}` depends on the call's arguments, so `args` cannot use it");
            return Err(node.at.problem(why).help("move this check to `verify`"));
        }
        fact.arguments.iter().try_for_each(|argument| self.argument(node.at, argument).map_err(in_fact))?;
        self.used.push(fact);
        Ok(name.to_owned())
    }

    /// Checks that a call under this grant can have the argument.
    pub(super) fn argument(&self, at: Position, name: &str) -> Result<(), Problem> {
        let Some(arguments) = &self.arguments else { return Ok(()) };
        at.resolve(name, "argument of this grant", arguments.iter().map(String::as_str)).map(drop)
    }
}

fn constant(node: &Node, meaning: Option<TextType>) -> Result<serde_json::Value, Problem> {
    let Some(meaning) = meaning else { return Ok(node.to_value()) };
    let items = node.list().unwrap_or(std::slice::from_ref(node));
    match items.iter().find(|item| item.text().ok().and_then(|text| meaning.canonical(text)).is_none()) {
        Some(item) => Err(item.at.problem(format!(
            "this constant is not a clear `{}`, so nothing could match it",
            meaning.name()
        ))),
        None => Ok(node.to_value()),
    }
}
