//! What the disk says about the paths in a call. It is an input of the decision, like a fact: the caller supplies it, and
//! the call's record keeps each answer, so that a replay needs no disk.

mod declared;

use std::cell::RefCell;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

pub use self::declared::DeclaredFiles;
use crate::no_match::NoMatch;
use crate::work::{Price, WorkBudget};

/// No system takes a longer path.
const MAX_PATH_BYTES: usize = 4096;
/// Linux gives up after as many links.
const MAX_LINKS: usize = 40;
/// How many names one pattern may match in one folder.
const MAX_NAMES: usize = 2_000;
/// One question to the disk. The price is the same in a replay, which asks the record.
const QUESTION_PRICE: Price = Price::new(15_000, 100, 0);

/// The two questions that the guard asks of a disk. Each takes an absolute path.
pub trait FileSystem: Send + Sync + std::panic::RefUnwindSafe {
    /// Where this symbolic link points. It is `Ok(None)` for anything else, and for a path that does not exist.
    fn link_target(&self, path: &str) -> Result<Option<String>, Unreadable>;

    /// The names in this folder. There are none if it is a file or does not exist.
    fn names_in(&self, folder: &str) -> Result<Vec<String>, Unreadable>;
}

/// The disk gave no usable answer.
#[derive(Debug)]
pub struct Unreadable;

/// The disk on which a call would run.
#[derive(Clone)]
pub struct Disk {
    known: DiskFindings,
    /// Without this, only what is `known` can be answered.
    files: Option<Arc<dyn FileSystem>>,
}

impl std::fmt::Debug for Disk {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.known.fmt(f)
    }
}

impl Disk {
    /// `folder` is where the call's relative paths start, and `home` is what `~` stands for. Both are absolute.
    pub fn new(files: Arc<dyn FileSystem>, folder: Option<String>, home: Option<String>) -> Self {
        Self { known: DiskFindings { folder, home, ..DiskFindings::default() }, files: Some(files) }
    }

    /// The disk as a recorded call saw it. A check that needs to know more is undecided.
    pub fn recorded(findings: DiskFindings) -> Self {
        Self { known: findings, files: None }
    }
}

/// The answers that one decision got. An answer of `None` means that the disk could not be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiskFindings {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home: Option<String>,
    /// The paths that lead through no symbolic link.
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub direct: IndexSet<String>,
    /// Where each of the other paths really leads.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub linked: IndexMap<String, Option<String>>,
    /// For each `FOLDER/PATTERN`, the names that match.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub names: IndexMap<String, Option<Vec<String>>>,
}

impl DiskFindings {
    /// Drops the answers, which repeat parts of the call's arguments.
    pub(crate) fn forget_paths(&mut self) {
        *self = Self { folder: self.folder.take(), home: self.home.take(), ..Self::default() };
    }
}

/// One decision's view of the disk. It asks each question once.
pub struct DiskReader<'a> {
    disk: Option<&'a Disk>,
    answers: RefCell<DiskFindings>,
}

impl<'a> DiskReader<'a> {
    pub fn new(disk: Option<&'a Disk>) -> Self {
        Self { disk, answers: RefCell::default() }
    }

    pub(crate) fn folder(&self) -> Option<&'a str> {
        self.disk?.known.folder.as_deref()
    }

    pub(crate) fn home(&self) -> Option<&'a str> {
        self.disk?.known.home.as_deref()
    }

    /// Where an absolute path really leads. With no disk, no path has a link in it.
    pub(crate) fn real_path(&self, path: &str, work: &WorkBudget) -> Result<Option<String>, NoMatch> {
        work.spend_on_text(path, Price::new(200, 10, 0))?;
        if path.len() > MAX_PATH_BYTES || path.contains('\0') || !path.starts_with('/') {
            return Ok(None);
        }
        let (simple, mut answers) = (simplified(path), self.answers.borrow_mut());
        let Some(disk) = self.disk else { return Ok(follow_links(path, &DeclaredFiles::default()).ok()) };
        let look_up = |known: &DiskFindings| match known.direct.contains(path) {
            true => Some(Some(simple.clone())),
            false => known.linked.get(path).cloned(),
        };
        if let Some(real) = look_up(&answers) {
            return Ok(real);
        }
        work.spend_on_text(path, QUESTION_PRICE)?;
        let real = match &disk.files {
            Some(files) => follow_links(path, &**files).ok(),
            None => look_up(&disk.known).ok_or(NoMatch::UNDECIDED)?,
        };
        if real.as_ref() == Some(&simple) {
            answers.direct.insert(path.to_owned());
        } else {
            answers.linked.insert(path.to_owned(), real.clone());
        }
        Ok(real)
    }

    /// The names in a folder that match a pattern with `*` and `?`, in order. It is `None` if they cannot be had.
    pub(crate) fn names(
        &self,
        folder: &str,
        pattern: &str,
        work: &WorkBudget,
    ) -> Result<Option<Vec<String>>, NoMatch> {
        let question = join(folder, pattern);
        let Some(disk) = self.disk.filter(|_| question.len() <= MAX_PATH_BYTES) else { return Ok(None) };
        let mut answers = self.answers.borrow_mut();
        work.spend_on_text(&question, QUESTION_PRICE)?;
        let names = match (answers.names.get(&question), &disk.files) {
            (Some(names), _) => names.clone(),
            (None, Some(files)) => matching_names(&**files, folder, pattern),
            (None, None) => disk.known.names.get(&question).cloned().ok_or(NoMatch::UNDECIDED)?,
        };
        names.iter().flatten().try_for_each(|name| work.spend_on_text(name, Price::COPY))?;
        answers.names.insert(question, names.clone());
        Ok(names)
    }

    pub(crate) fn is_present(&self) -> bool {
        self.disk.is_some()
    }

    /// What the record of the call keeps.
    pub(crate) fn take_findings(&self) -> Option<Box<DiskFindings>> {
        let DiskFindings { folder, home, .. } = &self.disk?.known;
        Some(Box::new(DiskFindings { folder: folder.clone(), home: home.clone(), ..self.answers.take() }))
    }
}

fn matching_names(files: &dyn FileSystem, folder: &str, pattern: &str) -> Option<Vec<String>> {
    let real = follow_links(folder, files).ok().filter(|real| !depends_on_the_reader(real))?;
    let (mut names, pattern) = (files.names_in(&real).ok()?, WildMatch::new(pattern));
    names.retain(|name| pattern.matches(name));
    names.sort_unstable();
    (names.len() <= MAX_NAMES).then_some(names)
}

/// Resolves a path as the kernel does, one name at a time. The part that does not exist yet stays as it is written.
fn follow_links(path: &str, files: &dyn FileSystem) -> Result<String, Unreadable> {
    let mut pending: Vec<_> = path.rsplit('/').map(str::to_owned).collect();
    let (mut real, mut links) = (String::new(), 0);
    while let Some(name) = pending.pop() {
        match name.as_str() {
            "" | "." => continue,
            ".." if depends_on_the_reader(&real) => return Err(Unreadable),
            ".." => real.truncate(real.rfind('/').unwrap_or(0)),
            _ => {
                let parent_length = real.len();
                real.extend(["/", &name]);
                if !depends_on_the_reader(&real)
                    && let Some(target) = files.link_target(&real)?
                {
                    links += 1;
                    real.truncate(if target.starts_with('/') { 0 } else { parent_length });
                    pending.extend(target.rsplit('/').map(str::to_owned));
                }
            }
        }
        if links > MAX_LINKS || real.len() > MAX_PATH_BYTES {
            return Err(Unreadable);
        }
    }
    Ok(if real.is_empty() { "/".to_owned() } else { real })
}

/// A link such as `/proc/self/cwd` or `/dev/fd/3` leads somewhere else for the guard than for the tool.
fn depends_on_the_reader(path: &str) -> bool {
    matches!(path.split('/').nth(1), Some("proc" | "dev"))
}

/// The path as seen from a folder. An absolute path stays as it is.
pub(crate) fn join(folder: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", folder.trim_end_matches('/')) }
}

/// An absolute path without `.`, and with each `..` taken as undoing the name before it.
pub(crate) fn simplified(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." {
            names.pop();
        } else {
            names.push(name);
        }
    }
    format!("/{}", names.join("/"))
}

/// Whether a path is the folder or lies below it. Both are [simplified].
pub(crate) fn lies_in(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk() -> Disk {
        let links =
            [("/p/up", ".."), ("/p/loop", "loop"), ("/p/new", "/etc/new"), ("/p/me", "/proc/self/cwd")];
        let links = links.map(|(path, target)| (path.to_owned(), target.to_owned())).into();
        let files = DeclaredFiles { files: vec!["/p/a.py".into(), "/p/src/b.py".into()], links };
        Disk::new(Arc::new(files), Some("/p".into()), None)
    }

    #[test]
    fn a_path_is_resolved_as_the_kernel_does() {
        let disk = disk();
        let reader = DiskReader::new(Some(&disk));
        for (path, real) in [
            ("/p/./src//../a.py", Some("/p/a.py")),
            ("/p/up/x", Some("/x")),
            ("/p/new/../x", Some("/etc/x")),
            ("/p/missing/../up/p/up", Some("/")),
            ("/p/me/x", Some("/proc/self/cwd/x")),
            ("/p/me/../../../p/x", None),
            ("/p/loop", None),
        ] {
            assert_eq!(reader.real_path(path, &WorkBudget::full()).unwrap().as_deref(), real, "{path}");
        }
    }

    #[test]
    fn a_record_gives_the_same_answers_at_the_same_price_and_no_others() {
        let ask = |disk: &Disk| {
            let (reader, work) = (DiskReader::new(Some(disk)), WorkBudget::full());
            let paths = ["/p/up/x", "/p/a.py", "/p/loop"].map(|path| reader.real_path(path, &work));
            (paths, reader.names("/p", "*.py", &work), work.spent(), reader.take_findings().unwrap())
        };
        let live = ask(&disk());
        assert_eq!(live.1, Ok(Some(vec!["a.py".to_owned()])));
        let stored = serde_json::from_str(&serde_json::to_string(&live.3).unwrap()).unwrap();
        let recorded = Disk::recorded(stored);
        assert_eq!(ask(&recorded), live);
        let other = DiskReader::new(Some(&recorded)).real_path("/p/b", &WorkBudget::full());
        assert_eq!(other, Err(NoMatch::UNDECIDED));
    }
}
