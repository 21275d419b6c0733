//! Cuts a valid JSONPath into its segments, because the `serde_json_path` crate does not show its syntax tree.
//!
//! This is the only code that reads a path's text. It sets the strings apart, so that nothing inside quotes is
//! taken for syntax.

use serde_json_path::JsonPath;

pub(super) struct PathSegment {
    /// The path up to this segment.
    pub(super) before: JsonPath,
    /// The segment's text, with no white space and with nothing between its quotes.
    pub(super) syntax: String,
    pub(super) filter: Option<Filter>,
}

/// What follows the first `?` of a segment.
#[derive(Clone, Debug)]
pub(super) struct Filter {
    /// Its text, with no white space and with nothing between its quotes.
    pub(super) syntax: String,
    /// What stood between the quotes in the whole segment. Escapes are left as they were written.
    strings: Vec<String>,
    /// The bytes that the whole segment takes.
    pub(super) length: usize,
}

impl PathSegment {
    pub(super) fn all(path: &str) -> Vec<Self> {
        // A segment starts wherever the text before a dot or a bracket is a whole path.
        let cut = |(at, _)| Some((at, JsonPath::parse(path.get(..at)?.trim_end_matches(BLANKS)).ok()?));
        let starts: Vec<_> = path.match_indices(['.', '[']).filter_map(cut).collect();
        let ends: Vec<_> = starts.iter().skip(1).map(|(at, _)| *at).chain([path.len()]).collect();
        let segments = starts.into_iter().zip(ends).map(|((start, before), end)| {
            let (syntax, strings) = separate_strings(path.get(start..end).unwrap_or_default());
            let filter = syntax.split_once('?').map(|(_, filter)| filter.to_owned());
            let filter = filter.map(|syntax| Filter { syntax, strings, length: end - start });
            Self { before, syntax, filter }
        });
        segments.collect()
    }
}

impl Filter {
    /// The pattern of each call of `match` or `search`. It is `None` unless it is written as a string.
    pub(super) fn patterns(&self) -> impl Iterator<Item = Option<String>> {
        let calls = self.syntax.matches("match(").count() + self.syntax.matches("search(").count();
        // No other function has a second argument.
        let written = self.syntax.match_indices(",'')").map(|(at, _)| {
            let from_end = self.syntax.get(at..)?.matches("''").count();
            Some(self.strings.get(self.strings.len().checked_sub(from_end)?)?.replace(r"\\", r"\"))
        });
        written.chain(std::iter::repeat(None)).take(calls)
    }

    /// Returns false only if the filter cannot read a member of this name.
    pub(super) fn may_read(&self, member: &str) -> bool {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii();
        let reads_whole_node = self.syntax.split('@').skip(1).any(|after| !after.starts_with(['.', '[']));
        reads_whole_node
            || ["*", "..", "?", "$"].iter().any(|unnamed| self.syntax.contains(unnamed))
            || self.syntax.split(|c| !is_in_name(c)).any(|name| name == member)
            || self.strings.iter().any(|string| string == member || string.contains('\\'))
    }
}

/// JSONPath's white space. Any other kind can be a part of a name.
const BLANKS: [char; 4] = [' ', '\t', '\n', '\r'];

/// Returns a text without its white space and the contents of its strings, and then those contents.
fn separate_strings(text: &str) -> (String, Vec<String>) {
    let (mut syntax, mut strings) = (String::new(), Vec::new());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if matches!(character, '\'' | '"') {
            let mut string = String::new();
            while let Some(next) = characters.next().filter(|next| *next != character) {
                string.push(next);
                if next == '\\' {
                    string.extend(characters.next());
                }
            }
            strings.push(string);
            syntax.push_str("''");
        } else if !BLANKS.contains(&character) {
            syntax.push(character);
        }
    }
    (syntax, strings)
}
