//! Compares the names of tables and functions as each database does, and holds the built-in lists of names.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use sqlparser::ast::Ident;
use sqlparser::tokenizer::Token;

use super::{Dialect, tokens};
use crate::work::WorkBudget;

/// PostgreSQL ignores the rest of a longer name.
const POSTGRES_NAME_BYTES: usize = 63;
/// PostgreSQL and SQLite find their own tables without a schema.
const SYSTEM_PREFIXES: [&str; 3] = ["pg_", "sqlite_", "pragma_"];

/// Each name in the data file, with the dialect and the list that it stands under.
static BUILT_IN: LazyLock<BTreeMap<&str, BTreeSet<(&str, &str)>>> = LazyLock::new(|| {
    let (mut names, mut headings) = (BTreeMap::<_, BTreeSet<_>>::new(), Vec::new());
    for line in include_str!("../../data/sql-names.txt").lines().filter(|line| !line.starts_with('#')) {
        if let Some((list, dialects)) = line.split_once(':') {
            headings = dialects.split_whitespace().map(|dialect| (dialect, list)).collect();
        } else {
            line.split_whitespace().for_each(|name| names.entry(name).or_default().extend(&headings));
        }
    }
    names
});

/// Whether a list in `data/sql-names.txt` has this name, which is in lower case.
pub fn is_built_in(list: &str, dialect: Dialect, name: &str) -> bool {
    BUILT_IN.get(name).is_some_and(|lists| lists.contains(&(dialect.name(), list)))
}

#[derive(Clone, Copy, PartialEq)]
pub enum NameKind {
    Table,
    Function,
}

/// Returns the parts of a name such as `public.orders`, so that equal parts certainly name the same thing.
pub fn fold(parts: &[&Ident], kind: NameKind, dialect: Dialect) -> Vec<String> {
    let fold_part = |(index, part): (usize, &&Ident)| {
        let ignores_case = match dialect {
            Dialect::Postgres => part.quote_style.is_none(),
            // Whether MySQL ignores case in the name of a table or a database depends on its settings.
            Dialect::MySql => kind == NameKind::Function && index + 1 == parts.len(),
            Dialect::Sqlite => true,
        };
        let mut name = if ignores_case { part.value.to_ascii_lowercase() } else { part.value.clone() };
        if dialect == Dialect::Postgres {
            name.truncate(name.floor_char_boundary(POSTGRES_NAME_BYTES));
        }
        name
    };
    parts.iter().enumerate().map(fold_part).collect()
}

/// The tables or the functions that a policy lists.
#[derive(Default)]
pub struct NameList {
    pub written: Vec<String>,
    names: BTreeSet<Vec<String>>,
    /// What stands before the star in `*` or `public.*`.
    whole_schemas: BTreeSet<Vec<String>>,
}

impl NameList {
    /// Adds a name that is written as in SQL. Returns `None` if it is not one.
    pub fn add(&mut self, written: &str, kind: NameKind, dialect: Dialect) -> Option<()> {
        let tokens = tokens::split(written, dialect, &WorkBudget::full()).ok()?;
        let mut parts: Vec<_> = tokens.split(|it| it.token == Token::Period).collect();
        let is_star = |part: &mut &[_]| kind == NameKind::Table && **part == [Token::Mul];
        let list = if parts.pop_if(is_star).is_some() { &mut self.whole_schemas } else { &mut self.names };
        let mut idents = Vec::new();
        for part in parts {
            let [only] = part else { return None };
            let Token::Word(word) = &only.token else { return None };
            idents.push(word.to_ident(only.span));
        }
        list.insert(fold(&idents.iter().collect::<Vec<_>>(), kind, dialect));
        self.written.push(written.to_owned());
        Some(())
    }

    pub fn contains(&self, name: &[String]) -> bool {
        let is_in_whole_schema = name.split_last().is_some_and(|(last, schema)| {
            self.whole_schemas.contains(schema) && !SYSTEM_PREFIXES.iter().any(|it| last.starts_with(it))
        });
        is_in_whole_schema || self.names.contains(name)
    }
}
