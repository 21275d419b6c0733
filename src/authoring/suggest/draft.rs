//! A policy together with its text, so that a change can be tried on it without touching any file.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::Serialize;
use similar::{DiffTag, TextDiff};
use taskgate_core::policy::{Includes, Policy, ToolLists, built_in};
use taskgate_core::yaml::{Node, NodeKind, Position, SourceFile};

use super::edit::{Edit, Place, Step};
use crate::upstream::config::{load_policy, policy_text};

pub(crate) struct Draft {
    pub(super) policy: Policy,
    /// The policy's own file and then those that it includes, as a position counts them.
    files: Vec<SourceFile>,
    roots: Vec<Node>,
}

/// Lines of a file, and the lines that take their place.
#[derive(Serialize)]
pub(super) struct Replacement {
    pub(super) file: PathBuf,
    /// The first line that is replaced. If `old` is empty, the new lines go before this one.
    pub(super) line: usize,
    pub(super) old: Vec<String>,
    pub(super) new: Vec<String>,
}

impl Draft {
    pub(crate) fn read(path: &Path) -> anyhow::Result<Self> {
        let policy = load_policy(path)?;
        let mut files = Vec::new();
        for (index, path) in [path].into_iter().chain(policy.included.iter().map(|it| &**it)).enumerate() {
            let own_text = built_in(path).filter(|_| index > 0);
            let text = own_text.map_or_else(|| policy_text(path), |text| Ok(text.to_owned()))?;
            files.push(SourceFile { path: path.to_owned(), text });
        }
        Self::load(files, policy.lock)
            .with_context(|| format!("{}: it changed while it was read", path.display()))
    }

    /// Returns `None` if an edit does not fit the text, or if the result does not load.
    pub(super) fn with<'e>(&self, edits: impl IntoIterator<Item = &'e Edit>) -> Option<Self> {
        let mut files = self.files.clone();
        for edit in Edit::merged(edits) {
            let file = files.get_mut(edit.place.file)?;
            file.text = edit.apply(&file.text)?;
        }
        Self::load(files, self.policy.lock.clone())
    }

    fn load(files: Vec<SourceFile>, lock: Option<ToolLists>) -> Option<Self> {
        let roots: Vec<_> = files.iter().map(|file| Node::parse(&file.text).ok()).collect::<Option<_>>()?;
        let (SourceFile { path, text }, root) = (files.first()?, roots.first()?);
        let (folder, mut includes) = (path.parent().unwrap_or(Path::new("")), Includes::default());
        let text_of = |path: &Path| files.iter().find(|file| file.path == path).map(|file| file.text.clone());
        includes.read(root, folder, &mut |path| text_of(path).ok_or_else(String::new)).ok()?;
        let no_lock = ToolLists::default();
        let policy =
            Policy::parse_with(text, root, &includes, folder, lock.as_ref().unwrap_or(&no_lock)).ok()?;
        // Replay trusts recorded findings only under the policy that made them. No draft gets that trust, so two
        // drafts differ only by their edits.
        let hash = policy.hash.chain(b"draft");
        Some(Self { policy: Policy { lock, hash, ..policy }, files, roots })
    }

    pub(super) fn is_built_in(&self, at: Position) -> bool {
        at.file > 0 && self.files.get(at.file).is_some_and(|file| built_in(&file.path).is_some())
    }

    /// The first place that has the value written at this position. An alias gives one value several places.
    pub(super) fn place_of(&self, at: Position) -> Option<Place> {
        let mut written = at;
        written.file = 0;
        let mut found = None;
        visit(self.roots.get(at.file)?, &mut Vec::new(), &mut |node, path| {
            if node.at == written && found.is_none() {
                found = Some(Place { file: at.file, path: path.to_vec() });
            }
        });
        found
    }

    pub(super) fn node(&self, place: &Place) -> Option<&Node> {
        place.path.iter().try_fold(self.roots.get(place.file)?, |node, step| step.take(node))
    }

    /// Whether an alias repeats the list or the mapping that this edit writes into.
    pub(super) fn is_aliased(&self, edit: &Edit) -> bool {
        let holder = if edit.wraps() { edit.place.parent() } else { Some(edit.place.clone()) };
        let holder = std::iter::successors(holder, Place::parent).find_map(|place| self.node(&place));
        let mut count = 0;
        if let Some((holder, root)) = holder.zip(self.roots.get(edit.place.file)) {
            visit(root, &mut Vec::new(), &mut |node, _| count += usize::from(node.at == holder.at));
        }
        count > 1
    }

    /// Whether a capture may vouch for a value by itself. It may not if a `without` treats it as a secret, or if the
    /// policy uses it only together with another check.
    pub(super) fn trusts_alone(&self, capture: &str) -> bool {
        let (mut is_secret, mut uses) = (false, Vec::new());
        for root in &self.roots {
            visit(root, &mut Vec::new(), &mut |node, path| {
                if node.get("seen").or(node.get("within")).is_some_and(|name| name.is_word(capture)) {
                    is_secret |= path.contains(&"without".into());
                    uses.push(is_one_check(node));
                }
            });
        }
        !is_secret && (uses.is_empty() || uses.contains(&true))
    }

    /// What turns this draft into the other. The last lines come first, so that each line number is right in its turn.
    pub(super) fn replacements(&self, other: &Self) -> Vec<Replacement> {
        let mut replacements = Vec::new();
        for (before, after) in self.files.iter().zip(&other.files) {
            let (old, new): (Vec<_>, Vec<_>) = (before.text.lines().collect(), after.text.lines().collect());
            let owned =
                |lines: Option<&[&str]>| lines.into_iter().flatten().map(|it| (*it).to_owned()).collect();
            for operation in
                TextDiff::from_slices(&old, &new).ops().iter().filter(|it| it.tag() != DiffTag::Equal)
            {
                replacements.push(Replacement {
                    file: before.path.clone(),
                    line: operation.old_range().start + 1,
                    old: owned(old.get(operation.old_range())),
                    new: owned(new.get(operation.new_range())),
                });
            }
        }
        replacements.reverse();
        replacements
    }
}

/// Whether a matcher has at most one key that checks something.
pub(super) fn is_one_check(matcher: &Node) -> bool {
    let keys = matcher.entries().into_iter().flatten().map(|(key, _)| key.name.as_str());
    keys.filter(|key| !["as", "optional", "description"].contains(key)).count() <= 1
}

fn visit(node: &Node, path: &mut Vec<Step>, see: &mut impl FnMut(&Node, &[Step])) {
    see(node, path);
    let children: Vec<_> = match &node.kind {
        NodeKind::List(items) => {
            items.iter().enumerate().map(|(index, item)| (Step::Index(index), item)).collect()
        }
        NodeKind::Map(entries) => {
            entries.iter().map(|(key, value)| (key.name.as_str().into(), value)).collect()
        }
        _ => Vec::new(),
    };
    for (step, child) in children {
        path.push(step);
        visit(child, path, see);
        path.pop();
    }
}
