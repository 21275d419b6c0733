//! A policy's `commands`: usage lines that say which options a program may have, and what each of its words is.
//! They describe programs, and allow nothing.

use foldhash::HashMap;

use crate::yaml::Shape::{self, Either, Like, ListOf, Of};
use crate::yaml::{Node, NodeKind, Problem, Syntax, TEXT, entry};

pub static USAGE: Shape = Either(&[TEXT, Of(&SHARED_START)]);
static SHARED_START: Syntax = Syntax::new(
    "usage lines",
    &[
        entry(
            "start",
            Either(&[TEXT, ListOf(&TEXT)]),
            "how these lines start, or several ways in which they may",
        ),
        entry("then", ListOf(&Like(&USAGE)), "how each of them goes on"),
    ],
);
const MAX_USAGES: usize = 10_000;
/// The name under which the lines that start with `RUN` are kept. No program has it.
pub(super) const BY_PATH: &str = "/";

#[derive(Default)]
pub struct Commands {
    usages: Vec<Usage>,
    by_program: HashMap<String, Vec<usize>>,
}

#[derive(Default)]
pub(super) struct Usage {
    /// The first is the program's main name.
    pub(super) programs: Vec<String>,
    /// The words that must follow the program, each with its alternatives.
    pub(super) subcommand: Vec<Vec<String>>,
    pub(super) options: HashMap<String, OptionUsage>,
    /// The command must have an option from each of so many groups.
    pub(super) required_groups: usize,
    /// Whether `-ab` means `-a -b`. That is not so for a program with options such as `-name`.
    pub(super) joins_letters: bool,
    pub(super) operands: Vec<Operand>,
    pub(super) tail: Option<Tail>,
    pub(super) input: Option<Role>,
}

pub(super) struct OptionUsage {
    pub(super) value: Option<Role>,
    /// Whether the value may be left out, and so has to stand in the option's own word.
    pub(super) value_is_optional: bool,
    pub(super) required_group: Option<usize>,
}

pub(super) struct Operand {
    pub(super) role: Role,
    pub(super) is_optional: bool,
    pub(super) repeats: bool,
}

/// What a word is to the program. docs/reference/shell.md describes each.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Role {
    OneOf(Vec<String>),
    Text,
    Number,
    Read,
    Write,
    Run,
    Argument,
    Revision,
    Search,
    Names,
    SkippedNames,
    Negated,
    Target,
    Folder,
    Module,
    Code,
    Shell,
    Sed,
    Awk,
    Patch,
    Found,
    /// A kind of value that the policy names, in lower case.
    Other(String),
}

/// What takes all the remaining words, whatever they look like.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tail {
    Command,
    Subcommand,
    Find,
    Words,
    Arguments,
    ArgumentsAfterDashes,
}

impl Commands {
    pub fn load<'a>(sections: impl Iterator<Item = &'a Node>) -> Result<Self, Problem> {
        let mut commands = Self::default();
        for section in sections {
            section.list()?.iter().try_for_each(|node| commands.add("", node))?;
        }
        Ok(commands)
    }

    fn add(&mut self, start: &str, node: &Node) -> Result<(), Problem> {
        if let NodeKind::Map(_) = node.kind {
            let section = SHARED_START.read(node)?;
            for own_start in section.require("start")?.items() {
                let start = format!("{start} {}", own_start.text()?);
                section.require("then")?.list()?.iter().try_for_each(|node| self.add(&start, node))?;
            }
            return Ok(());
        }
        if self.usages.len() == MAX_USAGES {
            return Err(node.at.problem(format!("a policy may have at most {MAX_USAGES} usage lines")));
        }
        let usage = Usage::parse(&format!("{start} {}", node.text()?)).map_err(|why| {
            node.at
                .problem(format!("not a usage line: {why}"))
                .help("write it like `head [-q -v] [-n NUMBER] [READ...]`")
        })?;
        for program in &usage.programs {
            self.by_program.entry(program.clone()).or_default().push(self.usages.len());
        }
        self.usages.push(usage);
        Ok(())
    }

    pub fn programs(&self) -> impl Iterator<Item = &str> + Clone {
        self.usages.iter().flat_map(|usage| &usage.programs).map(|it| if it == BY_PATH { "RUN" } else { it })
    }

    /// The kinds of value that these lines name, besides the built-in ones.
    pub fn other_kinds(&self) -> impl Iterator<Item = &str> + Clone {
        let roles = self.usages.iter().flat_map(|usage| {
            let values = usage.options.values().filter_map(|option| option.value.as_ref());
            values.chain(usage.operands.iter().map(|operand| &operand.role)).chain(&usage.input)
        });
        roles.filter_map(|role| if let Role::Other(kind) = role { Some(kind.as_str()) } else { None })
    }

    pub(super) fn of(&self, program: &str) -> impl Iterator<Item = &Usage> {
        self.by_program.get(program).into_iter().flatten().filter_map(|index| self.usages.get(*index))
    }
}

impl Usage {
    fn parse(line: &str) -> Result<Self, String> {
        let mut items = items(line)?.into_iter().peekable();
        let programs = match items.next() {
            Some((None, "RUN")) => vec![BY_PATH.to_owned()],
            Some((None, names)) if !names.contains('/') && !names.starts_with('-') => alternatives(names),
            _ => return Err("it must start with a program's name".to_owned()),
        };
        let mut usage = Self { programs, ..Self::default() };
        let is_literal = |(bracket, text): &(Option<char>, &str)| {
            bracket.is_none()
                && !text.starts_with('<')
                && !text.ends_with("...")
                && !is_placeholder(text)
                && *text != "--"
        };
        while let Some((_, word)) = items.next_if(is_literal) {
            usage.subcommand.push(alternatives(word));
        }
        while let Some((bracket, text)) = items.next() {
            match (bracket, text) {
                (Some(_), _) if text.starts_with('-') && text != "-" => {
                    usage.add_options(text, bracket == Some('('))?
                }
                (None, _) if let Some(name) = text.strip_prefix('<') => usage.input = Some(Role::parse(name)),
                _ if usage.tail.is_some() => {
                    return Err(format!("`{text}` follows a placeholder that takes all the rest"));
                }
                (None, "--") if items.next_if_eq(&(None, "...")).is_some() => {
                    usage.tail = Some(Tail::ArgumentsAfterDashes)
                }
                (None, "...") => usage.tail = Some(Tail::Arguments),
                (None, "COMMAND") => usage.tail = Some(Tail::Command),
                (None, "SUBCOMMAND") => usage.tail = Some(Tail::Subcommand),
                (None, "FIND") => usage.tail = Some(Tail::Find),
                (None, "WORDS") => usage.tail = Some(Tail::Words),
                _ if text.contains(' ') || bracket == Some('(') || text.starts_with('-') && text != "-" => {
                    return Err(format!("`{text}` is neither one operand nor a list of options in brackets"));
                }
                _ => usage.operands.push(Operand {
                    role: Role::parse(text.strip_suffix("...").unwrap_or(text)),
                    is_optional: bracket.is_some(),
                    repeats: text.ends_with("..."),
                }),
            }
        }
        if usage.operands.iter().filter(|operand| operand.repeats).count() > 1 {
            return Err("only one operand may repeat".to_owned());
        }
        let takes_the_rest = usage.tail.is_some_and(|tail| tail != Tail::ArgumentsAfterDashes);
        if takes_the_rest && usage.operands.iter().any(|operand| operand.is_optional || operand.repeats) {
            return Err(
                "an operand cannot be optional or repeat before a placeholder that takes all the rest"
                    .to_owned(),
            );
        }
        usage.joins_letters =
            usage.options.keys().all(|it| it.starts_with("--") || it.len() == 2 || it == "-NUMBER");
        Ok(usage)
    }

    /// Reads `-a -b --all`, `-n --lines NUMBER` or `--color=TEXT`.
    fn add_options(&mut self, text: &str, is_required: bool) -> Result<(), String> {
        let mut words: Vec<_> = text.split_whitespace().collect();
        let shared_value = words.pop_if(|last| !last.starts_with('-')).map(Role::parse);
        let required_group = is_required.then_some(self.required_groups);
        self.required_groups += usize::from(is_required);
        for word in words {
            let (name, own_value) =
                word.split_once('=').map_or((word, None), |(name, it)| (name, Some(Role::parse(it))));
            if !name.starts_with('-')
                || matches!(name, "-" | "--")
                || own_value.is_some() && shared_value.is_some()
            {
                return Err(format!("in `{text}`, `{word}` is not an option, or has two values"));
            }
            let value_is_optional = own_value.is_some();
            let option =
                OptionUsage { value: own_value.or(shared_value.clone()), value_is_optional, required_group };
            if self.options.insert(name.to_owned(), option).is_some() {
                return Err(format!("it has the option `{name}` twice"));
            }
        }
        Ok(())
    }
}

impl Role {
    fn parse(text: &str) -> Self {
        match text {
            "TEXT" => Self::Text,
            "NUMBER" => Self::Number,
            "READ" => Self::Read,
            "WRITE" => Self::Write,
            "RUN" => Self::Run,
            "ARGUMENT" => Self::Argument,
            "REVISION" => Self::Revision,
            "SEARCH" => Self::Search,
            "NAMES" => Self::Names,
            "SKIPPED" => Self::SkippedNames,
            "NEGATED" => Self::Negated,
            "TARGET" => Self::Target,
            "FOLDER" => Self::Folder,
            "MODULE" => Self::Module,
            "CODE" => Self::Code,
            "SHELL" => Self::Shell,
            "SED" => Self::Sed,
            "AWK" => Self::Awk,
            "PATCH" => Self::Patch,
            "FOUND" => Self::Found,
            _ if is_placeholder(text) => Self::Other(text.to_ascii_lowercase()),
            _ => Self::OneOf(alternatives(text)),
        }
    }
}

fn is_placeholder(text: &str) -> bool {
    text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}

/// Reads `a|b`. Two single quotes stand for an empty word.
fn alternatives(text: &str) -> Vec<String> {
    text.split('|').map(|word| if word == "''" { "" } else { word }.to_owned()).collect()
}

/// Splits a line into words and groups, each with the bracket that opens it.
fn items(mut line: &str) -> Result<Vec<(Option<char>, &str)>, String> {
    let mut items = Vec::new();
    while let Some(first) = line.trim_start().chars().next() {
        line = line.trim_start();
        let closing = [('[', ']'), ('(', ')')].into_iter().find(|(opening, _)| *opening == first);
        let (text, rest) = match closing {
            Some((_, closing)) => line
                .get(1..)
                .and_then(|it| it.split_once(closing))
                .ok_or(format!("a `{first}` is not closed"))?,
            None => line.split_once(char::is_whitespace).unwrap_or((line, "")),
        };
        if text.trim().is_empty() || text.contains(['[', ']', '(', ')']) {
            return Err(format!("the brackets at `{text}` are empty or nested"));
        }
        items.push((closing.map(|_| first), text.trim()));
        line = rest;
    }
    Ok(items)
}
