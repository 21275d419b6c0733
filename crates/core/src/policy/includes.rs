//! Reads the files that a policy's `include` names, and gathers the named rules and the usage lines of all of them.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use super::syntax;
use crate::digest::Digest;
use crate::matchers::{NamedRules, STD_PREFIX};
use crate::shell::Commands;
use crate::yaml::{Node, NodeKind, Position, Problem, SourceFile};

const STD: &str = "std";
/// The name of the built-in policy for coding agents. It is a whole policy, which the one that includes it extends.
pub const CODING_AGENT: &str = "coding-agent";
const BUILT_IN: [(&str, &str); 3] = [
    (STD, include_str!("../../data/std.yaml")),
    ("commands", include_str!("../../data/commands.yaml")),
    (CODING_AGENT, include_str!("../../data/coding-agent.yaml")),
];
const MAX_FILES: usize = 64;

/// The text that `include` takes for this name, if it is built into taskgate.
pub fn built_in(name: &Path) -> Option<&'static str> {
    BUILT_IN.iter().find(|(known, _)| name == Path::new(known)).map(|(_, text)| *text)
}

/// Gives the text of a file, or says why it cannot be read.
pub type ReadFile<'a> = &'a mut dyn FnMut(&Path) -> Result<String, String>;

/// The files that a policy includes, directly or through other files. Each is here once.
#[derive(Default)]
pub struct Includes {
    /// These are in the order in which [`Position::file`] counts them.
    pub files: Vec<SourceFile>,
    roots: Vec<Node>,
    /// The whole policy that is included, if there is one.
    base: Option<Node>,
    /// The files whose own `include` is being read.
    unfinished: Vec<PathBuf>,
}

impl Includes {
    /// Reads what `root` includes. Relative paths start at `folder`. After a problem, `files` still has the file
    /// that the problem points into.
    pub fn read(&mut self, root: &Node, folder: &Path, read_file: ReadFile) -> Result<(), Problem> {
        for entry in root.get("include").map_or(&[][..], Node::items) {
            let name = entry.text()?;
            let text = built_in(Path::new(name));
            let path = if text.is_some() { PathBuf::from(name) } else { simplified(&folder.join(name)) };
            if self.unfinished.contains(&path) {
                return Err(entry
                    .at
                    .problem(format!("`{name}` includes itself, directly or through other files")));
            }
            if self.files.iter().any(|file| file.path == path) {
                continue;
            }
            if self.files.len() == MAX_FILES {
                return Err(entry.at.problem(format!("a policy may include at most {MAX_FILES} files")));
            }
            let text = text.map_or_else(|| read_file(&path), |text| Ok(text.to_owned()));
            let text = text.map_err(|why| {
                let help = "write `std`, `commands` or `coding-agent` for what is built in, or a path from this file's folder";
                entry.at.problem(format!("`{name}` cannot be read: {why}")).help(help)
            })?;
            let included = self.add(&path, text)?;
            self.unfinished.push(path.clone());
            self.read(&included, path.parent().unwrap_or(folder), read_file)?;
            self.unfinished.pop();
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, text: String) -> Result<Node, Problem> {
        let parsed = Node::parse(&text);
        self.files.push(SourceFile { path: path.to_owned(), text });
        let file = self.files.len();
        let mut root = parsed.map_err(|mut problem| {
            problem.at.file = file;
            problem
        })?;
        root.set_file(file);
        if path == Path::new(CODING_AGENT) {
            return Ok(self.base.insert(root).clone());
        }
        // Any other key would be ignored, and a flow that is ignored protects nothing.
        if let Some(version) = syntax::RULES_FILE.read(&root)?.get("version") {
            syntax::check_version(version)?;
        }
        self.roots.push(root.clone());
        Ok(root)
    }

    /// The hash of a policy with this text. It changes whenever an included text does.
    pub(super) fn hash(&self, text: &str) -> Digest {
        self.files.iter().fold(Digest::of(text), |hash, file| hash.chain(file.text.as_bytes()))
    }

    /// The policy together with the whole one that it includes.
    pub(super) fn laid_over_base<'a>(&self, policy: &'a Node) -> Cow<'a, Node> {
        self.base.as_ref().map_or(Cow::Borrowed(policy), |base| Cow::Owned(laid_over(policy, base)))
    }

    /// The policy's own usage lines come first, since the first line that fits a command counts.
    pub(super) fn commands(&self, policy: &Node) -> Result<Commands, Problem> {
        let (built_in, files): (Vec<_>, Vec<_>) = self.roots.iter().partition(|root| {
            let file = self.files.get(root.at.file.wrapping_sub(1));
            file.is_some_and(|file| built_in(&file.path).is_some())
        });
        Commands::load(
            [policy].into_iter().chain(files).chain(built_in).filter_map(|root| root.get("commands")),
        )
    }

    /// The named rules of the included files, and then those of the policy itself.
    pub(super) fn rules<'a>(&'a self, policy: &'a Node) -> Result<NamedRules<'a>, Problem> {
        let std_file = self.files.iter().position(|file| file.path == Path::new(STD)).map(|index| index + 1);
        let mut rules = NamedRules { std_file, ..NamedRules::default() };
        for section in self.roots.iter().chain([policy]).filter_map(|root| root.get("rules")) {
            for (key, node) in section.entries()? {
                if key.name.starts_with(STD_PREFIX) && Some(key.at.file) != std_file {
                    return Err(key.at.problem(format!(
                        "names that start with `{STD_PREFIX}` are for the built-in rules"
                    )));
                }
                if let Some(earlier) = rules.by_name.insert(&key.name, node) {
                    let place = self.place(earlier.at);
                    return Err(key
                        .at
                        .problem(format!("there is already a rule named `{}`, in {place}", key.name)));
                }
            }
        }
        Ok(rules)
    }

    fn place(&self, at: Position) -> String {
        let file = at.file.checked_sub(1).and_then(|index| self.files.get(index));
        file.map_or("the policy".to_owned(), |file| file.path.display().to_string())
    }
}

/// Mappings are merged key by key, and what is added to a list goes before its items. Any other value is replaced.
fn laid_over(own: &Node, base: &Node) -> Node {
    let kind = match (&own.kind, &base.kind) {
        (NodeKind::Null, _) => return base.clone(),
        (NodeKind::Map(entries), NodeKind::Map(base_entries)) => {
            let merged = entries.iter().map(|(key, node)| {
                (key.clone(), base.get(&key.name).map_or_else(|| node.clone(), |base| laid_over(node, base)))
            });
            let others = base_entries.iter().filter(|(key, _)| own.get(&key.name).is_none());
            NodeKind::Map(merged.chain(others.cloned()).collect())
        }
        (_, NodeKind::List(items)) => NodeKind::List([own.items(), items].concat()),
        _ => own.kind.clone(),
    };
    Node { at: own.at, kind }
}

/// Drops each `.`, and each `..` together with the name before it, so that one file has one path.
fn simplified(path: &Path) -> PathBuf {
    let mut simple = PathBuf::from(if path.is_absolute() { "" } else { "." });
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if simple.file_name().is_some() => drop(simple.pop()),
            other => simple.push(other),
        }
    }
    simple
}
