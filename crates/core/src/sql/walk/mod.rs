//! Goes through a statement's tree, and checks each kind of statement, table and function in it.
//!
//! INVARIANT: a node that holds other nodes is taken apart with no `..`, and a clause that is not understood must be
//! absent. So a clause that a new release of `sqlparser` adds stops the build, and cannot go unchecked.

mod expression;
mod query;
mod write;

use sqlparser::ast::{Ident, ObjectName, ObjectNamePart, Statement, UtilityOption};

use super::names::{NameKind, fold, is_built_in};
use super::{Dialect, SqlResult, SqlRule, StatementKind, refuse, unsupported};
use crate::text::{shorten, visible};
use crate::work::WorkBudget;

/// Comparing two names.
const COMPARISON_STEPS: u64 = 20;

pub fn check(statement: &Statement, rule: &SqlRule, work: &WorkBudget) -> SqlResult {
    let mut walker =
        Walker { rule, work, ctes: Vec::new(), columns: Vec::new(), functions_in_from: Vec::new() };
    walker.scope(|walker| walker.statement(statement))
}

struct Walker<'a> {
    rule: &'a SqlRule,
    work: &'a WorkBudget,
    /// The common table expressions that a name can refer to here. Where the databases differ, the name counts as a
    /// table's.
    ctes: Vec<String>,
    /// Each `table.column` so far, in PostgreSQL.
    columns: Vec<(String, &'a Ident)>,
    /// Each function in the `FROM` of the queries around here, as its alias and the columns that the alias lists.
    functions_in_from: Vec<(String, Vec<String>)>,
}

impl<'a> Walker<'a> {
    fn statement(&mut self, statement: &'a Statement) -> SqlResult {
        match statement {
            Statement::Query(query) => {
                if !query::is_write(&query.body) {
                    self.require_kind(StatementKind::Select, "is a query")?;
                }
                self.query(query)
            }
            Statement::Insert(insert) => self.insert(insert),
            Statement::Update(update) => self.update(update),
            Statement::Delete(delete) => self.delete(delete),
            // Some spellings of `EXPLAIN` run the statement, so it has to be allowed by itself.
            Statement::Explain {
                describe_alias: _,
                analyze: _,
                verbose: _,
                query_plan: _,
                estimate: false,
                statement,
                format: _,
                options,
            } => {
                self.require_kind(StatementKind::Explain, "has `EXPLAIN`")?;
                for UtilityOption { name, arg } in options.iter().flatten() {
                    self.name(name)?;
                    self.expressions(arg)?;
                }
                self.statement(statement)
            }
            Statement::ExplainTable {
                describe_alias: _,
                hive_format: None,
                has_table_keyword: false,
                table_name,
            } if self.rule.dialect == Dialect::MySql => {
                self.require_kind(StatementKind::Explain, "describes a table")?;
                self.table(table_name)
            }
            _ => unsupported("a kind of statement"),
        }
    }

    /// PostgreSQL reads `t.name` as `name(t)` if there is no such column. If `t` is a function in `FROM`, it can be any
    /// value, so `t.pg_read_file` works. `FROM` may come after its uses, so they are checked at the end of the query.
    fn scope(&mut self, walk: impl FnOnce(&mut Self) -> SqlResult) -> SqlResult {
        let (first_column, first_function) = (self.columns.len(), self.functions_in_from.len());
        walk(self)?;
        let used = self.columns.get(first_column..).unwrap_or_default();
        for (alias, listed) in self.functions_in_from.split_off(first_function) {
            self.work.spend_each(used.len() * (1 + listed.len()), COMPARISON_STEPS)?;
            for (_, column) in used.iter().filter(|(table, _)| *table == alias) {
                let name = self.folded(column);
                if !listed.contains(&name) && !matches!(name.as_str(), "key" | "value" | "ordinality") {
                    let (alias, name) = (visible(&alias), visible(&name));
                    return refuse(format!(
                        "has `{alias}.{name}`, which may call a function. Name the columns, as in `AS {alias}({name})`"
                    ));
                }
            }
        }
        Ok(())
    }

    fn require_kind(&self, kind: StatementKind, because: &str) -> SqlResult {
        if self.rule.statements.contains(&kind) {
            return Ok(());
        }
        refuse(format!("{because}, and the policy does not allow `{kind}`"))
    }

    /// Checks a name that is read from, which may be that of a common table expression.
    fn table_or_cte(&self, name: &ObjectName) -> SqlResult {
        self.work.spend_each(self.ctes.len(), COMPARISON_STEPS)?;
        if let [only] = self.parts(name)?.as_slice() {
            // To the database, `FROM user` calls a function and `FROM DUAL` reads nothing.
            if self.is_bare_function(only) && self.rule.dialect == Dialect::Postgres {
                return unsupported(&format!("`{}` in place of a table", only.value));
            }
            let is_dual = self.rule.dialect == Dialect::MySql && is_word(only, "dual");
            if is_dual || self.ctes.contains(&self.folded(only)) {
                return Ok(());
            }
        }
        self.table(name)
    }

    fn table(&self, name: &ObjectName) -> SqlResult {
        let parts = self.parts(name)?;
        if self.rule.tables.contains(&fold(&parts, NameKind::Table, self.rule.dialect)) {
            return Ok(());
        }
        refuse(format!("uses the table `{}`, which the policy does not list", shown(&parts)))
    }

    fn function(&self, parts: &[&Ident]) -> SqlResult {
        let name = fold(parts, NameKind::Function, self.rule.dialect);
        let is_allowed = match (&self.rule.functions, name.as_slice()) {
            (Some(listed), _) => listed.contains(&name),
            (None, [only]) => is_built_in("harmless functions", self.rule.dialect, only),
            (None, _) => false,
        };
        if is_allowed {
            return Ok(());
        }
        refuse(format!("uses the function `{}`, which the policy does not allow", shown(parts)))
    }

    /// Whether this is a function that is called with no parentheses, such as `current_user`.
    fn is_bare_function(&self, name: &Ident) -> bool {
        self.is_unquoted_in("functions without parentheses", name)
    }

    /// The parser takes almost any word for a name. It reads `SELECT interval FROM secrets` as an interval named
    /// `secrets`, whose length is the column `FROM`. So every name must pass through here.
    fn name(&self, name: &Ident) -> SqlResult {
        if self.is_unquoted_in("keywords", name) {
            return unsupported(&format!("the keyword `{}` where a name should be", name.value));
        }
        Ok(())
    }

    fn names<'n>(&self, names: impl IntoIterator<Item = &'n Ident>) -> SqlResult {
        names.into_iter().try_for_each(|name| self.name(name))
    }

    /// Checks the parts of a dotted name, and returns them. Any word is a name after a dot.
    fn parts<'n>(&self, name: &'n ObjectName) -> SqlResult<Vec<&'n Ident>> {
        let part = |part: &'n ObjectNamePart| match part {
            ObjectNamePart::Identifier(name) => self.not_a_string(name),
            ObjectNamePart::Function(_) => unsupported("a function in place of a name"),
        };
        let parts = name.0.iter().map(part).collect::<SqlResult<Vec<_>>>()?;
        self.names(parts.first().copied())?;
        Ok(parts)
    }

    /// Checks a name that will be compared with others. The token of a string does not keep its whole text.
    fn not_a_string<'n>(&self, name: &'n Ident) -> SqlResult<&'n Ident> {
        match (name.quote_style, self.rule.dialect) {
            (Some('\''), _) | (Some('"'), Dialect::MySql) => unsupported("a string in place of a name"),
            _ => Ok(name),
        }
    }

    fn dotted_names<'n>(&self, names: impl IntoIterator<Item = &'n ObjectName>) -> SqlResult {
        names.into_iter().try_for_each(|name| self.parts(name).map(drop))
    }

    fn is_unquoted_in(&self, list: &str, name: &Ident) -> bool {
        name.quote_style.is_none() && is_built_in(list, self.rule.dialect, &name.value.to_ascii_lowercase())
    }

    fn folded(&self, name: &Ident) -> String {
        fold(&[name], NameKind::Table, self.rule.dialect).concat()
    }
}

fn is_word(name: &Ident, word: &str) -> bool {
    name.quote_style.is_none() && name.value.eq_ignore_ascii_case(word)
}

/// Refuses the clauses of other databases, which the parser reads into lists.
fn require_empty(lengths: &[usize], what: &str) -> SqlResult {
    if lengths.iter().all(|length| *length == 0) { Ok(()) } else { unsupported(what) }
}

fn shown(parts: &[&Ident]) -> String {
    let quoted = |part: &&Ident| match part.quote_style {
        Some('"') => format!("\"{}\"", part.value),
        _ => part.value.clone(),
    };
    let parts: Vec<_> = parts.iter().map(quoted).collect();
    visible(&shorten(&parts.join("."), 200)).into_owned()
}
