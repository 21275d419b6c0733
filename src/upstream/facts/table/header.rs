//! Finds a table's separator and header, and checks that every row lines up with the header.

use std::cmp::Reverse;
use std::collections::HashSet;

use taskgate_core::policy::CsvLayout;
use unicode_normalization::UnicodeNormalization;

use super::records::{CsvRow, CsvRows};
use super::values::is_number_or_date;

/// How many rows are examined for the separator and the header.
const SAMPLE: usize = 100;

/// A header and the rows below it.
pub(super) struct CsvSheet<'a> {
    pub(super) separator: Option<char>,
    pub(super) header: CsvRow<'a>,
    pub(super) rows: Vec<CsvRow<'a>>,
}

impl<'a> CsvSheet<'a> {
    pub(super) fn read(text: &'a str, layout: &CsvLayout) -> Result<Self, String> {
        let names = layout.names.iter().chain(layout.columns.iter().map(|(name, _)| name));
        let names = names.map(|name| normalize_name(name)).collect();
        let records = match after_sep_line(text) {
            Some(records) => records,
            None => CsvRows { rest: text, line: 1, separator: separator(text, &names)? },
        };
        let separator = records.separator;
        let mut above = records.collect::<Result<Vec<_>, _>>()?;
        let (score, at) =
            find_header(&above, &names).ok_or("the file is empty; add a row of column names")?;
        let rows = above.split_off(at + 1);
        let sheet = Self { separator, header: above.pop().unwrap_or_default(), rows };
        // If the policy names columns that no row has, a later message lists the headers instead.
        if names.is_empty() && !sheet.is_clearly_header(above.last()) {
            return Err(format!(
                "line {}: cannot tell whether this is the header; start the file with the header and its \
                 rows, quote cells that hold a separator, or name a column under the fact's `columns`",
                sheet.header.line,
            ));
        }
        if names.is_empty() || score.names > 0 {
            sheet.check_rows(layout.names.is_empty())?;
        }
        Ok(sheet)
    }

    /// Whether the file's shape alone shows that this is the header, and not a title or a row of data.
    fn is_clearly_header(&self, title: Option<&CsvRow>) -> bool {
        let Some(title) = title else {
            return self.header.width() > 1
                || self.rows.first().is_none_or(|row| row.line == self.header.line + 1);
        };
        let set_apart = title.line + 1 < self.header.line || title.cells.len() > 1 || is_note(title);
        !self.header.filled().any(is_number_or_date)
            && (set_apart || self.rows.iter().flat_map(CsvRow::filled).any(is_number_or_date))
    }

    fn check_rows(&self, all_used: bool) -> Result<(), String> {
        let (header, width) = (&self.header, self.header.width());
        // Empty cells at the end are padding if all rows have them. In one row, they may hide a shift.
        let count = match self.rows.as_slice() {
            [first, rest @ ..] if first.cells.len() >= width && !rest.is_empty() => {
                rest.iter().all(|row| row.cells.len() == first.cells.len()).then_some(first.cells.len())
            }
            _ => None,
        };
        for row in &self.rows {
            let (line, found) = (row.line, row.cells.len());
            if row.width() > width || ![Some(header.cells.len()), Some(width), count].contains(&Some(found)) {
                return Err(format!(
                    "line {line}, column {}: the row has {found} cells but the header on line {} names \
                     {width}; give each column a name and a cell, and quote cells with separators",
                    found.min(width) + 1,
                    header.line,
                ));
            }
            // The first column may go unnamed: data frames write their row numbers there.
            let mut pairs = header.cells.iter().zip(&row.cells).zip(1..).skip(1);
            if all_used
                && let Some((_, at)) = pairs.find(|((name, cell), _)| name.is_empty() && !cell.is_empty())
            {
                return Err(format!(
                    "line {line}, column {at}: this value has no header on line {}; name the column, or \
                     remove the rows above the real header",
                    header.line,
                ));
            }
        }
        Ok(())
    }
}

/// Removes the differences between column names that do not count: case, width, spaces, `_` and `-`.
pub(super) fn normalize_name(name: &str) -> String {
    name.nfkc()
        .filter(|c| !c.is_whitespace() && !['_', '-'].contains(c))
        .flat_map(char::to_lowercase)
        .collect()
}

/// Returns the rows below Excel's `sep=;` line, if the text starts with one.
fn after_sep_line(text: &str) -> Option<CsvRows<'_>> {
    let (first, rest) = text.split_at(text.find(['\r', '\n'])?);
    let (_, named) =
        first.trim_matches('"').split_at_checked(4).filter(|(key, _)| key.eq_ignore_ascii_case("sep="))?;
    Some(CsvRows { rest, line: 1, separator: Some(named.chars().next()?) })
}

/// Returns the separator with the best header and the most rows of its length, or `None` for one column.
fn separator(text: &str, names: &HashSet<String>) -> Result<Option<char>, String> {
    let rank = |separator| {
        let records = CsvRows { rest: text, line: 1, separator };
        let sample: Vec<_> = records.take(SAMPLE).map_while(Result::ok).collect();
        let (score, at) = find_header(&sample, names)?;
        let header = sample.get(at).filter(|header| header.cells.len() > 1 || separator.is_none())?;
        let agreeing = sample.iter().skip(at).filter(|row| row.cells.len() == header.cells.len()).count();
        Some(((score, separator.is_some(), agreeing, Reverse(header.line)), separator))
    };
    let mut ranked: Vec<_> =
        [Some(','), Some(';'), Some('\t'), Some('|'), None].into_iter().filter_map(rank).collect();
    ranked.sort();
    match ranked.as_slice() {
        [.., (second, Some(one)), (best @ (.., Reverse(line)), Some(other))] if second == best => {
            Err(format!(
                "line {line}: both {one:?} and {other:?} could be the separator; add a first line \
             such as `sep={other}`"
            ))
        }
        // A broken quote in the header leaves only the reading as one column, which would hide it.
        [.., ((HeaderScore { names: 0, .. }, ..), None)] => {
            Ok([',', ';', '\t', '|'].into_iter().find(|&separator| {
                matches!(CsvRows { rest: text, line: 1, separator: Some(separator) }.next(), Some(Err(_)))
            }))
        }
        _ => Ok(ranked.last().and_then(|(_, separator)| *separator)),
    }
}

/// How much a row looks like the header; greater is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HeaderScore {
    names: usize,
    plain: bool,
    wide: bool,
}

/// Returns the score and the index of the first row with the best score.
fn find_header(records: &[CsvRow], names: &HashSet<String>) -> Option<(HeaderScore, usize)> {
    let score = |record: &CsvRow| HeaderScore {
        names: record
            .filled()
            .map(normalize_name)
            .filter(|cell| names.contains(cell))
            .collect::<HashSet<_>>()
            .len(),
        plain: !is_note(record),
        wide: record.filled().count() > 1,
    };
    records.iter().take(SAMPLE).map(score).zip(0..).min_by_key(|(score, _)| Reverse(*score))
}

/// Whether the row starts like `# Exported today` or `Account:`.
fn is_note(record: &CsvRow) -> bool {
    let labelled = |first: &str| first.ends_with(':') && !record.filled().all(|cell| cell.ends_with(':'));
    record.filled().next().is_some_and(|first| first.starts_with("# ") || labelled(first))
}
