//! Reads a column's cells as one type, under one convention for its numbers or dates.

use serde_json::Value;
use taskgate_core::date_readings;
use taskgate_core::policy::{ColumnType, CsvLayout, DateOrder, DecimalMark};

use super::number::{CURRENCIES, number_readings};
use super::records::{CsvRow, quote_for_message};

const MAX_SHOWN_DIGITS: usize = 11;

/// A cell's value under each of two conventions: decimal point and comma, or day first and month first.
type CellReadings = [Option<Value>; 2];
/// A cell's value, or the message that says why it has none.
pub(super) type CellValue = Result<Value, String>;

/// One column's cells, each with its line.
pub(super) struct CsvColumn<'a> {
    pub(super) name: &'a str,
    cells: Vec<(usize, &'a str)>,
}

impl<'a> CsvColumn<'a> {
    pub(super) fn new(rows: &'a [CsvRow], index: usize, name: &'a str) -> Self {
        let cells = rows.iter().map(|row| (row.line, row.cells.get(index).map_or("", |cell| cell)));
        Self { name, cells: cells.collect() }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &'a str> {
        self.cells.iter().map(|(_, cell)| *cell)
    }

    pub(super) fn text(&self) -> Vec<CellValue> {
        self.cells().map(|cell| Ok(if cell.is_empty() { Value::Null } else { cell.into() })).collect()
    }

    /// Reads the cells as one type. The outer error means that the file does not show which convention it uses.
    pub(super) fn typed(
        &self,
        kind: ColumnType,
        declared: bool,
        layout: &CsvLayout,
        usual: Option<DecimalMark>,
    ) -> Result<Vec<CellValue>, String> {
        let (plural, expected, options, set, usual) = match kind {
            ColumnType::Text => return Ok(self.text()),
            ColumnType::Number => (
                "numbers",
                "a number in the column's currency that can be held exactly",
                "`decimal: point` or `decimal: comma`",
                layout.decimal.map(|mark| mark == DecimalMark::Comma),
                usual.map(|mark| mark == DecimalMark::Comma),
            ),
            ColumnType::Date => (
                "dates",
                "a date with a four-digit year",
                "`dates: day-first` or `dates: month-first`",
                layout.dates.map(|order| order == DateOrder::MonthFirst),
                None,
            ),
            ColumnType::Boolean => ("booleans", "true or false", "", None, None),
        };
        let readings: Vec<_> = self.readings(kind, declared).collect();
        // These are the cells that can be read under only the first convention, and under only the second.
        let [first_only, second_only] = [[true, false], [false, true]].map(|only| {
            let cells =
                readings.iter().zip(0..).filter(|(both, _)| both.each_ref().map(Option::is_some) == only);
            cells.map(|(_, at)| at).collect::<Vec<usize>>()
        });
        let unlike = |at: usize| {
            let line = self.cells.get(at).map_or(0, |(line, _)| *line);
            format!("is not written like line {line}; correct one")
        };
        let second = match (set, first_only.first().zip(second_only.first())) {
            (Some(second), _) => second,
            _ if first_only.len() != second_only.len() => second_only.len() > first_only.len(),
            (None, Some((&one, &other))) => {
                return Err(self.error_at(one.max(other), &unlike(one.min(other))));
            }
            (None, None) => match (usual, readings.iter().position(|[a, b]| a != b)) {
                (None, Some(at)) => {
                    return Err(
                        self.error_at(at, &format!("can be read two ways; on the fact, set {options}"))
                    );
                }
                _ => usual == Some(true),
            },
        };
        let (agreeing, opposed) = if second { (second_only, first_only) } else { (first_only, second_only) };
        let against = match (set, agreeing.first()) {
            (None, Some(&at)) => unlike(at),
            _ => format!("goes against the fact's setting ({options}); correct one"),
        };
        let value = |(at, [a, b]): (usize, CellReadings)| match if second { (b, a) } else { (a, b) } {
            (None, None) if declared => Err(self.error_at(at, &format!("is not {expected}; correct it"))),
            (None, None) => {
                let problem =
                    format!("stands among {plural} but is not {expected}; correct or empty the cell");
                Err(self.error_at(at, &problem))
            }
            (None, Some(_)) => Err(self.error_at(at, &against)),
            (Some(chosen), Some(other)) if chosen != other && !opposed.is_empty() => {
                Err(self.error_at(at, "can be read two ways, and its column uses both; correct the column"))
            }
            (Some(chosen), _) => Ok(chosen),
        };
        Ok(readings.into_iter().enumerate().map(value).collect())
    }

    pub(super) fn readings(&self, kind: ColumnType, declared: bool) -> impl Iterator<Item = CellReadings> {
        // Amounts in different currencies are not numbers that can be compared.
        let signed = || self.cells().filter(|cell| kind == ColumnType::Number && cell.contains(CURRENCIES));
        let is_usual =
            |sign: &char| 2 * signed().filter(|cell| cell.contains(*sign)).count() > signed().count();
        let currency = signed().next().and_then(|_| CURRENCIES.into_iter().find(is_usual));
        self.cells().map(move |cell| match kind {
            _ if cell.is_empty() => [Some(Value::Null), Some(Value::Null)],
            ColumnType::Number if cell.chars().any(|c| CURRENCIES.contains(&c) && Some(c) != currency) => {
                [None, None]
            }
            ColumnType::Number => number_readings(cell, declared),
            ColumnType::Date => date_readings(cell).map(|date| Some(date?.to_string().into())),
            _ => [cell.to_ascii_lowercase().parse().ok(); 2].map(|truth| truth.map(Value::Bool)),
        })
    }

    /// Describes a problem that would go away if the column were text.
    pub(super) fn error_at(&self, at: usize, problem: &str) -> String {
        let name = quote_for_message(self.name);
        self.describe(at, &format!("{problem}, or declare `columns: {{ {name}: text }}`"))
    }

    pub(super) fn describe(&self, at: usize, problem: &str) -> String {
        let (line, cell) = self.cells.get(at).copied().unwrap_or_default();
        // A long number may be a card or an account, which must not reach a log.
        let is_long = cell.chars().filter(char::is_ascii_digit).count() > MAX_SHOWN_DIGITS;
        let cell = &if is_long { cell.chars().take(4).chain(['…']).collect() } else { cell.to_owned() };
        format!("line {line}, column {}: {} {problem}", quote_for_message(self.name), quote_for_message(cell))
    }
}

/// Returns the decimal mark for ambiguous columns. A comma separator implies a point, unless a column
/// shows otherwise. A semicolon is used with both marks, so it implies a comma only if a column shows one.
pub(super) fn usual_decimal<'a>(
    separator: Option<char>,
    number_columns: impl Iterator<Item = &'a CsvColumn<'a>>,
) -> Option<DecimalMark> {
    let (mut points, mut commas) = (false, false);
    for [point, comma] in number_columns.flat_map(|cells| cells.readings(ColumnType::Number, false)) {
        points |= point.is_some() && comma.is_none();
        commas |= comma.is_some() && point.is_none();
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
