//! Reads a CSV fact file as JSON rows.
//!
//! A file reads the same however a spreadsheet saved it. If it could mean two things, reading stops
//! with a message for the operator, because a guess would be trusted as a fact.

mod column;
mod header;
mod inference;
mod number;
mod records;
mod spreadsheet;
mod values;

use std::collections::HashMap;

use serde_json::{Map, Value};
use taskgate_core::json::scalar_text;
use taskgate_core::policy::{ColumnType, CsvLayout, DecimalMark};

use self::column::TypedColumn;
use self::header::{CsvSheet, normalize_name};
pub(super) use self::number::plain_number;
pub(super) use self::records::quote_for_message;
use self::values::CsvColumn;
use super::index::KeyColumn;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Table {
    /// There is one object for each row. An unusable cell stays in it as text.
    pub(super) rows: Vec<Value>,
    /// For each `where` column, the ways to ask for its keys, and each row's key unless its cell is empty.
    pub(super) keys: Vec<(KeyColumn, Vec<Option<String>>)>,
    pub(super) bad_cells: Vec<BadCell>,
    /// These describe cells that are read as they stand, but may be mistakes.
    pub(super) warnings: Vec<String>,
}

/// A cell whose true value cannot be known.
#[derive(Debug, PartialEq)]
pub(super) struct BadCell {
    pub(super) row: usize,
    pub(super) column: String,
    pub(super) message: String,
}

/// Reads `text`, which is decoded and has no byte-order mark. The first `key_count` of the layout's names
/// are the columns of `where`.
pub(crate) fn read(text: &str, layout: &CsvLayout, key_count: usize) -> Result<Table, String> {
    let mut sheet = CsvSheet::read(text, layout)?;
    if sheet.rows.split_last().is_some_and(|(last, above)| values::is_total(last, above)) {
        sheet.rows.pop();
    }
    let fields = fields(&sheet, layout)?;
    let columns =
        fields.iter().map(|it| TypedColumn::new(CsvColumn::new(&sheet.rows, it.index, it.name), it.declared));
    let columns: Vec<_> = columns.collect();
    let numbers = columns.iter().filter(|column| column.kind == ColumnType::Number);
    let usual = values::usual_decimal(sheet.separator, numbers.map(|column| &column.cells));
    let (key_names, path_names) = layout.names.split_at_checked(key_count).unwrap_or_default();

    let (mut table, mut rows) = (Table::default(), vec![Map::new(); sheet.rows.len()]);
    for (field, column) in fields.iter().zip(&columns) {
        let is_in = |names: &[String]| names.iter().any(|name| name == field.name);
        let is_only_key = is_in(key_names) && !is_in(path_names);
        let values = match column.values(layout, usual) {
            Err(_) if !field.used || is_only_key => column.text(),
            values => values?,
        };
        for (at, ((row, value), cell)) in rows.iter_mut().zip(values).zip(column.cells.cells()).enumerate() {
            let value = value.unwrap_or_else(|message| {
                table.bad_cells.push(BadCell { row: at, column: field.name.to_owned(), message });
                cell.into()
            });
            row.insert(field.name.to_owned(), value);
        }
        // A code among the numbers of a key does no harm, as keys are compared as text.
        if field.used && !(is_only_key && column.kind == ColumnType::Text) {
            table.warnings.extend(column.warning());
        }
    }
    for name in key_names {
        let column = columns.iter().find(|column| column.cells.name == name);
        table.keys.push(keys(column.ok_or("a `where` column has no header")?, layout, usual)?);
    }
    Ok(Table { rows: rows.into_iter().map(Value::Object).collect(), ..table })
}

/// Dates, booleans and declared numbers are keys by their values, and other cells as they are written. A key
/// that cannot be read is an error, because its row could belong to any other key.
fn keys(
    column: &TypedColumn,
    layout: &CsvLayout,
    usual: Option<DecimalMark>,
) -> Result<(KeyColumn, Vec<Option<String>>), String> {
    let (mut index, mut keys) = (KeyColumn::default(), Vec::new());
    let is_by_value =
        column.kind != ColumnType::Text && (column.is_declared || column.kind != ColumnType::Number);
    let values = if is_by_value { column.values(layout, usual)? } else { column.text() };
    let numbers = (column.kind == ColumnType::Number && !is_by_value).then(|| column.values(layout, usual));
    let mut numbers = numbers.and_then(Result::ok).into_iter().flatten();
    for (value, cell) in values.into_iter().zip(column.cells.cells()) {
        let key = scalar_text(&value?).map(std::borrow::Cow::into_owned);
        let number = numbers.next().map_or_else(|| plain_number(cell), Result::ok);
        match &key {
            Some(key) if is_by_value => index.add_value(key, cell),
            Some(key) => index.add_written(key, number.as_ref()),
            None => {}
        }
        keys.push(key);
    }
    Ok((index, keys))
}

/// A key of the row objects, and the column that fills it.
struct OutputField<'a> {
    name: &'a str,
    index: usize,
    declared: Option<ColumnType>,
    used: bool,
}

fn fields<'a>(sheet: &'a CsvSheet, layout: &'a CsvLayout) -> Result<Vec<OutputField<'a>>, String> {
    let line = sheet.header.line;
    let headers = || sheet.header.cells.iter().map(|cell| &**cell).enumerate().filter(|(_, h)| !h.is_empty());
    let repeated =
        |name| format!("line {line}: more than one column is named {}; rename one", quote_for_message(name));
    let find = |name: &'a str| {
        let folded = normalize_name(name);
        let mut found: Vec<_> = headers().filter(|(_, header)| normalize_name(header) == folded).collect();
        if found.iter().any(|(_, header)| *header == name) {
            found.retain(|(_, header)| *header == name);
        }
        match found[..] {
            [(index, _)] => Ok(index),
            [] => Err(format!(
                "line {line}: no column is named {}; the headers are {}. Correct the policy or the header",
                quote_for_message(name),
                headers()
                    .take(50)
                    .map(|(_, header)| quote_for_message(header))
                    .collect::<Vec<_>>()
                    .join(", "),
            )),
            _ => Err(repeated(name)),
        }
    };
    let mentioned = layout.names.iter().map(|name| Ok((find(name)?, name.as_str())));
    let mentioned = mentioned.collect::<Result<Vec<_>, String>>()?;
    let types = layout.columns.iter().map(|(name, column)| Ok((find(name)?, *column)));
    let types = types.collect::<Result<HashMap<_, _>, String>>()?;
    let mut counts = HashMap::<_, usize>::new();
    headers().for_each(|(_, header)| *counts.entry(header).or_default() += 1);

    let mut fields = Vec::new();
    for (index, header) in headers() {
        let declared = types.get(&index).copied();
        let used = declared.is_some() || layout.names.is_empty();
        let before = fields.len();
        let spellings = mentioned.iter().filter(|(at, _)| *at == index);
        fields.extend(spellings.map(|(_, name)| OutputField { name, index, declared, used: true }));
        match counts.get(header) {
            _ if fields.len() > before => {}
            Some(1) => fields.push(OutputField { name: header, index, declared, used }),
            _ if used => return Err(repeated(header)),
            _ => {}
        }
    }
    Ok(fields)
}

#[cfg(test)]
mod tests;
