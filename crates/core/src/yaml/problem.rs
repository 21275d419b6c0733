//! What is wrong with a file, where, and how to fix it.

use std::fmt;
use std::path::{Path, PathBuf};

use unicode_width::UnicodeWidthStr;

use crate::text::visible;

/// A place in a text. Line 0 means the file as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    /// This is 0 for the file that was asked for. The files that it includes are counted from 1.
    pub file: usize,
    pub line: u64,
    pub column: u64,
    /// The length of the value in bytes, or 0 if it is not known.
    len: usize,
}

impl Position {
    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem { at: self, message: message.into(), help: None }
    }
}

impl From<serde_saphyr::Location> for Position {
    fn from(location: serde_saphyr::Location) -> Self {
        let len = location.span().byte_len().and_then(|bytes| usize::try_from(bytes).ok());
        Self { file: 0, line: location.line(), column: location.column(), len: len.unwrap_or(0) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub at: Position,
    pub message: String,
    pub help: Option<String>,
}

impl Problem {
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// A text, and the name that messages give it.
#[derive(Clone, Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
}

/// The problems of one file and of the files that it includes. `Display` is the form for logs: it gives one
/// line for each problem and quotes nothing from the file, which may hold a secret.
#[derive(Debug)]
pub struct Problems {
    files: Vec<SourceFile>,
    pub list: Vec<Problem>,
}

impl Problems {
    pub fn new(path: &Path, text: &str, mut list: Vec<Problem>) -> Self {
        // A problem inside a YAML anchor or a named rule is found again at each use.
        list.sort();
        list.dedup();
        Self { files: vec![SourceFile { path: path.to_owned(), text: text.to_owned() }], list }
    }

    /// Adds the files that [`Position::file`] counts.
    pub fn with_included(mut self, files: impl IntoIterator<Item = SourceFile>) -> Self {
        self.files.extend(files);
        self
    }

    /// Shows each problem with its line of the file, for a person at a terminal.
    pub fn illustrated(&self) -> String {
        let illustrate = |problem| self.line(problem) + "\n" + &self.excerpt(problem.at).unwrap_or_default();
        self.list.iter().map(illustrate).collect()
    }

    /// Returns the line at this position, with the value underlined. The lines around it are left out,
    /// because they may hold a secret.
    fn excerpt(&self, at: Position) -> Option<String> {
        let lines = self.files.get(at.file)?.text.lines().flat_map(|line| line.split('\r'));
        let (line, _) = lines.zip(1..).find(|(_, number)| *number == at.line)?;
        let start = line.char_indices().zip(1..).find(|(_, column)| *column >= at.column);
        let (before, rest) = line.split_at(start.map_or(line.len(), |((offset, _), _)| offset));
        let (value, after) = rest.split_at_checked(at.len).unwrap_or((rest, ""));
        let [before, value, after] =
            [before, value, after].map(|part| visible(&part.replace('\t', "    ")).into_owned());
        let number = at.line.to_string();
        let (margin, indent) = (" ".repeat(number.len()), " ".repeat(before.width()));
        let underline = if value.is_empty() { "▲".to_owned() } else { "─".repeat(value.width()) };
        Some(format!(" {number} │ {before}{value}{after}\n {margin} · {indent}{underline}\n"))
    }

    fn line(&self, Problem { at, message, help }: &Problem) -> String {
        let place = if at.line == 0 { String::new() } else { format!(":{}:{}", at.line, at.column) };
        let help = help.as_ref().map_or(String::new(), |help| format!("; {help}"));
        let path = self.files.get(at.file).map_or(Path::new(""), |file| &file.path);
        visible(&format!("{}{place}: {message}{help}", path.display())).into_owned()
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.list.iter().map(|problem| self.line(problem)).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Problems {}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(text: &str, column: u64, value: &str) -> String {
        let at = Position { file: 0, line: 2, column, len: value.len() };
        Problems::new(Path::new("p.yaml"), text, Vec::new()).excerpt(at).unwrap()
    }

    #[test]
    fn an_excerpt_shows_only_the_first_line_of_the_value() {
        for line_break in ["\n", "\r\n", "\r"] {
            let text = ["key: secret", "to: [a,", "  secret]"].join(line_break);
            assert_eq!(excerpt(&text, 5, "[a,\n  secret]"), " 2 │ to: [a,\n   ·     ───\n");
        }
    }

    #[test]
    fn the_underline_allows_for_wide_and_hidden_characters() {
        assert_eq!(excerpt("a:\n名\x1b: 前 # b", 5, "前"), " 2 │ 名\\u001b: 前 # b\n   ·           ──\n");
    }

    #[test]
    fn a_syntax_error_gets_a_pointer() {
        assert_eq!(excerpt("key: secret\nb: [", 4, ""), " 2 │ b: [\n   ·    ▲\n");
    }
}
