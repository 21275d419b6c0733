//! Chooses one type for a column, and one convention for its numbers or dates.

use serde_json::Value;
use taskgate_core::date_readings;
use taskgate_core::policy::{ColumnType, CsvLayout, DateOrder, DecimalMark};

use super::number::{CURRENCIES, number_readings};
use super::records::{CsvRow, quote_for_message};

/// A cell's value under each of two conventions: decimal point and comma, or day first and month first.
type CellReadings = [Option<Value>; 2];

/// One column's cells, each with its line.
pub(super) struct CsvColumn<'a> {
    name: &'a str,
    cells: Vec<(usize, &'a str)>,
}

impl<'a> CsvColumn<'a> {
    pub(super) fn new(rows: &'a [CsvRow], index: usize, name: &'a str) -> Self {
        let cells = rows.iter().map(|row| (row.line, row.cells.get(index).map_or("", |cell| cell)));
        Self { name, cells: cells.collect() }
    }

    pub(super) fn text(&self) -> Vec<Value> {
        let value = |cell: &str| if cell.is_empty() { Value::Null } else { cell.into() };
        self.cells.iter().map(|(_, cell)| value(cell)).collect()
    }

    /// Returns the values as the declared type, or else as the first type that fits them all.
    pub(super) fn typed(
        &self,
        declared: Option<ColumnType>,
        layout: &CsvLayout,
        usual: Option<DecimalMark>,
    ) -> Result<Vec<Value>, String> {
        let inferred = [ColumnType::Boolean, ColumnType::Number, ColumnType::Date];
        for kind in inferred.into_iter().filter(|kind| declared.is_none_or(|declared| declared == *kind)) {
            let (expected, options, set, usual) = match kind {
                ColumnType::Number => (
                    "a number in the column's currency that can be held exactly",
                    "`decimal: point` or `decimal: comma`",
                    layout.decimal.map(|mark| mark == DecimalMark::Comma),
                    usual.map(|mark| mark == DecimalMark::Comma),
                ),
                ColumnType::Date => (
                    "a date with a four-digit year",
                    "`dates: day-first` or `dates: month-first`",
                    layout.dates.map(|order| order == DateOrder::MonthFirst),
                    None,
                ),
                _ => ("true or false", "", None, None),
            };
            let readings = match self.readings(kind, declared.is_some()) {
                Ok(readings) => readings,
                Err(_) if declared.is_none() => continue,
                Err(at) => return Err(self.error_at(at, &format!("is not {expected}; correct it"))),
            };
            let first_unreadable =
                |second| readings.iter().position(|[a, b]| if second { b } else { a }.is_none());
            let second = match (set, first_unreadable(false), first_unreadable(true)) {
                (Some(false), Some(at), _) | (Some(true), _, Some(at)) => {
                    let problem = format!("goes against the fact's setting ({options}); correct one");
                    return Err(self.error_at(at, &problem));
                }
                (Some(second), ..) => second,
                (None, Some(one), Some(other)) => {
                    let line = self.cells.get(one.min(other)).map_or(0, |(line, _)| *line);
                    let problem = format!("is not written like line {line}; correct one");
                    return Err(self.error_at(one.max(other), &problem));
                }
                (None, None, None) => match (usual, readings.iter().position(|[a, b]| a != b)) {
                    (None, Some(at)) => {
                        let problem = format!("can be read two ways; on the fact, set {options}");
                        return Err(self.error_at(at, &problem));
                    }
                    _ => usual == Some(true),
                },
                (None, first, _) => first.is_some(),
            };
            let chosen = readings.into_iter().map(|[a, b]| if second { b } else { a });
            return Ok(chosen.map(Option::unwrap_or_default).collect());
        }
        match self.stray_word().filter(|_| declared.is_none()) {
            Some(at) => Err(self.error_at(at, "stands among numbers or dates; correct or empty the cell")),
            None => Ok(self.text()),
        }
    }

    /// Finds a word such as `n/a` or `#DIV/0!` among numbers or dates, which would turn them all into text.
    fn stray_word(&self) -> Option<usize> {
        let is_word = |cell: &str| cell == "#DIV/0!" || !(cell.is_empty() || cell.contains(char::is_numeric));
        let cells = || self.cells.iter().map(|(_, cell)| *cell);
        let at = cells().position(is_word)?;
        let mostly = cells().filter(|cell| is_number_or_date(cell)).count()
            > cells().filter(|cell| is_word(cell)).count();
        (mostly && cells().all(|cell| cell.is_empty() || is_word(cell) || is_number_or_date(cell)))
            .then_some(at)
    }

    /// Returns every cell's readings, or the index of the first cell that has none.
    fn readings(&self, kind: ColumnType, declared: bool) -> Result<Vec<CellReadings>, usize> {
        // Amounts in different currencies are not numbers that can be compared.
        let cells = self.cells.iter().enumerate();
        let mut signs = cells.filter_map(|(at, (_, cell))| Some((at, cell.matches(CURRENCIES).next()?)));
        if let Some((_, first)) = signs.next()
            && let Some((at, _)) = signs.find(|(_, sign)| *sign != first)
        {
            return Err(at);
        }
        let read = |cell: &str| match kind {
            _ if cell.is_empty() => [Some(Value::Null), Some(Value::Null)],
            ColumnType::Number => number_readings(cell, declared),
            ColumnType::Date => date_readings(cell).map(|date| Some(date?.to_string().into())),
            _ => [cell.to_ascii_lowercase().parse().ok(); 2].map(|truth| truth.map(Value::Bool)),
        };
        let all = self.cells.iter().map(|(_, cell)| read(cell)).enumerate();
        all.map(|(at, both)| if both == [None, None] { Err(at) } else { Ok(both) }).collect()
    }

    fn error_at(&self, at: usize, problem: &str) -> String {
        let (line, cell) = self.cells.get(at).copied().unwrap_or_default();
        let name = quote_for_message(self.name);
        format!(
            "line {line}, column {name}: {} {problem}, or declare `columns: {{ {name}: text }}`",
            quote_for_message(cell)
        )
    }
}

/// Returns the decimal mark for ambiguous columns. A comma separator implies a point, unless a column
/// shows otherwise. A semicolon is used with both marks, so it implies a comma only if a column shows one.
pub(super) fn usual_decimal(separator: Option<char>, columns: &[CsvColumn]) -> Option<DecimalMark> {
    let (mut points, mut commas) = (false, false);
    for [point, comma] in
        columns.iter().filter_map(|cells| cells.readings(ColumnType::Number, false).ok()).flatten()
    {
        points |= comma.is_none();
        commas |= point.is_none();
    }
    match separator? {
        ',' if !commas => Some(DecimalMark::Point),
        ';' if commas && !points => Some(DecimalMark::Comma),
        _ => None,
    }
}

/// Data is often a number or a date, while the name of a column seldom is.
pub(super) fn is_number_or_date(cell: &str) -> bool {
    number_readings(cell, true) != [None, None] || date_readings(cell) != [None, None]
}

/// Whether `last` is labelled as a total and holds only sums of the rows `above`.
pub(super) fn is_total(last: &CsvRow, above: &[CsvRow]) -> bool {
    let is_sum = |index: usize, cell: &str| {
        let exact = |cell: &str, comma: bool| {
            let [first, second] = number_readings(if cell.is_empty() { "0" } else { cell }, true);
            if comma { second } else { first }?.to_string().parse::<rust_decimal::Decimal>().ok()
        };
        [false, true].into_iter().any(|comma| {
            let rest = exact(cell, comma).and_then(|total| {
                above
                    .iter()
                    .try_fold(total, |rest, row| rest.checked_sub(exact(row.cells.get(index)?, comma)?))
            });
            rest.is_some_and(|rest| rest.is_zero())
        })
    };
    let mut filled = last.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty());
    let labels = ["total", "totals", "grand total", "sum"];
    filled.next().is_some_and(|(_, label)| labels.contains(&label.to_lowercase().trim_end_matches(':')))
        && last.filled().count() > 1
        && filled.all(|(index, cell)| is_sum(index, cell))
}
