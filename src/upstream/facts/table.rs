//! Reads a CSV fact file as JSON rows.
//!
//! A file reads the same however a spreadsheet saved it. If it could mean two things, reading stops
//! with a message for the operator, because a guess would be trusted as a fact.

mod header;
mod number;
mod records;
mod values;

use std::collections::HashMap;

use header::{CsvSheet, normalize_name};
use records::quote_for_message;
use serde_json::{Map, Value};
use taskgate_core::policy::{ColumnType, CsvLayout};
use values::CsvColumn;

/// Returns one object for each row of `text`, which is decoded and has no byte-order mark.
pub(crate) fn read(text: &str, layout: &CsvLayout) -> Result<Vec<Value>, String> {
    let mut sheet = CsvSheet::read(text, layout)?;
    if sheet.rows.split_last().is_some_and(|(last, above)| values::is_total(last, above)) {
        sheet.rows.pop();
    }
    let fields = fields(&sheet, layout)?;
    let columns: Vec<_> =
        fields.iter().map(|field| CsvColumn::new(&sheet.rows, field.index, field.name)).collect();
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
