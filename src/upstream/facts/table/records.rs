//! Splits text into rows of cells.
//!
//! The `csv` crate accepts any quoting, so an unclosed quote would swallow the rows below it, and it
//! does not see a quote that follows padding. This reader refuses the first and allows the second.

use std::borrow::Cow;

/// A row that is not empty, with its cells trimmed.
#[derive(Clone, Default)]
pub(super) struct CsvRow<'a> {
    pub(super) line: usize,
    pub(super) cells: Vec<Cow<'a, str>>,
}

impl CsvRow<'_> {
    pub(super) fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| &**cell).filter(|cell| !cell.is_empty())
    }

    /// Returns the number of cells, not counting empty ones at the end.
    pub(super) fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// Iterates over the rows of `rest`, which starts on `line`. With no separator, each row is one cell.
pub(super) struct CsvRows<'a> {
    pub(super) rest: &'a str,
    pub(super) line: usize,
    pub(super) separator: Option<char>,
}

impl<'a> Iterator for CsvRows<'a> {
    type Item = Result<CsvRow<'a>, String>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            match self.row() {
                Ok(row) if row.width() == 0 => {}
                Ok(row) => return Some(Ok(row)),
                Err(error) => {
                    self.rest = "";
                    return Some(Err(error));
                }
            }
        }
        None
    }
}

impl<'a> CsvRows<'a> {
    fn row(&mut self) -> Result<CsvRow<'a>, String> {
        let mut row = CsvRow { line: self.line, cells: Vec::new() };
        loop {
            let cell = self.cell().ok_or_else(|| {
                format!(
                    "line {}, column {}: the quote that opens this cell is not closed at its end; \
                     close it, and write a quote inside it as \"\"",
                    self.line,
                    row.cells.len() + 1,
                )
            })?;
            row.cells.push(cell);
            match self.separator.and_then(|separator| self.rest.strip_prefix(separator)) {
                Some(rest) => self.rest = rest,
                None => break,
            }
        }
        self.rest = self.rest.strip_prefix('\r').unwrap_or(self.rest);
        self.rest = self.rest.strip_prefix('\n').unwrap_or(self.rest);
        self.line += 1;
        Ok(row)
    }

    fn cell(&mut self) -> Option<Cow<'a, str>> {
        let separator = self.separator;
        let ends = |c: char| c == '\n' || c == '\r' || Some(c) == separator;
        let unpadded = |text: &'a str| text.trim_start_matches(|c: char| c.is_whitespace() && !ends(c));
        let Some(quoted) = unpadded(self.rest).strip_prefix('"') else {
            let (cell, rest) = self.rest.split_at(self.rest.find(ends).unwrap_or(self.rest.len()));
            self.rest = rest;
            return Some(cell.trim().into());
        };
        let mut after = quoted.split_once('"')?.1;
        while let Some(more) = after.strip_prefix('"') {
            after = more.split_once('"')?.1;
        }
        self.rest = unpadded(after);
        if !self.rest.chars().next().is_none_or(ends) {
            return None;
        }
        let inside = quoted.strip_suffix(after)?.strip_suffix('"')?;
        let cell = inside.replace("\"\"", "\"").replace("\r\n", "\n").replace('\r', "\n");
        self.line += cell.matches('\n').count();
        Some(cell.trim().to_owned().into())
    }
}

/// Shortens and escapes text from the file, so that it is safe to show in a terminal.
pub(in crate::upstream::facts) fn quote_for_message(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
