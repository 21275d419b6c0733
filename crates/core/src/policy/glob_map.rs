//! A map whose keys may be globs. An exact name is preferred, and then the first glob in the file.

use std::ops::Deref;

use wildmatch::WildMatch;

use super::Named;
use crate::policy::{is_method, unescape_name};

/// `Deref` gives the entries under their keys as they were written.
pub struct GlobMap<T> {
    named: Named<T>,
    globs: Vec<(Glob, usize)>,
}

/// `*` matches any text, and `?` any one character. Only a glob with a slash matches an MCP method, so `"*"`
/// means every tool and nothing else.
pub struct Glob {
    pattern: WildMatch,
    for_methods: bool,
}

impl Glob {
    /// Returns `None` if the key is an exact name.
    pub fn of(key: &str) -> Option<Self> {
        key.contains(['*', '?']).then(|| Self { pattern: WildMatch::new(key), for_methods: is_method(key) })
    }

    /// The agent chooses the name, and one that matches goes into logs and metrics, so it must be plain.
    pub fn matches(&self, name: &str) -> bool {
        (1..=128).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:%".contains(&byte))
            && (!name.contains('%') || unescape_name(name) != name)
            && is_method(name) == self.for_methods
            && self.pattern.matches(name)
    }
}

impl<T> GlobMap<T> {
    pub(super) fn new(named: Named<T>) -> Self {
        let globs =
            named.keys().enumerate().filter_map(|(index, key)| Some((Glob::of(key)?, index))).collect();
        Self { named, globs }
    }

    pub fn get(&self, name: &str) -> Option<&T> {
        self.candidates(name).next()
    }

    pub fn contains_key(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Returns the exact entry if there is one, and otherwise the entry of each glob that matches.
    pub fn candidates(&self, name: &str) -> impl Iterator<Item = &T> {
        self.entries_for(name).map(|(_, entry)| entry)
    }

    /// Returns the same entries as [`Self::candidates`], with their keys.
    pub fn entries_for(&self, name: &str) -> impl Iterator<Item = (&String, &T)> {
        let exact =
            self.named.get_key_value(name).filter(|_| self.globs.is_empty() || !name.contains(['*', '?']));
        let globs = self.globs.iter().filter(move |(glob, _)| exact.is_none() && glob.matches(name));
        exact.into_iter().chain(globs.filter_map(|(_, index)| self.named.get_index(*index)))
    }
}

impl<T> Deref for GlobMap<T> {
    type Target = Named<T>;

    fn deref(&self) -> &Named<T> {
        &self.named
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exact_name_wins_and_a_bare_star_grants_no_method() {
        let keys = ["read_*", "*", "read_secret", "prompts/*"];
        let entries = GlobMap::new(keys.iter().map(|key| ((*key).to_owned(), *key)).collect());
        let found = ["read_file", "read_secret", "write", "prompts/get", "resources/read", "read_*", "a b"]
            .map(|name| entries.get(name).copied());
        assert_eq!(
            found,
            [Some("read_*"), Some("read_secret"), Some("*"), Some("prompts/*"), None, None, None]
        );
    }
}
