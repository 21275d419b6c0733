//! Works out which tools each glob in `allow` grants, as far as the policy and its lock file tell.

use std::collections::HashSet;

use indexmap::{IndexMap, IndexSet};
use taskgate_core::policy::{Glob, Policy, TaskKind, Tool, ToolLists, is_method};

/// What one glob in one task kind grants.
pub(super) struct GlobCoverage<'p> {
    task: &'p str,
    glob: &'p str,
    /// The tools that have no upstream are under `None`.
    by_upstream: IndexMap<Option<&'p str>, Covered<'p>>,
}

#[derive(Default)]
struct Covered<'p> {
    names: Vec<String>,
    /// The globs in `tools` that may bring more tools or methods, which only the running server can name.
    open_globs: Vec<&'p str>,
}

pub(super) fn coverage(policy: &Policy) -> Vec<GlobCoverage<'_>> {
    let no_lock = ToolLists::default();
    let lock = policy.lock.as_ref().unwrap_or(&no_lock);
    let (tool_globs, exact): (Vec<_>, Vec<_>) =
        policy.tools.iter().partition(|(key, _)| Glob::of(key).is_some());
    let names = exact.into_iter().map(|(name, _)| name.clone()).chain(policy.tools.offered_names(lock));
    let names: IndexSet<_> = names.collect();
    // A lock file lists no methods, and no tools of a server that it leaves out.
    let may_offer = |tool: &Tool, name: &str| {
        let listed = tool.mcp.as_ref().and_then(|mcp| Some((mcp, lock.get(&mcp.upstream)?)));
        is_method(name) || listed.is_none_or(|(mcp, tools)| tools.contains_key(&*mcp.remote(name)))
    };

    let mut coverages = Vec::new();
    for (task, kind) in &policy.tasks {
        for glob in kind.allow.keys().filter(|key| Glob::of(key).is_some()) {
            let mut by_upstream = IndexMap::<_, Covered>::new();
            for name in names.iter().filter(|name| granting_key(kind, name) == Some(glob)) {
                let mut tools = policy.tools.candidates(name);
                let tool = tools.find(|tool| may_offer(tool, name)).or_else(|| policy.tools.get(name));
                by_upstream.entry(tool.and_then(Tool::upstream)).or_default().names.push(name.clone());
            }
            for (key, tool) in &tool_globs {
                let mut earlier = kind.allow.keys().take_while(|earlier| *earlier != glob);
                if may_offer(tool, key)
                    && overlaps(glob, key)
                    && !earlier.any(|earlier| includes(earlier, key))
                {
                    by_upstream.entry(tool.upstream()).or_default().open_globs.push(key);
                }
            }
            coverages.push(GlobCoverage { task, glob, by_upstream });
        }
    }
    coverages
}

/// The key of `allow` whose grants apply to this tool.
fn granting_key<'p>(kind: &'p TaskKind, name: &str) -> Option<&'p String> {
    kind.allow.entries_for(name).next().map(|(key, _)| key)
}

impl GlobCoverage<'_> {
    /// Returns a heading, and a line for each upstream.
    pub(super) fn describe(&self) -> (String, Vec<String>) {
        let Self { task, glob, by_upstream } = self;
        let ending = if by_upstream.is_empty() { " no tool" } else { ":" };
        let lines = by_upstream.iter().map(|(upstream, Covered { names, open_globs })| {
            let open = open_globs.iter().map(|key| match upstream {
                Some(_) if !is_method(key) => {
                    format!("whatever it matches under `{key}` (not in a lock file)")
                }
                _ => format!("whatever it matches under `{key}`"),
            });
            let tools: Vec<_> = names.iter().map(|name| format!("`{name}`")).chain(open).collect();
            let place = upstream.map_or("with no upstream".to_owned(), |name| format!("on `{name}`"));
            format!("{place}: {}", tools.join(", "))
        });
        (format!("`{glob}` in the task `{task}` covers{ending}"), lines.collect())
    }

    /// A glob that is written with one server in mind can grant a second server's tools by accident.
    pub(super) fn warning(&self) -> Option<String> {
        let Self { task, glob, by_upstream } = self;
        let servers = by_upstream.iter().filter_map(|(upstream, covered)| Some(((*upstream)?, covered)));
        let names: Vec<_> = servers.clone().map(|(name, _)| format!("`{name}`")).collect();
        let certain = servers.filter(|(_, covered)| !covered.names.is_empty()).count();
        let (verb, help) = match certain {
            0 | 1 if !is_method(glob) => ("may grant", "run `taskgate lock` to find out, or name the tools"),
            _ => ("grants", "name the tools, or write a narrower glob for each server"),
        };
        let problem = format!("`{glob}` in the task `{task}` {verb} tools of several servers");
        (names.len() > 1).then(|| format!("{problem} ({}); {help}", names.join(", ")))
    }
}

/// Whether some name matches both globs.
fn overlaps(first: &str, second: &str) -> bool {
    can_align(first, second, |a, b| match (a, b) {
        (Some(b'*'), _) | (_, Some(b'*')) => &[(1, 0), (0, 1)],
        (Some(a), Some(b)) if a == b || a == b'?' || b == b'?' => &[(1, 1)],
        _ => &[],
    })
}

/// Returns true only if every name that matches `inner` also matches `outer`.
fn includes(outer: &str, inner: &str) -> bool {
    can_align(outer, inner, |a, b| match (a, b) {
        (Some(b'*'), _) => &[(1, 0), (0, 1)],
        (Some(a), Some(b)) if a == b || (a == b'?' && b != b'*') => &[(1, 1)],
        _ => &[],
    })
}

/// Takes the next byte of each of two globs, and returns the ways to advance in the two.
type Moves = fn(Option<u8>, Option<u8>) -> &'static [(usize, usize)];

/// Whether two globs can be walked to their ends together.
fn can_align(first: &str, second: &str, moves: Moves) -> bool {
    let (mut reached, mut waiting) = (HashSet::new(), vec![(0, 0)]);
    while let Some((i, j)) = waiting.pop() {
        if i <= first.len() && j <= second.len() && reached.insert((i, j)) {
            let moves = moves(first.as_bytes().get(i).copied(), second.as_bytes().get(j).copied());
            waiting.extend(moves.iter().map(|(in_first, in_second)| (i + in_first, j + in_second)));
        }
    }
    is_method(first) == is_method(second) && reached.contains(&(first.len(), second.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every text of one to `length` characters from the alphabet.
    fn texts(alphabet: &str, length: usize) -> Vec<String> {
        let shorter = if length > 1 { texts(alphabet, length - 1) } else { Vec::new() };
        let starts = shorter.iter().map(String::as_str).chain([""]);
        starts.flat_map(|start| alphabet.chars().map(move |last| format!("{start}{last}"))).collect()
    }

    #[test]
    fn comparing_two_globs_agrees_with_trying_every_short_name() {
        let names = texts("abc", 4);
        let matched = |key: String| {
            let glob = Glob::of(&key)?;
            Some((key, names.iter().filter(|name| glob.matches(name)).collect::<HashSet<_>>()))
        };
        let globs: Vec<_> = texts("ab*?", 3).into_iter().filter_map(matched).collect();
        for (first, of_first) in &globs {
            for (second, of_second) in &globs {
                assert_eq!(overlaps(first, second), !of_first.is_disjoint(of_second), "{first} {second}");
                assert!(!includes(first, second) || of_first.is_superset(of_second), "{first} {second}");
            }
        }
        assert!(includes("a*", "ab*") && includes("*", "a?") && !overlaps("*", "prompts/*"));
    }
}
