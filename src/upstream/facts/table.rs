//! CSV fact files as JSON rows.
//!
//! A file reads the same however a spreadsheet saved it. Where it could mean two things, reading stops
//! with a message for the operator: a guess would become a fact.

mod header;
mod number;
mod records;
mod values;

use std::collections::HashMap;

use header::{Sheet, fold};
use serde_json::{Map, Value};
use taskgate_core::policy::{Column, CsvLayout, DateOrder, Decimal};
use values::Cells;

/// One object for each row of `text`, which is decoded and has no byte-order mark.
pub(crate) fn read(text: &str, layout: &CsvLayout) -> Result<Vec<Value>, String> {
    let mut sheet = Sheet::read(text, layout)?;
    if sheet.rows.split_last().is_some_and(|(last, above)| values::is_total(last, above)) {
        sheet.rows.pop();
    }
    let fields = fields(&sheet, layout)?;
    let columns: Vec<_> =
        fields.iter().map(|field| Cells::new(&sheet.rows, field.index, field.name)).collect();
    let usual = values::usual_decimal(sheet.separator, &columns);
    let mut rows = vec![Map::new(); sheet.rows.len()];
    for (field, cells) in fields.iter().zip(&columns) {
        let values = match cells.typed(field.declared, layout, usual) {
            Err(_) if !field.used => cells.text(),
            typed => typed?,
        };
        for (row, value) in rows.iter_mut().zip(values) {
            row.insert(field.name.to_owned(), value);
        }
    }
    Ok(rows.into_iter().map(Value::Object).collect())
}

/// A key of the row objects, and the column that fills it.
struct Field<'a> {
    name: &'a str,
    index: usize,
    declared: Option<Column>,
    used: bool,
}

fn fields<'a>(sheet: &'a Sheet, layout: &'a CsvLayout) -> Result<Vec<Field<'a>>, String> {
    let line = sheet.header.line;
    let headers = || sheet.header.cells.iter().map(|cell| &**cell).enumerate().filter(|(_, h)| !h.is_empty());
    let repeated = |name| format!("line {line}: more than one column is named {}; rename one", shown(name));
    let find = |name: &'a str| {
        let folded = fold(name);
        let mut found: Vec<_> = headers().filter(|(_, header)| fold(header) == folded).collect();
        if found.iter().any(|(_, header)| *header == name) {
            found.retain(|(_, header)| *header == name);
        }
        match found[..] {
            [(index, _)] => Ok(index),
            [] => Err(format!(
                "line {line}: no column is named {}; the headers are {}. Correct the policy or the header",
                shown(name),
                headers().take(50).map(|(_, header)| shown(header)).collect::<Vec<_>>().join(", "),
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
        fields.extend(spellings.map(|(_, name)| Field { name, index, declared, used: true }));
        match counts.get(header) {
            _ if fields.len() > before => {}
            Some(1) => fields.push(Field { name: header, index, declared, used }),
            _ if used => return Err(repeated(header)),
            _ => {}
        }
    }
    Ok(fields)
}

/// Text from the file, made short and safe for a terminal.
fn shown(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}

#[cfg(test)]
mod tests;
