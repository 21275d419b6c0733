//! What is wrong with a file, where, and how to mend it.

use std::fmt;
use std::path::{Path, PathBuf};

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource, Report};

use crate::text::visible;

/// A place in a text. Line 0 means the file as a whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: u64,
    pub column: u64,
    offset: usize,
    len: usize,
}

impl Position {
    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem { at: self, message: message.into(), help: None }
    }
}

impl From<serde_saphyr::Location> for Position {
    fn from(location: serde_saphyr::Location) -> Self {
        let size = |bytes: Option<u64>| bytes.and_then(|bytes| usize::try_from(bytes).ok()).unwrap_or(0);
        let span = location.span();
        Self {
            line: location.line(),
            column: location.column(),
            offset: size(span.byte_offset()),
            len: size(span.byte_len()),
        }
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

/// The problems of one file. `Display` gives a line for each and quotes nothing of the file, which
/// may hold a secret; it is the form for logs.
#[derive(Debug)]
pub struct Problems {
    path: PathBuf,
    text: String,
    pub list: Vec<Problem>,
}

impl Problems {
    pub fn new(path: &Path, text: &str, mut list: Vec<Problem>) -> Self {
        // An anchor that is used twice has its fault twice.
        list.sort();
        list.dedup();
        Self { path: path.to_owned(), text: text.to_owned(), list }
    }

    /// Each problem under its line of the file, for a person at a terminal.
    pub fn illustrated(&self) -> String {
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::unicode_nocolor());
        let mut out = String::new();
        for problem in &self.list {
            out += &self.line(problem);
            out.push('\n');
            let Position { offset, len, line, .. } = problem.at;
            let Some(rest) = self.text.get(offset..).filter(|_| line > 0) else { continue };
            let len = len.min(rest.find(['\r', '\n']).unwrap_or(rest.len()));
            let report = Report::new(
                MietteDiagnostic::new("").with_label(LabeledSpan::underline(offset..offset + len)),
            )
            .with_source_code(NamedSource::new("", self.text.clone()));
            let mut drawn = String::new();
            if handler.render_report(&mut drawn, report.as_ref()).is_ok() {
                // The lines around it are left out: they may hold a secret.
                let (own, mark) = (format!("{line} │"), "·".to_owned());
                let snippet = drawn
                    .lines()
                    .filter(|it| [&own, &mark].iter().any(|start| it.trim_start().starts_with(*start)));
                out.extend(snippet.map(|line| format!("{}\n", visible(line))));
            }
        }
        out
    }

    fn line(&self, Problem { at, message, help }: &Problem) -> String {
        let place = if at.line == 0 { String::new() } else { format!(":{}:{}", at.line, at.column) };
        let help = help.as_ref().map_or(String::new(), |help| format!("; {help}"));
        visible(&format!("{}{place}: {message}{help}", self.path.display())).into_owned()
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.list.iter().map(|problem| self.line(problem)).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for Problems {}
