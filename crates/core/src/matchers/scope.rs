//! Loads the matchers of one grant, and notes which inputs they need.

use std::sync::Arc;

use super::{KEYS, Matcher, SYNTAX, WORDS, all_of, any};
use crate::facts::Fact;
use crate::text::nearest;
use crate::values::TextType;
use crate::yaml::{MapKey, Named, Node, NodeKind, Position, Problem, Section};

/// The names that a policy declares. A name is listed even if its own entry did not load, so that one
/// mistake is reported once.
pub struct Declarations<'a> {
    pub fact_names: Vec<&'a str>,
    pub facts: &'a Named<Fact>,
    /// The names under which any tool captures values.
    pub captures: Vec<&'a str>,
    /// The captures that are known to have no keys.
    pub unkeyed_captures: Vec<&'a str>,
}

/// What the matchers of one grant may refer to, and what they turned out to need.
pub struct Scope<'a> {
    pub(super) declared: &'a Declarations<'a>,
    pub(super) params: &'a [&'a str],
    /// The arguments that a call can have, or `None` if the grant takes any.
    pub arguments: Option<Vec<String>>,
    /// Whether a fact may depend on the call's arguments. That is so only once `args` has permitted them.
    pub allows_call_facts: bool,
    pub used_facts: Vec<&'a Fact>,
    /// Whether some matcher is `ask`.
    pub asks: bool,
}

/// One key of a matcher, as the policy has it.
pub(super) struct Definition<'a> {
    pub(super) key: &'a MapKey,
    pub(super) node: &'a Node,
    /// The whole mapping, with the keys beside this one.
    pub(super) section: Section<'a>,
    /// The matcher's own `as`, or else that of the matcher around it.
    pub(super) text_type: Option<TextType>,
}

impl<'a> Scope<'a> {
    pub fn new(declared: &'a Declarations<'a>, params: &'a [&'a str]) -> Self {
        Self {
            declared,
            params,
            arguments: None,
            allows_call_facts: false,
            used_facts: Vec::new(),
            asks: false,
        }
    }

    /// Loads the matcher of a field. There `any` also lets the field be left out.
    pub(super) fn field_matcher(&mut self, node: &Node, outer: Option<TextType>) -> Result<Matcher, Problem> {
        let matcher = self.matcher(node, outer)?;
        Ok(Matcher { optional: matcher.optional || node.is_word("any"), ..matcher })
    }

    pub(super) fn matcher(&mut self, node: &Node, outer: Option<TextType>) -> Result<Matcher, Problem> {
        match &node.kind {
            NodeKind::Map(_) => self.mapping(node, outer),
            NodeKind::Text(word) if let Some((_, load)) = WORDS.iter().find(|(name, _)| name == word) => {
                Ok(Matcher { test: load(self, outer), optional: false })
            }
            NodeKind::Text(word) if let Some(near) = nearest(word, WORDS.iter().map(|(name, _)| *name)) => {
                Err(node.at.problem(format!("`{word}` is not a matcher")).help(format!("try `{near}`")))
            }
            NodeKind::List(_) => {
                Err(node.expected("a matcher").help("for a choice of constants, write `{ in: [a, b] }`"))
            }
            _ => Err(node.expected("a matcher").help("write `any`, or `{ is: … }` for a constant")),
        }
    }

    /// Loads a list of at least one matcher.
    pub(super) fn matchers(&mut self, definition: &Definition) -> Result<Vec<Matcher>, Problem> {
        match definition.node.list()? {
            [] => Err(definition.node.at.problem("expected at least one matcher")),
            items => items.iter().map(|item| self.matcher(item, definition.text_type)).collect(),
        }
    }

    /// All the keys of one mapping must hold.
    fn mapping(&mut self, node: &Node, outer: Option<TextType>) -> Result<Matcher, Problem> {
        let section = SYNTAX.read(node)?;
        let own_type = section.read("as", |node| node.choice(&TextType::ALL.map(|it| (it.name(), it))))?;
        let (text_type, mut parts) = (own_type.or(outer), Vec::new());
        for (key, node) in section.entries() {
            for (entries, load) in KEYS {
                if entries.iter().any(|entry| entry.key == key.name && entry.beside.is_none()) {
                    let test = load(self, &Definition { key, node, section, text_type })?;
                    parts.push(Matcher { test, optional: false });
                }
            }
        }
        let test = match parts.as_slice() {
            [] if own_type.is_some() => any::load(self, text_type),
            [] => {
                let problem = node.at.problem("this matcher checks nothing");
                return Err(problem.help("to take any value or none, write `any`"));
            }
            [only] => Arc::clone(&only.test),
            _ => Arc::new(all_of::AllOf(parts)),
        };
        Ok(Matcher { test, optional: section.read("optional", Node::flag)?.unwrap_or(false) })
    }

    pub(super) fn param(&self, at: Position, name: &str) -> Result<String, Problem> {
        at.resolve(name, "parameter of this task", self.params.iter().copied()).map(str::to_owned)
    }

    pub(super) fn capture(&self, at: Position, name: &str) -> Result<String, Problem> {
        at.resolve(name, "trusted field", self.declared.captures.iter().copied()).map(str::to_owned)
    }

    /// Checks that a call under this grant can have the argument.
    pub fn argument(&self, at: Position, name: &str) -> Result<String, Problem> {
        if let Some(arguments) = &self.arguments {
            at.resolve(name, "argument of this grant", arguments.iter().map(String::as_str))?;
        }
        Ok(name.to_owned())
    }

    /// Checks the name of a fact, and has that fact read before each call is decided.
    pub(super) fn fact(&mut self, node: &Node) -> Result<String, Problem> {
        let name = node.name_in("fact", self.declared.fact_names.iter().copied())?;
        let Some(fact) = self.declared.facts.get(name) else { return Ok(name.to_owned()) };
        let needed_by_fact = |problem: Problem| Problem {
            message: format!("{}, which the fact `{name}` needs", problem.message),
            ..problem
        };
        for param in &fact.params {
            self.param(node.at, param).map_err(needed_by_fact)?;
        }
        if !fact.arguments.is_empty() && !self.allows_call_facts {
            let why = format!("the fact `{name}` depends on the call's arguments, so `args` cannot use it");
            return Err(node.at.problem(why).help("move this check to `verify`"));
        }
        for argument in &fact.arguments {
            self.argument(node.at, argument).map_err(needed_by_fact)?;
        }
        self.used_facts.push(fact);
        Ok(name.to_owned())
    }
}
