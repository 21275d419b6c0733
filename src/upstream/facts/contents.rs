//! Parses a fact file, and selects the fact's values from it.

use std::collections::{HashMap, HashSet};
use std::fs;

use jiff::Timestamp;
use serde_json::Value;
use taskgate_core::FactQuery;
use taskgate_core::facts::SourceValue;
use taskgate_core::json::{self, JsonSelector, scalar_text};
use taskgate_core::policy::{FactFile, FactFormat};

use super::index::{KeyColumn, RowIndex};
use super::table::{self, BadCell, Table, quote_for_message};

const MAX_FILE_SIZE: u64 = 256 << 20;
/// How many unusable cells of one file are named.
const MAX_NAMED_CELLS: usize = 20;

/// What a file holds for one fact.
pub(crate) struct FactFileContents {
    pub(crate) values: FactValues,
    /// These are for the operator. They name the cells that cannot be used, and those that look damaged.
    pub(crate) warnings: Vec<String>,
}

pub(crate) enum FactValues {
    Whole(SourceValue),
    Rows(RowIndex),
}

impl FactFileContents {
    /// Reads the file now. The error is for the operator.
    pub(crate) fn read(file: &FactFile, path: Option<&JsonSelector>) -> Result<Self, String> {
        let located = |why: String| format!("{}: {why}", file.path.display());
        let Self { values, warnings } = Self::parse(file, path).map_err(|why| located(format!("{why:#}")))?;
        Ok(Self { values, warnings: warnings.into_iter().map(located).collect() })
    }

    /// Returns the fact's value for one task and call. The error says why it is unavailable for them.
    pub(crate) fn find(&self, file: &FactFile, query: FactQuery) -> Result<SourceValue, String> {
        match &self.values {
            FactValues::Whole(value) => Ok(value.clone()),
            FactValues::Rows(index) => {
                index.find(file, query).map_err(|why| format!("{}: {why}", file.path.display()))
            }
        }
    }

    fn parse(file: &FactFile, path: Option<&JsonSelector>) -> anyhow::Result<Self> {
        let meta = fs::metadata(&file.path)?;
        anyhow::ensure!(meta.is_file(), "not a regular file");
        let as_of = Some(Timestamp::try_from(meta.modified()?)?);
        let text = crate::files::read_text(&file.path, MAX_FILE_SIZE)?;
        let root = match &file.format {
            FactFormat::Json => json::document(&text)?,
            FactFormat::Yaml => taskgate_core::yaml::value(&text)
                .map_err(|it| anyhow::anyhow!("line {}: {}", it.at.line, it.message))?,
            FactFormat::Csv(layout) => {
                let table = table::read(&text, layout, file.filter.len()).map_err(anyhow::Error::msg)?;
                let selection = Selection {
                    path,
                    names: layout.names.get(file.filter.len()..).unwrap_or_default(),
                    as_of,
                };
                return if file.filter.is_empty() {
                    selection.of_table(table)
                } else {
                    Ok(selection.by_key(table))
                };
            }
        };
        if file.filter.is_empty() {
            let values = FactValues::Whole(SourceValue::select(&root.into(), path, as_of));
            return Ok(Self { values, warnings: Vec::new() });
        }
        let Value::Array(rows) = root else { anyhow::bail!("`where` needs a file that is a list of rows") };
        Ok(Selection { path, names: &[], as_of }.by_key(table_of_document(rows, file)))
    }
}

/// Finds the keys of the rows of a JSON or YAML file.
fn table_of_document(rows: Vec<Value>, file: &FactFile) -> Table {
    let mut table = Table::default();
    for (name, _) in &file.filter {
        let (mut column, mut keys, mut fractions) = (KeyColumn::default(), Vec::new(), HashSet::new());
        let mut repeated = None;
        for cell in rows.iter().map(|row| row.get(name).unwrap_or(&Value::Null)) {
            let key = scalar_text(cell).map(std::borrow::Cow::into_owned);
            if let Some(key) = &key {
                column.add_written(key, table::plain_number(key).as_ref());
                if cell.is_f64() && !fractions.insert(key.clone()) {
                    repeated.get_or_insert_with(|| key.clone());
                }
            }
            keys.push(key);
        }
        // The parser keeps no spelling, so the rows may have been `1.1` and `1.10`.
        table.warnings.extend(repeated.filter(|_| file.filter.len() == 1).map(|key| {
            let name = quote_for_message(name);
            format!(
                "several rows have the number {key} as their {name}; if these are codes, put them in quotes"
            )
        }));
        table.keys.push((column, keys));
    }
    Table { rows, ..table }
}

/// How a fact's value is taken from a table. A value that depends on an unusable cell is unavailable. It is
/// never given without that cell, because a list may be one of forbidden values.
struct Selection<'a> {
    path: Option<&'a JsonSelector>,
    /// The columns that the path names.
    names: &'a [String],
    as_of: Option<Timestamp>,
}

impl Selection<'_> {
    fn of_table(
        &self,
        Table { rows, bad_cells, mut warnings, .. }: Table,
    ) -> anyhow::Result<FactFileContents> {
        let root = Value::Array(rows);
        if !bad_cells.is_empty() {
            let selected: HashSet<_> = self.nodes(&root).into_iter().map(std::ptr::from_ref).collect();
            let is_needed = |cell: &&BadCell| {
                selected.contains(&std::ptr::from_ref(&root))
                    || root.get(cell.row).is_none_or(|row| {
                        self.depends_on(cell, row, |node| selected.contains(&std::ptr::from_ref(node)))
                    })
            };
            let needed: Vec<_> = bad_cells.iter().filter(is_needed).collect();
            anyhow::ensure!(needed.is_empty(), describe(&needed).join(". Also, "));
            warnings.extend(describe(&Vec::from_iter(
                bad_cells.iter().filter(|it| self.names.contains(&it.column)),
            )));
        }
        let values = FactValues::Whole(SourceValue::select(&root.into(), self.path, self.as_of));
        Ok(FactFileContents { values, warnings })
    }

    fn by_key(&self, Table { rows, keys, bad_cells, mut warnings }: Table) -> FactFileContents {
        let key_of =
            |row: usize| keys.iter().map(|(_, keys)| keys.get(row)?.clone()).collect::<Option<Vec<_>>>();
        let mut found: HashMap<Vec<String>, Vec<&Value>> = HashMap::new();
        for (key, row) in rows.iter().enumerate().filter_map(|(at, row)| Some((key_of(at)?, row))) {
            found.entry(key).or_default().extend(self.nodes(row));
        }
        let mut values: HashMap<_, _> =
            found.into_iter().map(|(key, nodes)| (key, SourceValue::of_nodes(&nodes, self.as_of))).collect();
        let mut needed = Vec::new();
        for cell in &bad_cells {
            let Some((key, row)) = key_of(cell.row).zip(rows.get(cell.row)) else { continue };
            let nodes = self.nodes(row);
            if self.depends_on(cell, row, |node| nodes.iter().any(|it| std::ptr::eq(*it, node))) {
                values.insert(key, SourceValue::Unavailable);
                needed.push(cell);
            }
        }
        warnings.extend(describe(&needed));
        let columns = keys.into_iter().map(|(column, _)| column).collect();
        FactFileContents { values: FactValues::Rows(RowIndex { columns, values }), warnings }
    }

    fn nodes<'v>(&self, root: &'v Value) -> Vec<&'v Value> {
        self.path.map_or_else(|| vec![root], |path| path.nodes(root))
    }

    /// Whether the path selects the cell or its row, or has a filter that the cell's true value could change.
    fn depends_on(&self, cell: &BadCell, row: &Value, is_selected: impl Fn(&Value) -> bool) -> bool {
        is_selected(row)
            || row.get(&cell.column).is_some_and(&is_selected)
            || self.path.is_some_and(|path| path.may_filter_by(&cell.column))
    }
}

fn describe(cells: &[&BadCell]) -> Vec<String> {
    let mut messages: Vec<_> = cells.iter().take(MAX_NAMED_CELLS).map(|cell| cell.message.clone()).collect();
    if cells.len() > MAX_NAMED_CELLS {
        messages.push(format!("{} more cells cannot be used", cells.len() - MAX_NAMED_CELLS));
    }
    messages
}
