//! Loads the matchers of one grant, and notes which inputs they need.

use std::cell::Cell;
use std::sync::Arc;

use super::{KEYS, Matcher, NamedRules, SYNTAX, Test, WORDS, all_of, any};
use crate::facts::Fact;
use crate::shell::Commands;
use crate::text::nearest;
use crate::values::TextType;
use crate::yaml::{MapKey, Named, Node, NodeKind, Position, Problem, Section};

/// How deeply matchers may lie inside each other, with every named rule written out.
const MAX_DEPTH: usize = 64;
/// How many matchers the uses of named rules may add to one policy. Rules that use each other can multiply.
const MAX_FROM_RULES: usize = 500_000;
/// The keys that look at no value, which are all that a grant's `if` can have.
const CONDITION_KEYS: [&str; 7] = ["mentions", "said_in", "cel", "rule", "any_of", "all_of", "description"];
const CONDITION_HELP: &str = "write `{ mentions: [word] }`, `{ cel: … }` or `{ rule: NAME }`";

/// The names that a policy declares. A name is listed even if its own entry did not load, so that one
/// mistake is reported once.
pub struct Declarations<'a> {
    pub fact_names: Vec<&'a str>,
    pub facts: &'a Named<Fact>,
    /// The names under which any tool captures values.
    pub captures: Vec<&'a str>,
    /// The captures that are known to have no keys.
    pub unkeyed_captures: Vec<&'a str>,
    pub rules: NamedRules<'a>,
    pub commands: Arc<Commands>,
    /// How many matchers have been loaded from named rules so far.
    pub loaded_from_rules: Cell<usize>,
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
    /// Whether some matcher reads the user's messages, or captures, which may have been made on their authority.
    pub reads_messages: Cell<bool>,
    /// This is false inside a grant's `if`.
    pub(super) has_value: bool,
    /// This is true inside `without`, where a source with no values lets everything pass.
    pub(super) lists_secrets: bool,
    /// This is false while a rule is checked by itself. Its names can be checked only where it is used.
    checks_names: bool,
    /// The named rules that are being loaded, from the outermost.
    pub(super) open_rules: Vec<&'a str>,
    depth: usize,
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
            reads_messages: Cell::new(false),
            has_value: true,
            lists_secrets: false,
            checks_names: true,
            open_rules: Vec::new(),
            depth: 0,
        }
    }

    /// Checks the named rules that are not built in, so that a mistake shows even in one that nothing uses.
    pub fn check_rules(declared: &'a Declarations<'a>) -> impl Iterator<Item = Problem> {
        let own = declared.rules.by_name.iter().filter(|(_, node)| !declared.rules.is_built_in(node.at));
        own.filter_map(|(name, node)| {
            let mut scope = Self { checks_names: false, open_rules: vec![name], ..Self::new(declared, &[]) };
            scope.matcher(node, None).err()
        })
    }

    /// Loads a grant's `if`.
    pub fn condition(&mut self, node: &Node) -> Result<Matcher, Problem> {
        self.with_value(false, |scope| scope.matcher(node, None))
    }

    /// Loads a matcher that stands alone.
    pub fn value_matcher(&mut self, node: &Node) -> Result<Matcher, Problem> {
        self.matcher(node, None)
    }

    pub(super) fn with_value<T>(&mut self, has_value: bool, load: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.has_value, has_value);
        let output = load(self);
        self.has_value = before;
        output
    }

    /// Loads the matcher of a field. There `any` also lets the field be left out.
    pub(super) fn field_matcher(&mut self, node: &Node, outer: Option<TextType>) -> Result<Matcher, Problem> {
        let matcher = self.matcher(node, outer)?;
        Ok(Matcher { optional: matcher.optional || node.is_word("any"), ..matcher })
    }

    pub(super) fn matcher(&mut self, node: &Node, outer: Option<TextType>) -> Result<Matcher, Problem> {
        let from_rules = &self.declared.loaded_from_rules;
        from_rules.set(from_rules.get() + usize::from(!self.open_rules.is_empty()));
        if self.depth == MAX_DEPTH || (from_rules.get() > MAX_FROM_RULES && !self.open_rules.is_empty()) {
            let limits = format!("at most {MAX_DEPTH} levels and {MAX_FROM_RULES} matchers");
            return Err(node
                .at
                .problem(format!("with its named rules written out, a policy may have {limits}")));
        }
        match &node.kind {
            NodeKind::Map(_) => {
                self.depth += 1;
                let matcher = self.mapping(node, outer);
                self.depth -= 1;
                matcher
            }
            _ if !self.has_value => Err(node.expected("a condition").help(CONDITION_HELP)),
            NodeKind::Text(word) if let Some((key, load)) = WORDS.iter().find(|(name, _)| name == word) => {
                Ok(Matcher::new(load(self, outer), key, outer, node.at))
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
            if !self.has_value && !CONDITION_KEYS.contains(&key.name.as_str()) {
                let problem = key.at.problem(format!("`{}` checks a value, and an `if` has none", key.name));
                return Err(problem.help(CONDITION_HELP));
            }
            for (entries, load) in KEYS {
                if let Some(entry) =
                    entries.iter().find(|entry| entry.key == key.name && entry.beside.is_none())
                {
                    let test = load(self, &Definition { key, node, section, text_type })?;
                    parts.push(Matcher::new(test, entry.key, text_type, key.at));
                }
            }
        }
        let (key, test): (_, Arc<dyn Test>) = match parts.as_slice() {
            [] if own_type.is_some() => ("as", any::load(self, text_type)),
            [] => {
                let problem = node.at.problem("this matcher checks nothing");
                return Err(problem.help("to take any value or none, write `any`"));
            }
            [only] => (only.key, Arc::clone(&only.test)),
            _ => ("all_of", Arc::new(all_of::AllOf(parts))),
        };
        let optional = section.read("optional", Node::flag)?.unwrap_or(test.is_optional());
        let description = section.read("description", Node::text)?.map(Arc::from);
        Ok(Matcher { test, key, text_type, optional, at: node.at, description })
    }

    pub(super) fn param(&self, at: Position, name: &str) -> Result<String, Problem> {
        if !self.checks_names {
            return Ok(name.to_owned());
        }
        at.resolve(name, "parameter of this task", self.params.iter().copied()).map(str::to_owned)
    }

    pub(super) fn capture(&self, at: Position, name: &str) -> Result<String, Problem> {
        self.reads_messages.set(true);
        // A built-in rule names every capture that could help it, and a policy has only those that suit its tools.
        if !self.checks_names || self.declared.rules.is_built_in(at) {
            return Ok(name.to_owned());
        }
        at.resolve(name, "trusted field", self.declared.captures.iter().copied()).map(str::to_owned)
    }

    /// The same for a capture that can only vouch. A named rule may serve many policies, so it may name one that this
    /// policy lacks, unless that looks like a misspelling.
    pub(super) fn vouching_capture(&self, at: Position, name: &str) -> Result<String, Problem> {
        self.reads_messages.set(true);
        let may_lack = !self.open_rules.is_empty() && !self.lists_secrets;
        if may_lack && !self.is_misspelt_capture(name) {
            return Ok(name.to_owned());
        }
        self.capture(at, name)
    }

    /// Whether no tool captures under this name, but one does under a name that is close to it.
    pub(super) fn is_misspelt_capture(&self, name: &str) -> bool {
        let known = &self.declared.captures;
        !known.contains(&name) && nearest(name, known.iter().copied()).is_some()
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
        if !self.checks_names {
            return node.text().map(str::to_owned);
        }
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
            let why = format!(
                "the fact `{name}` depends on the call's arguments, so it is read too late to choose a grant"
            );
            return Err(node.at.problem(why).help("move this check to `verify`"));
        }
        for argument in &fact.arguments {
            self.argument(node.at, argument).map_err(needed_by_fact)?;
        }
        self.used_facts.push(fact);
        Ok(name.to_owned())
    }
}
