//! Reads the files that a policy's `include` names, and gathers the named rules of all of them.

use std::path::{Component, Path, PathBuf};

use super::syntax;
use crate::digest::Digest;
use crate::matchers::{NamedRules, STD_PREFIX};
use crate::yaml::{Node, Position, Problem, SourceFile};

/// The text of the rules that are built into taskgate.
pub const STD_RULES: &str = include_str!("../../data/std.yaml");
const STD: &str = "std";
const MAX_FILES: usize = 64;

/// Gives the text of a file, or says why it cannot be read.
pub type ReadFile<'a> = &'a mut dyn FnMut(&Path) -> Result<String, String>;

/// The files that a policy includes, directly or through other files. Each is here once.
#[derive(Default)]
pub struct Includes {
    /// These are in the order in which [`Position::file`] counts them.
    pub files: Vec<SourceFile>,
    roots: Vec<Node>,
    /// The files whose own `include` is being read.
    unfinished: Vec<PathBuf>,
}

impl Includes {
    /// Reads what `root` includes. Relative paths start at `folder`. After a problem, `files` still has the file
    /// that the problem points into.
    pub fn read(&mut self, root: &Node, folder: &Path, read_file: ReadFile) -> Result<(), Problem> {
        for entry in root.get("include").map_or(&[][..], Node::items) {
            let name = entry.text()?;
            let path = if name == STD { PathBuf::from(STD) } else { simplified(&folder.join(name)) };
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
            let text = if name == STD { Ok(STD_RULES.to_owned()) } else { read_file(&path) };
            let text = text.map_err(|why| {
                let help = "write `std` for the built-in rules, or a path from this file's folder";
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
