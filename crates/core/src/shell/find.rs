//! Reads the arguments of `find`, which are a language of their own.

use super::expand::{Argument, Certainty};
use super::walk::{Input, Walker};
use super::{READ, Understood, not_understood, quoted};
use crate::disk::join;

const OPERATORS: [&str; 8] = ["(", ")", "!", "-not", "-o", "-or", "-a", "-and"];
const PLAIN_TESTS: [&str; 8] =
    ["-empty", "-executable", "-readable", "-prune", "-depth", "-xdev", "-true", "-false"];
const TESTS_WITH_A_VALUE: [&str; 17] = [
    "-iname",
    "-path",
    "-ipath",
    "-wholename",
    "-regex",
    "-iregex",
    "-regextype",
    "-type",
    "-maxdepth",
    "-mindepth",
    "-size",
    "-mtime",
    "-mmin",
    "-ctime",
    "-cmin",
    "-perm",
    "-newermt",
];

/// The files that a `find` prints.
#[derive(Clone)]
pub(super) struct FoundFiles {
    /// The absolute paths at which it starts.
    roots: Vec<String>,
    /// Each file's name matches one of these. If there are none, it can have any name.
    names: Vec<String>,
}

impl Walker<'_> {
    /// Returns what it prints.
    pub(super) fn find(&mut self, arguments: &[Argument], folder: &str) -> Understood<Input> {
        let is_a_root = |it: &&Argument| !it.text.starts_with('-') && !OPERATORS.contains(&it.text.as_str());
        let (roots, expression) = arguments.split_at(arguments.iter().take_while(is_a_root).count());
        if roots.iter().any(|it| it.certainty > Certainty::OneOfSeveral)
            || expression.iter().any(|it| it.certainty != Certainty::Exact)
        {
            return not_understood("`find` with a pattern that has no quotes around it");
        }
        let mut roots: Vec<_> = roots.iter().map(|root| join(folder, &root.text)).collect();
        roots.extend(roots.is_empty().then(|| folder.to_owned()));
        roots.iter().try_for_each(|root| self.uses_path(READ, root, folder))?;

        let words: Vec<_> = expression.iter().map(|it| it.text.as_str()).collect();
        // The tests and operators so far, and the patterns of those that are `-name`.
        let (mut tests, mut names) = (Vec::new(), Vec::new());
        let (mut rest, mut prints_only_paths, mut printed) = (words.as_slice(), true, None);
        while let [word, after @ ..] = rest {
            self.around.work.spend_each(tests.len() + roots.len(), 40)?;
            let found = || FoundFiles {
                roots: roots.clone(),
                names: if limits_names(&tests) { names.clone() } else { Vec::new() },
            };
            rest = match (*word, after) {
                ("-name", [pattern, after @ ..]) => {
                    names.push((*pattern).to_owned());
                    after
                }
                ("-print" | "-print0", _) => {
                    prints_only_paths &= printed.replace(found()).is_none();
                    after
                }
                ("-ls", after) | ("-printf", [_, after @ ..]) => {
                    prints_only_paths = false;
                    after
                }
                ("-newer", [file, after @ ..]) => self.uses_path(READ, file, folder).map(|()| after)?,
                ("-exec", _) => {
                    prints_only_paths = false;
                    self.run_for_each(after, &found(), folder)?
                }
                (_, [_, after @ ..]) if TESTS_WITH_A_VALUE.contains(word) => after,
                _ if OPERATORS.contains(word) || PLAIN_TESTS.contains(word) || *word == "-quit" => after,
                _ => return not_understood(format!("`find` with {}", quoted(word))),
            };
            tests.push(*word);
        }
        let names = if limits_names(&tests) { names } else { Vec::new() };
        Ok(if prints_only_paths {
            Input::Found(printed.unwrap_or(FoundFiles { roots, names }))
        } else {
            Input::Other
        })
    }

    /// Reads the command after `-exec`, and returns the words that follow it.
    fn run_for_each<'w>(
        &mut self,
        words: &'w [&'w str],
        found: &FoundFiles,
        folder: &str,
    ) -> Understood<&'w [&'w str]> {
        let end = words.iter().position(|word| word.contains("{}") || *word == ";");
        let Some((command, ["{}", ";" | "+", rest @ ..])) = end.map(|end| words.split_at(end)) else {
            return not_understood("a `find -exec` that does not end in `{} ;` or `{} +`");
        };
        self.read_found(found)?;
        let file =
            Argument { text: found.roots.first().cloned().unwrap_or_default(), certainty: Certainty::Found };
        let arguments: Vec<_> = command.iter().map(|word| Argument::exact(word)).chain([file]).collect();
        self.run(&arguments, folder, &Input::Other).map(|_| rest)
    }

    pub(super) fn read_found(&mut self, found: &FoundFiles) -> Understood {
        let names: Vec<_> = found.names.iter().map(String::as_str).collect();
        found.roots.iter().try_for_each(|root| self.search(root, &names, &[], "/"))
    }
}

/// Whether a file passes these tests only if it matches one of their `-name`s. That is plain to see if some `-name` is
/// not negated, no group is, and every `-o` stands between two of them.
fn limits_names(tests: &[&str]) -> bool {
    let is_negation = |word: &&str| matches!(*word, "!" | "-not");
    let has_alternatives = tests.iter().any(|word| matches!(*word, "-o" | "-or"));
    let pairs = || std::iter::once(&"").chain(tests).zip(tests.iter().chain([&""]));
    pairs().any(|(before, word)| *word == "-name" && !is_negation(before))
        && pairs().all(|(before, word)| match (*before, *word) {
            ("-o" | "-or", other) | (other, "-o" | "-or") => other == "-name",
            (_, "(" | "!" | "-not") => !is_negation(before),
            (_, "-name") => !(has_alternatives && is_negation(before)),
            _ => true,
        })
}
