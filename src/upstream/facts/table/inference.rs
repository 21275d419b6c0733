//! Chooses the type of a column that the policy does not declare.
//!
//! A column has a type if all its cells are of that type, or if the rest are a few mistakes. A code such as
//! `007` or `A7` among plain digits is no mistake. It shows that the column holds identifiers, which are text.

use taskgate_core::policy::ColumnType;

use super::number::number_readings;
use super::spreadsheet::{is_rounded, serial_date};
use super::values::CsvColumn;

const NONE: [Option<serde_json::Value>; 2] = [None, None];
/// A column is not of a type if this many cells come before the first that fits it.
const MAX_LEADING_MISFITS: usize = 1000;

pub(super) fn infer_type(column: &CsvColumn) -> ColumnType {
    for kind in [ColumnType::Boolean, ColumnType::Date, ColumnType::Number] {
        let (fitting, others) = split_cells(column, kind);
        let is_majority = fitting.len() > others.len();
        let has_type = match kind {
            _ if others.is_empty() => true,
            _ if fitting.is_empty() => false,
            ColumnType::Date => is_majority || others.iter().all(|cell| serial_date(cell).is_some()),
            ColumnType::Number => are_mistyped_numbers(&others, &fitting),
            _ => is_majority,
        };
        if has_type {
            return kind;
        }
    }
    ColumnType::Text
}

/// Finds the one cell that makes text of a column of numbers. It may be a code, or it may be a mistake.
pub(super) fn only_code_among_numbers<'a>(column: &CsvColumn<'a>) -> Option<&'a str> {
    let (numbers, others) = split_cells(column, ColumnType::Number);
    let [code] = others[..] else { return None };
    (numbers.len() > 1 && !code.bytes().all(|byte| byte.is_ascii_digit())).then_some(code)
}

/// Returns the cells that are of this type, and the others. Empty and rounded cells say nothing either way.
fn split_cells<'a>(column: &CsvColumn<'a>, kind: ColumnType) -> (Vec<&'a str>, Vec<&'a str>) {
    let (mut fitting, mut others) = (Vec::new(), Vec::new());
    for (cell, readings) in column.cells().zip(column.readings(kind, false)) {
        match cell {
            "" => {}
            _ if kind == ColumnType::Number && is_rounded(cell) => {}
            _ if fitting.is_empty() && others.len() >= MAX_LEADING_MISFITS => break,
            _ if readings == NONE => others.push(cell),
            _ => fitting.push(cell),
        }
    }
    (fitting, others)
}

fn are_mistyped_numbers(cells: &[&str], numbers: &[&str]) -> bool {
    let has_amounts = numbers.iter().any(|number| number.contains(['.', ',']));
    let is_typo = |cell: &str| {
        // These are the letters that look like digits.
        let corrected = cell.replace(['O', 'o'], "0").replace(['l', 'I'], "1");
        cell.contains(char::is_numeric) && corrected != cell && number_readings(&corrected, false) != NONE
    };
    let is_code = |cell: &str| {
        if has_amounts {
            // This is a version such as `1.2.3`, or a number with too many digits to hold.
            return cell.chars().all(|c| c.is_ascii_digit() || c == '.');
        }
        let is_spaced_digits = cell.chars().all(|c| c.is_ascii_digit() || " +-()".contains(c));
        let is_one_word = cell.chars().all(|c| c.is_alphanumeric() || "-_/.+:".contains(c));
        cell.contains(char::is_numeric) && (is_spaced_digits || is_one_word)
    };
    let is_majority = numbers.len() > cells.len() || (numbers.len() == cells.len() && has_amounts);
    cells.iter().all(|cell| is_typo(cell) || (is_majority && !is_code(cell)))
}
