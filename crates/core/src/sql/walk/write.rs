//! `INSERT`, `UPDATE` and `DELETE`, and the clauses with which one of them does the work of another.

use sqlparser::ast::{
    Assignment, AssignmentTarget, ConflictTarget, Delete, DoUpdate, FromTable, Insert, InsertAliases,
    OnConflict, OnConflictAction, OnInsert, SelectItem, SqliteOnConflict, TableFactor, TableObject,
    TableWithJoins, Update, UpdateTableFromKind,
};

use super::{Walker, require_empty};
use crate::sql::{Dialect, SqlResult, StatementKind, unsupported};

impl<'a> Walker<'a> {
    pub(super) fn insert(&mut self, insert: &'a Insert) -> SqlResult {
        self.require_kind(StatementKind::Insert, "inserts rows")?;
        let Insert {
            insert_token: _,
            optimizer_hints,
            or,
            ignore: _,
            into: _,
            table: TableObject::TableName(table),
            table_alias,
            columns,
            by_name: false,
            overwrite: false,
            source,
            assignments,
            partitioned: None,
            after_columns,
            overriding: _,
            has_table_keyword: false,
            on,
            returning,
            output: None,
            replace_into,
            priority: None,
            insert_alias,
            settings: None,
            format_clause: None,
            multi_table_insert_type: None,
            multi_table_into_clauses: more_tables,
            multi_table_when_clauses: conditions,
            multi_table_else_clause: None,
        } = insert
        else {
            return unsupported("a clause of `INSERT`");
        };
        let foreign = [optimizer_hints.len(), after_columns.len(), more_tables.len(), conditions.len()];
        require_empty(&foreign, "a clause of `INSERT`")?;
        self.conflict_rule(if *replace_into { Some(SqliteOnConflict::Replace) } else { *or })?;
        self.table(table)?;
        self.names(table_alias.iter().map(|it| &it.alias))?;
        self.dotted_names(columns)?;
        if let Some(InsertAliases { row_alias, col_aliases }) = insert_alias {
            self.dotted_names([row_alias])?;
            self.names(col_aliases.iter().flatten())?;
        }
        source.iter().try_for_each(|rows| self.query(rows))?;
        self.assignments(assignments)?;
        on.iter().try_for_each(|on| self.after_the_write(|walker| walker.upsert(on)))?;
        self.returning(returning.as_deref())
    }

    fn upsert(&mut self, on: &'a OnInsert) -> SqlResult {
        let (assignments, condition) = match on {
            OnInsert::DuplicateKeyUpdate(assignments) => (assignments, &None),
            OnInsert::OnConflict(OnConflict { conflict_target, action }) => {
                match conflict_target {
                    None => {}
                    Some(ConflictTarget::OnConstraint(name)) => self.dotted_names([name])?,
                    Some(ConflictTarget::Columns { columns, predicate }) => {
                        self.names(columns)?;
                        self.expressions(predicate)?;
                    }
                }
                match action {
                    OnConflictAction::DoNothing => return Ok(()),
                    OnConflictAction::DoUpdate(DoUpdate { assignments, selection }) => {
                        (assignments, selection)
                    }
                }
            }
            _ => return unsupported("a clause of `INSERT`"),
        };
        self.require_kind(StatementKind::Update, "updates the rows that it conflicts with")?;
        self.assignments(assignments)?;
        self.expressions(condition)
    }

    pub(super) fn update(&mut self, update: &'a Update) -> SqlResult {
        self.require_kind(StatementKind::Update, "updates rows")?;
        let Update {
            update_token: _,
            optimizer_hints,
            table,
            on_cluster: None,
            assignments,
            from,
            selection,
            returning,
            output: None,
            or,
            order_by,
            limit,
            settings: None,
        } = update
        else {
            return unsupported("a clause of `UPDATE`");
        };
        require_empty(&[optimizer_hints.len()], "a hint")?;
        self.conflict_rule(*or)?;
        self.target(table)?;
        match from {
            None => {}
            Some(UpdateTableFromKind::AfterSet(sources)) => self.sources(sources)?,
            Some(UpdateTableFromKind::BeforeSet(_)) => return unsupported("`FROM` before `SET`"),
        }
        self.assignments(assignments)?;
        self.expressions(selection.iter().chain(limit))?;
        self.order(order_by)?;
        self.returning(returning.as_deref())
    }

    pub(super) fn delete(&mut self, delete: &'a Delete) -> SqlResult {
        self.require_kind(StatementKind::Delete, "deletes rows")?;
        let Delete {
            delete_token: _,
            optimizer_hints,
            tables,
            from: FromTable::WithFromKeyword(from),
            on_cluster: None,
            using,
            selection,
            returning,
            output: None,
            order_by,
            limit,
            settings: None,
        } = delete
        else {
            return unsupported("a clause of `DELETE`");
        };
        require_empty(&[optimizer_hints.len()], "a hint")?;
        // In MySQL's `DELETE o FROM orders o JOIN …`, these can only name what follows `FROM`.
        self.dotted_names(tables)?;
        from.iter().try_for_each(|table| self.target(table))?;
        self.sources(using.iter().flatten())?;
        self.expressions(selection.iter().chain(limit))?;
        self.order(order_by)?;
        self.returning(returning.as_deref())
    }

    /// What a statement writes to is a real table, even if a common table expression has the same name.
    fn target(&mut self, TableWithJoins { relation, joins }: &'a TableWithJoins) -> SqlResult {
        let TableFactor::Table { name, args: None, .. } = relation else {
            return unsupported("something other than a table to write to");
        };
        self.table(name)?;
        self.source(relation)?;
        self.joins(joins)
    }

    fn conflict_rule(&self, rule: Option<SqliteOnConflict>) -> SqlResult {
        match rule {
            None | Some(SqliteOnConflict::Abort | SqliteOnConflict::Fail | SqliteOnConflict::Ignore) => {
                Ok(())
            }
            Some(SqliteOnConflict::Replace) => {
                self.require_kind(StatementKind::Delete, "deletes the rows that it replaces")
            }
            Some(SqliteOnConflict::Rollback) => unsupported("`OR ROLLBACK`"),
        }
    }

    fn assignments(&mut self, assignments: &'a [Assignment]) -> SqlResult {
        assignments.iter().try_for_each(|Assignment { target, value }| {
            match target {
                AssignmentTarget::ColumnName(column) => self.dotted_names([column])?,
                AssignmentTarget::Tuple(columns) => self.dotted_names(columns)?,
            }
            self.expressions([value])
        })
    }

    fn returning(&mut self, items: Option<&'a [SelectItem]>) -> SqlResult {
        self.after_the_write(|walker| walker.items(items.unwrap_or_default()))
    }

    /// Only PostgreSQL promises that `RETURNING` and an upsert see the statement's common table expressions.
    fn after_the_write(&mut self, walk: impl FnOnce(&mut Self) -> SqlResult) -> SqlResult {
        if self.rule.dialect == Dialect::Postgres {
            return walk(self);
        }
        let hidden = std::mem::take(&mut self.ctes);
        walk(self)?;
        self.ctes = hidden;
        Ok(())
    }
}
