//! Turns the words of a command into the arguments that it receives: braces, variables, and then wildcards.

use super::walk::Walker;
use super::words::{Word, WordPart};
use super::{Understood, not_understood, quoted};
use crate::disk::join;
use crate::work::Price;

/// How many arguments one word may become.
const MAX_EXPANSIONS: usize = 2_000;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Argument {
    pub(super) text: String,
    pub(super) certainty: Certainty,
}

/// How well an argument is known, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Certainty {
    Exact,
    /// It comes from braces or a wildcard. There may be more or fewer when the command runs, so it can only be one of a
    /// list of paths. A file that the line itself makes has been checked as a path that is written.
    OneOfSeveral,
    /// It stands for the files that `find` finds, which may only be read.
    Found,
    /// It holds an exit status, and may only be printed.
    Unknown,
}

impl Argument {
    pub(super) fn exact(text: &str) -> Self {
        Self { text: text.to_owned(), certainty: Certainty::Exact }
    }

    pub(super) fn is(&self, text: &str) -> bool {
        self.certainty == Certainty::Exact && self.text == text
    }
}

impl Walker<'_> {
    pub(super) fn expand(&self, word: &Word, folder: &str) -> Understood<Vec<Argument>> {
        let alternatives = expand_braces(word)?;
        let mut arguments = Vec::new();
        for word in alternatives.as_deref().unwrap_or(std::slice::from_ref(word)) {
            let argument = self.substitute(word, folder, None)?;
            // A URL often has a `?`, and no folder is named like its scheme.
            let is_url = ["http://", "https://"].iter().any(|scheme| argument.text.starts_with(scheme));
            let is_pattern = has_wildcard(word) && !is_url;
            let matches = if is_pattern { self.matching_paths(&argument.text, folder)? } else { Vec::new() };
            // No line may make a file whose name starts with a dash, so `--include=*.py` will stay as it is.
            let may_change = is_pattern && !(matches.is_empty() && argument.text.starts_with('-'));
            let at_best =
                if may_change || alternatives.is_some() { Certainty::OneOfSeveral } else { Certainty::Exact };
            // The shell leaves a pattern as it is if nothing matches, and it may find fewer matches than these.
            let texts = matches.into_iter().chain([argument.text]);
            let certainty = argument.certainty.max(at_best);
            arguments.extend(texts.map(|text| Argument { text, certainty }));
        }
        Ok(arguments)
    }

    /// Puts in the variables. In the value of an assignment, that variable's own earlier value counts as empty.
    pub(super) fn substitute(
        &self,
        word: &Word,
        folder: &str,
        assigned: Option<&str>,
    ) -> Understood<Argument> {
        let mut whole = Argument::exact("");
        for part in &word.0 {
            let piece = match part {
                WordPart::Bare(text) | WordPart::Quoted(text) => Argument::exact(text),
                WordPart::Variable { name, .. } if assigned == Some(name) => continue,
                WordPart::Variable { name, is_quoted } => {
                    let value = self.variable(name, folder)?;
                    let would_split =
                        value.text.is_empty() || value.text.contains([' ', '\t', '\n', '?', '[', '\\']);
                    // A wildcard that matched nothing stays in a loop's variable, and matches nothing again.
                    let would_match = value.text.contains('*') && value.certainty == Certainty::Exact;
                    if !is_quoted && (would_split || would_match) {
                        return not_understood(format!(
                            "`${name}` without quotes, whose value would be split"
                        ));
                    }
                    value
                }
            };
            self.around.work.spend_on_text(&piece.text, Price::new(300, 6, 0))?;
            whole.text.push_str(&piece.text);
            whole.certainty = whole.certainty.max(piece.certainty);
        }
        Ok(whole)
    }

    fn variable(&self, name: &str, folder: &str) -> Understood<Argument> {
        match (name, self.around.disk.home()) {
            ("PWD", _) => Ok(Argument::exact(folder)),
            ("HOME", Some(home)) => Ok(Argument::exact(home)),
            ("?", _) => Ok(Argument { text: "0".to_owned(), certainty: Certainty::Unknown }),
            _ => match self.loop_variables.iter().find(|(known, _)| known == name) {
                Some((_, value)) => Ok(value.clone()),
                None => not_understood(format!("the variable {}, whose value is not known", quoted(name))),
            },
        }
    }

    /// All the paths that the shell could put for a pattern, and perhaps more.
    fn matching_paths(&self, pattern: &str, folder: &str) -> Understood<Vec<String>> {
        let cannot =
            || not_understood(format!("the pattern {}, whose matches are not known", quoted(pattern)));
        // In zsh, `**` goes through all the folders below.
        if pattern.contains("**") {
            return cannot();
        }
        let mut paths = vec![String::new()];
        for segment in pattern.split_inclusive('/') {
            let name = segment.trim_end_matches('/');
            if !name.contains(['*', '?', '[']) {
                self.around.work.spend_each(paths.len(), 50 + 2 * segment.len() as u64)?;
                paths.iter_mut().for_each(|path| path.push_str(segment));
                continue;
            }
            let (wide, mut longer) = (widened(name), Vec::new());
            for path in &paths {
                let Some(mut names) = self.around.disk.names(&join(folder, path), &wide, self.around.work)?
                else {
                    return cannot();
                };
                names.retain(|found| name.starts_with('.') || !found.starts_with('.'));
                // Before bash 5.2, `.*` matches the folder above.
                if name.starts_with('.') && wildmatch::WildMatch::new(&wide).matches("..") {
                    names.push("..".to_owned());
                }
                let slash = if segment.ends_with('/') { "/" } else { "" };
                self.around.work.spend_each(names.len(), 2 * path.len() as u64)?;
                longer.extend(names.iter().map(|found| format!("{path}{found}{slash}")));
                if longer.len() > MAX_EXPANSIONS {
                    return cannot();
                }
            }
            paths = longer;
        }
        Ok(paths)
    }
}

/// A pattern with only `*` and `?` that matches all that this one does. What brackets match depends on the locale, and
/// so does whether `?` is a byte or a character.
pub(super) fn widened(pattern: &str) -> String {
    let brackets =
        pattern.split_once('[').and_then(|(before, rest)| Some((before, rest.rsplit_once(']')?.1)));
    let pattern = brackets.map_or(pattern.to_owned(), |(before, after)| format!("{before}*{after}"));
    pattern.replace(['?', '\\'], "*")
}

fn bare_text(word: &Word) -> String {
    word.0
        .iter()
        .filter_map(|part| if let WordPart::Bare(text) = part { Some(text.as_str()) } else { None })
        .collect()
}

fn has_wildcard(word: &Word) -> bool {
    let bare = bare_text(word);
    bare.contains(['*', '?']) || bare.split_once('[').is_some_and(|(_, rest)| rest.contains(']'))
}

/// Returns `None` if the word has no braces that the shell would expand. Only one plain list is understood.
fn expand_braces(word: &Word) -> Understood<Option<Vec<Word>>> {
    let bare = bare_text(word);
    let inside = bare.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
    if !inside.is_some_and(|(inside, _)| inside.contains(',') || inside.contains("..")) {
        return Ok(None);
    }
    match word.bare().and_then(brace_alternatives) {
        Some(texts) if texts.iter().all(|text| !text.is_empty() && !text.contains(['~', '='])) => {
            Ok(Some(texts.into_iter().map(|text| Word(vec![WordPart::Bare(text)])).collect()))
        }
        _ => not_understood(format!("the braces in {}", quoted(&bare))),
    }
}

/// Expands a text that has exactly one `{a,b}`, with few and short results.
pub(super) fn brace_alternatives(text: &str) -> Option<Vec<String>> {
    let (before, rest) = text.split_once('{').filter(|_| text.len() <= 1_000)?;
    let (list, after) = rest.split_once('}')?;
    let is_plain = list.contains(',') && ![before, list, after].iter().any(|it| it.contains(['{', '}']));
    is_plain.then(|| list.split(',').map(|item| format!("{before}{item}{after}")).collect())
}
