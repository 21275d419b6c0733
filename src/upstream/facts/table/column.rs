//! Gives a column its type, and says what is wrong or doubtful in it.

use jiff::civil::Date;
use serde_json::Value;
use taskgate_core::policy::{ColumnType, CsvLayout, DecimalMark};

use super::inference::{infer_type, only_code_among_numbers};
use super::spreadsheet::{ColumnHint, hint_in_name, serial_date, shown_digits, zero_filled};
use super::values::{CellValue, CsvColumn};

/// In a column of `number`, a short form such as `1.5E+12` is taken to be exact.
const MAX_EXACT_DIGITS: usize = 3;

pub(super) struct TypedColumn<'a> {
    pub(super) cells: CsvColumn<'a>,
    pub(super) kind: ColumnType,
    pub(super) is_declared: bool,
}

impl<'a> TypedColumn<'a> {
    pub(super) fn new(cells: CsvColumn<'a>, declared: Option<ColumnType>) -> Self {
        let holds_serials = || {
            let mut filled = cells.cells().filter(|cell| !cell.is_empty()).peekable();
            hint_in_name(cells.name) == ColumnHint::Dates
                && filled.peek().is_some()
                && filled.all(|cell| serial_date(cell).is_some())
        };
        let kind =
            declared.unwrap_or_else(|| if holds_serials() { ColumnType::Date } else { infer_type(&cells) });
        Self { cells, kind, is_declared: declared.is_some() }
    }

    /// Returns each cell's value, or why it has none. The outer error means that no cell can be relied on.
    pub(super) fn values(
        &self,
        layout: &CsvLayout,
        usual: Option<DecimalMark>,
    ) -> Result<Vec<CellValue>, String> {
        Ok(self.with_damage_named(self.cells.typed(self.kind, self.is_declared, layout, usual)?))
    }

    /// Returns the cells as they are written. Only those that have lost digits have no value.
    pub(super) fn text(&self) -> Vec<CellValue> {
        self.with_damage_named(self.cells.text())
    }

    fn with_damage_named(&self, mut values: Vec<CellValue>) -> Vec<CellValue> {
        let is_quantity = self.is_declared && self.kind == ColumnType::Number;
        for (at, (value, cell)) in values.iter_mut().zip(self.cells.cells()).enumerate() {
            if shown_digits(cell).is_some_and(|digits| !is_quantity || digits > MAX_EXACT_DIGITS) {
                let problem = "is a long number that a spreadsheet rounded to scientific notation; format the \
                               column as text there, and enter all its digits again";
                *value = Err(self.cells.describe(at, problem));
            } else if let (ColumnType::Date, Err(_), Some(date)) = (self.kind, &value, serial_date(cell)) {
                *value = Err(self.describe_serial(at, date));
            }
        }
        values
    }

    /// Describes something that may be a mistake, but is read as it stands.
    pub(super) fn warning(&self) -> Option<String> {
        let position = |found: &str| self.cells.cells().position(|cell| cell == found);
        if let Some(cell) = zero_filled(self.cells.cells()) {
            let problem = "and the other long numbers have only zeros after their 15th digit, which is how a \
                           spreadsheet cuts them off; check them against their source";
            return Some(self.cells.describe(position(cell)?, problem));
        }
        match self.kind {
            _ if self.is_declared => None,
            ColumnType::Text => {
                let at = position(only_code_among_numbers(&self.cells)?)?;
                Some(self.cells.error_at(at, "makes text of a column of numbers; correct it"))
            }
            ColumnType::Number if hint_in_name(self.cells.name) != ColumnHint::Numbers => {
                let recent = |cell: &str| serial_date(cell).filter(|it| (2000..2050).contains(&it.year()));
                let mut filled = self.cells.cells().enumerate().filter(|(_, cell)| !cell.is_empty());
                let (at, first) = filled.next()?;
                let date = recent(first).filter(|_| filled.all(|(_, cell)| recent(cell).is_some()))?;
                Some(self.describe_serial(at, date))
            }
            _ => None,
        }
    }

    fn describe_serial(&self, at: usize, date: Date) -> String {
        let problem = format!(
            "looks like a spreadsheet's serial number for the date {date}; format the column as dates and save \
             it again, or declare `columns: {{ {}: number }}`",
            Value::from(self.cells.name)
        );
        self.cells.describe(at, &problem)
    }
}
