//! `sql` takes one SQL statement of the listed kinds that uses only the listed tables and functions.

use std::sync::Arc;

use serde_json::Value;

use super::{Definition, LoadResult, MatchContext, MatchResult, NoMatch, Scope, Test};
use crate::sql::{Dialect, NameKind, NameList, SqlFault, SqlRule, StatementKind};
use crate::text::names;
use crate::yaml::Shape::{ListOf, Of, Words};
use crate::yaml::{Node, Problem, Syntax, SyntaxEntry, TEXT, entry};

pub(super) static KEYS: [SyntaxEntry; 1] =
    [entry("sql", Of(&SQL), "is one SQL statement of these kinds that uses only these tables and functions")];
static SQL: Syntax = Syntax::new(
    "SQL rule",
    &[
        entry("dialect", Words(&["postgres", "mysql", "sqlite"]), "`postgres`, `mysql` or `sqlite`"),
        entry(
            "statements",
            ListOf(&Words(&["select", "insert", "update", "delete", "explain"])),
            "the kinds of statement, such as `[select]`",
        ),
        entry("tables", ListOf(&TEXT), "the tables and views, as in `[orders, sales.items]`, or `[\"*\"]`"),
        entry("functions", ListOf(&TEXT), "the functions (default: a built-in list of harmless ones)"),
    ],
);

pub(super) fn load(_: &mut Scope, definition: &Definition) -> LoadResult {
    let section = SQL.read(definition.node)?;
    let dialects: Vec<_> = Dialect::ALL.iter().map(|it| (it.name(), *it)).collect();
    let dialect = section.require("dialect")?.choice(&dialects)?;
    let kinds: Vec<_> = StatementKind::ALL.iter().map(|it| (it.name(), *it)).collect();
    let listed = section.require("statements")?;
    let statements = listed.list()?.iter().map(|it| it.choice(&kinds)).collect::<Result<Vec<_>, _>>()?;
    if statements.iter().all(|kind| *kind == StatementKind::Explain) {
        let help =
            "add a kind such as `select`; `explain` covers only statements that are allowed themselves";
        return Err(listed.at.problem("this allows no statement").help(help));
    }
    let tables = name_list(section.require("tables")?, NameKind::Table, dialect)?;
    let functions = section.read("functions", |node| name_list(node, NameKind::Function, dialect))?;
    Ok(Arc::new(SqlRule { dialect, statements, tables, functions }))
}

fn name_list(node: &Node, kind: NameKind, dialect: Dialect) -> Result<NameList, Problem> {
    let mut list = NameList::default();
    for item in node.list()? {
        list.add(item.text()?, kind, dialect).ok_or_else(|| {
            let help = "write it as a statement would, with the database's own quotes if it needs them";
            item.at.problem(format!("this is not a name in the dialect `{dialect}`")).help(help)
        })?;
    }
    Ok(list)
}

impl Test for SqlRule {
    fn check(&self, value: &Value, context: &MatchContext) -> MatchResult {
        self.check_text(value.as_str().ok_or(NoMatch::Differs)?, context.work).map_err(|fault| match fault {
            SqlFault::OutOfSteps => NoMatch::TOO_LARGE,
            SqlFault::Broken => NoMatch::Broken,
            SqlFault::Refused(why) => {
                context.add_cause(|| format!("The SQL {why}."));
                NoMatch::Differs
            }
        })
    }

    fn describe(&self) -> String {
        let listed = |list: &NameList, noun: &str| match list.written.as_slice() {
            [] => format!("no {noun}"),
            written => format!("no {noun} but {}", names(written.iter().map(String::as_str))),
        };
        let database = match self.dialect {
            Dialect::Postgres => "PostgreSQL",
            Dialect::MySql => "MySQL",
            Dialect::Sqlite => "SQLite",
        };
        format!(
            "be one {database} statement ({}) that uses {}, and {}",
            names(self.statements.iter().map(|it| it.name())),
            listed(&self.tables, "table"),
            self.functions.as_ref().map_or("only harmless functions".to_owned(), |it| listed(it, "function")),
        )
    }

    fn plain_words(&self) -> Option<String> {
        Some(self.describe())
    }
}
